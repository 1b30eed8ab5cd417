"""A live session's phase, and what its clients are told of it."""

import logging
import secrets
from collections import deque

from worldloom import v1
from worldloom.contract.errors import StageError
from worldloom.journal.errors import Full
from worldloom.journal.types import SUSPENDED
from worldloom.router import to_proto
from worldloom.router.session.announcer import Announcer
from worldloom.router.session.phase import Phase
from worldloom.router.stream.broadcast import Broadcast, Subscriber

log = logging.getLogger(__name__)

WORKER_FAILED, JOURNAL_AWAY = "a worker failed", "the journal does not answer"


class SessionStatus:
    """Owns the session's one phase and the notices for its player, and tells the streams and the backend."""

    def __init__(self, broadcast: Broadcast, announcer: Announcer) -> None:
        self.broadcast, self.announcer = broadcast, announcer
        self._player_name: str | None = None  # None until one has attached, and empty once it has left
        self._player: Subscriber | None = None  # the last to attach
        self._unsent: deque[v1.Notice] = deque(maxlen=16)  # for a player who is reconnecting
        self.enter(Phase.STARTING)

    def enter(self, phase: Phase, detail: str = "", queue_position: int = 0) -> None:
        shown = v1.SessionState.Value(f"SESSION_STATE_{(Phase.PARKED if phase is Phase.YIELDED else phase).name}")
        self.phase = phase
        self._show(shown, detail, queue_position)
        if self._player:  # It is not in the broadcast while it catches up.
            self._player.set_state(self.state)
        self._announce()

    def recover_from(self, error: Exception) -> None:
        """The client learns the kind of the failure, and only the log has the installation's details."""
        of_journal = "the journal's storage is full" if isinstance(error, Full) else JOURNAL_AWAY
        if (detail := WORKER_FAILED if isinstance(error, StageError) else of_journal) != self.state.detail:
            log.warning("session %s is recovering: %s", self.broadcast.world.id, error)
        self.enter(Phase.RECOVERING, detail)

    def set_player(self, player: Subscriber | None) -> None:
        self._player, self._player_name = player, secrets.token_hex(8) if player else ""
        self._show(self.state.state, self.state.detail, self.state.queue_position)
        self._announce()
        while player and self._unsent:
            player.tell(v1.PlayResponse(notice=self._unsent.popleft()))

    def notify(self, notice: v1.Notice) -> None:
        if self._player and not self._player.ended.is_set():
            self._player.tell(v1.PlayResponse(notice=notice))
        elif not notice.HasField("loading"):
            self._unsent.append(notice)

    def warn(self, sequence: int, reason: str, message: str) -> None:
        self.notify(v1.Notice(sequence=sequence, setback=v1.Setback(reason=reason, message=message)))

    def _show(self, state: v1.SessionState.ValueType, detail: str, queue_position: int) -> None:
        self.state: v1.StateChange = v1.StateChange(
            state=state,
            detail=detail,
            queue_position=queue_position,
            suspended=detail == SUSPENDED,
            player_absent=self._player_name == "",
        )
        self.broadcast.set_state(self.state)

    def _announce(self) -> None:
        if self._player_name is not None:
            self.announcer.add(to_proto.state_name(self.state.state), self.state.detail, self._player_name)
