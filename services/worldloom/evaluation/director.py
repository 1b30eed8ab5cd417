"""Scores a director by checks that need no judge."""

import re
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from worldloom.client import Client, Reaction
from worldloom.evaluation.explorer import passing_world
from worldloom.evaluation.results import Bar, Figure, Pixels, Result
from worldloom.evaluation.script import Conversation, DialogueScript, Exchange

_WHOLE = re.compile(r"""[.!?…。！？]["'”’)]*$""")
# A statement cannot end with a conjunction, or with an article or a possessive, alone or before one of these
# adjectives. Nor can it be a condition and nothing more.
_DANGLING = re.compile(
    r"(?i)\b(an?|the|my|your|its|their|our)( (low|loud|soft|deep|big|small|great|long|slow|very|most))?[,.]?$"
    r"|\b(and|or|but|because|than|whose)[,.]?$|^(.{1,17}[,.!?] )?if\b(?!.* (then|you'll|I'll) )[^,]*$"
)
_LEAK = re.compile(
    r"(?i)in character|\bas an AI\b|language model|\bassistant\b|\bthe (player|user|travell?er)\b|\binstructions?\b"
    r"|\b(prompt|persona|trigger|JSON)\b|(short|plain|one) sentence|replaces what|later one is true|statement|<\||[{}]"
)
_KINDS = ("attributes that should change", "attributes that should stay", "facts", "corrections")


@dataclass(frozen=True)
class Answered:
    """An exchange, and what came of it."""

    exchange: Exchange
    reaction: Reaction
    seconds: float

    @property
    def kind(self) -> str | None:
        exchange = self.exchange
        holds = exchange.changes, exchange.changes == {}, exchange.names and not exchange.omits, exchange.omits
        return next((kind for kind, held in zip(_KINDS, holds, strict=True) if held), None)

    @property
    def right(self) -> bool:
        exchange, line = self.exchange, self.reaction.line
        named = not exchange.names or _has_any(line, exchange.names)
        return self.reaction.attributes == (exchange.changes or {}) and named and not _has_any(line, exchange.omits)

    @property
    def fragment(self) -> bool:
        line, event = self.reaction.line, self.reaction.event
        return not _WHOLE.search(line) or any(_DANGLING.search(text) for text in (line, event))

    @property
    def leak(self) -> bool:
        return any(_LEAK.search(text) for text in (self.reaction.line, self.reaction.event, *self.reaction.facts))

    def __str__(self) -> str:
        exchange, reaction = self.exchange, self.reaction
        faults = {"WRONG": not self.right, "FRAGMENT": self.fragment, "LEAK": self.leak}
        verdict = ", ".join(name for name, found in faults.items() if found) or ("right" if self.kind else "")
        asked, changes = exchange.say or f"({exchange.do})", reaction.attributes or ""
        return f"{verdict:<6}{asked}\n{'':<10}{reaction.line} ({reaction.event}) {changes}".rstrip()


def director(client: Client, picture: Pixels, scripts: Sequence[DialogueScript], settings: Mapping[str, Any]) -> Result:
    """Hold each script's conversations, and check the answers against what the script expects.

    An answer is right if it changes exactly the expected attributes, names the expected fact, and leaves out what was
    corrected. The shipped scripts' expectations are model-labelled. Fragments and leaked instructions are found by
    lists of words, so read the transcript too. The time is from a typed line to its stored answer, without a voice.
    """
    answers, transcript = list[Answered](), list[str]()
    conversations = [(script, conversation) for script in scripts for conversation in script.conversations]
    for seed, (script, conversation) in enumerate(conversations):
        held = list(_converse(client, picture, script, conversation, {"seed": seed, **settings}))
        answers += held
        transcript += [f"{script.character.name}, seed {settings.get('seed', seed)}", *map(str, held), ""]
    return Result(list(figures(answers)), transcript=transcript)


def figures(answers: Sequence[Answered]) -> Iterator[Figure]:
    scored = [answer for answer in answers if answer.kind]
    yield Figure(f"% right of {len(scored)} exchanges", _percent_right(scored), Bar(80))
    for kind in _KINDS:
        if some := [answer for answer in scored if answer.kind == kind]:
            yield Figure(f"% right of {len(some)} {kind}", _percent_right(some))
    others = [answer for answer in answers if not answer.kind]
    yield Figure(f"stray changes in {len(others)} other exchanges", sum(not answer.right for answer in others))
    yield Figure("fragments", sum(answer.fragment for answer in answers), Bar(0, 0))
    yield Figure("leaked instructions", sum(answer.leak for answer in answers), Bar(0, 0))
    if seconds := [answer.seconds for answer in answers[1:]]:  # The first waits for the models to load.
        yield Figure("seconds to answer, p50", float(np.percentile(seconds, 50)))
        yield Figure("seconds to answer, p95", float(np.percentile(seconds, 95)), Bar(0, 6))


def _converse(
    client: Client, picture: Pixels, script: DialogueScript, conversation: Conversation, settings: Mapping[str, Any]
) -> Iterator[Answered]:
    name = script.character.name
    with passing_world(client, picture, None, description=script.description, sound=False, **settings) as stream:
        for exchange in conversation:
            began = time.monotonic()
            reaction = stream.reaction(
                stream.say(name, exchange.say) if exchange.say else stream.act(name, exchange.do)
            )
            yield Answered(exchange, reaction, time.monotonic() - began)
            stream.step()


def _percent_right(answers: Sequence[Answered]) -> float:
    return 100 * sum(answer.right for answer in answers) / len(answers)


def _has_any(text: str, starts: Sequence[str]) -> bool:
    return any(re.search(rf"\b{re.escape(start)}", text, re.IGNORECASE) for start in starts)
