"""Decides which of a character's triggers an approach sets off, with a model of natural language inference."""

import re
from pathlib import Path

import torch

from worldloom.stages.encoder.story.precision import load_quick
from worldloom.world.description import Subject, Trigger
from worldloom.world.prompt import ended
from worldloom.world.recall import is_question
from worldloom.world.story import Approach

SURE = 0.8  # A consequence lasts, so a wrong one is worse than one that the player must try for again.
MOST_TOKENS = 512
MOST_APPEARANCE = 120  # characters. Each costs time for every trigger.
_OF_THE_PAST = re.compile(r"(?i)\bdid I\b")  # "What did I give you?" entails a gift, but is not one.


class Judge:
    """Owns the model, which says how surely one text entails another. A small chat model cannot."""

    def __init__(self, folder: Path, device: torch.device) -> None:
        from transformers import AutoModelForSequenceClassification, AutoTokenizer

        self._tokenizer = AutoTokenizer.from_pretrained(folder, local_files_only=True)
        self._model = load_quick(AutoModelForSequenceClassification, folder, device)
        self._entailment = {name.lower(): index for name, index in self._model.config.label2id.items()}["entailment"]

    def fired(self, subject: Subject, approach: Approach) -> list[Trigger]:
        """Return the triggers whose statements the approach entails, the surest first."""
        if is_question(approach.text) and _OF_THE_PAST.search(approach.text):
            return []
        triggers = subject.triggers
        statements = list(dict.fromkeys(trigger.when for trigger in triggers))
        inputs = self._tokenizer(
            [_premise(subject, approach)] * len(statements),
            statements,
            padding=True,
            truncation=True,
            max_length=MOST_TOKENS,
            split_special_tokens=True,
            return_tensors="pt",
        )
        chances = self._model(**inputs.to(self._model.device)).logits.float().softmax(-1)[:, self._entailment]
        sureness = dict(zip(statements, chances.tolist(), strict=True))
        return sorted((each for each in triggers if sureness[each.when] > SURE), key=lambda each: -sureness[each.when])


def _premise(subject: Subject, approach: Approach) -> str:
    """A trigger may speak of "the robot", so the model is told who has that name."""
    text = approach.text
    turn = f"Player: *{text}*" if approach.deed else f"Player{' asks' if is_question(text) else ''}: {text}"
    return f"{subject.name}: {ended(subject.appearance[:MOST_APPEARANCE] or 'a character')}\n{turn}"
