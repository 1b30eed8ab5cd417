"""The network that reads one clause of a prompt: which weather, wind, water and fire it names, and how strong."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

TOPICS = ("weather", "wind", "water", "fire")
KINDS = ("", "day", "sunset", "night", "fog", "rain", "snow", "wind", "water", "fire")  # the first: none is named
MANNERS = ("hinted", "gentle", "plain", "strong", "ended")
WIDTH = 64
_PADDING, _UNKNOWN = 0, 1
_WORD = re.compile(r"[^\W_]+")


@dataclass(frozen=True)
class SoundMention:
    """What a clause says about one topic: which kind of it, and in what manner."""

    kind: str
    manner: str


def words_of(text: str) -> list[str]:
    return _WORD.findall(text.casefold())


class SoundReader(nn.Module):
    """A small recurrent network over a fixed vocabulary, which classifies each topic of a clause."""

    def __init__(self, vocabulary: Sequence[str]) -> None:
        super().__init__()
        self.vocabulary = tuple(vocabulary)
        self._numbers = {word: number for number, word in enumerate(vocabulary, _UNKNOWN + 1)}
        self.words = nn.Embedding(len(vocabulary) + 2, WIDTH, padding_idx=_PADDING)
        self.phrases = nn.Conv1d(WIDTH, 2 * WIDTH, 5, padding=2)
        self.order = nn.GRU(2 * WIDTH, WIDTH, batch_first=True)
        self.answers = nn.Linear(WIDTH, len(TOPICS) * (len(KINDS) + len(MANNERS)))

    def numbered(self, clause: str) -> list[int]:
        """A run of unknown words counts as two, so long descriptions read like the short ones of training."""
        numbers: list[int] = []
        for word in words_of(clause):
            number = self._numbers.get(word, _UNKNOWN)
            if number != _UNKNOWN or numbers[-2:] != [_UNKNOWN, _UNKNOWN]:
                numbers.append(number)
        return numbers or [_UNKNOWN]

    def forward(self, numbers: Tensor) -> tuple[Tensor, Tensor]:
        """From clauses padded with zeros to logits (clause, topic, KINDS) and (clause, topic, MANNERS)."""
        states, _ = self.order(self.phrases(self.words(numbers).mT).relu().mT)
        last = states[torch.arange(len(numbers), device=numbers.device), numbers.count_nonzero(1) - 1]
        logits = self.answers(last).unflatten(1, (len(TOPICS), -1))
        return logits[..., : len(KINDS)], logits[..., len(KINDS) :]

    @torch.inference_mode()
    def read(self, clauses: Sequence[str]) -> list[dict[str, SoundMention]]:
        """For each clause, what it names, by topic. Those of one length go through together."""
        numbered = [tuple(self.numbered(clause)) for clause in clauses]
        readable = sorted({numbers for numbers in numbered if max(numbers) > _UNKNOWN}, key=len)
        readings = {}
        for _, group in itertools.groupby(readable, len):
            batch = list(group)
            kinds, manners = (logits.argmax(2).tolist() for logits in self(torch.tensor(batch)))
            for row, numbers in enumerate(batch):
                answers = zip(TOPICS, kinds[row], manners[row], strict=True)
                readings[numbers] = {
                    topic: SoundMention(KINDS[kind], MANNERS[how]) for topic, kind, how in answers if kind
                }
        return [readings.get(numbers, {}) for numbers in numbered]
