"""A live session's state machine. It does no I/O and reads no clock: `LiveSession` does both for it."""

from dataclasses import dataclass
from enum import Enum, auto


class Phase(Enum):
    """What a session is doing. Clients see each as the SessionState of the same name, and YIELDED as PARKED."""

    STARTING = auto()  # it is being built on its workers
    QUEUED = auto()
    PLAYING = auto()
    RECOVERING = auto()  # a worker or the journal has failed, and no chunk has been made since
    PAUSED = auto()
    PARKED = auto()  # it was idle, and has given up its slots
    YIELDED = auto()  # a stepped world gave its slots to a waiting one, and asks again only with its next step
    FINISHED = auto()


class Slots(Enum):
    """What a session has on the fleet."""

    NONE = auto()
    REQUESTED = auto()  # it may have a place in the queue
    FAILED = auto()  # one of its workers, or its state there, is lost
    BEHIND = auto()  # its workers are not at its last chunk
    MOVING = auto()  # it is ready, and a move off a draining worker should begin or be completed
    READY = auto()


class Presence(Enum):
    """What a session's player is ready for."""

    GONE = auto()
    AWAY = auto()  # it left a moment ago, and may reconnect
    OUT_OF_TURN = auto()  # its next step is not for the next chunk
    DONE = auto()  # all its steps are answered, and it will send no more
    WAITING = auto()  # it has sent no step, or cannot take new frames yet
    READY = auto()


class Step(Enum):
    """One thing that a session can do next."""

    END = auto()  # give up the lease
    LINGER = auto()  # keep the slots for a player who may come back
    TAKE_SLOTS = auto()  # or a place in the queue
    REPLACE_WORKERS = auto()
    RESTORE = auto()
    MOVE = auto()
    ANSWER_REPEAT = auto()
    RELEASE_SLOTS = auto()
    FINISH = auto()
    DISMISS = auto()  # end the player's stream
    REST = auto()
    AWAIT_PLAYER = auto()
    PLAY = auto()


@dataclass(frozen=True)
class Snapshot:
    """Everything that the next step depends on."""

    phase: Phase
    slots: Slots
    player: Presence
    paused: bool = False
    idle: bool = False  # the player has done nothing for --idle-timeout
    at_limit: bool = False  # the world has reached its greatest length
    owes_frames: bool = False  # a chunk was committed, and a failure kept some of its frames from leaving


_TO_GET_READY = {Slots.NONE: Step.TAKE_SLOTS, Slots.REQUESTED: Step.TAKE_SLOTS, Slots.FAILED: Step.REPLACE_WORKERS}


def next_step(now: Snapshot) -> Step:
    """The first rule that applies decides."""
    has_slots = now.slots not in (Slots.NONE, Slots.REQUESTED)
    if now.player in (Presence.GONE, Presence.AWAY):
        return Step.LINGER if now.player is Presence.AWAY and has_slots else Step.END
    if now.owes_frames:
        return _TO_GET_READY.get(now.slots, Step.RESTORE)
    if now.player is Presence.OUT_OF_TURN:
        return Step.ANSWER_REPEAT
    if now.at_limit:
        return Step.FINISH if now.slots is Slots.NONE else Step.RELEASE_SLOTS
    if now.player is Presence.DONE:
        return Step.DISMISS
    if now.slots is Slots.MOVING and not now.idle:
        return Step.MOVE
    if now.idle or now.paused or (now.phase is Phase.YIELDED and now.player is Presence.WAITING):
        # A paused world keeps its slots until it is idle, but no place in the queue.
        return Step.RELEASE_SLOTS if now.slots is Slots.REQUESTED or (now.idle and has_slots) else Step.REST
    if now.slots is not Slots.READY:
        return _TO_GET_READY.get(now.slots, Step.RESTORE)
    return Step.PLAY if now.player is Presence.READY else Step.AWAIT_PLAYER
