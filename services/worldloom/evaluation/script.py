"""A script: a world, some conversations with its first character, and what each answer must do."""

import os
from pathlib import Path
from typing import Annotated, Any

import msgspec

from worldloom.inputs.description_file import load_file, one_document, tidy_description
from worldloom.world.description import Subject, WorldDescription
from worldloom.world.errors import InputError
from worldloom.world.runs import quoted

MAX_EXCHANGES = 1000  # in a conversation


class Exchange(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A line or a deed. Without `changes` or `names` it only prepares a later one."""

    say: str = ""
    do: str = ""
    changes: dict[str, str] | None = None  # exactly these attributes, to these values
    names: tuple[str, ...] = ()  # The answer has a word that starts with one of these,
    omits: tuple[str, ...] = ()  # and none that starts with one of these.

    def __post_init__(self) -> None:
        if bool(self.say.strip()) == bool(self.do.strip()):
            raise ValueError("an exchange needs either `say` or `do`")
        if self.omits and not self.names:
            raise ValueError("`omits` needs `names`, or saying nothing would pass")


Conversation = Annotated[tuple[Exchange, ...], msgspec.Meta(min_length=1, max_length=MAX_EXCHANGES)]


class _ScriptFile(msgspec.Struct, forbid_unknown_fields=True):
    description: dict[str, Any]
    conversations: Annotated[tuple[Conversation, ...], msgspec.Meta(min_length=1)]


class DialogueScript(msgspec.Struct, frozen=True):
    """Each conversation starts in a new world."""

    description: WorldDescription
    character: Subject
    conversations: tuple[Conversation, ...]


def shipped_scripts() -> list[Path]:
    return sorted((Path(__file__).parent / "scripts").glob("*.yaml"))


def load_script(path: str | os.PathLike[str]) -> DialogueScript:
    return load_file(path, _parse)


def _parse(data: bytes) -> DialogueScript:
    try:
        file = msgspec.convert(one_document(data, "a description and its conversations"), _ScriptFile)
    except msgspec.ValidationError as error:
        raise InputError(f"the script is wrong: {str(error).replace('`$.', '`')}") from error
    description = tidy_description(file.description)
    if not (character := next((each for each in description.subjects if each.has_persona), None)):
        raise InputError("the world has nobody to talk to; give a subject a persona")
    exchanges = [exchange for conversation in file.conversations for exchange in conversation]
    declared = {(trigger.attribute, trigger.value) for trigger in character.triggers}
    for key, value in (change for exchange in exchanges for change in (exchange.changes or {}).items()):
        if (key, value) not in declared:
            raise InputError(f"no trigger of {quoted(character.name)} changes {quoted(key)} to {quoted(value)}")
    if not any(exchange.names or exchange.changes is not None for exchange in exchanges):
        raise InputError("no exchange has `changes` or `names`, so there is nothing to score")
    return DialogueScript(description, character, file.conversations)
