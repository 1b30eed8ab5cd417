"""Job files: a JSON list with one item for each video."""

import os
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from worldloom.inputs.job_text import normalise_item, read_items
from worldloom.inputs.limits import check_image_bytes
from worldloom.inputs.script import Script, field, parse_script, required_text
from worldloom.world.controls import ControlSpec
from worldloom.world.errors import InputError
from worldloom.world.runs import quoted
from worldloom.world.settings import Settings

MAX_JOB_FILE_BYTES = 16 * 2**20
MAX_OUTPUT_NAME_BYTES = 251  # file systems allow 255, with ".mp4"
MAX_ERRORS_SHOWN = 20


@dataclass(frozen=True)
class Job:
    """One item of a job file, which becomes one video."""

    index: int
    image_path: Path
    script: Script
    output_name: str  # without ".mp4"

    def read_image(self) -> bytes:
        try:
            if not self.image_path.is_file():
                fault = "is not a file" if self.image_path.exists() else "does not exist"
                raise InputError(
                    f"{str(self.image_path)!r} {fault}; name a picture file "
                    "(a relative path starts at the job file's folder)"
                )
            check_image_bytes(self.image_path.stat().st_size)
            return self.image_path.read_bytes()
        except OSError as error:
            raise InputError(f"{quoted(str(self.image_path))} cannot be read: {error.strerror}") from error


def parse_jobs(
    items: Sequence[object],
    path: Path,
    settings: Settings,
    check: Callable[[Job], object] = lambda job: None,
    controls: ControlSpec | None = ControlSpec(),
) -> list[Job]:
    """Return every job of a file, or raise one error that lists each item that is wrong or that `check` refuses."""
    jobs: dict[str, Job] = {}
    errors: list[str] = []
    for index, item in enumerate(items):
        try:
            if not isinstance(item, dict):
                raise InputError(f"it is {quoted(item)}; write an object with image_path, action and the other fields")
            job = parse_job(normalise_item(item), index, path.parent, settings, controls)
            if (first := jobs.setdefault(_folded(job.output_name), job)) is not job:
                raise InputError(
                    f"output_name: {quoted(job.output_name)} would overwrite the video of item {first.index}; "
                    "give each item its own"
                )
            check(job)
        except InputError as error:
            errors.append(f"{path}, item {index}: {error}")
        if len(errors) == MAX_ERRORS_SHOWN:
            errors.append("Any later items were not checked.")
            break
    if errors:
        raise InputError("\n".join(errors))
    return list(jobs.values())


def read_job_file(path: Path) -> list[object]:
    with field(str(path)):
        try:
            with path.open("rb") as file:
                data = file.read(MAX_JOB_FILE_BYTES + 1)
        except OSError as error:
            raise InputError(f"it cannot be read ({error.strerror}); name a JSON job file") from error
        if len(data) > MAX_JOB_FILE_BYTES:
            raise InputError(f"it is over the limit of {MAX_JOB_FILE_BYTES // 2**20} MiB; split it into several files")
        return read_items(data)


def parse_job(
    item: Mapping[str, object],
    index: int,
    folder: Path,
    settings: Settings,
    controls: ControlSpec | None = ControlSpec(),
) -> Job:
    """Read one item strictly. What can be forgiven has been tidied by `normalise_item` before."""
    with field("image_path"):
        written = _printable(required_text(item, "image_path", "pictures/trail.jpg").strip())
        image_path = _find(folder, written)
    script = parse_script(item, settings, controls)
    with field("output_name"):
        name = _output_name(item.get("output_name"), f"{index:04d}_{PureWindowsPath(written).stem}")
    return Job(index, image_path, script, name)


def _output_name(value: object, default: str) -> str:
    if value is not None and not isinstance(value, str):
        raise InputError(f"it is {quoted(value)}, not text; write a file name without .mp4, or leave it out")
    name = _printable((value or "").strip() or default)
    if re.search(r"[/\\]", name) or name in (".", ".."):
        raise InputError(f"{quoted(name)} is a path; write a plain file name, and choose the folder with --out")
    if len(name.encode()) > MAX_OUTPUT_NAME_BYTES:
        raise InputError(f"{quoted(name)} is over the limit of {MAX_OUTPUT_NAME_BYTES} bytes; write a shorter one")
    return name


def _printable(name: str) -> str:
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in name):
        raise InputError(f"{quoted(name)} holds a control character; remove it")
    try:
        os.fsencode(name)
    except UnicodeEncodeError:
        raise InputError(f"{quoted(name)} cannot be a file's name in this locale; set PYTHONUTF8=1") from None
    return name


def _find(folder: Path, written: str) -> Path:
    """Return the path as written if it exists, or else what Windows or macOS would have found under it."""
    if re.match("(?i)https?://", written):
        raise InputError(f"{quoted(written)} is a web address; download the image and name the file")
    # These functions of os.path, unlike pathlib's, raise nothing for an unknown user or an overlong name.
    exact = folder / os.path.expanduser(written)  # noqa: PTH111
    if os.path.exists(exact):  # noqa: PTH110
        return exact
    if os.name != "nt" and re.match(r"[A-Za-z]:[/\\]", written):
        raise InputError(f"{quoted(written)} is on a Windows drive; write a path from the job file's folder")
    found = Path()
    for part in (folder / os.path.expanduser(written.replace("\\", "/"))).parts:  # noqa: PTH111
        found = _child(found, part)
    return found


def _child(folder: Path, name: str) -> Path:
    try:
        alike = [] if (folder / name).exists() else [p for p in folder.iterdir() if _folded(p.name) == _folded(name)]
    except OSError:
        alike = []
    return alike[0] if len(alike) == 1 else folder / name


def _folded(name: str) -> str:
    """Return a form that is equal for two names if Windows or macOS takes them for one file."""
    return unicodedata.normalize("NFC", name).casefold()
