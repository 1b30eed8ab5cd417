"""The arithmetic that a Fast chunk cannot do without, in floating-point operations. Only the blocks' products count."""

from worldloom.engine.config import ExpertConfig
from worldloom.families.worldplay2.samplers import FAST_SPANS
from worldloom.world.settings import Settings


def chunk_flops(config: ExpertConfig, settings: Settings, remembered: int, text_rows: int, experts: int = 2) -> int:
    """Count the work to generate a chunk after so many remembered ones (at least one), and then to remember it."""
    dim, frame = config.dim, (settings.height // 16) * (settings.width // 16)
    chunk, anchor = settings.chunk_length * frame, settings.anchor * frame
    low_frames, low_frame = settings.chunk_length // 2, frame // 16
    lasting = settings.sink * frame + remembered * low_frames * low_frame

    def block(tokens: int, keys: int) -> int:
        text_keys = min(text_rows + 1, config.text_len)
        return tokens * (2 * (8 * dim**2 + 2 * dim * config.ffn_dim) + 4 * dim * (keys + text_keys))

    def prefill(tokens: int, keys: int) -> int:
        return (config.layers - 1) * block(tokens, keys) + tokens * 4 * dim**2

    remembering, keys = 0, lasting
    for tokens in (*(min(2, low_frames - first) * low_frame for first in range(0, low_frames, 2)), anchor):
        keys += tokens
        remembering += prefill(tokens, keys)
    return len(FAST_SPANS) * config.layers * block(chunk, lasting + anchor + chunk) + experts * remembering
