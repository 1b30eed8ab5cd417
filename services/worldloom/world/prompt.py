"""What the model is told to show: raw text, or a scene, a character and an event."""

import dataclasses
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from worldloom.world.action import Perspective
from worldloom.world.errors import InputError

MAX_PROMPT_CHARACTERS = 8000  # A model may read fewer: see world.composition.
# Raw text that uses these words can be told apart, whatever the model's template.
_LEAD = re.compile(r"\bthe\s+(scene|character|event)(?:\s+in\s+the\s+video)?\s+is\s*[:：]", re.IGNORECASE)
# The rules by which words become tokens. A stored world must play on with the same frames, so a prompt keeps the
# revision under which it was given, and a world's tokenizer is that of its first prompt. In revision 0 a prompt that is
# too long loses its end, events have only their share, and the tokenizer is the one that transformers rebuilds.
CURRENT_REVISION = 1


@dataclass(frozen=True)
class PromptTemplate:
    """The words that a model expects in front of each part of a prompt."""

    scene: str = ""
    character: str = ""
    event: str = ""


# Every world that was stored in format 1 or 2 has this template.
SENTENCE_TEMPLATE = PromptTemplate("The scene in the video is:", "The character is:", "The event is:")


@dataclass(frozen=True)
class WorldPrompt:
    """A prompt as a user gave it: either raw `text`, or a scene, a character and an event."""

    text: str = ""
    scene: str = ""
    character: str = ""
    event: str = ""
    revision: int = field(default=0, compare=False)

    def given_now(self) -> "WorldPrompt":
        return dataclasses.replace(self, revision=CURRENT_REVISION)

    @property
    def has_parts(self) -> bool:
        """Whether its event can be told from its scene: it is structured, or raw text that names its parts."""
        return not self.text or bool(_LEAD.search(self.text))

    def in_parts(self) -> "WorldPrompt":
        """Split raw text at the words that name its parts. Whatever comes before the first lead stays in `text`."""
        if not self.text:
            return self
        untitled, *titled = _LEAD.split(self.text)
        parts = {"scene": "", "character": "", "event": ""}
        for name, text in zip(titled[::2], titled[1::2], strict=True):
            part = next(part for part in parts if re.fullmatch(part, name, re.IGNORECASE))
            parts[part] = f"{parts[part]} {text.strip()}".strip()
        return WorldPrompt(untitled.strip(), parts["scene"], parts["character"], parts["event"], self.revision)

    def with_parts(self, parts: Mapping[str, str], described: bool = False) -> "WorldPrompt":
        """Replace some of scene, character and event. A world that is `described` has its place without a scene."""
        if self.text and "scene" not in parts:
            raise InputError("the current prompt is raw text, so it has no scene to keep; give the scene too")
        prompt = dataclasses.replace(self, text="", revision=self.revision, **parts)
        if not (prompt.scene.strip() or described):
            raise InputError("the prompt has no scene; describe one, such as 'a meadow at noon'")
        check_length(prompt.scene + prompt.character + prompt.event)
        return prompt

    def render(self, perspective: Perspective, template: PromptTemplate = SENTENCE_TEMPLATE) -> str:
        """The text for the model."""
        if self.text:
            return self.text
        sentences = (
            (template.scene, self.scene),
            (template.character, self.character if perspective == "tps" else ""),
            (template.event, self.event),
        )
        return " ".join(f"{lead} {ended(part.strip())}".lstrip() for lead, part in sentences if part.strip())


def check_length(text: str) -> None:
    if len(text) > MAX_PROMPT_CHARACTERS:
        raise InputError(
            f"the prompt has {len(text):,} characters and the limit is {MAX_PROMPT_CHARACTERS:,}; shorten it"
        )


def check_prompt(text: str) -> None:
    check_length(text)
    if not text.strip():
        raise InputError("the prompt is empty; describe the scene")


def ended(sentence: str) -> str:
    return sentence if sentence.endswith(tuple(".!?。！？")) else sentence + "."
