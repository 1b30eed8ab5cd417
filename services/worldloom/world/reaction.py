"""A director's answer. It comes from a language model that has read the player's words, so none of it is trusted."""

import re
import textwrap
from dataclasses import dataclass

import msgspec

from worldloom.world.description import Subject
from worldloom.world.errors import WorldloomError

MAX_LINE, MAX_EVENT, MAX_FACT, MAX_FACTS = 300, 200, 200, 4


class DirectorError(WorldloomError):
    """The director failed, or gave an answer that cannot be used."""


@dataclass(frozen=True)
class DirectorReply:
    """What a character says and does in answer to the player, and the facts to remember.

    All that a director can do to the description is to set off the triggers that its author has declared.
    """

    line: str = ""
    event: str = ""  # continues the character's name
    facts: tuple[str, ...] = ()
    triggers: tuple[int, ...] = ()  # the character's triggers that fire, counted from 1, the surest first


def read_reaction(answer: str) -> DirectorReply:
    """Parse the JSON in an answer, even if it is inside a code fence or follows the model's reasoning."""
    answer = answer.rpartition("</think>")[2]
    try:
        fields = msgspec.json.decode(answer[answer.find("{") : answer.rfind("}") + 1], type=dict)
        return msgspec.convert({name: value for name, value in fields.items() if value is not None}, DirectorReply)
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise DirectorError("the director's answer is not a reaction in JSON") from error


def validated(reaction: DirectorReply, subject: Subject) -> DirectorReply:
    """Return the reply with its texts cleaned and cut to their limits. It must keep a line or an event."""
    event = re.sub(rf"^(the )?{re.escape(subject.name)}\s", "", _plain(reaction.event, MAX_EVENT), flags=re.IGNORECASE)
    facts = tuple(dict.fromkeys(filter(None, (_plain(fact, MAX_FACT) for fact in reaction.facts))))[:MAX_FACTS]
    triggers = tuple(number for number in dict.fromkeys(reaction.triggers) if 1 <= number <= len(subject.triggers))
    checked = DirectorReply(_plain(reaction.line, MAX_LINE), event, facts, triggers)
    if not (checked.line or checked.event):
        raise DirectorError("the director gave neither a line nor an event")
    return checked


def _plain(text: str, limit: int) -> str:
    printable = "".join(letter if letter.isprintable() else " " for letter in text[: 4 * limit])
    short = next(iter(textwrap.wrap(" ".join(printable.split()), limit)), "")
    return short if any(letter.isalnum() for letter in short) else ""
