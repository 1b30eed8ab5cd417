import random

import pytest

from worldloom.world.description import Subject, Trigger
from worldloom.world.reaction import DirectorError, DirectorReply, read_reaction, validated
from worldloom.world.recall import MOST_FACTS, shortlist
from worldloom.world.story import MAX_LASTING, Approach, Event, Line, Story, StoryFact, Turn


@pytest.mark.parametrize("seed", range(20))
def test_any_run_of_turns(seed):
    dice, story, turns, facts, lasting = random.Random(seed), Story(), [], [], []
    for chunk in range(60):
        before = len(turns)
        for _ in range(dice.randrange(3)):
            number = len(turns) + 1
            event = Event(f"e{number}", "", dice.uniform(0, chunk + 3), dice.uniform(0.01, 3), dice.random() < 0.6)
            kinds = [{"event": event}] * 3 + [
                {"line": Line("a", "b", dice.uniform(1, 5))},
                {"facts": (StoryFact("f"),)},
            ]
            turns.append(Turn(number, **dice.choice(kinds)))
        fresh, story = story.after(turns[before:], chunk, chunk + 1), story.after(turns, chunk, chunk + 1)
        assert story == fresh, "turns that were taken count no more"
        facts += story.new_facts
        lasting += [turn.event for turn in turns[before:] if turn.event and turn.event.lasting]
        active = story.active(chunk + 1)
        assert all(event.start < chunk + 1 and event.end > chunk for event in active)
        assert sum(event.lasting for event in active) <= MAX_LASTING
        shown = {event.text for event in active}
        assert all(turn.event.text in shown for turn in turns[before:] if turn.event and turn.event.start <= chunk)
        assert sum(line.end > chunk + 0.06 for line in story.lines) <= 1
        assert story.fact_count == len(facts) and story.is_within_limits(0)
    begun = sorted(event.text for event in lasting if event.start < 60)
    assert sorted(fact.text for fact in facts if fact.text != "f") == begun


def test_an_approach_waits_until_it_is_answered():
    story = Story().after([Turn(1, approach=Approach("Troll", "hi")), Turn(2, approach=Approach("Troll", "ho"))], 0, 1)
    assert [each.text for each in story.after([Turn(3, answered=1)], 1, 2).approaches] == ["ho"]


def test_old_facts_reach_the_shortlist_however_many_follow():
    wanted = [StoryFact("The player gives a dragon", source="deed"), StoryFact("the password is swordfish")]
    chatter = [StoryFact(f'The player says: "what is the time, {n}"', source="line") for n in range(5000)]
    name = StoryFact('The player says: "I am Ada"', source="line")
    found = shortlist([name, *chatter[:2000], *wanted, *chatter[2000:]], "what is the password?")
    assert len(found) == MOST_FACTS and found[0] == wanted[1] and {name, wanted[0]} <= set(found)


TROLL = Subject("Troll", attributes={"path": "blocked"}, triggers=(Trigger("a gift", "path", "open"),))


@pytest.mark.parametrize("wrapping", ["{}", "```json\n{}\n```", "<think>{{maybe}}</think> Sure: {}"])
def test_a_reaction_is_read_and_held_to_its_limits(wrapping):
    answer = '{"line": "No\\u0000\\n way", "event": "The troll growls", "facts": ["a", "a", "", "b", "c", "d", "e"], '
    reaction = read_reaction(wrapping.format(answer + '"laws": ["none"], "triggers": [0, 2, 1, 1, -1]}'))
    assert validated(reaction, TROLL) == DirectorReply("No way", "growls", ("a", "b", "c", "d"), (1,))
    assert len(validated(DirectorReply("word " * 1000), TROLL).line) <= 300


@pytest.mark.parametrize("answer", ["", "Hello!", '{"line": 5}', '{"line": "..."}', '{"facts": ["a"]}', "{" * 9999])
def test_what_is_no_reaction(answer):
    with pytest.raises(DirectorError):
        validated(read_reaction(answer), TROLL)
