"""What the model is told to show: raw text, or a scene, a character and an event."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass

from worldloom.world.action import Perspective
from worldloom.world.errors import InputError

MAX_PROMPT_CHARACTERS = 8000  # the text encoder reads at most 512 tokens of it
SCENE_LEAD, CHARACTER_LEAD, EVENT_LEAD = "The scene in the video is:", "The character is:", "The event is:"


@dataclass(frozen=True)
class Prompt:
    """Either `text` or the other three."""

    text: str = ""
    scene: str = ""
    character: str = ""
    event: str = ""

    def with_parts(self, parts: Mapping[str, str], described: bool = False) -> "Prompt":
        """Replace some of scene, character and event. A world that is `described` has its place without a scene."""
        if self.text and "scene" not in parts:
            raise InputError("the current prompt is raw text, so it has no scene to keep; give the scene too")
        prompt = dataclasses.replace(self, text="", **parts)
        if not (prompt.scene.strip() or described):
            raise InputError("the prompt has no scene; describe one, such as 'a meadow at noon'")
        check_length(prompt.scene + prompt.character + prompt.event)
        return prompt

    def render(self, perspective: Perspective) -> str:
        """The text for the model, in the template that WorldPlay2 was trained on."""
        if self.text:
            return self.text
        sentences = (
            (SCENE_LEAD, self.scene),
            (CHARACTER_LEAD, self.character if perspective == "tps" else ""),
            (EVENT_LEAD, self.event),
        )
        return " ".join(f"{lead} {ended(part.strip())}" for lead, part in sentences if part.strip())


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
