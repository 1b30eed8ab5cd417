"""Each check runs in a process of its own, so that a crash or a hang costs no other.

All start together, and load and compile side by side. One that takes times then calls `alone`, which returns once
it has the machine to itself.
"""

import contextlib
import multiprocessing
import os
import signal
import sys
import time
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any

Alone = Callable[[], None]
Check = Callable[[Alone], dict[str, Any]]

_WAITING = "waiting"


@dataclass(frozen=True)
class Failure:
    """The outcome of a check that crashed or did not end in time."""

    reason: str


def run_checks(
    checks: Mapping[str, Check], together_seconds: float, alone_seconds: float
) -> dict[str, dict[str, Any] | Failure]:
    context, started = multiprocessing.get_context("spawn"), time.monotonic()
    pipes: dict[str, Connection] = {}
    processes: dict[str, Any] = {}
    outcomes: dict[str, Any] = {}

    def end(name: str) -> None:
        process = processes.pop(name)
        with contextlib.suppress(ProcessLookupError):  # With it go the compilers and commands that it started.
            os.killpg(process.pid, signal.SIGKILL)
        process.kill()
        process.join()

    def receive(name: str, seconds: float, limit: float) -> None:
        try:
            answered = pipes[name].poll(max(0.0, seconds))
            outcomes[name] = pipes[name].recv() if answered else Failure(f"no answer in {limit:g} s")
        except (EOFError, ConnectionError):
            outcomes[name] = Failure("its process died")
        if outcomes[name] != _WAITING:
            end(name)

    try:
        for name, check in checks.items():
            pipes[name], theirs = context.Pipe()
            (process := context.Process(target=_serve, args=(name, check, theirs, started))).start()
            processes[name] = process
            theirs.close()
        for name in checks:
            receive(name, started + together_seconds - time.monotonic(), together_seconds)
        for name in list(processes):
            with contextlib.suppress(ConnectionError):
                pipes[name].send("go")
            receive(name, alone_seconds, alone_seconds)
    finally:
        for name in list(processes):
            end(name)
    return outcomes


def _serve(name: str, check: Check, pipe: Connection, started: float) -> None:
    os.setpgrp()

    def report(event: str) -> None:
        print(f"{time.monotonic() - started:4.0f} s  {name}: {event}", file=sys.stderr, flush=True)

    def alone() -> None:
        report("ready")
        pipe.send(_WAITING)
        pipe.recv()

    try:
        outcome: dict[str, Any] | Failure = check(alone)
        report("done")
    except Exception as error:
        report(traceback.format_exc())
        outcome = Failure(f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:200]}")
    pipe.send(outcome)
