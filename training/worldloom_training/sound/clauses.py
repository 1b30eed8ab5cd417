"""Random clauses, whose meaning is known because they are built from it."""

import random
import re

from worldloom.model.sound.ambience import prevailing
from worldloom.model.sound.reader import TOPICS, SoundMention, words_of
from worldloom_training.sound import words
from worldloom_training.sound.words import listed

UNKNOWN_WORD = "something"
_PHRASES = [
    (phrase, SoundMention(*meaning)) for meaning, phrases in words.PHRASES.items() for phrase in listed(phrases)
]
_ADJECTIVES = [(word, manner) for manner, adjectives in words.ADJECTIVES.items() for word in listed(adjectives)]
_BEFORE, _AFTER, _LINKS = listed(words.ENDINGS_BEFORE), listed(words.ENDINGS_AFTER), listed(words.BEFORE_ENDINGS)
_DECOYS, _OPENINGS, _FILLERS = listed(words.DECOYS), listed(words.OPENINGS), listed(words.FILLERS)
_KNOWN = [phrase for phrase, _ in _PHRASES + _ADJECTIVES] + _BEFORE + _AFTER + _LINKS + _DECOYS + _OPENINGS + _FILLERS
# The everyday words, which most prompts use, and the phrases of several words, which are the hardest, come up more.
_EVERYDAY = ("rain", "raining", "snow", "night", "fog", "wind", "water", "fire", "river", "sun", "day", "storm")
_DRAWS = [each for each in _PHRASES for _ in range(8 if each[0] in _EVERYDAY else 1 + (" " in each[0]))]
_MEANINGFUL = re.compile(
    rf"\b(?:{'|'.join(each for each in [*(phrase for phrase, _ in _PHRASES), *_DECOYS, *_AFTER] if ' ' in each)})\b"
)

VOCABULARY = sorted({word for phrase in _KNOWN for word in words_of(phrase)})


def random_clause(chance: random.Random) -> tuple[str, dict[str, SoundMention]]:
    """The text, and what it names by topic: the last of each, unless that is only a hint or something's end."""
    while True:
        pieces, named = [_filler(chance)], dict[str, SoundMention]()
        if chance.random() < 0.15:
            pieces.append(chance.choice(_OPENINGS))
        for _ in range(chance.choice((0, 1, 1, 1, 1, 2, 2, 3))):
            if chance.random() < 0.15:
                pieces += [chance.choice(_DECOYS), _filler(chance)]
                continue
            text, mention = _random_mention(chance)
            pieces += [text, _filler(chance)]
            topic = mention.kind if mention.kind in TOPICS else "weather"
            named[topic] = prevailing(named[topic], mention) if topic in named else mention
        if not named and chance.random() < 0.3:
            pieces += [chance.choice(_AFTER + _BEFORE).replace("clears up", "").replace("burns", ""), _filler(chance)]
        clause = " ".join(filter(None, pieces))
        # Pieces that happen to join into a phrase would mean something else.
        if len(_MEANINGFUL.findall(clause)) == len(_MEANINGFUL.findall("|".join(pieces))):
            return clause, named


def _random_mention(chance: random.Random) -> tuple[str, SoundMention]:
    phrase, mention = chance.choice(_DRAWS)
    if mention.kind in ("day", "sunset"):
        return phrase, mention
    if chance.random() < 0.2:
        adjective, manner = chance.choice(_ADJECTIVES)
        phrase = f"{adjective} {phrase}"
        mention = mention if mention.manner == "hinted" else SoundMention(mention.kind, manner)
    if chance.random() > 0.3:
        return phrase, mention
    if chance.random() < 0.4 and phrase != "dark":
        return f"{chance.choice(_BEFORE)} {phrase}", SoundMention(mention.kind, "ended")
    link = chance.choice([*_LINKS, UNKNOWN_WORD]) if chance.random() < 0.3 else ""
    return " ".join(filter(None, (phrase, link, chance.choice(_AFTER)))), SoundMention(mention.kind, "ended")


def _filler(chance: random.Random) -> str:
    count = chance.choice((0, 0, 1, 1, 2, 3, 5))
    text = " ".join(UNKNOWN_WORD if chance.random() < 0.45 else chance.choice(_FILLERS) for _ in range(count))
    # An adjective at the end would belong to the next phrase.
    misleads = _MEANINGFUL.search(text) or text.endswith(("light", "small", "great"))
    return UNKNOWN_WORD if misleads else text
