"""Finding the files in a folder as users download it."""

from dataclasses import dataclass
from pathlib import Path

from worldloom.world.errors import InputError

VARIANT_FOLDERS = {"fast": ("WorldPlay2-Fast", "fast"), "ar": ("WorldPlay2-AR", "ar"), "bi": ("WorldPlay2-BI", "bi")}
BASE_FOLDERS = ("Wan2.2-I2V-A14B", "base")
EXPERTS = ("high_noise_model", "low_noise_model")
TINY_DECODER = "taew2_1.pth"
WEIGHT_SUFFIXES = (".safetensors", ".pt", ".pth", ".bin", ".ckpt")


@dataclass(frozen=True)
class Layout:
    """The paths of one download's files."""

    base: Path
    experts: dict[str, tuple[Path, ...]]  # by variant: the high-noise file and the low-noise one

    @property
    def vae(self) -> Path:
        return self.base / "Wan2.1_VAE.pth"

    @property
    def text_encoder(self) -> Path:
        return self.base / "models_t5_umt5-xxl-enc-bf16.pth"

    @property
    def tokenizer(self) -> Path:
        return self.base / "google" / "umt5-xxl"

    @property
    def configs(self) -> tuple[Path, ...]:
        return tuple(self.base / expert / "config.json" for expert in EXPERTS)


def find_layout(
    folder: Path, variants: tuple[str, ...], base: Path | None = None, experts: tuple[Path | None, ...] = (None, None)
) -> Layout:
    """Find the files of these variants, or of the first one present. Explicit paths override the folder's."""
    for variant in variants:
        if variant not in VARIANT_FOLDERS:
            raise InputError(f"there is no variant {variant!r}; choose from: {', '.join(VARIANT_FOLDERS)}")
    if len(variants) > 1 and any(experts):
        raise InputError("--high-noise-model and --low-noise-model belong to one variant; name only that one")
    base = base or _subfolder(folder, BASE_FOLDERS)
    if base is None:
        too_deep = _subfolder(folder.parent, BASE_FOLDERS)
        hint = "give the folder above it" if too_deep else "download it or pass --base-dir"
        raise InputError(f"{folder} holds neither {' nor '.join(name + '/' for name in BASE_FOLDERS)}; {hint}")
    present = [variant for variant, names in VARIANT_FOLDERS.items() if _subfolder(folder, names)]
    chosen = variants or present[:1] or ["fast"]
    layout = Layout(base, {variant: _expert_files(folder, variant, experts) for variant in chosen})
    for path in (layout.vae, layout.text_encoder, layout.tokenizer, *layout.configs):
        if not path.exists():
            raise InputError(f"{path} is missing; download it from Wan-AI/Wan2.2-I2V-A14B")
    return layout


def find_tiny_decoder(folder: Path, base: Path) -> Path:
    for home in (folder, base):
        if (home / TINY_DECODER).is_file():
            return home / TINY_DECODER
    raise InputError(f"--vae tiny needs {folder / TINY_DECODER}; download it from github.com/madebyollin/taehv")


def _subfolder(folder: Path, names: tuple[str, ...]) -> Path | None:
    return next((folder / name for name in names if (folder / name).is_dir()), None)


def _expert_files(folder: Path, variant: str, given: tuple[Path | None, ...]) -> tuple[Path, ...]:
    names = VARIANT_FOLDERS[variant]
    home = _subfolder(folder, names) or folder / names[0]
    return tuple(_weights_file(path or home / expert, expert) for path, expert in zip(given, EXPERTS, strict=True))


def _weights_file(path: Path, expert: str) -> Path:
    """The file itself, the only weights in a folder, or a file named like the folder."""
    if path.is_file():
        return path
    files = path.iterdir() if path.is_dir() else path.parent.glob(f"{expert}*")
    # A copy from macOS leaves a hidden twin beside each file.
    found = sorted(file for file in files if file.suffix in WEIGHT_SUFFIXES and not file.name.startswith("."))
    usual = path / "diffusion_pytorch_model.safetensors"
    if usual in found:
        return usual
    if len(found) == 1:
        return found[0]
    fault = f"holds {len(found)} weights files" if found else "holds no weights" if path.is_dir() else "is missing"
    flag = "--" + expert.replace("_", "-")
    raise InputError(f"{path} {fault}; download WorldPlay2's expert, or name its file with {flag}")
