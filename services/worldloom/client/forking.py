"""Keeps the SDK working in a forked process, such as a worker of `multiprocessing` or of a Gymnasium vector.

A fork copies gRPC's state without its threads, and gRPC's asyncio side cannot be started again. So the child never
touches that state, and a sidecar process makes its calls.
"""

import gc
import os
import threading
import weakref
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

# gRPC's own fork handlers would resume the parent's calls in the child, which can abort it. gRPC reads this when the
# process opens its first channel.
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")

_channels: weakref.WeakSet[object] = weakref.WeakSet()
_forked = False


def is_forked() -> bool:
    """Whether this process is a fork. Any library may have started gRPC in its parent, and gRPC does not tell."""
    return _forked


def tracked(channel: T) -> T:
    """Note a new channel, so that a forked child never frees its copy."""
    _channels.add(channel)
    return channel


def per_process(make: Callable[[], T]) -> Callable[[], T]:
    """Return a function that gives each process its own value, made at first use."""
    values: dict[int, T] = {}
    locks: dict[int, threading.Lock] = {}

    def get() -> T:
        with locks.setdefault(pid := os.getpid(), threading.Lock()):
            if pid not in values:
                values[pid] = make()
            return values[pid]

    return get


def _in_child() -> None:
    """Keep the parent's channels alive: freeing them would wait for its threads, or write to its connections."""
    global _forked
    _forked = True
    if inherited := list(_channels):
        inherited.append(inherited)  # A frozen cycle is never freed, even when the interpreter exits.
        gc.freeze()


if hasattr(os, "register_at_fork"):  # Windows has no fork.
    os.register_at_fork(after_in_child=_in_child)
