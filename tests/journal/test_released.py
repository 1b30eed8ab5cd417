"""Every release must read what earlier ones stored. Never replace a fixture or change what is expected of it.

format-1 came from a server with pocket: a parent of five chunks, one past its budget, and a paused fork of it.
format-2 is a world of two chunks, with a description, a reaction with its voice, a cut, and an event that waits.
format-2-forks came from release 0.1.0. A parent was forked, the fork was forked and deleted, and the parent was rewound
and played on. Four more worlds have the player's labels, and one of those was deleted. All start from a half-clear PNG.
format-3 is a parent and a fork of it, with a title, a request id, and a rewound chunk that is still in the trash.
"""

import hashlib
import os
import shutil
import time
from pathlib import Path

import pytest
import sqlalchemy as sa

from tests.journal.samples import IMAGE, Backdoor, contents, derived, emptied, extend, kept, lease_on, tensor
from tests.stores import stores
from worldloom.journal.options import JournalOptions
from worldloom.journal.types import Request
from worldloom.world.clock import VideoFormat
from worldloom.world.description import Subject, WorldDescription
from worldloom.world.prompt import WorldPrompt

FORMAT_1 = Path(__file__).parent / "fixtures" / "format-1"
FORMAT_2 = FORMAT_1.with_name("format-2")
FORKS, FORMAT_3 = FORMAT_1.with_name("format-2-forks"), FORMAT_1.with_name("format-3")
WORDS = "the meadow behind my house"
STORY_DIGEST = "7b10727f804b3953da977879cfe723f094183e7c33717a25a2bbb12746a7e105"
PARENT_DIGEST = "94b5f7880c5174b2d14f90990c0d17270502341be1fcc3f7ac2c8422fa2f83c1"


async def check_parent(journal, world):
    start, night = world.start, WorldPrompt(scene="a sunny meadow", event="night falls")
    assert (start.model, start.mode, start.codec, start.fit) == ("pocket", "stepped", "h264_lossless", "crop")
    assert (start.settings.seed, start.settings.memory_budget, start.prompt) == (
        11,
        4,
        WorldPrompt(scene="a sunny meadow"),
    )
    assert (world.chunks, world.labels, world.inputs.prompt) == (5, {"name": "parent"}, night)
    image, *records = await contents(journal, world.id)
    chunks = [chunk for chunk, _, _ in records]
    assert [chunk.prompt for chunk in chunks] == [start.prompt] * 2 + [night] * 3
    assert [(chunk.actions[-1].forward, chunk.actions[-1].yaw) for chunk in chunks] == [(1, 0)] * 2 + [(1, 11.25)] * 3
    assert [chunk.timestamp for chunk in chunks] == [0, 13 / 16, 29 / 16, 45 / 16, 61 / 16]
    assert (kept(chunks[-1]), chunks[-1].pose.yaw) == ((0, 2, 3, 4), 135)
    tensors = [tensor for _, latents, part in records for tensor in (latents, part.feedback, part.features)]
    assert hashlib.sha256(image + b"".join(tensor.data for tensor in tensors)).hexdigest() == PARENT_DIGEST
    await extend(journal, await lease_on(journal, world.id), 1)


@pytest.fixture(params=["sqlite", "postgresql"])
def copy_of(request, tmp_path):
    """Gives the options for a copy of a fixture's journal, with its tables as they are."""

    def copy(fixture):
        data = shutil.copytree(fixture / "data", tmp_path / "released")
        if request.param == "sqlite":
            return JournalOptions(data)
        options = JournalOptions(data, stores()[0].new_database())
        source, target, tables = Backdoor(JournalOptions(data)), Backdoor(options), sa.MetaData()
        tables.reflect(source.engine)
        for table in tables.sorted_tables:
            rows = [row._asdict() for row in source.rows(table)]
            for column in table.columns:
                column.type, column.server_default = column.type.as_generic(), None
            table.create(target.engine)
            if rows:
                target.run(table.insert().values(rows))
        for name in {"worlds", "marks"} & tables.tables.keys():
            target.run(sa.text(f"SELECT setval('{name}_number_seq', 100)"))
        return options

    return copy


async def test_the_journal_of_format_1(open_journal, copy_of):
    released = await open_journal(copy_of(FORMAT_1))
    fork, parent = (await released.worlds.list("default")).items
    assert (fork.parent, fork.parent_chunks, fork.chunks, fork.paused) == (parent.id, 2, 3, True)
    assert fork.inputs.prompt == WorldPrompt(text="雨が降る")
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


