"""Every release must read what earlier ones stored. Never replace a fixture or change what is expected of it.

format-1 came from a server with pocket: a parent of five chunks, one past its budget, and a paused fork of it.
"""

import hashlib
import shutil
from pathlib import Path

import pytest

from tests.journal.samples import contents, extend, lease_on
from worldloom.journal.options import JournalOptions
from worldloom.world.prompt import Prompt

FORMAT_1 = Path(__file__).parent / "fixtures" / "format-1"
PARENT_DIGEST = "94b5f7880c5174b2d14f90990c0d17270502341be1fcc3f7ac2c8422fa2f83c1"


async def check_parent(journal, world):
    start, night = world.start, Prompt(scene="a sunny meadow", event="night falls")
    assert (start.model, start.mode, start.codec, start.fit) == ("pocket", "stepped", "h264_lossless", "crop")
    assert (start.settings.seed, start.settings.memory_budget, start.prompt) == (11, 4, Prompt(scene="a sunny meadow"))
    assert (world.chunks, world.labels, world.inputs.prompt) == (5, {"name": "parent"}, night)
    image, *records = await contents(journal, world.id)
    chunks = [chunk for chunk, _, _ in records]
    assert [chunk.prompt for chunk in chunks] == [start.prompt] * 2 + [night] * 3
    assert [(chunk.actions[-1].forward, chunk.actions[-1].yaw) for chunk in chunks] == [(1, 0)] * 2 + [(1, 11.25)] * 3
    assert [chunk.timestamp for chunk in chunks] == [0, 13 / 16, 29 / 16, 45 / 16, 61 / 16]
    assert (chunks[-1].memory.kept, chunks[-1].memory.pose.yaw) == ((0, 2, 3, 4), 135)
    tensors = [tensor for _, latents, part in records for tensor in (latents, part.low_res, part.features)]
    assert hashlib.sha256(image + b"".join(tensor.data for tensor in tensors)).hexdigest() == PARENT_DIGEST
    await extend(journal, await lease_on(journal, world.id), 1)


@pytest.fixture
async def released(open_journal, tmp_path):
    return await open_journal(JournalOptions(shutil.copytree(FORMAT_1 / "data", tmp_path / "released")))


async def test_the_journal_of_format_1(released):
    fork, parent = (await released.worlds.list("default")).items
    assert (fork.parent, fork.parent_chunks, fork.chunks, fork.paused) == (parent.id, 2, 3, True)
    assert fork.inputs.prompt == Prompt(text="雨が降る")
    usage = {item.labels["name"]: item.frames for item in (await released.usage.list("default")).items}
    assert usage == {"parent": 77, "fork": 16}
    assert (await released.worlds.made_by("default", "first")).id == parent.id
    await check_parent(released, parent)
    shared = (await contents(released, parent.id))[:3]
    await released.worlds.delete(parent.id)
    assert await released.storage.sweep(grace=-60) == 0
    assert (await contents(released, fork.id))[:3] == shared


async def test_the_world_file_of_format_1(journal):
    async def pieces():
        yield (FORMAT_1 / "parent.world").read_bytes()

    await check_parent(journal, await journal.archive.load(pieces(), "acme"))
