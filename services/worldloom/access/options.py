"""How access is set up."""

from dataclasses import dataclass

from worldloom.flags import flag


@dataclass(frozen=True)
class AccessOptions:
    """The files that turn authentication on. Without a keys file, everybody is the operator."""

    keys_file: str | None = flag(None, "Require the API keys in this file, made by `worldloom keys`.", "FILE")
    token_secret_file: str | None = flag(None, "Signs session tokens.  [default: the keys file + .secret]", "FILE")
