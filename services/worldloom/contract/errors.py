"""How a stage refuses."""

import enum

from worldloom.world.errors import WorldloomError


class Code(enum.Enum):
    """Why a stage refused a request. It tells the router what to do next."""

    INVALID = "invalid"  # the request is wrong, and the message can be shown to the user
    NO_STATE = "no_state"  # the stage does not hold this session at this epoch: restore it
    STALE_EPOCH = "stale_epoch"  # a later lease owns the session
    OUT_OF_ORDER = "out_of_order"  # neither the next chunk nor a repeat of the last call
    OUT_OF_MEMORY = "out_of_memory"
    UNAVAILABLE = "unavailable"  # the host did not answer
    MISSING = "missing"  # a story task's model is not there
    INTERNAL = "internal"


class StageError(WorldloomError):
    """A refusal or a failure of a stage, as every host passes it on."""

    def __init__(self, reason: Code, message: str) -> None:
        super().__init__(message)
        self.reason = reason
