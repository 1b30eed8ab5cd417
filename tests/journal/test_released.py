"""Every release must read what earlier ones stored. Never replace a fixture or change what is expected of it.

format-1 came from a server with pocket: a parent of five chunks, one past its budget, and a paused fork of it.
format-2 is a world of two chunks, with a description, a reaction with its voice, a cut, and an event that waits.
"""

import hashlib
import shutil
from pathlib import Path

import pytest

from tests.journal.samples import contents, emptied, extend, lease_on
from worldloom.journal.options import JournalOptions
from worldloom.journal.types import Request
from worldloom.world.clock import VideoFormat
from worldloom.world.description import Subject, WorldDescription
from worldloom.world.prompt import Prompt

FORMAT_1 = Path(__file__).parent / "fixtures" / "format-1"
FORMAT_2 = FORMAT_1.with_name("format-2")
STORY_DIGEST = "7b10727f804b3953da977879cfe723f094183e7c33717a25a2bbb12746a7e105"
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
    assert (await released.worlds.made_by("default", Request("first", "not recorded then"))).id == parent.id
    await check_parent(released, parent)
    shared = (await contents(released, parent.id))[:3]
    await released.worlds.delete(parent.id)
    await emptied(released)
    assert await released.storage.sweep(grace=-60) == 0
    assert (await contents(released, fork.id))[:3] == shared


async def pieces(file):
    yield file.read_bytes()


async def test_the_world_file_of_format_1(journal):
    await check_parent(journal, await journal.archive.load(pieces(FORMAT_1 / "parent.world"), "acme"))


async def check_story(journal, world):
    troll = Subject("Troll", attributes={"mood": "grumpy"}, persona="wants a gift")
    assert world.start.description == WorldDescription("a meadow", (troll,), ("Nobody swims.",))
    assert (world.start.sound, world.start.delivery) == (True, VideoFormat(256, 128, 24))
    assert [(turn.event.text, turn.event.start, turn.event.end) for turn in world.inputs.turns] == [
        ("night falls", 10, 12)
    ]
    image, (first, first_latents, _), (second, second_latents, _) = await contents(journal, world.id)
    assert second.text.endswith("The event is: 雨が降る. The player hands over a leaf. Troll steps aside.")
    facts = [fact.text for _, fact in await journal.records.facts(world.id, range(2))]
    assert facts == ["The player hands over a leaf", 'Troll says: "Pass."', "The toll is paid.", "雨が降る"]
    assert (second.shot, second.story.events[0].lasting) == (1, True)
    parts = image, second.image, first.story.lines[0].voice, first_latents.data, second_latents.data
    assert hashlib.sha256(b"".join(parts)).hexdigest() == STORY_DIGEST


async def test_the_journal_of_format_2(open_journal, tmp_path):
    journal = await open_journal(JournalOptions(shutil.copytree(FORMAT_2 / "data", tmp_path / "released")))
    await check_story(journal, *(await journal.worlds.list("default")).items)


async def test_the_world_file_of_format_2(journal):
    await check_story(journal, await journal.archive.load(pieces(FORMAT_2 / "story.world"), "acme"))
