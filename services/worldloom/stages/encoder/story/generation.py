"""A language model that continues a text a piece at a time, and does not read the same opening twice."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from worldloom.stages.encoder.story.precision import pack_linears, quickest_dtype

TEMPERATURE, CHOICES = 0.4, 8
MOST_TOKENS = 2048  # of an opening. A longer one loses its middle


class TextGenerator:
    def __init__(self, folder: Path, device: torch.device) -> None:
        from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache

        self._tokenizer = AutoTokenizer.from_pretrained(folder, local_files_only=True)
        model = AutoModelForCausalLM.from_pretrained(folder, local_files_only=True, dtype=quickest_dtype(device))
        self._model, self._cache = model.to(device).eval(), DynamicCache()
        pack_linears(self._model)
        self._ends = set(self._tokenizer.all_special_ids)
        self._read: list[int] = []  # what the cache holds
        self._text: list[int] = []
        self._dice = torch.Generator()
        self.template([{"role": "user", "content": ""}])  # A model that was not made for chat fails here.

    def template(self, messages: Sequence[dict[str, str]]) -> Any:
        return self._tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)

    def tokens(self, text: str, special: bool = False) -> list[int]:
        """Unless `special`, the marks of a chat's turns are only text, so a player cannot write a turn."""
        return self._tokenizer(text, add_special_tokens=False, split_special_tokens=not special)["input_ids"]

    def begin(self, tokens: list[int], seed: int) -> int:
        """Gives the number of tokens that there was no room for."""
        self._text = tokens if len(tokens) <= MOST_TOKENS else tokens[: MOST_TOKENS // 2] + tokens[-MOST_TOKENS // 2 :]
        self._dice.manual_seed(seed)
        return len(tokens) - len(self._text)

    def write(self, lead: str, end: re.Pattern[str], most: int, not_first: Sequence[str]) -> str:
        """What follows `lead`, up to `end`. That much stays in the text. It starts with none of `not_first`."""
        opening, written = self._text + self.tokens(lead), list[int]()
        text, barred = "", [self.tokens(start) for start in not_first]
        while len(written) < most and not end.search(text):
            scores = self._next(opening + written)
            scores[[tokens[-1] for tokens in barred if tokens and tokens[:-1] == written]] = -torch.inf
            scores, candidates = scores.topk(CHOICES)
            token = int(candidates[torch.multinomial((scores / TEMPERATURE).softmax(0), 1, generator=self._dice)])
            if token in self._ends:
                break
            written.append(token)
            text = self._tokenizer.decode(written)
        text = text[: found.start()] if (found := end.search(text)) else text
        self._text = opening + self.tokens(text)
        return text

    def _next(self, tokens: list[int]) -> torch.Tensor:
        pairs = enumerate(zip(self._read, tokens[:-1], strict=False))
        shared = next((index for index, (old, new) in pairs if old != new), min(len(self._read), len(tokens) - 1))
        if extra := self._cache.get_seq_length() - shared:
            self._cache.crop(-extra)
        self._read = tokens[:shared]
        new = torch.tensor([tokens[shared:]], device=self._model.device)
        logits = self._model(new, cache=self._cache, use_cache=True, logits_to_keep=1).logits
        self._read = tokens
        return logits[0, -1].float().cpu()
