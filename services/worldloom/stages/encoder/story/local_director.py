"""A director on a small instruction model. It cannot be trusted to write JSON, so it is led through its answer."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

import torch

from worldloom.contract.tasks import Direct
from worldloom.stages.encoder.story.briefing import briefing, state
from worldloom.stages.encoder.story.generation import Form, TextGenerator
from worldloom.stages.encoder.story.recall import Recollection
from worldloom.world.description import Trigger
from worldloom.world.prompt import ended
from worldloom.world.reaction import DirectorReply
from worldloom.world.recall import is_question
from worldloom.world.story import Approach, StoryFact

_SLOT = "\ue000"  # marks where untrusted text goes in the chat template
_INSTRUCTION = "You are talking to a traveller. Answer in one short, plain sentence."
# Given only with recalled facts. With nothing to apply it to, a small model recites it.
_CORRECTION = " If the traveller has changed a statement, only the later one is true."
# One sentence, perhaps after an exclamation, without markup and without talk of the model's own task. It has commas
# only near its start, or after a condition, because a small model's afterthoughts are slow and mostly wrong.
# So "Well, if" is forbidden: the comma before its main clause would come too late.
_LINE = r"""
start: LINE
LINE: (EXCLAMATION? SENTENCE) & ~FORBIDDEN & ~DANGLING
EXCLAMATION: FIRST LETTER{0,16} /[.!?] /
SENTENCE: (FIRST LETTER{10,20} | CONDITION) PLAIN* /[.!?。！？]/
CONDITION: /(If|When|As|Since|Though|Although|While|Unless|Once|With) / LETTER*
FIRST: /[A-Z0-9À-ỿ぀-힣]/
LETTER: PLAIN | /[,，]/
PLAIN: /[-A-Za-z0-9À-ỿ぀-힣 '’]/
FORBIDDEN: /(?i).*(, if|in character|as an ai|language model|the (player|travell?er)|plain sentence|statement).*/
DANGLING: /(?i).* (a|an|the|and|or|but|my|your|dr|mr|mrs|ms|st)\./
"""
# Left to itself, so small a model tells what the character is or says, and not what a video could show.
# A gesture is chosen by its first token, so none may share that with a common word of another mood, as "grins" does.
_GESTURES = (
    *("nods", "smiles", "laughs", "chuckles", "bows", "waves", "beckons", "leans closer"),
    *("frowns", "glares", "scowls", "growls", "snorts", "sighs", "shrugs", "gasps", "steps back"),
)
_GESTURE = "start: " + " | ".join(json.dumps(f" {gesture}") for gesture in _GESTURES)
_WORD = re.compile(r"\w{3,}")
_OF_THE_PLAYER_ALONE = re.compile(r"(?i)^(?!.*\byou\b).*\b(I|my|mine)\b")
_MAY_BE_OF_THE_PAST = re.compile(r"(?i)\b(I|me|my|mine|we|us|our|was|were|did|again|remember|recall)\b")
_ECHOES = ("I", "My", "What", "Where", "When", "Who", "Which", "How")


class LocalDirector:
    """Writes a character's line and then its gesture, each as the continuation of a lead. It owns the model."""

    def __init__(self, folder: Path, device: torch.device) -> None:
        self._writer = TextGenerator(folder, device)
        self.unread_tokens = 0  # tokens of the last task that did not fit

    def recollection(self, approach: Approach) -> Recollection:
        """A fact of little relevance costs time and leads a small model astray, unless the player asks of the past."""
        least = 0.5
        if is_question(approach.text):
            least = 0 if _MAY_BE_OF_THE_PAST.search(approach.text) else 0.35
        return Recollection(most=3, least=least, margin=0.35)

    def direct(self, task: Direct, recalled: Sequence[StoryFact], fired: Sequence[Trigger]) -> DirectorReply:
        """The two best facts must come last in `recalled`, because a small model answers from what it read last."""
        writer, subject = self._writer, task.description.character(task.approach.subject)
        changed = subject.changes(fired)
        now = subject.attributes | changed
        system = "\n".join([briefing(task), state(now), _INSTRUCTION + (_CORRECTION if recalled else "")])
        user = _report(recalled, task.approach.fact)
        markers = writer.template([{"role": role, "content": _SLOT} for role in ("system", "user")]).split(_SLOT)
        before, between, after = (writer.tokens(marker, special=True) for marker in markers)
        tokens = before + writer.tokens(system) + between + writer.tokens(user) + after
        self.unread_tokens = writer.begin(tokens, task.seed)
        # A small model heeds its own last words most, so the consequences go there. Or it asks again for what it got.
        earned = {each.attribute: each.value for each in subject.triggers if now[each.attribute] == each.value}
        news = "".join(f"The {key} is now {ended(value)} " for key, value in (changed or earned).items())
        remembers = " remembers the answer, and" if recalled and is_question(task.approach.text) else ""
        lead = f'{news}{subject.name}{remembers} tells the traveller: "'
        line = writer.write(lead, _line_form(recalled, task.approach))
        lead = f'" To show that feeling, {subject.name}' if line else subject.name
        event = writer.write(lead, Form(_GESTURE))
        return DirectorReply(line, event.strip(), (), tuple(subject.triggers.index(each) + 1 for each in fired))


def _report(recalled: Sequence[StoryFact], now: StoryFact) -> str:
    memories = (f"{'Later' if index else 'Earlier'}, {_retold(fact, 'said')}" for index, fact in enumerate(recalled))
    return "\n".join([*memories, f"Now {_retold(now, 'asks' if is_question(now.gist) else 'says')}"])


def _retold(fact: StoryFact, verb: str) -> str:
    if fact.source == "line":
        return f'the traveller {verb}: "{fact.gist}"'
    return ended(f"the traveller {fact.gist}" if fact.source == "deed" else fact.text)


def _line_form(recalled: Sequence[StoryFact], approach: Approach) -> Form:
    """A small model prefers its own inventions to its memories. It also echoes: "My son is Mateo", it will answer."""
    if not is_question(approach.text):
        # It may be a correction, so no recalled word is favoured. A line that starts with "Now" retells the prompt.
        return Form(_LINE, not_first=("Now", *approach.text.capitalize().split()[:1]))
    topics = {word for fact in recalled[-2:] for word in _WORD.findall(fact.gist)} - set(_WORD.findall(approach.text))
    personal = recalled and _OF_THE_PLAYER_ALONE.search(approach.text)
    return Form(_LINE, topics=topics, not_first=_ECHOES if personal else ())
