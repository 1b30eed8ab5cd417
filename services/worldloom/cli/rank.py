"""The program of one rank, which hosting/ranks starts with the number of its link and its parent's process id."""

import contextlib
import ctypes
import dataclasses
import importlib
import logging
import os
import signal
import sys
from multiprocessing.connection import Connection
from typing import Any

from worldloom.contract.errors import Code, StageError
from worldloom.contract.messages import Status
from worldloom.hosting.ranks.link import Ended, Expire, RankStart
from worldloom.stage_options import StageOptions
from worldloom.telemetry.logs import set_up_logs
from worldloom.world.errors import WorldloomError

log = logging.getLogger(__name__)

_PR_SET_PDEATHSIG = 1


def warm_stage(name: str, options: StageOptions) -> Any:
    return getattr(importlib.import_module(f"worldloom.stages.{name}.stage"), f"{name.title()}Stage").warm(options)


def run_rank(link: Connection, parent: int) -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))
    if os.getppid() != parent:  # It died before that.
        return
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # A service manager tells every process, but the host must drain.
    start: RankStart = link.recv()
    level = max(start.log_level, logging.WARNING if start.rank else 0)
    set_up_logs(level, text=f"%(levelname)s {start.stage} rank {start.rank}: %(message)s")
    try:
        stage = _build(start)
    except WorldloomError as error:
        link.send(Ended(reason=Code.INVALID, message=str(error)))
    except Exception as error:
        log.exception("it could not start")
        link.send(Ended(reason=Code.INTERNAL, message=f"rank {start.rank} failed with {type(error).__name__}"))
    else:
        link.send(Ended())
        while True:
            link.send(_serve(stage, link.recv(), link))
    link.recv()  # Leaving now would make the others fail too, and hide the cause.


def _build(start: RankStart) -> Any:
    from worldloom.engine.parallel.ranks import Ranks  # torch takes seconds, so the parent is watched first
    from worldloom.stages.loading import rank_device

    device = rank_device(start.options, start.rank)
    Ranks.join(start.meeting_file, start.rank, start.options.gpus, device)
    return warm_stage(start.stage, dataclasses.replace(start.options, device=str(device)))


def _serve(stage: Any, message: Any, link: Connection) -> Ended:
    try:
        for reply in _expire(stage) if isinstance(message, Expire) else stage.handle(message):
            if stage.ranks.rank == 0:
                link.send(reply)
    except StageError as error:
        return Ended(stage.ranks.exchanges, error.reason, str(error))
    return Ended(stage.ranks.exchanges)


def _expire(stage: Any) -> list[Status]:
    before = set(stage.states.sessions())
    stage.expire()
    return [Status(tuple(before.difference(stage.states.sessions())))]


if __name__ == "__main__":
    with contextlib.suppress(EOFError, ConnectionError):  # The host has gone.
        run_rank(Connection(int(sys.argv[1])), int(sys.argv[2]))
