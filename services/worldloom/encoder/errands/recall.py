"""Ranks facts by meaning, with a sentence embedding model."""

import threading
from collections.abc import Sequence
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from worldloom.world.story import Approach, Fact

MOST_KEPT, MOST_TOKENS = 50_000, 128
DEED = 0.15  # counts for something that the player did, which questions about it seldom resemble
OWN_WORDS = 0.3  # counts against what the character itself said, which mostly echoes the player
QUESTION = 0.2  # counts against an earlier question, which is very like a later one and answers nothing


class Recall:
    def __init__(self, folder: Path, device: torch.device) -> None:
        from transformers import AutoModel, AutoTokenizer

        self._tokenizer = AutoTokenizer.from_pretrained(folder, local_files_only=True)
        self._model = AutoModel.from_pretrained(folder, local_files_only=True, dtype=torch.float32).to(device).eval()
        self._vectors: dict[str, Tensor] = {}
        self._lock = threading.Lock()

    def best(self, facts: Sequence[Fact], approach: Approach, least: float) -> tuple[Fact, ...]:
        """Those whose score is above `least`, the best first. A score is about a cosine."""
        with self._lock:
            query, *vectors = self._embedded([approach.text, *(fact.gist for fact in facts)])
        scores = {fact: float(vector @ query) + _bias(fact) for fact, vector in zip(facts, vectors, strict=True)}
        ranked = sorted(scores, key=scores.__getitem__, reverse=True)
        return tuple(fact for fact in ranked if scores[fact] > least)

    def _embedded(self, texts: Sequence[str]) -> list[Tensor]:
        if len(self._vectors) > MOST_KEPT:
            self._vectors = {}
        if new := [text for text in dict.fromkeys(texts) if text not in self._vectors]:
            inputs = self._tokenizer(new, padding=True, truncation=True, max_length=MOST_TOKENS, return_tensors="pt")
            inputs = inputs.to(self._model.device)
            sums = (self._model(**inputs).last_hidden_state * inputs["attention_mask"][..., None]).sum(1)
            self._vectors |= zip(new, F.normalize(sums).cpu(), strict=True)
        return [self._vectors[text] for text in texts]


def _bias(fact: Fact) -> float:
    return {"deed": DEED, "character": -OWN_WORDS}.get(fact.source, 0) - QUESTION * fact.gist.endswith("?")
