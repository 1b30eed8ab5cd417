"""From what a prompt's clauses name to the levels of the ambient sounds."""

import functools
import re

from worldloom.model.sound.cues import SOUNDS
from worldloom.model.sound.reader import TOPICS, SoundMention, SoundReader

LEVELS = {"hinted": 0.6, "gentle": 0.55, "plain": 0.8, "strong": 1.0, "ended": 0.0}
WEATHER_SOUNDS = ("rain", "night", "snow", "day")
SUNSET_BIRDS = 0.4
_LEAD = re.compile(r"\bthe (scene|character|event)(?: in the video)? is ?:")
_CLAUSE_END = re.compile(r"[.,;:!?。！？，]|\b(?:and|but|then|as|while|until)\b")


def _mentions(reader: SoundReader, prompt: str) -> dict[str, SoundMention]:
    """The mention that prevails for each topic."""
    untitled, *titled = _LEAD.split(" ".join(prompt.casefold().split()))
    parts = [("scene", untitled), *zip(titled[::2], titled[1::2], strict=True)]
    named: dict[str, SoundMention] = {}
    for wanted in ("scene", "event"):  # What the character looks like makes no sound.
        clauses = [clause for title, text in parts if title == wanted for clause in _CLAUSE_END.split(text)]
        readings = reader.read(clauses)
        for topic in TOPICS:
            if mentions := [reading[topic] for reading in readings if topic in reading]:
                named[topic] = functools.reduce(prevailing, mentions)
    return named


def named_weather(reader: SoundReader, prompt: str) -> str:
    mention = _mentions(reader, prompt).get("weather", SoundMention("", "plain"))
    return "day" if mention.manner == "ended" else mention.kind


def ambience(reader: SoundReader, prompt: str, before: tuple[float, ...], weather: str | None) -> tuple[float, ...]:
    named = _mentions(reader, prompt)
    if weather is not None:
        read = named.pop("weather", SoundMention("", "plain"))
        if weather:
            agreed = read.kind == weather and read.manner != "ended"
            named["weather"] = read if agreed else SoundMention(weather, "plain")

    levels = {mention.kind: LEVELS[mention.manner] for mention in named.values()}
    if "weather" not in named:
        levels |= {sound: level for sound, level in zip(SOUNDS, before, strict=False) if sound in WEATHER_SOUNDS}
    elif named["weather"].manner == "ended":  # As in pocket's picture, fair weather follows.
        levels["day"] = LEVELS["plain"]
    elif named["weather"].kind == "sunset":
        levels["day"] = SUNSET_BIRDS
    return tuple(levels.get(sound, 0.0) for sound in SOUNDS)


def prevailing(earlier: SoundMention, later: SoundMention) -> SoundMention:
    """The later, except that a hint, or the end of something else, does not overrule what was plainly named."""
    aside = later.manner == "hinted" or (later.manner == "ended" and later.kind != earlier.kind)
    return earlier if aside and earlier.manner not in ("hinted", "ended") else later
