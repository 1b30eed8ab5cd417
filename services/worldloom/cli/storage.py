"""The options that say where worlds are kept."""

import dataclasses
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from worldloom.cli.options import combine, option, positive
from worldloom.journal.options import JournalOptions

journal_options: Callable[[Any], Any] = combine(
    option("--data", metavar="DIR", help="Where worlds are kept.  [default: ~/.local/share/worldloom]"),
    option("--database", metavar="URL", help="postgresql://USER@HOST/NAME, in place of SQLite under --data."),
    option("--object-store", metavar="URL", help="s3://BUCKET/PREFIX, in place of files under --data."),
    option("--s3-endpoint", metavar="URL", help="The address of an object store other than Amazon's."),
    option("--retain-days", type=positive, help="Delete worlds that have not been played for this long."),
    option("--retain-gib", type=positive, help="Past this size, delete the worlds that were played longest ago."),
)


def journal_settings(flags: Mapping[str, Any]) -> JournalOptions:
    """The values of `journal_options`."""
    values = {field.name: flags[field.name] for field in dataclasses.fields(JournalOptions)}
    values["data"] = values["data"] or Path(os.environ.get("XDG_DATA_HOME") or "~/.local/share") / "worldloom"
    return JournalOptions(**values)
