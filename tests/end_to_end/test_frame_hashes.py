"""Seeded worlds give the frames that were recorded, which shows that a change of structure changed no result.

The arithmetic is pinned to one thread and to instructions that every x86-64 processor has. A new release of PyTorch may
still round differently: after one, record the hashes again with RECORD_HASHES=1, in a commit of their own.
"""

import hashlib
import json
import os
from pathlib import Path

import pytest

from tests.end_to_end.servers import IMAGE, router
from worldloom.client import Client

RECORDED = Path(__file__).with_name("frame_hashes.json")
PINNED = {"ATEN_CPU_CAPABILITY": "default", "MKL_CBWR": "COMPATIBLE", "ONEDNN_MAX_CPU_ISA": "SSE41"}
STEPS = [("w-4,w+right-4", None), ("left-3,s+up+space-5", "a valley at night"), ("d-8", None), ("none-8", "snow")]
TINY = {"height": 64, "width": 64}
CASES = {
    "pocket": {},
    "worldplay2-fast": {"variant": "fast", **TINY},
    "worldplay2-ar": {"variant": "ar", "steps": 2, "chunk_length": 2, **TINY},
    "worldplay2-bi": {"variant": "bi", "steps": 2, "chunk_length": 4, **TINY},
}


def play(client, session, steps, cut_after=None):
    digest = hashlib.sha256()
    with client.play(session) as stream:
        for index, (actions, prompt) in enumerate(steps):
            digest.update(stream.step(actions, prompt).tobytes())
            if index == cut_after:
                stream.cut(IMAGE.with_name("sunset.png"))
    return digest.hexdigest()[:16]


def hashes(client, settings):
    def new_world(**chosen):
        return client.create_session(IMAGE, "a clear day", mode="stepped", lossless=True, seed=3, **settings, **chosen)

    small = new_world(memory_budget=4)
    found = {"play": play(client, new_world(), STEPS[:2]), "compaction": play(client, small, STEPS)}
    found["restore"] = play(client, client.rewind_session(small, 7), STEPS[:2])
    found["fork"] = play(client, client.fork_session(small, 3), STEPS[::-1][:3], cut_after=0)
    return found


@pytest.mark.soak
@pytest.mark.timeout(900)
@pytest.mark.parametrize("name", CASES)
def test_play_compaction_restore_and_fork_give_the_recorded_frames(name, tiny_checkpoint, tmp_path, monkeypatch):
    for variable, value in PINNED.items():
        monkeypatch.setenv(variable, value)
    settings = CASES[name]
    model = ("--model", tiny_checkpoint, "--variant", settings["variant"]) if settings else ()
    server = router(tmp_path, *model, "--backend", "torch", "--threads", 1, "--no-warm-up").start()
    try:
        with Client(server.address) as client:
            found = hashes(client, settings)
    finally:
        server.stop()
    recorded = json.loads(RECORDED.read_text())
    if os.environ.get("RECORD_HASHES"):
        RECORDED.write_text(json.dumps(recorded | {name: found}, indent=2) + "\n")
    else:
        assert found == recorded[name]
