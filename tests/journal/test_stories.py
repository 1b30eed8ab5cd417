import dataclasses
import math

import pytest

from tests.journal.samples import START, chunk, new_world, tensor
from worldloom.journal.archive_checks import check_entry, check_head
from worldloom.journal.archive_format import Entry, Head
from worldloom.journal.types import Inputs
from worldloom.world.baseline import Baseline, Ending, Overlay
from worldloom.world.clock import VideoFormat
from worldloom.world.description import WorldDescription
from worldloom.world.errors import InputError
from worldloom.world.story import Event, Line, Story, StoryFact, Turn


async def test_facts_are_found_by_chunk(journal):
    lease = await new_world(journal, 2)
    (last,) = await journal.records.chunks(lease.world, [1])
    for index in range(2, 8):
        facts = tuple(StoryFact(f"{index}{letter}") for letter in "ab" if index % 2)
        last = dataclasses.replace(chunk(index, last), story=Story(new_facts=facts))
        await journal.records.commit(lease, last, tensor(index))

    async def facts(world, chunks, most=None):
        return " ".join(fact.text for _, fact in await journal.records.facts(world, chunks, most))

    assert await facts(lease.world, range(8)) == "3a 3b 5a 5b 7a 7b"
    assert await facts(lease.world, range(4, 7)) == "5a 5b"
    assert await facts(lease.world, range(8), most=5) == "5a 5b 7a 7b"
    assert await facts((await journal.worlds.fork(lease.world, 4)).id, range(8)) == "3a 3b"


HEAD = Head(START, Inputs(START.prompt), {}, 2, b"")


@pytest.mark.parametrize(
    "fields",
    [
        {"shot": 1},
        {"image": b"no picture", "shot": 1},
        {"ambience": (math.nan,)},
        {"description": WorldDescription("a" * 3000)},
        {"story": Story(events=(Event("a", start=math.inf),))},
        {"story": Story(lines=(Line("a", "b", -1),))},
        {"story": Story(turns=-1)},
        {"baseline": Baseline(hidden_since=2)},
        {"baseline": Baseline(sounds=(math.nan,))},
        {"baseline": Baseline(endings=(Ending(Overlay("a"), math.inf),))},
        {"baseline": Baseline(overlays=(Overlay("a" * 9999),))},
    ],
)
def test_a_world_files_story_is_checked(fields):
    second = chunk(1, first := chunk(0))
    check_entry(Entry(second, tensor(0)), 1, HEAD, first)
    with pytest.raises(InputError):
        check_entry(Entry(dataclasses.replace(second, **fields), tensor(0)), 1, HEAD, first)


@pytest.mark.parametrize(
    ("start", "turn"),
    [
        ({"delivery": VideoFormat(9999, 9999)}, {}),
        ({}, {"cut": b"junk"}),
        ({}, {"event": Event("a", duration=math.nan)}),
    ],
)
def test_and_so_is_what_waits_in_it(start, turn):
    check_head(HEAD)
    with pytest.raises(InputError):
        check_head(
            Head(dataclasses.replace(START, **start), Inputs(START.prompt, turns=(Turn(1, **turn),)), {}, 0, b"")
        )
