"""Text generation with a small language model, within a grammar."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from llguidance import LLMatcher, LLParserLimits
from llguidance.hf import from_tokenizer

from worldloom.stages.encoder.story.precision import load_quick

TEMPERATURE, CHOICES = 0.2, 8
MOST_TOKENS = 2048  # The longest prompt. A longer one loses its middle.
URGE = 0.7  # Added to the logit of a full stop for each token past the usual length, so that a text ends where it can
FAVOUR = 2.5  # added to the logit of a topic until it has been named
RELUCTANCE = 4.0  # taken from the logit of a full stop until a topic has been named
COMMON_TOKENS = 1000  # A vocabulary starts with its commonest words, such as "the", which are no topics.
# A grammar that forbids phrases has too many states for the default limits, and a line visits few of them.
_LIMITS = LLParserLimits(step_lexer_fuel=10**8, precompute_large_lexemes=False)


@dataclass(frozen=True)
class Form:
    """What a text must be like, and what it should be like."""

    grammar: str  # in Lark's notation
    usual: int = 7  # tokens
    most: int = 48
    topics: Collection[str] = ()  # words of which it should name some
    not_first: Collection[str] = ()  # words


class TextGenerator:
    """Continues a text in pieces. It owns the model, and a key-value cache that spares rereading a shared prefix."""

    def __init__(self, folder: Path, device: torch.device) -> None:
        from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache

        self._tokenizer = AutoTokenizer.from_pretrained(folder, local_files_only=True)
        self.template([{"role": "user", "content": ""}])  # A model that was not made for chat fails here.
        self._model, self._cache = load_quick(AutoModelForCausalLM, folder, device), DynamicCache()
        self._vocabulary = from_tokenizer(self._tokenizer, self._model.config.vocab_size)
        self._stops = [self.tokens(stop)[0] for stop in ".!?"]
        self._cached: list[int] = []  # the tokens that the cache holds
        self._text: list[int] = []
        self._generator = torch.Generator()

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

    def write(self, lead: str, form: Form) -> str:
        """Append `lead`, and generate a text of this form. Return that, and keep both.

        Nothing is cut: if the text has not ended after `form.most` tokens, "" is returned and nothing is kept.
        """
        opening, written = self._text + self.tokens(lead), list[int]()
        matcher = LLMatcher(self._vocabulary, LLMatcher.grammar_from_lark(form.grammar), log_level=0, limits=_LIMITS)
        while not matcher.is_accepting():
            allowed = torch.frombuffer(bytearray(matcher.compute_logit_bias()), dtype=torch.uint8) > 0
            if matcher.is_error():
                raise ValueError(matcher.get_error())
            if len(written) >= form.most:
                return ""
            scores = self._next(opening + written).masked_fill(~allowed, -torch.inf)
            scores, candidates = self._nudged(scores, form, written).topk(CHOICES)
            token = int(candidates[torch.multinomial((scores / TEMPERATURE).softmax(0), 1, generator=self._generator)])
            matcher.consume_token(token)
            matcher.consume_tokens(forced := matcher.compute_ff_tokens())  # What the grammar dictates costs no pass.
            written += [token, *forced]
        self._text = opening + written
        return self._tokenizer.decode(written, clean_up_tokenization_spaces=False)

    def _nudged(self, scores: torch.Tensor, form: Form, written: list[int]) -> torch.Tensor:
        topics = {token for word in form.topics if (token := self.tokens(f" {word}")[0]) > COMMON_TOKENS}
        off_topic = bool(topics) and topics.isdisjoint(written)
        scores[self._stops] += URGE * max(len(written) - form.usual, 0) - RELUCTANCE * off_topic
        scores[list(topics.difference(written))] += FAVOUR
        if not written:
            scores[[token for word in form.not_first for token in self.tokens(word)[:1]]] = -torch.inf
        return scores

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
