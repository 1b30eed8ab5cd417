"""Text generation with a small language model."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from worldloom.stages.encoder.story.precision import pack_linears, quickest_dtype

TEMPERATURE, CHOICES = 0.4, 8
MOST_TOKENS = 2048  # The longest prompt. A longer one loses its middle.


class TextGenerator:
    """Continues a text in pieces. It owns the model, and a key-value cache that spares rereading a shared prefix."""

    def __init__(self, folder: Path, device: torch.device) -> None:
        from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache

        self._tokenizer = AutoTokenizer.from_pretrained(folder, local_files_only=True)
        model = AutoModelForCausalLM.from_pretrained(folder, local_files_only=True, dtype=quickest_dtype(device))
        self._model, self._cache = model.to(device).eval(), DynamicCache()
        pack_linears(self._model)
        self._ends = set(self._tokenizer.all_special_ids)
        self._cached: list[int] = []  # the tokens that the cache holds
        self._text: list[int] = []
        self._generator = torch.Generator()
        self.template([{"role": "user", "content": ""}])  # A model that was not made for chat fails here.

    def template(self, messages: Sequence[dict[str, str]]) -> Any:
        return self._tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)

    def tokens(self, text: str, special: bool = False) -> list[int]:
        """Tokenise `text`. Unless `special`, chat markers count as plain text, so a player cannot forge a turn."""
        return self._tokenizer(text, add_special_tokens=False, split_special_tokens=not special)["input_ids"]

    def begin(self, tokens: list[int], seed: int) -> int:
        """Start a new text with these tokens, and return how many of them did not fit."""
        self._text = tokens if len(tokens) <= MOST_TOKENS else tokens[: MOST_TOKENS // 2] + tokens[-MOST_TOKENS // 2 :]
        self._generator.manual_seed(seed)
        return len(tokens) - len(self._text)

    def write(self, lead: str, end: re.Pattern[str], most: int, not_first: Sequence[str]) -> str:
        """Append `lead`, and generate at most `most` tokens, up to `end`. Return them as text, and keep them too.

        What is generated starts with none of `not_first`.
        """
        opening, written = self._text + self.tokens(lead), list[int]()
        text, barred = "", [self.tokens(start) for start in not_first]
        while len(written) < most and not end.search(text):
            scores = self._next(opening + written)
            scores[[tokens[-1] for tokens in barred if tokens and tokens[:-1] == written]] = -torch.inf
            scores, candidates = scores.topk(CHOICES)
            token = int(candidates[torch.multinomial((scores / TEMPERATURE).softmax(0), 1, generator=self._generator)])
            if token in self._ends:
                break
            written.append(token)
            text = self._tokenizer.decode(written)
        text = text[: found.start()] if (found := end.search(text)) else text
        self._text = opening + self.tokens(text)
        return text

    def _next(self, tokens: list[int]) -> torch.Tensor:
        pairs = enumerate(zip(self._cached, tokens[:-1], strict=False))
        shared = next((index for index, (old, new) in pairs if old != new), min(len(self._cached), len(tokens) - 1))
        if extra := self._cache.get_seq_length() - shared:
            self._cache.crop(-extra)
        self._cached = tokens[:shared]
        new = torch.tensor([tokens[shared:]], device=self._model.device)
        logits = self._model(new, cache=self._cache, use_cache=True, logits_to_keep=1).logits
        self._cached = tokens
        return logits[0, -1].float().cpu()
