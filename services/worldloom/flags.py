"""Declares a field of an options dataclass as a flag. `worldloom.cli.options` builds the command line from these.

The field gives the flag its name, its WORLDLOOM_* variable and its type. The bounds and choices are checked on the
command line only, so code that builds options itself may go outside them.
"""

from dataclasses import field
from typing import Any


def flag(default: Any, text: str, metavar: str | None = None, *, secret: bool = False, **limits: Any) -> Any:
    """Return a dataclass field whose flag has the help `text`. A `secret` one is left out of the repr.

    `limits` are either `choices`, or the arguments of click's ranges: `min`, `max` and `min_open`.
    """
    return field(default=default, repr=not secret, metadata={"help": text, "metavar": metavar, "limits": limits})


def positive_flag(default: float | None, text: str, metavar: str | None = None) -> Any:
    return flag(default, text, metavar, min=0, min_open=True)
