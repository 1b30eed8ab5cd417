"""The sessions that a stage holds, each under the epoch of a lease."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from worldloom.contract.errors import Code, StageError


class StageSession(Protocol):
    """One world's state in a stage."""

    def release(self) -> None: ...


StateT = TypeVar("StateT", bound=StageSession)


@dataclass
class _Held(Generic[StateT]):
    """A session's state, with its epoch and the time of its last use."""

    epoch: int
    state: StateT
    last_used: float


class StageSessions(Generic[StateT]):
    """Owns each session's state. It refuses earlier epochs, and releases a state that has been silent for `ttl`."""

    def __init__(self, ttl: float, clock: Callable[[], float] = time.monotonic) -> None:
        self.ttl, self.clock = ttl, clock
        self._held: dict[str, _Held[StateT]] = {}

    def sessions(self) -> tuple[str, ...]:
        return tuple(self._held)

    def open(self, session: str, epoch: int, make: Callable[[], StateT]) -> None:
        self._refuse_stale(session, epoch)
        self.close(session, epoch)
        self._held[session] = _Held(epoch, make(), self.clock())

    def get(self, session: str, epoch: int) -> StateT:
        self._refuse_stale(session, epoch)
        held = self._held.get(session)
        if held is None or held.epoch != epoch:
            raise StageError(Code.NO_STATE, f"this stage does not hold session {session} at epoch {epoch}")
        return held.state

    def close(self, session: str, epoch: int) -> None:
        """An earlier lease cannot close a later one's state."""
        if session in self._held and self._held[session].epoch <= epoch:
            self._held.pop(session).state.release()

    def touch(self, sessions: Iterable[str]) -> None:
        for session in self._held.keys() & sessions:
            self._held[session].last_used = self.clock()

    def excuse(self, seconds: float) -> None:
        """Time that the stage spent working is not silence: nobody could have reached it."""
        for held in self._held.values():
            held.last_used += seconds

    def expire(self) -> None:
        for session, held in list(self._held.items()):
            if self.clock() - held.last_used > self.ttl:
                self.close(session, held.epoch)

    def _refuse_stale(self, session: str, epoch: int) -> None:
        if session in self._held and (latest := self._held[session].epoch) > epoch:
            raise StageError(Code.STALE_EPOCH, f"session {session} has moved on from epoch {epoch} to {latest}")
