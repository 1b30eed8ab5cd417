"""The journal's errors. After any of these but Unavailable, nothing was written."""

from worldloom.world.errors import WorldloomError


class JournalError(WorldloomError):
    """The journal refused a call, or could not carry it out."""


class Unavailable(JournalError):
    """The database or the object store did not answer. The write may have happened, and is safe to repeat."""


class Full(JournalError):
    """There is no room on the disk, in the database or in the object store."""


class Corrupt(JournalError):
    """Something stored is missing or fails its checksum."""

    def __init__(self, message: str, chunk: int | None = None) -> None:
        super().__init__(message)
        # If a chunk is damaged, this is its index. A rewind or fork to before it gives an intact world.
        self.chunk = chunk


class Fenced(JournalError):
    """The lease was released or taken over, or its world was deleted."""


class NotFound(JournalError):
    """There is no such world or chunk, or it is another tenant's."""


class Conflict(JournalError):
    """Another router holds the world, or a chunk is not the next one."""


class Rewound(JournalError):
    """The world was rewound while it was being read."""

    def __init__(self) -> None:
        super().__init__("the session has been rewound; get it again, and attach from its frame_count")


class Flagged(JournalError):
    """Moderation has flagged a frame of a chunk that was asked for."""

    def __init__(self, chunk: int) -> None:
        cure = f"rewind or fork the session to a chunk_count of at most {chunk}"
        super().__init__(f"moderation has flagged a frame of chunk {chunk}; {cure}")


class CursorExpired(JournalError):
    """Some of the events after a cursor are no longer kept."""


class OverQuota(JournalError):
    """The tenant is at one of its limits."""


class QueueFull(JournalError):
    """The tenant already has as many places in the queue as it may."""


class NewerFormat(JournalError):
    """A later release wrote this."""
