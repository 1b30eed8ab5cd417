"""The measurements. Each makes its own worlds and deletes them."""

import contextlib
import itertools
import random
import threading
import time
from collections import deque
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from worldloom.benchmark.figures import RealTime, Spread, Throughput
from worldloom.client import ChunkReport, Client, Event, Prompt, Session, Stream
from worldloom.client.types import Mode
from worldloom.rendering.renderer import deleting
from worldloom.world.errors import WorldloomError

STAGES = ("wait", "encode", "generate", "commit", "decode", "remember")
KEYS = ("w", "w+right", "right", "s", "a+left", "d")
SECONDS_BETWEEN_KEYS = (0.05, 0.25)

# The time taken does not depend on what is shown.
_IMAGE = np.linspace((90, 140, 220), (70, 120, 50), 448).astype(np.uint8)[:, None].repeat(832, axis=1)
_PROMPT = Prompt(scene="a green valley on a clear day")


class Bench:
    """Takes each measurement through one client, on worlds with the same settings."""

    def __init__(self, client: Client, settings: Mapping[str, Any]) -> None:
        self._client = client
        self._settings = settings

    def first_frame(self, trials: int) -> Spread:
        """Time the way from the call that creates a real-time session to its first decoded frame."""
        seconds = []
        for _ in range(trials):
            start = time.perf_counter()
            with self._world("real_time") as session, self._client.play(session) as stream:
                next(stream.frames())
                seconds.append(time.perf_counter() - start)
        return Spread.of(seconds)

    def throughput(self, sessions: int, chunks: int) -> Throughput:
        """Stepped sessions side by side, from the first step sent to the last packet received."""
        reports: list[Event] = []
        with ThreadPoolExecutor(sessions) as threads, contextlib.ExitStack() as stack:
            worlds = [stack.enter_context(self._world("stepped")) for _ in range(sessions)]

            def run(session: Session) -> int:
                with self._client.play(session, on_event=reports.append) as stream:
                    for keys in itertools.islice(itertools.cycle(KEYS), chunks):
                        stream.send_steps(keys)
                    return sum(1 for _ in stream.packets())

            start = time.perf_counter()
            frames = sum(threads.map(run, worlds))
            seconds = time.perf_counter() - start
        timings = [report.seconds for report in reports if isinstance(report, ChunkReport)]
        stages = {stage: Spread.of([timing[stage] for timing in timings]) for stage in STAGES if timings}
        return Throughput(sessions, chunks, round(frames / seconds, 1), stages)

    def real_time(self, seconds: float) -> RealTime:
        """Time the way from a key press at a random moment to the first decoded frame that reflects it."""
        events: list[Event] = []
        pressed: deque[tuple[int, float]] = deque()
        latencies = []
        with self._world("real_time") as session, self._client.play(session, on_event=events.append) as stream:
            frames = stream.frames()
            next(frames)
            with _pressing_keys(stream, pressed, seconds) as player:
                for frame in frames:
                    now = time.perf_counter()
                    while pressed and pressed[0][0] <= frame.input_sequence:
                        latencies.append(now - pressed.popleft()[1])
                    if not player.is_alive() and not pressed:
                        break
        if not latencies:
            raise WorldloomError("the world ended before it answered a key; the server's cap on sessions is too short")
        reports = [event for event in events if isinstance(event, ChunkReport)]
        return RealTime(Spread.of(latencies), len(reports), sum(report.late for report in reports))

    @contextlib.contextmanager
    def _world(self, mode: Mode) -> Iterator[Session]:
        session = self._client.create_session(_IMAGE, _PROMPT, mode=mode, labels={"command": "bench"}, **self._settings)
        with deleting(self._client, session):
            yield session


@contextlib.contextmanager
def _pressing_keys(stream: Stream, pressed: deque[tuple[int, float]], seconds: float) -> Iterator[threading.Thread]:
    stop, moments = threading.Event(), random.Random(0)

    def press() -> None:
        end = time.perf_counter() + seconds
        with contextlib.suppress(WorldloomError):  # The reader gets the same error.
            for keys in itertools.cycle(KEYS):
                now = time.perf_counter()
                pressed.append((stream.hold(keys), now))
                if stop.wait(moments.uniform(*SECONDS_BETWEEN_KEYS)) or time.perf_counter() > end:
                    return

    player = threading.Thread(target=press)
    player.start()
    try:
        yield player
    finally:
        stop.set()
        player.join()
