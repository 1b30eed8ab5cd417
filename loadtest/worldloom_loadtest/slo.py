"""The SLO file: TOML with a limit for each figure that matters."""

from pathlib import Path
from typing import Annotated

import msgspec

from worldloom.inputs.text_files import read_text
from worldloom.world.errors import InputError
from worldloom_loadtest.results import Results

MAX_BYTES = 2**16
Limit = Annotated[float, msgspec.Meta(ge=0)] | None


class Slo(msgspec.Struct, forbid_unknown_fields=True):
    """An upper limit for each figure of `Results.figures`. A figure whose limit is None is not judged."""

    action_to_frame_p50_ms: Limit = None
    action_to_frame_p95_ms: Limit = None
    action_to_frame_p99_ms: Limit = None
    first_frame_p50_ms: Limit = None
    first_frame_p95_ms: Limit = None
    late_frames_percent: Limit = None
    errors: Limit = None

    @property
    def limits(self) -> dict[str, float]:
        return {name: limit for name, limit in msgspec.structs.asdict(self).items() if limit is not None}

    def breaches(self, results: Results) -> list[str]:
        figures = results.figures()
        return [
            f"{name} has no samples" if value is None else f"{name} is {value:g}, over {limit:g}"
            for name, limit in self.limits.items()
            if (value := figures[name]) is None or value > limit
        ]


def read_slo(path: Path) -> Slo:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise ValueError(f"it is larger than {MAX_BYTES // 1024} KiB")
        if not (slo := msgspec.toml.decode(read_text(data), type=Slo, strict=False)).limits:
            raise ValueError("it sets no limit")
    except OSError as error:
        raise InputError(f"the SLO file {path} cannot be read: {error.strerror}") from error
    except (msgspec.DecodeError, ValueError, InputError) as error:
        names = ", ".join(Slo.__struct_fields__)
        raise InputError(f"the SLO file {path} is wrong: {error}. Each line is NAME = NUMBER, for: {names}") from error
    return slo
