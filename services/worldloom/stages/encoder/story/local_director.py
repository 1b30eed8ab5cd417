"""A director on a small instruction model. It cannot be trusted to write JSON, so it is led through its answer."""

import re
from collections.abc import Sequence
from pathlib import Path

import torch

from worldloom.contract.tasks import Direct
from worldloom.stages.encoder.story.briefing import briefing
from worldloom.stages.encoder.story.generation import TextGenerator
from worldloom.world.reaction import DirectorReply
from worldloom.world.story import StoryFact

LINE_TOKENS, EVENT_TOKENS = 28, 10
ECHO_WORDS = 3  # A line does not start with so many of the words that it was given
_SLOT = "\ue000"  # marks where untrusted text goes in the chat template
_INSTRUCTION = "You are talking to a traveller. Stay in character, and answer in one short sentence."
_LINE_END = re.compile(r'["”\n]|(?<=.{24}[.!?])')
_EVENT_END = re.compile(r'["“\n.,;:!?*]| and\b')
# The words that are left hanging when an event runs out of tokens.
_DANGLING = re.compile(r"(?:\s+(?:an?|the|his|its|their|with|of|to|from|at|for|into|that|which|as|while|but|or))+$")
_NOT_SEEN = (" says", " asks", " answers", " replies", " responds", " adds", " continues", " remembers", ",", ":", "'s")


class LocalDirector:
    """Writes a character's line and then its action, each as the continuation of a lead. It owns the model."""

    most_facts, least_score = 2, 0.3  # More facts, or less relevant ones, confuse so small a model.

    def __init__(self, folder: Path, device: torch.device) -> None:
        self._writer = TextGenerator(folder, device)
        self.unread_tokens = 0  # tokens of the last task that did not fit

    def direct(self, task: Direct, recalled: Sequence[StoryFact]) -> DirectorReply:
        writer, name = self._writer, task.approach.subject
        markers = writer.template([{"role": role, "content": _SLOT} for role in ("system", "user")]).split(_SLOT)
        before, between, after = (writer.tokens(marker, special=True) for marker in markers)
        system, user = writer.tokens(f"{briefing(task)}\n{_INSTRUCTION}"), writer.tokens(_retold(task.approach.fact))
        self.unread_tokens = writer.begin(before + system + between + user + after, task.seed)
        # A small model attends most to its own last words, so memories go there, with the best last.
        memories = " ".join(map(_retold, reversed(recalled)))
        lead = f"{name} remembers what happened earlier. {memories} So " if memories else ""
        echoes = [" ".join(fact.gist.split()[:ECHO_WORDS]) for fact in (task.approach.fact, *recalled)]
        line = _whole(writer.write(f'{lead}{name} answers: "', _LINE_END, LINE_TOKENS, echoes))
        event = writer.write(f'"\nThen {name}', _EVENT_END, EVENT_TOKENS, _NOT_SEEN)
        event = _DANGLING.sub("", event.strip())
        return DirectorReply(line, event, (f"{name} {event}.",) if event else ())


def _retold(fact: StoryFact) -> str:
    text = re.sub(r"^The player\b", "The traveller", fact.text)
    return text if text.endswith(tuple('.!?"')) else f"{text}."


def _whole(line: str) -> str:
    """Cut a line that ran out of tokens back to its last whole sentence, if it has one."""
    sentences = re.match(r".*[.!?]", line, re.DOTALL)
    return (sentences[0] if sentences else line).strip()
