"""What the model is told to show: raw text, or a scene, a character and an event."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass

from worldloom.world.action import Perspective
from worldloom.world.errors import InputError

MAX_PROMPT_CHARACTERS = 8000  # the text encoder reads at most 512 tokens of it


@dataclass(frozen=True)
class Prompt:
    """Either `text` or the other three."""

    text: str = ""
    scene: str = ""
    character: str = ""
    event: str = ""

    def with_parts(self, parts: Mapping[str, str]) -> "Prompt":
        """Replace some of scene, character and event."""
        if self.text and "scene" not in parts:
            raise InputError("the current prompt is raw text, so it has no scene to keep; give the scene too")
        prompt = dataclasses.replace(self, text="", **parts)
        if not prompt.scene.strip():
            raise InputError("the prompt has no scene; describe one, such as 'a meadow at noon'")
        check_prompt(prompt.scene + prompt.character + prompt.event)
        return prompt

    def render(self, perspective: Perspective) -> str:
        """The text for the model, in the template that WorldPlay2 was trained on."""
        if self.text:
            return self.text
        sentences = (
            ("The scene in the video is", self.scene),
            ("The character is", self.character if perspective == "tps" else ""),
            ("The event is", self.event),
        )
        return " ".join(f"{lead}: {_ended(part.strip())}" for lead, part in sentences if part.strip())


def check_prompt(text: str) -> None:
    if len(text) > MAX_PROMPT_CHARACTERS:
        raise InputError(
            f"the prompt has {len(text):,} characters and the limit is {MAX_PROMPT_CHARACTERS:,}; shorten it"
        )
    if not text.strip():
        raise InputError("the prompt is empty; describe the scene")


def _ended(sentence: str) -> str:
    return sentence if sentence.endswith(tuple(".!?。！？")) else sentence + "."
