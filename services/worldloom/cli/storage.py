"""The options that say where worlds are kept."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from worldloom.cli.options import from_flags, options_of
from worldloom.journal.options import JournalOptions

journal_options = options_of(JournalOptions)


def journal_settings(flags: Mapping[str, Any]) -> JournalOptions:
    """Return the values of `journal_options`. Without --data, worlds are kept in the user's data folder."""
    data = flags["data"] or Path(os.environ.get("XDG_DATA_HOME") or "~/.local/share") / "worldloom"
    return from_flags(JournalOptions, {**flags, "data": data})
