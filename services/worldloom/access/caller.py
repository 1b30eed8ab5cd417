"""An authenticated caller and its rights."""

import enum
from dataclasses import dataclass, field
from typing import Literal, get_args

from worldloom.access.errors import Ejected, Forbidden
from worldloom.access.quota import Quota

TokenRole = Literal["watch", "play"]
Scope = Literal["controls", "prompts", "events", "speech", "pictures"]  # of what a player may put into a world
ALL_SCOPES: tuple[Scope, ...] = get_args(Scope)


class Right(enum.IntEnum):
    """What a caller may do. Each right includes those before it."""

    WATCH = 1  # read one session and its video
    PLAY = 2  # steer, pause and resume it
    MANAGE = 3  # create, list, fork, rewind, export and delete the tenant's sessions, and issue tokens
    OPERATE = 4  # see every tenant's sessions and usage, and drain workers


@dataclass(frozen=True)
class Caller:
    """Who sent a request: the holder of an API key, or of a token for one session."""

    tenant: str
    operator: bool = False
    session: str | None = None  # This and `role` are set only for a token.
    role: TokenRole | None = None
    quota: Quota = field(default_factory=Quota)
    key_id: str = ""  # of the key used, or of the one that issued the token
    scopes: tuple[Scope, ...] = ALL_SCOPES
    ejections: int = 0  # that a token's session had had when it was issued

    @property
    def visible_tenant(self) -> str | None:
        """The `tenant` to pass to the journal. It is None for an operator, who sees all tenants."""
        return None if self.operator else self.tenant

    def require(self, right: Right, session: str | None = None) -> None:
        """Raise Forbidden unless the caller has this right.

        Only the journal knows whether the session is the tenant's, so also look it up with `visible_tenant`.
        """
        if self.role is None:
            if right is Right.OPERATE and not self.operator:
                raise Forbidden("this needs an operator's API key")
        elif right > Right[self.role.upper()]:
            raise Forbidden(f"this token only allows its holder to {self.role}")
        elif session != self.session:
            raise Forbidden("this token is for another session")

    def require_scope(self, *needed: Scope) -> None:
        if missing := [scope for scope in needed if scope not in self.scopes]:
            raise Forbidden(f"this token lacks the scope {missing[0]!r}; it has: {', '.join(self.scopes)}")

    def check_not_ejected(self, ejections: int) -> None:
        """Refuse a player's token that was issued before the last of its session's ejections."""
        if self.role == "play" and self.ejections < ejections:
            raise Ejected
