"""How the journal is set up."""

from dataclasses import MISSING, dataclass
from pathlib import Path

from worldloom.flags import flag, positive_flag


@dataclass(frozen=True)
class JournalOptions:
    """Where worlds are kept, and for how long."""

    # Only the command line has a default, so that no program writes to the user's folder by accident.
    data: str | Path = flag(MISSING, "Where worlds are kept.  [default: ~/.local/share/worldloom]", "DIR")
    database: str | None = flag(None, "postgresql://USER@HOST/NAME, in place of SQLite under --data.", "URL")
    object_store: str | None = flag(None, "s3://BUCKET/PREFIX, in place of files under --data.", "URL")
    s3_endpoint: str | None = flag(None, "The address of an object store other than Amazon's.", "URL")
    retain_days: float | None = positive_flag(None, "Delete worlds that have not been played for this long.")
    retain_gib: float | None = positive_flag(None, "Past this size, delete the worlds that were played longest ago.")
