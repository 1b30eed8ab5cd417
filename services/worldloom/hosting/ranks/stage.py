"""A stage whose work is done by ranks. Each runs the real stage on the same requests, so their states never differ."""

import contextlib
import logging
import sys
import time
from collections.abc import Iterator

from worldloom.contract.errors import Code, StageError
from worldloom.contract.messages import Close, Reply, Request, Status
from worldloom.hosting.ranks.group import GroupLostError, RankGroup
from worldloom.hosting.ranks.link import Expire
from worldloom.stage_options import GPU_COUNTS, StageOptions
from worldloom.world.errors import InputError, WorldloomError

log = logging.getLogger(__name__)

EXPIRY_SECONDS = 0.25  # between two checks
RETRY_SECONDS = 5.0  # after a start that failed
ANY_EPOCH = 2**63 - 1


class RankedStage:
    """A stage that forwards every request to a group of ranks, which it owns.

    If the ranks are lost it starts new ones, with no sessions. Until then, every request is answered with UNAVAILABLE.
    """

    def __init__(self, name: str, options: StageOptions) -> None:
        if options.gpus not in GPU_COUNTS[name]:
            counts = ", ".join(map(str, GPU_COUNTS[name]))
            raise InputError(f"the {name} cannot be split over {options.gpus} GPUs; it takes --gpus {counts}")
        if sys.platform != "linux":
            raise InputError("more than one GPU needs Linux")
        self.name, self.options = name, options
        self._ranks = range(options.gpus)
        self._next_start = self._next_expiry = 0.0
        self._recovering = False
        group = RankGroup(name, options)
        try:
            group.ready(timeout=None)
        except GroupLostError as error:
            group.stop()
            if error.reason is Code.INVALID:
                raise InputError(str(error)) from None
            raise WorldloomError(f"the {name} could not start: {error}") from None
        self.group: RankGroup | None = group

    def handle(self, request: Request) -> Iterator[Reply]:
        with self._ready_group() as group:
            replies = group.run(self._ranks, request)
            try:
                for reply in replies:  # noqa: UP028
                    yield reply
            finally:
                list(replies)  # Replies that were left unread would be taken for the next request's.

    def expire(self) -> None:
        """Close on all ranks the sessions that rank 0 finds expired. Only it reads a clock, so all of them agree."""
        if time.monotonic() < self._next_expiry:
            return
        self._next_expiry = time.monotonic() + EXPIRY_SECONDS
        with contextlib.suppress(StageError), self._ready_group() as group:
            (expired,) = group.run(self._ranks[:1], Expire())
            assert isinstance(expired, Status)
            for session in expired.sessions:
                list(group.run(self._ranks, Close(session, ANY_EPOCH)))

    @contextlib.contextmanager
    def _ready_group(self) -> Iterator[RankGroup]:
        """Yield the group if it is ready. If it is lost, stop it and schedule the start of a new one."""
        try:
            if self.group is None and time.monotonic() >= self._next_start:
                self.group = RankGroup(self.name, self.options)
            if self.group is None or not self.group.ready():
                raise StageError(Code.UNAVAILABLE, f"the {self.name}'s ranks are starting again")
            self._recovering = False
            yield self.group
        except (GroupLostError, OSError) as error:
            log.warning("the %s's ranks are lost, and will start again: %s", self.name, error)
            if self.group is not None:
                self.group.stop()
            reason = error.reason if isinstance(error, GroupLostError) and not self._recovering else Code.UNAVAILABLE
            self._next_start = time.monotonic() + (RETRY_SECONDS if self._recovering else 0)
            self.group, self._recovering = None, True
            raise StageError(reason, str(error)) from None
