"""The real-time targets, for `make latency` on an idle machine with two cores. Each prints its figures."""

import asyncio
import contextlib
import io
import json
import subprocess
import time
import wave
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.end_to_end.servers import EXAMPLES, IMAGE
from tests.load.deployments import load_test
from tests.stores import program
from worldloom.client import AsyncClient, ChunkReport, Heard
from worldloom_loadtest.playout import Playout

pytestmark = [pytest.mark.latency, pytest.mark.timeout(1800)]

LINES = ("Hello, my name is Tom.", "Is the water deep?", "I come from the north.", "How tall is the tower?")
LINES += ("Do you get lonely?", "I like your lamp.", "What do you eat here?", "Where does the path go?")
LINES += ("I have a dog at home.", "Do you remember my name?")
BUFFER_SECONDS = 0.03


async def test_a_spoken_conversation_in_real_time(server, spoken):
    recordings = []
    for line in LINES:
        with wave.open(io.BytesIO(spoken(line))) as file:
            rate, samples = file.getframerate(), np.frombuffer(file.readframes(-1), "<i2")
        recordings.append(samples[: np.flatnonzero(np.abs(samples) > 300)[-1]])
    playout, lines, events, late = Playout(16, BUFFER_SECONDS), asyncio.Queue(), [], []

    async def watch():
        async for packet in stream.packets():
            late.append(playout.frame(packet.timestamp, 0, time.monotonic()).late_frames)
            for line in packet.subtitles:
                lines.put_nowait((playout.shown(packet.timestamp), line))

    async def exchange(samples):
        """From the last sound of the question to the first of the answer. The microphone stays open."""
        began, sent = time.monotonic(), 0
        while lines.empty():
            await asyncio.sleep(began + (sent + rate // 10) / rate - time.monotonic())
            piece = samples[sent:][: rate // 10]
            await stream.send_speech(np.pad(piece, (0, rate // 10 - len(piece))), rate, subject="Keeper")
            sent += rate // 10
        shown, line = lines.get_nowait()
        await asyncio.sleep(line.end - line.start)
        return shown - began - len(samples) / rate

    async with AsyncClient(server.address) as client:
        session = await client.create_session(IMAGE, description=EXAMPLES / "worlds/keeper.yaml")
        async with client.play(session, on_event=events.append) as stream:
            watching = asyncio.create_task(watch())
            await stream.hold("w", "right")
            first = await exchange(recordings[0])
            waits = [await exchange(samples) for samples in recordings * 4]
            watching.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await watching
    p50, p95 = np.percentile(waits, [50, 95])
    share, chunks = sum(late) / (len(late) + sum(late)), sum(isinstance(event, ChunkReport) for event in events)
    print(f"\n{len(waits)} answers in {chunks} chunks: p50 {p50:.1f} s, p95 {p95:.1f} s, longest {max(waits):.1f} s")
    print(f"The first, with the loading of four models: {first:.1f} s. Late frames, with that: {share:.2%}")
    assert sum(isinstance(event, Heard) for event in events) == len(waits) + 1
    assert p95 < 6 and share < 0.01


def test_720p_with_sound_for_five_minutes(server, client, tmp_path):
    run = ("run", "steady", "--players", 1, "--image", IMAGE, "--seconds", 310, "--visit-seconds", 1000)
    with ThreadPoolExecutor(1) as pool:
        slo = "late_frames_percent = 1\nerrors = 0"
        running = pool.submit(load_test, tmp_path, server.address, slo, *run, "--deliver", "1280x720@24", "--sound")
        time.sleep(307)
        copy = client.fork_session(next(client.list_sessions()))  # The load test deletes its own.
        result, _ = running.result()
    print(f"\n{result.stdout}")
    client.export_video(copy, path := tmp_path / "world.mp4")
    probe = subprocess.run(
        [program("ffprobe"), "-v", "error", "-show_streams", "-of", "json", path], capture_output=True
    )
    video, audio = json.loads(probe.stdout)["streams"]
    found = video["width"], video["height"], video["avg_frame_rate"], audio["sample_rate"], audio["channels"]
    print(f"ffprobe: {found}, {video['duration']} s of video and {audio['duration']} s of sound")
    assert found == (1280, 720, "24/1", "48000", 2) and float(video["duration"]) >= 300
    assert result.returncode == 0
