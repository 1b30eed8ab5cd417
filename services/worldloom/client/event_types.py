"""What `watch_events` tells a backend of its sessions."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from worldloom.client.story_types import StoryEntry


@dataclass(frozen=True, kw_only=True)
class SessionEvent:
    """Something that has happened to a session. Each kind has a subclass."""

    kind: str  # the API's name for it, such as "player_left"
    cursor: str  # a watch from here goes on with the next event; "" for SessionPresent
    time: datetime
    tenant: str
    session: str  # "" for the verdict on a session that was never made
    labels: Mapping[str, str]  # the session's, at the time


@dataclass(frozen=True, kw_only=True)
class SessionPresent(SessionEvent):
    """How a session stood when a watch without a cursor began."""

    state: str
    has_player: bool


@dataclass(frozen=True, kw_only=True)
class SessionCreated(SessionEvent):
    state: str
    parent: str | None  # the session that it was forked from


@dataclass(frozen=True, kw_only=True)
class SessionStateChanged(SessionEvent):
    state: str
    detail: str


@dataclass(frozen=True, kw_only=True)
class PlayerJoined(SessionEvent):
    """A player has attached. One who reconnects leaves and joins again."""


@dataclass(frozen=True, kw_only=True)
class PlayerLeft(SessionEvent):
    reason: str  # such as CLOSED, REPLACED, EJECTED or SERVER_LOST


@dataclass(frozen=True, kw_only=True)
class StoryChanged(SessionEvent):
    entry: StoryEntry


@dataclass(frozen=True, kw_only=True)
class ModerationVerdict(SessionEvent):
    """Moderation has stopped something. What passes has no event."""

    content: str  # such as "prompt", "line", "picture" or "frame"
    author: str
    flagged: bool  # False if the endpoint gave no usable answer
    categories: tuple[str, ...]
    chunk: int  # of a frame


@dataclass(frozen=True, kw_only=True)
class SessionUpdated(SessionEvent):
    """Its labels, title or cap have changed."""


@dataclass(frozen=True, kw_only=True)
class SessionRewound(SessionEvent):
    chunk_count: int


@dataclass(frozen=True, kw_only=True)
class SessionDeleted(SessionEvent):
    reason: str  # DELETED, ERASED or RETENTION


BY_KIND: dict[str, type[SessionEvent]] = {
    "present": SessionPresent,
    "created": SessionCreated,
    "state": SessionStateChanged,
    "player_joined": PlayerJoined,
    "player_left": PlayerLeft,
    "story": StoryChanged,
    "moderation": ModerationVerdict,
    "updated": SessionUpdated,
    "rewound": SessionRewound,
    "deleted": SessionDeleted,
}
