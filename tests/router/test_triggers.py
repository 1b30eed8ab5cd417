"""A reaction's consequences. The fake director fires each trigger whose `when` is among the player's words."""

import dataclasses
import random

import pytest

from tests.router.fakes import run_task
from tests.router.harness import eventually, refused
from tests.router.test_stories import answer, idle, state, told
from worldloom import v1
from worldloom.contract import tasks
from worldloom.world.description import MAX_CHARACTERS, Subject, Trigger, WorldDescription, read_description

TRIGGERS = [("gift", "path", "open"), ("ruby", "mood", "glad"), ("rock", "mood", "furious")]


def world(triggers=TRIGGERS, **troll):
    declared = [v1.Trigger(when=when, attribute=attribute, value=value) for when, attribute, value in triggers]
    fields = {"persona": "wants a gift", "attributes": {"path": "blocked", "mood": "grumpy"}} | troll
    return v1.WorldDescription(environment="a bridge", subjects=[v1.Subject(name="Troll", triggers=declared, **fields)])


async def attributes(api, name):
    return dict((await api.get(name)).description.subjects[0].attributes)


async def test_a_consequence_shows_in_the_prompt_lasts_and_follows_forks_and_rewinds(site):
    api = await site.router()
    stream = api.play(name := await api.create(description=world()))
    assert not (await answer(stream, "hello")).attributes
    await idle(stream, [0])
    assert (await answer(stream, "a gift of a ruby")).attributes == {"path": "open", "mood": "glad"}
    assert not (await answer(stream, "another gift")).attributes
    await idle(stream, [1])
    assert "mood grumpy, path blocked" in (await state(api, name, chunk=0)).prompt
    assert "mood glad, path open" in (await state(api, name)).prompt
    entries = (await api.call("ListStoryEntries", name=name)).story_entries
    changes = [each for each in entries if each.kind == v1.STORY_ENTRY_KIND_ATTRIBUTE]
    assert [(each.subject, each.attribute, each.text) for each in changes] == [
        ("Troll", "mood", "glad"),
        ("Troll", "path", "open"),
    ]
    await answer(stream, "a rock")  # No chunk has taken this one when its router goes.
    await api.stop()

    api = await site.router()
    assert await attributes(api, name) == {"path": "open", "mood": "furious"}
    early = await api.call("ForkSession", name=name, chunk_count=1)
    assert await attributes(api, early.name) == {"path": "blocked", "mood": "grumpy"}
    await api.call("RewindSession", name=name, chunk_count=1)
    assert await attributes(api, name) == {"path": "blocked", "mood": "grumpy"}


async def test_a_trigger_that_is_edited_away_while_the_director_thinks_changes_nothing(api, site):
    for encoder in site.encoders:
        encoder.run_task = lambda task: None
    stream = api.play(name := await api.create(description=world()))
    await told(stream, approach=v1.Approach(subject="Troll", line="a gift of a ruby"))
    await eventually(
        lambda: any(isinstance(task, tasks.Direct) for one in site.encoders for task in one.tasks.values())
    )
    await told(stream, description=world(TRIGGERS[1:], attributes={"mood": "sleepy", "hat": "red"}))
    for encoder in site.encoders:
        encoder.run_task = run_task
    await stream.until("notice", lambda notice: notice.HasField("reaction"))
    assert await attributes(api, name) == {"mood": "glad", "hat": "red"}


async def test_the_director_is_given_facts_in_the_order_in_which_they_last_came(api, site):
    stream = api.play(await api.create(description=world()))
    for line in ("I am Marta", "I am Joanna", "I am Marta", "who am I"):
        await answer(stream, line)
    asked = [task for one in site.encoders for task in one.tasks.values() if isinstance(task, tasks.Direct)][-1]
    assert [fact.gist for fact in asked.candidates if fact.source == "line"] == ["I am Joanna", "I am Marta"]


@pytest.mark.parametrize(
    ("description", "cause"),
    [
        (world([("gift", "gate", "open")]), "no attribute of"),
        (world([(" ", "path", "open")]), "lacks its `when`"),
        (world(persona=""), "no persona"),
        (world(TRIGGERS * 6), "16"),
    ],
)
async def test_a_trigger_that_could_never_work_is_refused(api, description, cause):
    with refused("INVALID_ARGUMENT", cause):
        await api.create(description=description)


async def test_the_holder_of_a_token_sees_the_attributes_and_not_what_changes_them(api):
    holder = await api.token(name := await api.create(description=world()))
    troll = (await state(holder, name)).description.subjects[0]
    assert troll.attributes["path"] == "blocked" and not troll.triggers
    assert len((await state(api, name)).description.subjects[0].triggers) == len(TRIGGERS)


@pytest.mark.parametrize("seed", range(5))
def test_no_run_of_triggers_makes_a_full_description_unreadable(seed):
    rng = random.Random(seed)
    triggers = tuple(Trigger("x", rng.choice("ab"), str(index) * rng.randint(1, 100)) for index in range(8))
    troll = Subject("T", "", {"a": "", "b": ""}, "p", triggers=triggers)
    room = MAX_CHARACTERS - 4 - sum(2 + len(trigger.value) for trigger in triggers)
    description = WorldDescription("", (troll,), ("l" * 2000,) * (room // 2000) + ("l" * (room % 2000),))
    for _ in range(20):
        fired = rng.sample(triggers, 3)
        description = description.with_attributes("t", description.subjects[0].changes(fired))
        assert read_description(description) == description
        assert description.subjects[0].attributes[fired[0].attribute] == fired[0].value
        assert dataclasses.replace(description.subjects[0], attributes=troll.attributes) == troll
