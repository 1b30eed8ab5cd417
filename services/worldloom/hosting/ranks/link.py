"""The control messages between a host and its ranks. They cross a private socket pair, as requests and replies do."""

from typing import NamedTuple

from worldloom.contract.errors import Code
from worldloom.stage_options import StageOptions


class RankStart(NamedTuple):
    """The first message to a rank."""

    stage: str
    options: StageOptions
    rank: int
    meeting_file: str
    log_level: int


class Expire(NamedTuple):
    """Asks rank 0 to free expired sessions. It answers with a Status that lists those it has just freed."""


class Ended(NamedTuple):
    """A rank sends this when it has finished with a message."""

    exchanges: int = 0  # collective operations with the other ranks, since they started
    reason: Code | None = None  # if it failed
    message: str = ""
