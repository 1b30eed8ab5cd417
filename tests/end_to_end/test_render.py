import json
import os
import shutil
import signal
import subprocess

import av
import numpy as np
import pytest
from PIL import Image

from tests.end_to_end.servers import IMAGE, WORLDLOOM, router, wait_until, worldloom
from tests.media.marks import assert_marked, signing_flags
from worldloom.client import Client


def job(chunks, **fields):
    script = {"action": f"w+right-{4 * chunks}", "prompt_event": f"prompt1-4,prompt2-{4 * chunks - 4}"}
    return {"image_path": "day.png", "perspective": "fps", "prompt1": "day", "prompt2": "night"} | script | fields


@pytest.fixture
def command(tmp_path):
    shutil.copy(IMAGE, tmp_path)

    def command(jobs, *flags, out="out"):
        (tmp_path / "jobs.json").write_text(json.dumps(jobs))
        return ["render", str(tmp_path / "jobs.json"), "--out", str(tmp_path / out), *flags]

    return command


def frames_of(path):
    with av.open(path) as video:
        return np.stack([frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)])


def in_mid_render(client):
    return wait_until(lambda: [session for session in client.list_sessions() if session.chunk_count >= 2])[0]


def test_it_needs_no_server_and_writes_files_for_ordinary_players(command, tmp_path):
    result = worldloom(*command([job(2), job(3, output_name="森 2")], *signing_flags(tmp_path)))
    assert result.returncode == 0, result.stderr
    paths = [tmp_path / "out/0000_day.mp4", tmp_path / "out/森 2.mp4"]
    assert result.stdout.splitlines() == list(map(str, paths)) and sorted((tmp_path / "out").iterdir()) == paths
    assert "knows one small world" in result.stderr and "74/74" in result.stderr
    assert [frames_of(path).shape for path in paths] == [(29, 384, 768, 3), (45, 384, 768, 3)]
    assert_marked(paths[1], "pocket")
    with av.open(paths[0]) as video:
        stream = video.streams.video[0]
        assert (stream.codec.name, stream.profile, stream.pix_fmt, stream.average_rate) == (
            "h264",
            "High",
            "yuv420p",
            16,
        )
        assert stream.duration * stream.time_base * 16 == 29


def test_the_delivered_size_and_rate_with_and_without_sound(command, server, tmp_path):
    for flag, tracks in (("--sound", 1), ("--no-sound", 0)):
        worldloom(*command([job(2)], "--server", server.address, "--deliver", "320x180@24", flag), check=True)
        assert frames_of(tmp_path / "out/0000_day.mp4").shape == (43, 180, 320, 3)
        with av.open(tmp_path / "out/0000_day.mp4") as video:
            assert (video.streams.video[0].average_rate, len(video.streams.audio)) == (24, tracks)
            assert not tracks or max(np.abs(frame.to_ndarray()).max() for frame in video.decode(audio=0)) > 0.05
    result = worldloom(*command([job(2)], "--server", server.address, "--deliver", "720p"))
    assert result.returncode == 1 and "1280x720@24" in result.stderr


@pytest.mark.parametrize(("flags", "fit"), [((), "stretch"), (("--fit", "crop"), "crop")])
def test_the_video_shows_the_frames_that_the_sdk_gets(command, server, client, tmp_path, flags, fit):
    Image.open(IMAGE).resize((128, 192)).save(tmp_path / "day.png")
    worldloom(*command([job(3)], "--server", server.address, "--seed", "5", "--scale", "1", *flags), check=True)
    assert list(client.list_sessions()) == []
    video, errors = frames_of(tmp_path / "out/0000_day.mp4").astype(int), {}
    for tried in ("stretch", "crop"):
        session = client.create_session(tmp_path / "day.png", "day", mode="stepped", lossless=True, fit=tried, seed=5)
        with client.play(session) as stream:
            errors[tried] = video - np.concatenate([stream.step("w+right"), stream.step("w+right-8", "night")])
    assert min(errors, key=lambda tried: np.abs(errors[tried]).mean()) == fit
    assert np.abs(errors[fit]).mean() < 4 and np.abs(errors[fit].mean((0, 1, 2))).max() < 2


