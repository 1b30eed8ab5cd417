"""The ABot-World family: its published settings, and its networks as they load from the downloaded folder."""

import functools
import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import torch

from worldloom.engine.cache import PagePool
from worldloom.engine.config import ExpertConfig
from worldloom.engine.expert import Expert
from worldloom.engine.transformer import Transformer
from worldloom.families.abot import vae
from worldloom.families.abot.decoder import CausalDecoder
from worldloom.families.abot.expert import AdapterExpert, load_expert, read_config
from worldloom.families.abot.rollout import WindowRollout
from worldloom.families.abot.window import COST, POSITIONS, REFERENCES, first_replayed
from worldloom.families.base import Decoder, Encoder, NeededChunks, Rollout, Shapes
from worldloom.families.wan.family import TransformerFamily
from worldloom.families.wan.loading import must_offload, refuse_cpu
from worldloom.families.wan.precision import TEXT_ENCODER_BYTES, choose_text_dtype, choose_tiny_dtype, fused_if_it_works
from worldloom.families.wan.tiny import load_tiny_decoder
from worldloom.families.wan.weights import Weights
from worldloom.model.tiny_decoder import TinyDecoder
from worldloom.model.wan_vae import WanVae
from worldloom.stage_options import StageOptions
from worldloom.world.controls import ControlSpec
from worldloom.world.errors import InputError
from worldloom.world.geometry import Geometry
from worldloom.world.prompt import PromptTemplate
from worldloom.world.settings import Settings
from worldloom.world.spec import ModelSpec, Variant

REPOSITORY = "acvlab/ABot-World-0-5B-LF"
TRANSFORMER, CONFIG = "diffusion_pytorch_model.safetensors", "config.json"
TEXT_ENCODER, TOKENIZER = "models_t5_umt5-xxl-enc-bf16.pth", "google/umt5-xxl"
VAE, TINY_DECODER = "Wan2.2_VAE.pth", "taew2_2.pth"

GEOMETRY = Geometry(frames_per_latent=4, first_latent_frames=1, latent_stride=16, size_multiple=32)
DEFAULTS = Settings(
    "lf", 704, 1280, 3, steps=4, shift=5.0, memory_budget=6, geometry=GEOMETRY, window=21, reference_size=512
)
FIXED = frozenset({"chunk_length", "sink", "anchor", "steps", "shift", "guidance", "solver", "memory_budget"})


