"""The measurements. Each makes its own worlds and deletes them."""

import contextlib
import itertools
import math
import random
import threading
import time
from collections import deque
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from worldloom.benchmark.figures import RealTime, Spread, Throughput, Turns
from worldloom.client import ChunkReport, Client, Event, Prompt, Session, Stream
from worldloom.client.types import Mode
from worldloom.rendering.renderer import deleting
from worldloom.world.errors import WorldloomError

STAGES = ("wait", "encode", "generate", "commit", "decode", "remember")
KEYS = ("w", "w+right", "right", "s", "a+left", "d")
SECONDS_BETWEEN_KEYS = (0.05, 0.25)
SECONDS_HELD = (0.25, 1.5)
BUFFER_SECONDS = 0.03  # for which a display holds its first frame back
TOO_SHORT = "the world ended before it answered a key; the server's cap on sessions is too short"

# The time taken does not depend on what is shown.
_IMAGE = np.linspace((90, 140, 220), (70, 120, 50), 448).astype(np.uint8)[:, None].repeat(832, axis=1)
_PROMPT = Prompt(scene="a green valley on a clear day")


class Display:
    """Counts the ticks at which a display has no frame. It shows frames by their timestamps, and never hurries."""

    def __init__(self, fps: int, first_arrival: float) -> None:
        self.frames, self.late = 1, 0
        self._fps, self._origin = fps, first_arrival + BUFFER_SECONDS

    def show(self, timestamp: float, now: float) -> None:
        self.frames += 1
        self.late += max(0, math.ceil((now - timestamp - self._origin) * self._fps))
        self._origin = max(self._origin, now - timestamp)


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

    def real_time(self, seconds: float, players: int = 1) -> RealTime:
        """Time the way from a key press at a random moment to the first decoded frame that reflects it."""
        events: list[Event] = []
        latencies: list[float] = []

        def play(seed: int) -> Display:
            pressed: deque[tuple[int, float]] = deque()
            with self._world("real_time") as session, self._client.play(session, on_event=events.append) as stream:
                frames = stream.frames()
                next(frames)
                display = Display(session.delivery.fps, time.perf_counter())
                with _pressing_keys(stream, pressed, seconds, seed) as player:
                    for frame in frames:
                        display.show(frame.timestamp, now := time.perf_counter())
                        while pressed and pressed[0][0] <= frame.input_sequence:
                            latencies.append(now - pressed.popleft()[1])
                        if not player.is_alive() and not pressed:
                            break
            return display

        with ThreadPoolExecutor(players) as threads:
            displays = list(threads.map(play, range(players)))
        if not latencies:
            raise WorldloomError(TOO_SHORT)
        reports = [event for event in events if isinstance(event, ChunkReport)]
        return RealTime(
            action_to_frame_ms=Spread.of(latencies),
            chunks=len(reports),
            late_chunks=sum(report.late for report in reports),
            players=players,
            frames=sum(display.frames for display in displays),
            late_frames=sum(display.late for display in displays),
            revisions=sum(report.revision_count for report in reports),
        )

    def turns(self, trials: int) -> Turns:
        """Hold a turn key at random moments, and compare the angle at which the view rests with the time held."""
        chance, errors, yaw = random.Random(0), [], 0.0
        with self._world("real_time") as session, self._client.play(session) as stream, ThreadPoolExecutor(1) as hand:
            settings, packets = session.settings, stream.packets()
            next(packets)
            for trial in range(trials):
                key, direction = ("left", -1) if trial % 2 else ("right", 1)
                time.sleep(chance.uniform(0, settings.chunk_seconds))
                stream.hold(key)
                pressed, turned = time.perf_counter(), 0.0
                release = hand.submit(_release, stream, chance.uniform(*SECONDS_HELD))
                for packet in packets:
                    turned, yaw = turned + (packet.pose.yaw - yaw + 180) % 360 - 180, packet.pose.yaw
                    if release.done() and packet.input_sequence >= release.result()[0] and not packet.action.yaw:
                        break
                else:
                    raise WorldloomError(TOO_SHORT)
                held = (release.result()[1] - pressed) / settings.latent_seconds
                errors.append(direction * turned / settings.yaw_speed - held)
        within, worst = sum(abs(error) <= 1 for error in errors), max(errors, key=math.fabs)
        return Turns(trials, within, round(float(np.mean(errors)), 2), round(worst, 2))

    @contextlib.contextmanager
    def _world(self, mode: Mode) -> Iterator[Session]:
        session = self._client.create_session(_IMAGE, _PROMPT, mode=mode, labels={"command": "bench"}, **self._settings)
        with deleting(self._client, session):
            yield session


def _release(stream: Stream, seconds: float) -> tuple[int, float]:
    """Let go of the keys after so long. Gives that input's sequence and its time."""
    time.sleep(seconds)
    return stream.hold(), time.perf_counter()


@contextlib.contextmanager
def _pressing_keys(
    stream: Stream, pressed: deque[tuple[int, float]], seconds: float, seed: int
) -> Iterator[threading.Thread]:
    stop, moments = threading.Event(), random.Random(seed)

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
