"""A world's description, which holds until it is edited. These types are stored, and are the schema of its file."""

import dataclasses
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Annotated

import msgspec
from msgspec import Meta

from worldloom.world.errors import InputError
from worldloom.world.runs import quoted

MAX_NAME, MAX_TEXT, MAX_ITEMS, MAX_TRIGGERS, MAX_CHARACTERS = 64, 2000, 32, 16, 16_000
Text = Annotated[str, Meta(max_length=MAX_TEXT)]
Name = Annotated[str, Meta(min_length=1, max_length=MAX_NAME)]


@dataclass(frozen=True)
class Trigger:
    """One way in which a character's reaction changes one of its attributes."""

    when: Annotated[Text, Meta(description="A statement about what the player has just said or done.")]
    attribute: Annotated[Name, Meta(description="One of the subject's attributes.")]
    value: Annotated[Text, Meta(description="What the attribute becomes.")]


@dataclass(frozen=True)
class Subject:
    """Someone or something in the world."""

    name: Annotated[Name, Meta(description="Events and players address it by this, in any case.")]
    appearance: Text = ""
    attributes: Annotated[dict[Name, Text], Meta(max_length=MAX_ITEMS)] = field(default_factory=dict)
    persona: Annotated[Text, Meta(description="Who it is and what it wants. With one, it answers the player.")] = ""
    voice: Annotated[Text, Meta(description="One of the server's voices. By default the first.")] = ""
    player: Annotated[bool, Meta(description="The character that is seen in third person.")] = False
    reference: Annotated[Text, Meta(description="What the vision model saw in its reference image.")] = ""
    triggers: Annotated[tuple[Trigger, ...], Meta(max_length=MAX_TRIGGERS)] = ()

    @property
    def has_persona(self) -> bool:
        return bool(self.persona.strip())

    def changes(self, fired: Iterable[Trigger]) -> dict[str, str]:
        """Return the attributes to which these triggers give new values. Of two for one attribute, the first wins."""
        values = {each.attribute: each.value for each in reversed(list(fired)) if each in self.triggers}
        return {key: value for key, value in sorted(values.items()) if value != self.attributes[key]}


@dataclass(frozen=True)
class WorldDescription:
    """What holds in a world until it is edited."""

    environment: Annotated[Text, Meta(description="The place.")] = ""
    subjects: Annotated[tuple[Subject, ...], Meta(max_length=MAX_ITEMS)] = ()
    laws: Annotated[tuple[Text, ...], Meta(max_length=MAX_ITEMS, description="What is always so.")] = ()
    ambience: Annotated[Text, Meta(description="Light, weather, mood and sound.")] = ""
    camera: Text = ""
    reference: Annotated[Text, Meta(description="What the vision model saw in the scene's reference image.")] = ""

    def __bool__(self) -> bool:
        return any(vars(self).values())

    def find(self, name: str) -> Subject | None:
        return next((subject for subject in self.subjects if _key(subject.name) == _key(name)), None)

    def subject(self, name: str) -> Subject:
        if subject := self.find(name):
            return subject
        names = ", ".join(quoted(subject.name) for subject in self.subjects) or "none"
        raise InputError(f"the world has no subject {quoted(name)}; it has: {names}")

    def character(self, name: str) -> Subject:
        """Return the subject with this name, which must have a persona so that it can answer."""
        if not (subject := self.subject(name)).persona.strip():
            raise InputError(f"{quoted(subject.name)} has no persona, so it cannot answer; give it one")
        return subject

    def with_reference(self, name: str, text: str) -> "WorldDescription":
        """Return a copy with a new reference text for the named subject, or for the scene if the name is empty."""
        if not name:
            return dataclasses.replace(self, reference=text)
        return self._with_subject(dataclasses.replace(self.subject(name), reference=text))

    def with_attributes(self, name: str, values: dict[str, str]) -> "WorldDescription":
        subject = self.subject(name)
        return self._with_subject(dataclasses.replace(subject, attributes=subject.attributes | values))

    def _with_subject(self, new: Subject) -> "WorldDescription":
        return dataclasses.replace(
            self, subjects=tuple(new if new.name == each.name else each for each in self.subjects)
        )

    def keeping_references(self, before: "WorldDescription") -> "WorldDescription":
        """Return a copy whose empty references are filled in from `before`.

        An edit is written without knowing what the vision model has seen meanwhile.
        """
        subjects = (
            dataclasses.replace(each, reference=each.reference or (before.find(each.name) or each).reference)
            for each in self.subjects
        )
        return dataclasses.replace(self, subjects=tuple(subjects), reference=self.reference or before.reference)


def read_description(value: object) -> WorldDescription:
    """Check plain data, or a description that has not been checked, and return it as a description."""
    try:
        description = msgspec.convert(msgspec.to_builtins(value), WorldDescription, strict=False)
    except (msgspec.ValidationError, TypeError) as error:
        raise InputError(f"the description is wrong: {str(error).replace('`$.', '`')}") from error
    keys = [_key(subject.name) for subject in description.subjects]
    for subject, key in zip(description.subjects, keys, strict=True):
        if not key:
            raise InputError("a subject's name is blank; give it one")
        if keys.count(key) > 1:
            raise InputError(f"two subjects are named {quoted(subject.name)}; rename one")
        _check_triggers(subject)
    if sum(subject.player for subject in description.subjects) > 1:
        raise InputError("two subjects are marked as the player; keep one")
    if (size := sum(map(len, _texts(description)))) > MAX_CHARACTERS:
        raise InputError(f"the description has {size:,} characters and the limit is {MAX_CHARACTERS:,}; shorten it")
    return description


def _check_triggers(subject: Subject) -> None:
    name = quoted(subject.name)
    if subject.triggers and not subject.has_persona:
        raise InputError(f"{name} has triggers and no persona, so it would never react; give it one")
    for trigger in subject.triggers:
        if trigger.attribute not in subject.attributes:
            raise InputError(f"a trigger changes {quoted(trigger.attribute)}, which is no attribute of {name}; add it")
        if not (trigger.when.strip() and trigger.value.strip()):
            raise InputError(f"a trigger of {name} lacks its `when` or its `value`")


def _texts(description: WorldDescription) -> Iterator[str]:
    """Yield the texts that count towards the size limit.

    Nothing that the server does may put a description over the limit. So references do not count, and nor does an
    attribute's value that is one of the triggers'.
    """
    yield from (description.environment, *description.laws, description.ambience, description.camera)
    for subject in description.subjects:
        yield from (subject.name, subject.appearance, subject.persona, subject.voice)
        declared = {(trigger.attribute, trigger.value) for trigger in subject.triggers}
        yield from subject.attributes
        yield from (value for key, value in subject.attributes.items() if (key, value) not in declared)
        yield from (text for trigger in subject.triggers for text in vars(trigger).values())


def _key(name: str) -> str:
    return " ".join(name.casefold().split())
