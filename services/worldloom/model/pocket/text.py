"""pocket's text encoder. It finds, by keywords, the two things that pocket can show: a weather and a coat's colour."""

import re
from collections.abc import Iterable, Iterator

import torch
from torch import Tensor

from worldloom.model.pocket.words import COLOUR_WORDS, ENDING_WORDS, WEAK_WORDS, WEATHER_WORDS
from worldloom.model.pocket.world import COLOURS, WEATHERS

TEXT_DIM = 1 + len(WEATHERS) + len(COLOURS)


def _meanings(words: dict[str, str]) -> dict[str, str]:
    return {phrase.strip(): meaning for meaning, phrases in words.items() for phrase in phrases.split(",")}


def _any_of(phrases: Iterable[str]) -> re.Pattern[str]:
    longest_first = sorted((phrase.strip() for phrase in phrases), key=len, reverse=True)
    return re.compile(rf"\b(?:{'|'.join(longest_first)})\b")


_WEATHERS, _COLOURS = _meanings(WEATHER_WORDS), _meanings(COLOUR_WORDS)
_WEATHER, _COLOUR = _any_of(_WEATHERS), _any_of(_COLOURS)
_WEAK, _ENDING = _any_of(WEAK_WORDS.split(",")), _any_of(ENDING_WORDS.split(","))
_LEAD = re.compile(r"\bthe (scene|character|event)(?: in the video)? is ?:")
_CLAUSE_END = re.compile(r"[.,;:!?]|\b(?:and|but|then|as|while|into|until|over the|gives way to|turns? to)\b")
_SNOWY_PEAKS = re.compile(r"\bsnow(?:y|[- ]capped|[- ]topped) (?:mountain|peak)")  # They are there in any weather.


class PocketTextEncoder:
    def encode(self, text: str) -> Tensor:
        weather, coat = read_prompt(text)
        return text_rows(torch.tensor(WEATHERS.index(weather) if weather else -1), torch.tensor(COLOURS.index(coat)))


def read_prompt(text: str) -> tuple[str | None, str]:
    """The weather, if any is named, and the coat. An event's weather overrules the scene's."""
    untitled, *titled = _LEAD.split(" ".join(text.casefold().split()))
    parts = dict(zip(titled[::2], titled[1::2], strict=True))
    weather = _weather(parts.get("event", "")) or _weather(f"{untitled}. {parts.get('scene', '')}")
    coat = _COLOUR.search(parts.get("character", ""))
    return weather, _COLOURS[coat[0]] if coat else COLOURS[0]


def text_rows(weather: Tensor, coat: Tensor) -> Tensor:
    """The one row (..., 1, TEXT_DIM) that the transformer reads. A weather of -1 means that none was named."""
    classes = torch.arange(TEXT_DIM, device=weather.device)
    named = (classes == 1 + weather[..., None]) | (classes == 1 + len(WEATHERS) + coat[..., None])
    return named[..., None, :].float()


def _weather(text: str) -> str | None:
    """The most strongly named, and of equals the last."""
    return max(reversed(list(_mentions(text))), key=lambda mention: mention[1], default=(None, 0))[0]


def _mentions(text: str) -> Iterator[tuple[str | None, int]]:
    for clause in _CLAUSE_END.split(_SNOWY_PEAKS.sub("", text)):
        ending = _ENDING.search(clause)
        for phrase in _WEATHER.findall(clause):
            if ending and _WEATHERS[phrase] in ("night", "fog", "rain", "snow"):
                yield "day", 0
            else:
                yield _WEATHERS[phrase], 1 if _WEAK.fullmatch(phrase) else 2
