"""Ranks facts by meaning, with a sentence embedding model."""

import math
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from worldloom.world.recall import is_question
from worldloom.world.story import Approach, StoryFact

MOST_KEPT, BATCH = 50_000, 128  # windows
WINDOW_TOKENS = 128  # A longer text is read in windows, and its best one counts.
DEED = 0.1  # counts for something that the player did, which questions about it seldom resemble
OWN_WORDS = 0.4  # counts against what the character itself said, which mostly echoes the player
QUESTION = 0.2  # counts against an earlier question, which is very like a later one and answers nothing
SEQUEL = 0.3  # A later fact that is so like an earlier one may correct it.


@dataclass(frozen=True)
class Recollection:
    """How many facts a director wants, and how relevant they must be."""

    most: int
    least: float = -math.inf  # score
    margin: float = math.inf  # by which a score may fall short of the best


class Recall:
    """Scores facts against what a player says or does. It owns the embedding model and a cache of embeddings."""

    def __init__(self, folder: Path, device: torch.device) -> None:
        from transformers import AutoModel, AutoTokenizer

        self._tokenizer = AutoTokenizer.from_pretrained(folder, local_files_only=True)
        self._model = AutoModel.from_pretrained(folder, local_files_only=True, dtype=torch.float32).to(device).eval()
        self._vectors: dict[str, Tensor] = {}
        self._kept = 0
        self._lock = threading.Lock()

    def best(self, facts: Sequence[StoryFact], approach: Approach, wanted: Recollection) -> tuple[StoryFact, ...]:
        """Choose among the facts, which are given oldest first, and return the best first.

        A score is a cosine similarity plus a bias. A correction may be like nothing but the fact that it corrects, so
        the later fact that is most like the best one comes second.
        """
        with self._lock:
            query, *vectors = self._embedded([approach.text, *(fact.gist for fact in facts)])
        scores = {fact: float((each @ query.T).max()) + _bias(fact) for fact, each in zip(facts, vectors, strict=True)}
        if not (ranked := _above(scores, max(wanted.least, max(scores.values()) - wanted.margin))):
            return ()
        after = facts.index(ranked[0]) + 1
        later = zip(facts[after:], vectors[after:], strict=True)
        sequels = {fact: float((each @ vectors[after - 1].T).max()) for fact, each in later if _bias(fact) >= 0}
        return tuple(dict.fromkeys([ranked[0], *_above(sequels, SEQUEL)[:1], *ranked]))[: wanted.most]

    def _embedded(self, texts: Sequence[str]) -> list[Tensor]:
        """Return each text's embeddings, shaped (windows, width)."""
        if self._kept > MOST_KEPT:
            self._vectors, self._kept = {}, 0
        if new := [text for text in dict.fromkeys(texts) if text not in self._vectors]:
            inputs = self._tokenizer(
                new,
                padding=True,
                truncation=True,
                max_length=WINDOW_TOKENS,
                return_overflowing_tokens=True,
                return_tensors="pt",
            )
            owners = inputs.pop("overflow_to_sample_mapping")
            vectors = torch.cat([self._pooled(inputs, first) for first in range(0, len(owners), BATCH)])
            self._vectors |= zip(new, vectors.split(owners.bincount().tolist()), strict=True)
            self._kept += len(owners)
        return [self._vectors[text] for text in texts]

    def _pooled(self, inputs: Mapping[str, Tensor], first: int) -> Tensor:
        """Embed one batch of windows, from the `first` on."""
        batch = {name: rows[first : first + BATCH].to(self._model.device) for name, rows in inputs.items()}
        return F.normalize((self._model(**batch).last_hidden_state * batch["attention_mask"][..., None]).sum(1)).cpu()


def _above(scores: Mapping[StoryFact, float], least: float) -> list[StoryFact]:
    """Best first. Of equal scores, the later comes first."""
    return sorted((fact for fact in reversed(list(scores)) if scores[fact] > least), key=lambda fact: -scores[fact])


def _bias(fact: StoryFact) -> float:
    return {"deed": DEED, "character": -OWN_WORDS}.get(fact.source, 0) - QUESTION * is_question(fact.gist)
