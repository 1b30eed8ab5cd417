"""Which weather a sentence is about: kernel regression on word vectors distilled from all-MiniLM-L6-v2."""

import functools
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file

from worldloom.families.pocket.world import WEATHERS

SHIPPED_READER = Path(__file__).parent / "reader.safetensors"
LABELS = (*WEATHERS, None)
SHARPNESS = 2.0  # of the kernel
FILLERS = re.compile("the|an?|its?|is|s|of|and|in|on|to|at|with|are|has|be|as|by|for|from")
FILLER_WEIGHT = 0.2
ENDINGS = ("s", "es", "ed", "d", "ing", "y", "ly", "er", "est", "ness", "ish")


def words_of(text: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", text.casefold())


class WordVectors:
    """A table of word vectors, from which a sentence gets its direction."""

    def __init__(self, words: Sequence[str], vectors: NDArray[np.int8]) -> None:
        self._rows, self._vectors = {word: row for row, word in enumerate(words)}, vectors

    def embed(self, sentence: str) -> NDArray[np.float32]:
        """The direction of the sum of its words, or zero if none is known."""
        words = [part for word in words_of(sentence) for part in self._known_parts(word)]
        weights = np.array([FILLER_WEIGHT if FILLERS.fullmatch(word) else 1 for word in words], np.float32)
        total = weights @ self._vectors[[self._rows[word] for word in words]]
        return total / max(np.linalg.norm(total), 1)

    def _known_parts(self, word: str) -> Sequence[str]:
        """The word, or its stem, or the two words that it joins, or nothing."""
        if stem := self._stem(word):
            return (stem,)
        halves = ((word[:cut], self._stem(word[cut:])) for cut in range(min(len(word) - 3, 12), 2, -1))
        return next(((first, second) for first, second in halves if second and first in self._rows), ())

    def _stem(self, word: str) -> str | None:
        cut = [word.removesuffix(ending) for ending in ENDINGS if word.endswith(ending) and len(word) > len(ending) + 2]
        forms = (word, *(form for stem in cut for form in (stem, stem + "e", re.sub("i$", "y", stem))))
        return next((form for form in forms if form in self._rows), None)


def likeness(sentences: NDArray[np.float32], examples: NDArray[np.float32]) -> NDArray[np.float32]:
    return np.exp(SHARPNESS * (sentences @ examples.T - 1))


class PromptReader:
    """Scores a sentence for each weather, by how like it is to stored examples."""

    def __init__(self, tensors: Mapping[str, NDArray]) -> None:
        self._words = WordVectors(tensors["words"].tobytes().decode().split(), tensors["vectors"])
        self._examples, self._votes = tensors["examples"].astype(np.float32), tensors["votes"]

    def scores(self, sentence: str) -> dict[str | None, float]:
        """For each weather, and for none: about 1 if the sentence names it, and about 0 if not."""
        if not (embedding := self._words.embed(sentence)).any():
            return {label: float(label is None) for label in LABELS}
        return dict(zip(LABELS, (likeness(embedding, self._examples) @ self._votes).tolist(), strict=True))


@functools.cache
def shipped_reader() -> PromptReader:
    return PromptReader(load_file(SHIPPED_READER))
