"""Every pass of the transformer, split over ranks, against the same pass on one."""

import pytest
import torch

from tests.ranks.threads import on_ranks
from worldloom.engine.attention.kernel import KernelAttention
from worldloom.engine.attention.library import LibraryAttention
from worldloom.engine.backends.choice import build_transformer
from worldloom.engine.cache import Cache, PagePool
from worldloom.engine.config import ExpertConfig
from worldloom.engine.devices import kernel_obstacle
from worldloom.engine.parallel.ulysses import UlyssesTransformer, own_heads
from worldloom.families.worldplay2.expert import MemoryExpert, frame_tokens

CPU = torch.device("cpu")
CONFIG = ExpertConfig(
    dim=96, ffn_dim=64, heads=6, layers=2, text_len=4, text_dim=8, compressor_widths=(8,) * 7, action_widths=(8, 8)
)


@pytest.fixture(scope="module")
def expert():
    torch.manual_seed(0)
    return MemoryExpert(CONFIG).requires_grad_(False)


def passes(transformer, config):
    """Runs of 1, 10 and 21 tokens: fewer than the ranks, and uneven for each count of them."""
    generator = torch.Generator().manual_seed(1)

    def tokens(frames, columns, start):
        video = torch.randn(CONFIG.in_channels, frames, 2, 2 * columns, generator=generator)
        return frame_tokens(transformer.expert, video, torch.randn(frames, 6, generator=generator), start)

    sink, history, chunk = tokens(1, 1, 0), tokens(2, 5, 1), tokens(3, 7, 3)
    text = transformer.read_text(torch.randn(2, CONFIG.text_dim, generator=generator))
    cache = Cache(PagePool(config, 1, torch.float32, CPU), 11)
    results = [transformer.denoise(chunk, 900.0, text, None), transformer.denoise_jointly(chunk, 900.0, text, history)]
    transformer.prefill(sink, [1], text, cache)
    transformer.prefill(history, [3, 7], text, cache)
    return torch.stack([*results, transformer.denoise(chunk, 900.0, text, cache)]), cache.read(1, cache.length)[0]


def check(expert, count, attention):
    expected, expected_keys = passes(build_transformer("torch", expert, LibraryAttention()), CONFIG)

    def work(ranks):
        transformer = UlyssesTransformer(build_transformer("torch", expert, attention), ranks)
        return passes(transformer, own_heads(CONFIG, count))

    states, keys = zip(*on_ranks(count, work), strict=True)
    torch.testing.assert_close(states[0], expected, atol=2e-5, rtol=0)
    assert all(other.equal(states[0]) for other in states[1:])
    assert keys[0].shape[1] == -(-CONFIG.heads // count)
    torch.testing.assert_close(torch.cat(keys, 1)[:, : CONFIG.heads], expected_keys, atol=2e-5, rtol=0)


@pytest.mark.parametrize("count", [2, 3, 4, 8])
def test_ranks_give_what_one_does_and_each_caches_its_own_heads(expert, count):
    check(expert, count, LibraryAttention())


@pytest.mark.parametrize("count", [2, 4])
def test_so_do_the_fused_kernels(expert, count):
    if obstacle := kernel_obstacle(CPU):
        pytest.skip(obstacle)
    check(expert, count, KernelAttention())
