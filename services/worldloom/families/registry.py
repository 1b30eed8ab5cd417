"""Finding the installed family that serves `--model`."""

import logging
from importlib.metadata import entry_points

from worldloom.families.base import Family
from worldloom.stage_options import StageOptions
from worldloom.world.errors import InputError

log = logging.getLogger(__name__)

GROUP = "worldloom.families"
LAST_RESORT = "worldplay2"  # It takes any folder, and its errors say which files to download.


def find_family(options: StageOptions) -> Family:
    """Ask the family that `--model` names first, so that the others need not even be imported."""
    entries = sorted(entry_points(group=GROUP), key=lambda each: (each.name != options.model, each.name == LAST_RESORT))
    for entry in entries:
        try:
            find = entry.load().find
        except Exception as error:  # Another package's import can fail in any way.
            if entry.name == options.model:
                raise InputError(f"the family {entry.name} cannot be imported: {error!r}") from error
            log.warning("the family %s is left out, because it cannot be imported: %r", entry.name, error)
            continue
        if family := find(options):
            return family
    raise InputError(
        f"there is no model {options.model!r}; --model takes 'pocket' or a folder of weights, or the name of another "
        f"installed family ({', '.join(sorted(entry.name for entry in entries))})"
    )
