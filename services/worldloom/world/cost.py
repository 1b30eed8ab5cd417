"""What a world takes of a denoiser. It is plain data, so that a router can place worlds without the model's code."""

import math
from dataclasses import dataclass, replace

from worldloom.world.settings import Settings

PAGE_TOKENS = 128


@dataclass(frozen=True)
class Cost:
    """How many tokens a world attends to, and how many pages of the engine's attention cache hold them."""

    token_side: int = 16  # pixels along one side of a token
    history_compression: int = 1  # a remembered chunk has this many times fewer tokens than a new one
    caches: int = 0  # that one prompt needs, or 0 if the model does not use the paged cache
    spare_cache: bool = False  # a world that outlasts its memory budget builds its next cache in spare pages
    references: int = 0  # pictures whose tokens stay in a sliding window's cache for good

    def chunk_tokens(self, settings: Settings) -> int:
        return settings.chunk_length * (settings.height // self.token_side) * (settings.width // self.token_side)

    def reference_tokens(self, settings: Settings) -> int:
        return self.references * (settings.reference_size // self.token_side) ** 2

    def cache_lengths(self, settings: Settings) -> list[int]:
        """The length of one cache after each chunk, until the memory is full."""
        if not settings.window:
            budgets = range(1, settings.memory_budget + 1)
            return [self.cache_tokens(replace(settings, memory_budget=budget)) for budget in budgets]
        chunk, full = self.chunk_tokens(settings), self.cache_tokens(settings)
        return [*range(self.reference_tokens(settings) + chunk, full, chunk), full]

    def cache_tokens(self, settings: Settings) -> int:
        """The length of one cache when the memory is full."""
        chunk = self.chunk_tokens(settings)
        if settings.window:
            return self.reference_tokens(settings) + settings.window * chunk // settings.chunk_length - chunk
        whole_frames = (settings.sink + settings.anchor) * chunk // settings.chunk_length
        return whole_frames + settings.memory_budget * chunk // self.history_compression

    def cache_pages(self, settings: Settings, endless: bool = True) -> int:
        """The most pages that a world holds at once. It is `endless` if it can outlast its memory budget."""
        caches = self.caches * (2 if settings.guided else 1) * (2 if endless and self.spare_cache else 1)
        return caches * math.ceil(self.cache_tokens(settings) / PAGE_TOKENS)
