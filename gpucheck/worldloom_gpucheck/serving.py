"""A model through `worldloom serve` and the API, with all its stages on one device, as a client sees it."""

import contextlib
import dataclasses
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from worldloom.benchmark.measure import Bench
from worldloom.client import Client, Session
from worldloom_gpucheck.runner import Alone


@dataclasses.dataclass(frozen=True)
class Serving:
    """How one model is served and played."""

    write: Callable[[Path], None] | None  # makes its folder. Without it, the model is pocket
    flags: Mapping[str, Sequence[str]]  # of each server, by a label
    warm_chunks: int  # played before the timed ones
    timed_chunks: int
    play_seconds: float = 10.0
    settings: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # that are not the defaults


def check_serving(serving: Serving, device: torch.device, alone: Alone) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch:
        model = Path(scratch, "model")
        if serving.write:
            serving.write(model)
            torch.cuda.empty_cache()
        alone()
        outcomes = {}
        for number, (label, flags) in enumerate(serving.flags.items()):
            place = ["--model", str(model) if serving.write else "pocket", "--data", f"{scratch}/{number}"]
            with _server([*place, "--device", str(device), *flags]) as client:
                outcomes[label] = _measure(client, serving)
        return outcomes


def _measure(client: Client, serving: Serving) -> dict[str, float]:
    image = np.random.default_rng(0).integers(0, 256, (90, 160, 3), np.uint8)
    session = client.create_session(image, "A green valley on a clear day.", mode="stepped", **serving.settings)
    arrivals = _chunk_arrivals(client, session, serving.warm_chunks + serving.timed_chunks)
    chunk_seconds = (arrivals[-1] - arrivals[-1 - serving.timed_chunks]) / serving.timed_chunks
    fork, started = client.fork_session(session), time.perf_counter()
    restore = _chunk_arrivals(client, fork, 1)[0] - started
    for each in (fork, session):
        client.delete_session(each)
    played = Bench(client, serving.settings).real_time(serving.play_seconds).action_to_frame_ms
    frames = session.settings.chunk_seconds * session.settings.fps
    return {
        "fps": frames / chunk_seconds,
        "chunk": chunk_seconds,
        "p50": played.p50,
        "p95": played.p95,
        "restore": restore,
    }


def _chunk_arrivals(client: Client, session: Session, chunks: int) -> list[float]:
    """Walk for so many chunks, and note when the first frame of each arrives."""
    arrivals: dict[int, float] = {}
    with client.play(session) as stream:
        for _ in range(chunks):
            stream.send_steps("w")
        for packet in stream.packets():
            arrivals.setdefault(packet.chunk, time.perf_counter())
    return list(arrivals.values())


@contextlib.contextmanager
def _server(flags: Sequence[str]) -> Iterator[Client]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    # Slots are given, because a model that is slower than real time would get none.
    command = [sys.executable, "-m", "worldloom", "serve", "--port", str(port), "--slots", "2", *flags]
    with subprocess.Popen(command, stdout=sys.stderr) as server:
        try:
            while not _listens(port):
                if server.poll() is not None:
                    raise RuntimeError(f"serve ended with status {server.returncode}")
                time.sleep(0.2)
            with Client(f"127.0.0.1:{port}", api_key="") as client:
                yield client
        finally:
            server.kill()


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
