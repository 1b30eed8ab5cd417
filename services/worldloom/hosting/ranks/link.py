"""What passes between a host and its ranks, besides requests and replies. Each link is a private pair of sockets."""

from typing import NamedTuple

from worldloom.contract.errors import Code
from worldloom.contract.options import StageOptions


class RankStart(NamedTuple):
    """The first message to a rank."""

    stage: str
    options: StageOptions
    rank: int
    meeting_file: str
    log_level: int


class Expire(NamedTuple):
    """To rank 0, which answers with a Status of the sessions that it has just freed."""


class Ended(NamedTuple):
    """A rank's last word on each message."""

    exchanges: int = 0  # with the other ranks, since they started
    reason: Code | None = None  # if it failed
    message: str = ""
