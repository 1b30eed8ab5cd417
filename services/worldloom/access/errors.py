"""The errors with which a caller is refused."""

from worldloom.world.errors import WorldloomError


class Unauthenticated(WorldloomError):
    """The key or token is missing, unknown, revoked or expired."""


class Forbidden(WorldloomError):
    """The caller is known, and may not do this."""


class Ejected(WorldloomError):
    """The backend has ejected the session's player."""

    def __init__(self) -> None:
        super().__init__("the player has been ejected from the session")
