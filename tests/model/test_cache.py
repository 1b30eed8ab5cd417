import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st

from worldloom.engine.attention import Group
from worldloom.engine.attention.library import LibraryAttention
from worldloom.engine.cache import Cache, PagePool
from worldloom.engine.config import ExpertConfig
from worldloom.engine.pages import OutOfPagesError, PageAllocator

CONFIG = ExpertConfig(dim=32, heads=2, layers=1)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(-4, 12).filter(bool), max_size=40))
def test_no_page_is_held_twice_or_lost(moves):
    allocator, held = PageAllocator(24), []
    for move in moves:
        if move < 0 and held:
            allocator.give_back(held.pop(move % len(held)))
        elif move > allocator.free:
            with pytest.raises(OutOfPagesError):
                allocator.take(move)
        elif move > 0:
            held.append(allocator.take(move))
            assert len(held[-1]) == move
        pages = [page for run in held for page in run]
        assert len(set(pages)) == len(pages) == 24 - allocator.free


def test_adjacent_pages_are_preferred():
    allocator = PageAllocator(8)
    first, _ = allocator.take(2), allocator.take(2)
    allocator.give_back(first)
    assert allocator.take(3) == [4, 5, 6]
    assert allocator.take(3) == [0, 1, 7]


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.lists(st.integers(1, 120), min_size=1, max_size=4), st.integers(1, 50))
def test_attention_equals_a_masked_one_wherever_the_pages_lie(sizes, own):
    ends = torch.tensor([*sizes, own]).cumsum(0)
    q, k, v = torch.randn(3, ends[-1], 2, 16, generator=torch.Generator().manual_seed(own))
    mask = torch.arange(len(q)) < ends.repeat_interleave(torch.tensor([*sizes, own]))[:, None]
    expected = F.scaled_dot_product_attention(*(x.transpose(0, 1) for x in (q, k, v)), mask).transpose(0, 1)

    def run(free_pages):
        pool, attention = PagePool(CONFIG, 8, torch.float32, torch.device("cpu")), LibraryAttention()
        pool.allocator.take(8)
        pool.allocator.give_back(free_pages)
        cache = Cache(pool, 512)
        groups = [Group(size, int(end)) for size, end in zip(sizes, ends[:-1], strict=True)]
        past = attention.prefill(q[:-own], k[:-own], v[:-own], cache, 0, groups)
        cache.length = sum(sizes)
        return torch.cat([past, attention.attend(q[-own:], k[-own:], v[-own:], cache, 0)])

    adjacent = run([2, 3, 4, 5])
    torch.testing.assert_close(adjacent, expected)
    assert torch.equal(run([0, 3, 5, 7]), adjacent)
