"""Writing the events that backends are told, in the transactions that cause them.

A tenant's events are numbered under the lock on its row, which is held until the commit. So they become visible in
the order of their numbers, and a reader who has seen one has missed none before it.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import sqlalchemy as sa

from worldloom.journal import rows
from worldloom.journal.database import NOW, adding
from worldloom.journal.envelope import seal_document
from worldloom.journal.errors import Corrupt
from worldloom.journal.schema import events, tenants
from worldloom.journal.types import World
from worldloom.world.story import Author, StoredEntry

Kind = Literal[
    "present",
    "created",
    "state",
    "player_joined",
    "player_left",
    "story",
    "moderation",
    "updated",
    "rewound",
    "deleted",
]


@dataclass(frozen=True)
class Verdict:
    """Why moderation stopped something."""

    content: str  # what kind of thing it was
    author: Author
    flagged: bool  # or else the endpoint gave no usable answer
    categories: tuple[str, ...] = ()


@dataclass(frozen=True)
class Occurrence:
    """What an event says. It is stored, and each kind uses the fields that its message in events.proto has."""

    kind: Kind
    state: str = ""
    detail: str = ""
    reason: str = ""
    parent: str = ""
    chunk: int = 0
    has_player: bool = False
    entry: StoredEntry | None = None
    verdict: Verdict | None = None

    def without_words(self) -> "Occurrence":
        if not self.entry:
            return self
        return dataclasses.replace(self, entry=dataclasses.replace(self.entry, text="", subject="", event_id=""))


def append(
    connection: sa.Connection, tenant: str, world: str, labels: Mapping[str, str], told: Sequence[Occurrence]
) -> None:
    if not told:
        return
    counting = adding(connection.dialect.name, tenants, "last_event")
    last = connection.scalar(counting, {"name": tenant, "size": 0, "last_event": len(told)})
    common = {"tenant": tenant, "world": world, "labels": rows.seal_labels(world, labels)}
    common["label_keys"] = " ".join(rows.label_keys(labels))
    values = [
        {
            **common,
            "number": number,
            "body": seal_document(each.without_words(), name(tenant, number)),
            "words": seal_document(each, name(tenant, number)) if each.entry else None,
        }
        for number, each in enumerate(told, last - len(told) + 1)
    ]
    connection.execute(events.insert(), values)


def name(tenant: str, number: int) -> str:
    return f"{tenant}/events/{number}"


def tell(connection: sa.Connection, world: rows.Row, *told: Occurrence) -> None:
    """Add events of a world whose row is locked."""
    labels = {}
    with suppress(Corrupt):  # A damaged world can still be deleted.
        labels = rows.read_labels(world.id, world.labels)
    append(connection, world.tenant, world.id, labels, told)


def tell_story(connection: sa.Connection, world: rows.Row, entries: Sequence[StoredEntry]) -> None:
    tell(connection, world, *(Occurrence("story", entry=entry) for entry in entries))


def tell_created(connection: sa.Connection, world: rows.Row) -> World:
    state = state_of(world)
    tell(connection, world, Occurrence("created", state, parent=world.parent or ""))
    return rows.to_world(rows.change(connection, world.id, told_state=state))


def tell_changes(connection: sa.Connection, world: rows.Row, reason: str = "CLOSED") -> None:
    """Tell how the world's player and state differ from what was last told. `reason` is why a player has left."""
    state, player = state_of(world), world.player if world.lease_end > world.now else ""
    told = []
    if player != world.told_player:
        told += [Occurrence("player_left", reason=reason)] if world.told_player else []
        told += [Occurrence("player_joined")] if player else []
    played = {"play_time": NOW} if told else {}
    if state != world.told_state:
        told.append(Occurrence("state", state, world.detail if state == world.state and world.holder else ""))
    if told:
        rows.change(connection, world.id, told_state=state, told_player=player, **played)
        tell(connection, world, *told)


def tell_deleted(connection: sa.Connection, world: rows.Row, reason: str) -> None:
    """The world's events stay for the watchers who have yet to read them, but nothing that was said in it does."""
    connection.execute(
        events.update().where(events.c.world == world.id, events.c.words.is_not(None)).values(words=None)
    )
    left = [Occurrence("player_left", reason="DELETED")] if world.told_player else []
    tell(connection, world, *left, Occurrence("deleted", reason=reason))


def state_of(row: rows.Row) -> str:
    try:
        world = rows.to_world(row)
    except Corrupt:
        return "parked"
    seconds = world.start.max_seconds
    # Only a router knows the tenant's own limit, and says so when a world has reached it.
    at_limit = seconds is not None and world.chunks >= world.start.settings.chunks_in(seconds)
    return world.shown_state(at_limit or world.state == "finished")
