"""What a world takes of a denoiser. It is plain data, so that a router can place worlds without the model's code."""

import math
from dataclasses import dataclass

from worldloom.world.settings import Settings

PAGE_TOKENS = 128


@dataclass(frozen=True)
class Cost:
    """How many tokens a world attends to, and how many pages of the engine's attention cache hold them."""

    token_side: int = 16  # pixels along one side of a token
    history_compression: int = 1  # a remembered chunk has this many times fewer tokens than a new one
    caches: int = 0  # that one prompt needs, or 0 if the model does not use the paged cache
    spare_cache: bool = False  # a world that outlasts its memory budget builds its next cache in spare pages

    def chunk_tokens(self, settings: Settings) -> int:
        return settings.chunk_length * (settings.height // self.token_side) * (settings.width // self.token_side)

    def cache_tokens(self, settings: Settings) -> int:
        """The length of one cache when the memory is full."""
        chunk = self.chunk_tokens(settings)
        whole_frames = (settings.sink + settings.anchor) * chunk // settings.chunk_length
        return whole_frames + settings.memory_budget * chunk // self.history_compression

    def cache_pages(self, settings: Settings, endless: bool = True) -> int:
        """The most pages that a world holds at once. It is `endless` if it can outlast its memory budget."""
        caches = self.caches * (2 if settings.guided else 1) * (2 if endless and self.spare_cache else 1)
        return caches * math.ceil(self.cache_tokens(settings) / PAGE_TOKENS)
