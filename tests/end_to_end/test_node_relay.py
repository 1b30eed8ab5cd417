"""examples/node-relay, which uses no SDK."""

import json
import shutil
import subprocess

import av
import pytest

from tests.end_to_end.servers import EXAMPLES, IMAGE, wait_until
from tests.stores import program
from worldloom.client import Client

SECONDS = 7
FRAMES = 125  # of the chunk that reaches that length, and those before it


@pytest.fixture
def relay_folder(tmp_path):
    folder = tmp_path / "examples/node-relay"
    shutil.copytree(EXAMPLES / "node-relay", folder, ignore=shutil.ignore_patterns("node_modules"))
    (tmp_path / "protos").symlink_to(EXAMPLES.parent / "protos")
    subprocess.run(
        [program("npm"), "install", "--prefer-offline", "--no-audit", "--ignore-scripts"], cwd=folder, check=True
    )
    return folder


def test_it_outlives_a_kill_and_a_drain_with_every_frame_and_input(relay_folder, start_router, tmp_path):
    # A relay that is starved of CPU must not be taken for a slow viewer.
    killed, drained, last = (start_router("--max-lag", 60) for _ in range(3))
    video, log = tmp_path / "video.h264", tmp_path / "events.jsonl"

    def events(kind):
        lines = [json.loads(line) for line in log.read_text().split("\n")[:-1]]
        return [event[kind] for event in lines if kind in event]

    def send(**line):
        relay.stdin.write(json.dumps(line).encode() + b"\n")
        relay.stdin.flush()

    with Client(last.address) as client, video.open("wb") as stdout, log.open("wb") as stderr:
        session = client.create_session(IMAGE, "a clear day", lossless=True, max_seconds=SECONDS)
        addresses = ",".join(router.address for router in (killed, drained, last))
        words = ["node", "main.js", "--server", addresses, "--session", session.name]
        relay = subprocess.Popen(words, cwd=relay_folder, stdin=subprocess.PIPE, stdout=stdout, stderr=stderr)
        try:
            send(keys=["KEY_FORWARD"], prompt="a valley at night")
            wait_until(lambda: events("inputAck") and events("chunk"))
            killed.kill()
            wait_until(lambda: len(events("attached")) == 2)
            drained.stop()
            send(prompt="heavy snow")
            assert relay.wait(120) == 0, log.read_text()
        finally:
            relay.kill()
        assert client.get_session(session).prompt == "heavy snow"
        with client.watch(session, from_frame=0) as stream:
            journalled = [frame.pixels.tobytes() for frame in stream.frames(FRAMES)]

    with av.open(video) as relayed:
        assert [frame.to_ndarray(format="rgb24").tobytes() for frame in relayed.decode(video=0)] == journalled
    prompts = [attached["session"]["prompt"]["text"] for attached in events("attached")]
    assert prompts[:2] == ["a clear day", "a valley at night"] and len(prompts) == 3
    assert (len(events("goAway")), len(events("inputAck"))) == (1, 2)
    assert [action["forward"] for action in events("chunk")[-1]["actions"]] == [1] * 4