async def test_the_journal_of_format_2(open_journal, copy_of):
    journal = await open_journal(copy_of(FORMAT_2))
    await check_story(journal, *(await journal.worlds.list("default")).items)


async def test_the_world_file_of_format_2(journal):
    await check_story(journal, await journal.archive.load(pieces(FORMAT_2 / "story.world"), "acme"))


async def test_links_become_ranges_with_the_same_records_and_sizes(open_journal, copy_of):
    backdoor = Backdoor(options := copy_of(FORKS))
    links = backdoor.run(sa.text("SELECT world, chunk, record FROM links"))
    journal = await open_journal(options)
    assert [backdoor.record(world, chunk) for world, chunk, _ in links] == [record for *_, record in links]
    worlds = {world.id: world for world in (await journal.worlds.list("default")).items}
    whole = {name: await contents(journal, name) for name in worlds}
    assert sum(map(len, whole.values())) == len(links) == 11
    for name, world in worlds.items():
        fork = await journal.worlds.fork(name)
        assert fork.size_bytes == world.size_bytes
        await journal.worlds.delete(name)
        await emptied(journal)
        assert await contents(journal, fork.id) == whole[name]
        await journal.worlds.delete(fork.id)
        await emptied(journal)
        assert await journal.storage.tenant_bytes("default") == backdoor.stored_bytes()
    backdoor.assert_empty()


async def test_a_migrated_database_has_the_tables_of_a_new_one(open_journal, tmp_path):
    def tables(options):
        found = sa.inspect(Backdoor(options).engine)
        return {
            name: (
                {(column["name"], str(column["type"]), column["nullable"]) for column in found.get_columns(name)}
                if name != "journal"  # whose one number SQLite spells in two ways
                else {column["name"] for column in found.get_columns(name)},
                found.get_pk_constraint(name)["constrained_columns"],
                sorted(index["column_names"] for index in found.get_indexes(name)),
                [(key["referred_table"], key["options"]) for key in found.get_foreign_keys(name)],
            )
            for name in found.get_table_names()
        }

    both = JournalOptions(shutil.copytree(FORMAT_1 / "data", tmp_path / "old")), JournalOptions(tmp_path / "new")
    for options in both:
        await open_journal(options)
    assert tables(both[0]) == tables(both[1])


async def test_the_players_titles_leave_labels_and_usage_and_a_backends_stay(open_journal, copy_of):
    journal = await open_journal(copy_of(FORKS))
    assert [(world.start.title, world.labels) for world in (await journal.worlds.list("default")).items] == [
        (WORDS, {"player-visitor": "0a1b"}),
        ("The meadow", {"title": "The meadow"}),
        (WORDS, {}),
        ("", {"name": "fork", "title": "a backend's own"}),
        ("", {"name": "parent", "title": "a backend's own"}),
    ]
    usage = [item.labels for item in (await journal.usage.list("default")).items]
    assert usage.count({"player-visitor": "0a1b"}) == 2 and WORDS not in str(usage) and "backend" in str(usage)
    assert len((await journal.worlds.list("default", labels={"player-visitor": "0a1b"})).items) == 1
    imported = await journal.archive.load(pieces(FORKS / "visitor.world"), "acme")
    assert (imported.start.title, imported.labels) == (WORDS, {"player-visitor": "0a1b"})


async def test_blobs_from_before_the_migration_are_not_swept(open_journal, copy_of):
    """The database may be an old copy, and nothing of that time can tell."""
    options = copy_of(FORMAT_2)
    newer = next(options.data.glob("blobs/*/4f")) / ("4f" * 16)
    newer.write_bytes(b"of a world that this copy does not know")
    os.utime(newer, (time.time() - 7200,) * 2)
    journal = await open_journal(options)
    assert await journal.storage.sweep() == 0
    await journal.storage.adopt()
    assert await journal.storage.sweep() == 1


async def test_the_journal_and_the_world_file_of_format_3(open_journal, copy_of):
    journal = await open_journal(copy_of(FORMAT_3))
    fork, parent = (await journal.worlds.list("acme", labels={"user": "ada"})).items
    assert (await journal.worlds.made_by("acme", Request("first", "digest"))).id == parent.id
    assert (await journal.storage.health()).trash_blobs == 2
    await emptied(journal)
    for world in (fork, await journal.archive.load(pieces(FORMAT_3 / "fork.world"), "acme")):
        image, *records = await contents(journal, world.id)
        assert (image, world.start.title) == (IMAGE, "A lake")
        assert [record[1:] for record in records] == [(tensor(seed), derived(seed)) for seed in ("0/0", "1/0", "2/1")]
