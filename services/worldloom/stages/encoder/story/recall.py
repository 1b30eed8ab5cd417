"""Ranks facts by meaning, with a sentence embedding model."""

import threading
from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from worldloom.world.story import Approach, StoryFact

MOST_KEPT, BATCH = 50_000, 128  # windows
WINDOW_TOKENS = 128  # A longer text is read in windows, and its best one counts.
DEED = 0.15  # counts for something that the player did, which questions about it seldom resemble
OWN_WORDS = 0.3  # counts against what the character itself said, which mostly echoes the player
QUESTION = 0.2  # counts against an earlier question, which is very like a later one and answers nothing


class Recall:
    """Scores facts against what a player says or does. It owns the embedding model and a cache of embeddings."""

    def __init__(self, folder: Path, device: torch.device) -> None:
        from transformers import AutoModel, AutoTokenizer

        self._tokenizer = AutoTokenizer.from_pretrained(folder, local_files_only=True)
        self._model = AutoModel.from_pretrained(folder, local_files_only=True, dtype=torch.float32).to(device).eval()
        self._vectors: dict[str, Tensor] = {}
        self._kept = 0
        self._lock = threading.Lock()

    def best(self, facts: Sequence[StoryFact], approach: Approach, least: float) -> tuple[StoryFact, ...]:
        """Return the facts that score above `least`, best first. A score is a cosine similarity plus a bias."""
        with self._lock:
            query, *vectors = self._embedded([approach.text, *(fact.gist for fact in facts)])
        scores = {fact: float((each @ query.T).max()) + _bias(fact) for fact, each in zip(facts, vectors, strict=True)}
        ranked = sorted(scores, key=scores.__getitem__, reverse=True)
        return tuple(fact for fact in ranked if scores[fact] > least)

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


def _bias(fact: StoryFact) -> float:
    return {"deed": DEED, "character": -OWN_WORDS}.get(fact.source, 0) - QUESTION * fact.gist.endswith("?")
