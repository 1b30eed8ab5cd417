"""How the journal is set up. Each name is also a flag and a WORLDLOOM_* variable."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class JournalOptions:
    data: str | Path  # a folder for whichever of the next two is not given
    database: str | None = None  # postgresql://USER@HOST/NAME
    object_store: str | None = None  # s3://BUCKET/PREFIX
    s3_endpoint: str | None = None
    retain_days: float | None = None
    retain_gib: float | None = None
