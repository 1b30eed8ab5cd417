"""One reference rollout, played through the stages that serve users."""

import asyncio
from collections.abc import Mapping
from types import ModuleType
from typing import Any

from worldloom.contract.worker import Workers, tell
from worldloom.local import Call
from worldloom.verification import abot, worldplay2
from worldloom.verification.sampling import Compared
from worldloom.verification.vectors import Vectors, WindowCase


def setups(vectors: Vectors, name: str, flags: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The flags to change, once for each set of stages that the named rollout is played on."""
    return _player(vectors, name).setups(vectors.index.rollouts[name], flags)


async def play(workers: Workers, vectors: Vectors, name: str) -> dict[str, Compared]:
    """Play the named rollout on the first worker of each stage, and pair each result with its vector."""
    return await asyncio.to_thread(_player(vectors, name).play, blocking_call(workers), vectors, name)


def blocking_call(workers: Workers) -> Call:
    """Let a LocalWorld on another thread use workers that belong to the running event loop."""
    loop = asyncio.get_running_loop()
    first = {"encoder": workers.encoders[0], "denoiser": workers.denoisers[0], "decoder": workers.decoders[0]}
    return lambda stage, request: asyncio.run_coroutine_threadsafe(tell(first[stage], request), loop).result()


def _player(vectors: Vectors, name: str) -> ModuleType:
    return abot if isinstance(vectors.index.rollouts[name], WindowCase) else worldplay2
