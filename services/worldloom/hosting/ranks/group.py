"""The processes of a multi-GPU stage. They start together, and the loss of one ends them all."""

import logging
import os
import pickle
import socket
import struct
import subprocess
import sys
import tempfile
import time
import weakref
from collections.abc import Iterator, Sequence
from multiprocessing.connection import Connection, wait

from worldloom.contract.errors import Code, StageError
from worldloom.contract.messages import Reply
from worldloom.hosting.ranks.link import Ended, RankStart
from worldloom.stage_options import StageOptions

RANK_PROGRAM = (sys.executable, "-P", "-m", "worldloom.cli.rank")
# Once one rank has ended a request, the others have this long, plus as long as it took.
STRAGGLER_SECONDS = 30
_STDERR = 2


class GroupLostError(StageError):
    """The ranks can no longer work together."""


class RankGroup:
    """Owns one process for each GPU, and a socket to each.

    Create it on a thread that lasts, because Linux kills the ranks when that thread ends.
    """

    def __init__(self, stage: str, options: StageOptions) -> None:
        self.processes: list[subprocess.Popen[bytes]] = []
        self._links: list[Connection] = []
        self.stop = weakref.finalize(self, _stop, self.processes, self._links)
        level = logging.getLogger("worldloom").getEffectiveLevel()
        with tempfile.TemporaryFile() as rendezvous:  # The file has no name, so a killed host leaves nothing behind.
            for rank in range(options.gpus):
                self._launch(options.gpus, rendezvous.fileno())
                self._send([rank], RankStart(stage, options, rank, f"/proc/self/fd/{rendezvous.fileno()}", level))
        self._starting = set(range(options.gpus))

    def ready(self, timeout: float | None = 0) -> bool:
        """Say whether all ranks have started.

        Raise GroupLostError if one has failed, or died since the last request.
        """
        while readable := wait(self._links, timeout if self._starting else 0):
            rank = self._links.index(readable[0])  # type: ignore[arg-type]
            if isinstance(ended := self._receive(rank), Ended) and ended.reason:
                raise GroupLostError(ended.reason, ended.message)
            self._starting.discard(rank)
        return not self._starting

    def run(self, ranks: Sequence[int], message: object) -> Iterator[Reply]:
        """Send the message to these ranks, and yield rank 0's replies.

        An error that all of them met at the same point is raised as it is, and leaves the group usable.
        """
        started, deadline = time.monotonic(), None
        self._send(ranks, message)
        ends: dict[int, Ended] = {}
        while len(ends) < len(ranks):
            readable = wait(self._links, deadline and max(0, deadline - time.monotonic()))
            if not readable:
                late = min(set(ranks) - ends.keys())
                raise _out_of_sync(ends, f"rank {late} did not finish a request that rank {next(iter(ends))} had ended")
            for rank in map(self._links.index, readable):  # type: ignore[arg-type]
                if isinstance(outcome := self._receive(rank), Ended):
                    ends[rank] = outcome
                    deadline = deadline or 2 * time.monotonic() - started + STRAGGLER_SECONDS
                else:
                    yield outcome
        if len({(end.exchanges, end.reason) for end in ends.values()}) > 1:
            raise _out_of_sync(ends, "the ranks ended a request differently")
        if (end := ends[ranks[0]]).reason:
            raise StageError(end.reason, end.message)

    def _launch(self, count: int, rendezvous: int) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            ours.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, struct.pack("ll", STRAGGLER_SECONDS, 0))
            self._links.append(Connection(ours.detach()))
            process = subprocess.Popen(
                [*RANK_PROGRAM, str(theirs.fileno()), str(os.getpid())],
                stdin=subprocess.DEVNULL,
                stdout=_STDERR,  # The libraries announce themselves, and a command's output may be JSON.
                pass_fds=[theirs.fileno(), rendezvous],
                env={"OMP_NUM_THREADS": str(max(1, len(os.sched_getaffinity(0)) // count)), **os.environ},
                start_new_session=True,  # Ctrl-C reaches only the host, which stops things in order.
            )
            self.processes.append(process)

    def _send(self, ranks: Sequence[int], message: object) -> None:
        data = pickle.dumps(message)
        for rank in ranks:
            try:
                self._links[rank].send_bytes(data)
            except OSError:
                raise GroupLostError(Code.UNAVAILABLE, f"rank {rank} takes no requests") from None

    def _receive(self, rank: int) -> Reply | Ended:
        try:
            return self._links[rank].recv()
        except (EOFError, OSError):
            raise GroupLostError(Code.UNAVAILABLE, f"rank {rank} died") from None


def _out_of_sync(ends: dict[int, Ended], otherwise: str) -> GroupLostError:
    """Make the error for ranks that did not end a request alike.

    A rank's own failure keeps its reason, so that the router soon gives up a world that causes it every time.
    """
    for rank, end in ends.items():
        if end.reason in (Code.OUT_OF_MEMORY, Code.INTERNAL):
            return GroupLostError(end.reason, f"rank {rank}: {end.message}")
    return GroupLostError(Code.UNAVAILABLE, otherwise)


def _stop(processes: list[subprocess.Popen[bytes]], links: list[Connection]) -> None:
    """Kill the ranks without warning. They hold only caches, so nothing is lost."""
    for process in processes:
        process.kill()
    for process in processes:
        process.wait()
    for link in links:
        link.close()