def test_nothing_is_rendered_until_every_job_is_right(command, server, tmp_path):
    (tmp_path / "cut.png").write_bytes(IMAGE.read_bytes()[:200])
    early = [job(2), job(2, image_path="cut.png"), job(2, prompt2="x" * 8001), job(2, prompt1=" ")]
    late = [job(2), job(2, action="w-6", prompt_event="prompt1-6")]
    causes = ["item 1: image_path: 'cut.png'", "item 2: prompt2", "item 3: prompt_event"], ["item 1: action"]
    for jobs, expected in zip((early, late), causes, strict=True):
        result = worldloom(*command(jobs, "--server", server.address))
        lines = result.stderr.splitlines()
        assert result.returncode == 1 and all(cause in line for cause, line in zip(expected, lines, strict=True))
        assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("chunks", "flags", "budget", "number"),
    [(256, (), 255, signal.SIGINT), (257, (), None, signal.SIGTERM), (256, ("--memory-budget", "9"), 9, signal.SIGINT)],
)
def test_memory_fits_the_job_and_an_interrupt_leaves_nothing(
    command, server, client, tmp_path, chunks, flags, budget, number
):
    words = command([job(chunks)], "--server", server.address, *flags)
    with subprocess.Popen([*WORLDLOOM, *words], stderr=subprocess.PIPE, text=True) as render:
        session = in_mid_render(client)
        render.send_signal(number)
        notes = render.communicate()[1]
    assert session.settings.memory_budget == (budget or client.list_models()[0].variants["fast"].defaults.memory_budget)
    assert ("forgets some" in notes) == (budget != 255) and "Traceback" not in notes
    assert (render.returncode, list((tmp_path / "out").iterdir()), list(client.list_sessions())) == (1, [], [])


@pytest.mark.soak
def test_it_outlives_a_restart_of_its_server(command, server, tmp_path):
    worldloom(*command([job(10)], "--server", server.address, "--scale", "1", out="undisturbed"), check=True)
    doomed = router(tmp_path).start()
    try:
        words = command([job(10)], "--server", doomed.address, "--scale", "1")
        with Client(doomed.address) as client, subprocess.Popen([*WORLDLOOM, *words]) as render:
            in_mid_render(client)
            doomed.kill()
            assert render.poll() is None and not (tmp_path / "out/0000_day.mp4").exists()
            doomed.start()
            assert render.wait() == 0 and list(client.list_sessions()) == []
    finally:
        doomed.kill()
    assert np.array_equal(frames_of(tmp_path / "out/0000_day.mp4"), frames_of(tmp_path / "undisturbed/0000_day.mp4"))


def test_it_waits_while_the_fleet_is_full(command, start_router, tmp_path):
    address = start_router("--slots", 1, "--max-queue", 0, "--disconnect-timeout", 0.1).address
    words, notes = command([job(2)], "--server", address), tmp_path / "notes"
    with Client(address) as client, notes.open("w") as stderr:
        with client.play(client.create_session(IMAGE, "day", mode="stepped")) as occupant:
            occupant.step()
            render = subprocess.Popen([*WORLDLOOM, *words], stderr=stderr)
            wait_until(lambda: "waiting for room" in notes.read_text() or render.poll() is not None)
        assert render.wait() == 0 and "waiting for room" in notes.read_text()
    assert len(frames_of(tmp_path / "out/0000_day.mp4")) == 29


def test_a_job_longer_than_the_server_allows_is_refused_unrendered(command, start_router, tmp_path):
    keys = "--keys-file", tmp_path / "keys.json"
    key = worldloom("keys", "create", "studio", *keys, check=True).stdout
    worldloom("keys", "quota", *keys, "--session-seconds", 1.8, check=True)
    result = worldloom(*command([job(2), job(3)], "--server", start_router(*keys).address, "--api-key", key))
    assert "item 1: the server caps a session at 1.8 s" in result.stderr and result.returncode == 1
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["0000_day.mp4"]


def test_it_gives_up_on_a_server_that_stays_away(command, start_router, tmp_path):
    doomed = start_router()
    words = command([job(64)], "--server", doomed.address, "--reconnect-seconds", "0.5")
    with Client(doomed.address) as client, subprocess.Popen([*WORLDLOOM, *words], stderr=subprocess.PIPE) as render:
        session = in_mid_render(client)
        doomed.kill()
        notes = render.communicate()[1].decode()
    assert f"item 0: no answer from {doomed.address}" in notes and f"sessions delete {session.name}" in notes
    assert (render.returncode, list((tmp_path / "out").iterdir())) == (1, [])


@pytest.mark.parametrize("name", ["output_name", "image_path"])
def test_a_name_that_the_locale_cannot_write_is_refused_unrendered(command, name):
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    result = worldloom(*command([job(2, **{name: "Zoë.png"})]), env=ascii_only)
    assert f"item 0: {name}: " in result.stderr and "PYTHONUTF8=1" in result.stderr and result.returncode == 1