class ABotFamily(TransformerFamily):
    """ABot-World's checkpoint, as it lies in a folder."""

    name = "abot-world"
    expert_type = AdapterExpert

    def __init__(self, folder: Path, tiny: bool = True) -> None:
        self.folder, self.tiny = folder, tiny
        self.decoder_bytes_per_pixel = (2 if tiny else 12) * 2**10

    @classmethod
    def find(cls, options: StageOptions) -> Self | None:
        folder, tiny = Path(options.model).expanduser(), options.vae != "wan"
        ours = (folder / TRANSFORMER).exists() or ((folder / VAE).exists() and (folder / TINY_DECODER).exists())
        if options.base_dir or not ours:  # With --base-dir, the folder may be one of WorldPlay2's experts.
            if options.model == cls.name:
                raise InputError(
                    f"ABot-World's weights are not part of worldloom; give the folder of {REPOSITORY} as --model"
                )
            return None
        for name in (TRANSFORMER, CONFIG, TEXT_ENCODER, TOKENIZER, VAE, *([TINY_DECODER] if tiny else [])):
            if not (folder / name).exists():
                raise InputError(f"{folder / name} is missing; download it from {REPOSITORY}")
        if unknown := set(options.variant) - {DEFAULTS.variant}:
            raise InputError(f"{cls.name} has no variant {min(unknown)!r}; choose from: {DEFAULTS.variant}")
        return cls(folder, tiny)

    @functools.cached_property
    def spec(self) -> ModelSpec:
        # Stored latents are decoded again for every replay, so a world belongs to its decoder too.
        files = (TRANSFORMER, TEXT_ENCODER, VAE, *([TINY_DECODER] if self.tiny else []))
        digest = hashlib.sha256(b"".join(self.weights(name).fingerprint() for name in files))
        return ModelSpec(
            name=self.name,
            description="ABot-World: worlds from any image, with live prompts and pictures of a character.",
            variants={DEFAULTS.variant: Variant(DEFAULTS, FIXED, digest.hexdigest()[:32], cost=COST)},
            controls=ControlSpec(axes=("forward", "lateral", "pitch", "yaw"), quantised_look=True),
            prompt_template=PromptTemplate(scene="| unknown |"),  # Its captions began with the name of a game.
            prompt_tokens=self._config.text_len - 1,  # One row is the end mark.
            revisions="unmeasured",
            restore="continuous",
            references=REFERENCES,
            replay_latent_frames=TinyDecoder.reach if self.tiny else vae.REACH,
            max_latent_frames=POSITIONS,
        )

    def weights(self, name: str) -> Weights:
        return Weights(self.folder / name)

    def expert_config(self, variant: str) -> ExpertConfig:
        return self._config

    def shapes(self, settings: Settings) -> Shapes:
        config, side = self._config, settings.reference_size // GEOMETRY.latent_stride
        image, references = (config.channels, 1, *settings.grid), (config.channels, len(REFERENCES), side, side)
        return Shapes(
            text=(range(1, config.text_len + 1), config.text_dim),
            image=(image, (1,), references, (len(REFERENCES),)),
            latents=(config.channels, settings.chunk_length, *settings.grid),
        )

    def plan_restore(self, settings: Settings, chunk: int, memory: Any) -> NeededChunks:
        return NeededChunks((0, *range(first_replayed(settings, self._config.layers, chunk), chunk)))

    def memory_at_rest(self, settings: Settings, chunk: int) -> Any:
        return ()

    def check_cpu(self, why: str) -> None:
        refuse_cpu("ABot-World", self._config, why)

    def load_encoder(self, options: StageOptions, device: torch.device) -> Encoder:
        from worldloom.families.abot.encoder import ReferenceEncoder  # transformers takes seconds to import

        home = torch.device("cpu") if must_offload(self, options, device, besides=TEXT_ENCODER_BYTES) else device
        autoencoder, dtype = self._load_vae(options, device), choose_text_dtype(options, home)
        del autoencoder.vae.decoder
        weights, tokenizer = self.weights(TEXT_ENCODER), self.folder / TOKENIZER
        return ReferenceEncoder(autoencoder, weights, tokenizer, self._config.text_len, home, dtype)

    def load_decoder(self, options: StageOptions, device: torch.device) -> Decoder:
        if not self.tiny:
            return CausalDecoder(self._load_vae(options, device))
        weights, dtype = self.weights(TINY_DECODER), choose_tiny_dtype(options, device)
        return CausalDecoder(load_tiny_decoder(weights, self._config.channels, 2, device, dtype))

    def load_experts(self, variant: str, device: torch.device, dtype: torch.dtype) -> tuple[Expert, ...]:
        return (load_expert(self.weights(TRANSFORMER), self._config, device, dtype),)

    def open_rollout(
        self,
        transformers: Sequence[Transformer],
        pool: PagePool,
        settings: Settings,
        negative_text: torch.Tensor | None,
        endless: bool,
    ) -> Rollout:
        return WindowRollout(transformers[0], pool, settings)

    @functools.cached_property
    def _config(self) -> ExpertConfig:
        return read_config(self.folder / CONFIG, self.weights(TRANSFORMER))

    def _load_vae(self, options: StageOptions, device: torch.device) -> WanVae:
        from worldloom.families.wan.vae import load_vae  # diffusers takes seconds to import

        weights = self.weights(VAE)
        return fused_if_it_works(load_vae(weights, device, **vae.vae_config(weights)), options, device)
