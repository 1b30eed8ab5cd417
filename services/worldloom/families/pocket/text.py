"""pocket's text encoder. It finds the two things that pocket can show: a weather and a coat's colour.

Keywords decide where they are plain, and the reader takes the sentences where they are not.
"""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from worldloom.families.pocket.reader import shipped_reader
from worldloom.families.pocket.sky import weather_in
from worldloom.families.pocket.words import COLOUR_WORDS, DOUBTFUL_WORDS, ENDING_WORDS, WEAK_WORDS, WEATHER_WORDS
from worldloom.families.pocket.world import COLOURS, WEATHERS
from worldloom.families.worldplay2.encoder import MaskedImageEncoder

TEXT_DIM = 1 + len(WEATHERS) + len(COLOURS)
# The reader's least score to name a weather, and to overrule an earlier sentence or a keyword with other senses.
LIKELY, SURE = 0.3, 0.5
NEAR, CLEARLY = 2, 0.3  # words on each side of such a keyword, and the lead that another sense must have
MARGIN = 0.05  # over its score for no weather, because a change that nobody asked for is the worse mistake


def _meanings(words: dict[str, str]) -> dict[str, str]:
    return {phrase.strip(): meaning for meaning, phrases in words.items() for phrase in phrases.split(",")}


def _any_of(phrases: Iterable[str]) -> re.Pattern[str]:
    longest_first = sorted((phrase.strip() for phrase in phrases), key=len, reverse=True)
    return re.compile(rf"\b(?:{'|'.join(longest_first)})\b")


_WEATHERS, _COLOURS = _meanings(WEATHER_WORDS), _meanings(COLOUR_WORDS)
_WEATHER, _COLOUR = _any_of(_WEATHERS), _any_of(_COLOURS)
_WEAK, _DOUBTFUL, _ENDING = (_any_of(words.split(",")) for words in (WEAK_WORDS, DOUBTFUL_WORDS, ENDING_WORDS))
_SENTENCE_END = re.compile(r"[.;!?。]|\bthen\b")
_LEAD = re.compile(r"\bthe (scene|character|event)(?: in the video)? is ?:")
_CLAUSE_END = re.compile(r"[.,;:!?]|\b(?:and|but|then|as|while|into|until|over the)\b")
_BECOMES = re.compile(r"\b(?:gives way to|turns? to)\b")
_LOST_IN = re.compile(r"\b(?:disappears|vanishes|fades) (?:in|into|under|behind|beneath)\b")  # That ends no fog.
_AFTER_DARK = re.compile(r"\b(?:after|past) (?:dark|nightfall|midnight)\b")
_SNOWY_PEAKS = re.compile(r"\bsnow(?:y|[- ]capped|[- ]topped) (?:mountain|peak)")  # They are there in any weather.


class Mention(NamedTuple):
    """A keyword for a weather in a sentence, and whether the sentence ends that weather."""

    phrase: str
    weather: str
    ended: bool

    @property
    def strength(self) -> int:
        return 0 if self.ended else 1 if _WEAK.fullmatch(self.phrase) else 2


class PocketEncoder(MaskedImageEncoder):
    """pocket's encoder. A prompt becomes one row that names a weather and a coat."""

    def weather(self, text: str) -> str:
        return read_prompt(text)[0] or ""

    def weather_seen(self, latent: Tensor) -> str:
        return weather_in(self.autoencoder.decode(latent, {})[:, -1].cpu())

    def encode_text(self, text: str) -> Tensor:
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
    """The latest that a sentence names."""
    weather = None
    for sentence in _SENTENCE_END.split(_SNOWY_PEAKS.sub("mountain", text)):
        weather = _named(sentence, weather) or weather
    return weather


def _named(sentence: str, before: str | None) -> str | None:
    scores = shipped_reader().scores(sentence)
    guess = max(scores, key=scores.__getitem__)
    mentions = list(_mentions(sentence))
    strongest = max(reversed(mentions), key=lambda mention: mention.strength, default=None)
    if strongest and strongest.strength == 2:
        overruled = guess and scores[guess] > max(SURE, scores[strongest.weather] + CLEARLY)  # "daylight fades"
        return guess if overruled else strongest.weather
    if strongest and strongest.ended:  # "No stars" does not end the rain.
        return "day" if before in (None, *(each.weather for each in mentions)) else None
    if guess and scores[guess] > max(SURE if before else LIKELY, scores[None] + MARGIN):
        return guess
    return strongest.weather if strongest and not before else None


def _mentions(sentence: str) -> Iterator[Mention]:
    """Where one weather becomes another, only the last."""
    latest = next(filter(_WEATHER.search, reversed(_BECOMES.split(sentence))), "")
    for clause in _CLAUSE_END.split(_AFTER_DARK.sub("night", latest)):
        ending = bool(_ENDING.search(_LOST_IN.sub("", clause)))
        for match in _WEATHER.finditer(clause):
            weather = _WEATHERS[match[0]]
            if ending or not _has_another_sense(match):
                yield Mention(match[0], weather, ending and weather in ("night", "fog", "rain", "snow"))


def _has_another_sense(keyword: re.Match[str]) -> bool:
    """As in "she pours the tea". Only the nearest words are read, because a long clause would drown the keyword."""
    before, after = keyword.string[: keyword.start()].split(), keyword.string[keyword.end() :].split()
    if not (after and _DOUBTFUL.fullmatch(keyword[0])):
        return False
    scores = shipped_reader().scores(" ".join([*before[-NEAR:], keyword[0], *after[:NEAR]]))
    return max(scores.values()) > max(SURE, scores[_WEATHERS[keyword[0]]] + CLEARLY)
