"""How access is set up. Each name is also a flag and a WORLDLOOM_* variable."""

from dataclasses import dataclass


@dataclass(frozen=True)
class AccessOptions:
    keys_file: str | None = None  # without one, everybody is the operator
    token_secret_file: str | None = None  # by default beside the keys file
