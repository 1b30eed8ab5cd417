"""pocket's sound, as a client gets it."""

import json
import subprocess

import av
import numpy as np
import pytest

from tests.end_to_end.servers import IMAGE
from tests.stores import program
from worldloom.client import Prompt
from worldloom.media.opus import OpusDecoder

RATE = 48_000
MEADOW = Prompt(scene="a sunny meadow")


def heard(frames):
    """Mono, by the world's sample."""
    samples = np.concatenate([frame.sound for frame in frames]).mean(1)
    start = round(frames[0].sound_timestamp * RATE)
    return samples[-start:] if start < 0 else np.pad(samples, (start, 0))


def played(client, keys, prompt=MEADOW, **options):
    session = client.create_session(IMAGE, prompt, mode="stepped", **options)
    with client.play(session) as stream:
        stream.send_steps(keys)
        return session, list(stream.frames())


def onset(sound, quiet):
    return np.argmax(np.abs(sound[: len(quiet)] - quiet[: len(sound)]) > 0.02) / RATE


@pytest.mark.parametrize("key", ["w", "space"])
def test_an_action_sounds_within_a_frame_of_its_picture(client, key):
    quiet = heard(played(client, "none-12")[1])
    _, frames = played(client, f"none-6,{key}-6")
    assert abs(onset(heard(frames), quiet) - frames[21].timestamp) < 1 / 16


def test_sound_is_on_by_default_and_can_be_left_out(client):
    session, frames = played(client, "none", sound=False)
    assert not session.sound and not any(len(frame.sound) for frame in frames)
    assert client.list_models()[0].sound_by_default


def test_no_click_at_a_chunk_boundary_or_after_a_restore(client, server):
    night = Prompt(scene="a meadow at night")
    wanted = heard(played(client, "none-24", night)[1])
    session, opus, samples = client.create_session(IMAGE, night, mode="stepped"), OpusDecoder(), []
    with client.play(session) as stream:
        for chunk in range(6):
            if chunk == 3:
                server.kill()
                server.start()
            stream.send_steps()
            samples += [opus.decode(audio.data).mean(0) for packet in stream.packets() for audio in packet.audio]
    restored = np.concatenate(samples)[-len(wanted) :]
    # A click is a burst of power far above what the sound has elsewhere, in its second difference.
    bursts = np.convolve(np.diff(restored, 2) ** 2, np.ones(48), "same")
    seams = np.zeros(len(bursts), bool)
    for chunk in range(1, 6):
        seams[(16 * chunk - 3) * 3000 - 1200 :][:2400] = True
    assert bursts[seams].max() < 2 * bursts[~seams].max()
    assert np.abs(restored - wanted).max() < 0.5 * np.abs(wanted).max()


@pytest.mark.parametrize(("delivery", "start"), [("640x360@24", 0), ("@24", 17), (None, 5)])
def test_an_export_has_the_sound_on_the_videos_clock(client, tmp_path, delivery, start):
    session, frames = played(client, "none-6,space-4,none-2", delivery=delivery)
    client.export_video(session, path := tmp_path / "world.mp4", start_frame=start)
    probe = subprocess.run(
        [program("ffprobe"), "-v", "error", "-show_streams", "-of", "json", path], capture_output=True
    )
    video, audio = json.loads(probe.stdout)["streams"]
    size = session.delivery
    assert (video["width"], video["height"], video["r_frame_rate"]) == (size.width, size.height, f"{size.fps}/1")
    assert int(video["nb_frames"]) == len(frames) - start == client.get_session(session).frame_count - start
    assert (audio["codec_name"], audio["sample_rate"], audio["channels"]) == ("aac", "48000", 2)
    assert abs(float(audio["duration"]) - float(video["duration"])) < 0.03
    with av.open(path) as file:
        decoded = list(file.decode(audio=0))
    exported = np.pad(np.concatenate([frame.to_ndarray().mean(0) for frame in decoded]), (decoded[0].pts, 0))
    live = heard(frames)[start * RATE // size.fps :]
    assert abs(np.correlate(exported[: len(live) - 2000], live[1000:-4000]).argmax() - 1000) <= 1


@pytest.mark.soak
@pytest.mark.timeout(3600)
def test_no_drift_after_an_hour(client):
    session = client.create_session(IMAGE, MEADOW, mode="stepped")
    count = 0
    with client.play(session) as stream:
        for _ in range(3600):
            stream.send_steps("w+right")
            count += sum(len(packet.audio) for packet in stream.packets())
    with client.play(session) as stream:
        stream.step("none-8")
    endings = []
    for keys in ("none-4", "none-2,space-2"):
        with client.play(client.fork_session(session)) as stream:
            stream.send_steps(keys)
            frames = list(stream.frames())
        endings.append(np.concatenate([frame.sound for frame in frames]).mean(1))
    lag = frames[0].sound_timestamp + onset(*endings) - frames[8].timestamp
    print(f"At {frames[8].timestamp:.0f} s a jump sounds {1000 * lag:.0f} ms after its first frame")
    assert abs(lag) < 1 / 16 and count == (16 * 3600 - 3) * 3000 // 960
