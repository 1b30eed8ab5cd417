"""The kernels against their references: compiled where there is a GPU, and otherwise in Triton's interpreter."""

import itertools
import math

import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st

from worldloom_kernels import attention, channels, reference
from worldloom_kernels.norm_rope import norm_rope
from worldloom_kernels.pages import FP8, PAGE_TOKENS, PagedKeys

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
HEADS = 3
# The dtype of the queries, that of the cache, and the head width.
FORMATS = [(torch.float32, torch.float32, 64), (torch.bfloat16, torch.bfloat16, 128), (torch.bfloat16, FP8, 128)]
TOLERANCE = {torch.float32: 1e-5, torch.bfloat16: 1e-2}

formats = pytest.mark.parametrize(("dtype", "stored", "width"), FORMATS, ids=["float32", "bf16", "fp8-cache"])
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=200 if DEVICE == "cuda" else 6)
lengths = st.integers(1, 300) | st.sampled_from([63, 64, 65, 127, 128, 129, 256])


def random(*shape, dtype=torch.float32):
    return torch.randn(shape, device=DEVICE).to(dtype)


def scattered_cache(length, stored, width, room=0):
    """Pages in no order, in a pool whose other rows hold other worlds' tokens."""
    pages = math.ceil((length + room) / PAGE_TOKENS) + 1
    keys, values = random(2, (pages + 2) * PAGE_TOKENS, HEADS, width, dtype=stored)
    return PagedKeys(keys, values, torch.randperm(pages + 2)[:pages].int().to(DEVICE), length)


def assert_each_token_close(result, expected, tolerance):
    errors = (result.float() - expected.float()).flatten(1).norm(dim=1) / expected.float().flatten(1).norm(dim=1)
    assert errors.max() < tolerance


@formats
@seeded
@given(queries=lengths, own=lengths, cached=st.none() | st.just(0) | lengths, sharpness=st.sampled_from([1, 8]))
@example(queries=129, own=129, cached=257, sharpness=1)
@example(queries=1, own=128, cached=128, sharpness=8)
def test_a_chunk_sees_the_cache_and_itself(dtype, stored, width, queries, own, cached, sharpness):
    torch.manual_seed(queries)
    q = random(queries, HEADS, width, dtype=dtype) * sharpness
    _, k, v = random(own, 3, HEADS, width, dtype=dtype).unbind(1)  # strided, as the projection leaves them
    cache = None if cached is None else scattered_cache(cached, stored, width)
    assert_each_token_close(attention.attend(q, k, v, cache), reference.attend(q, k, v, cache), TOLERANCE[dtype])


@formats
@seeded
@given(before=st.just(0) | lengths, groups=st.lists(st.integers(1, 140), min_size=1, max_size=4))
@example(before=0, groups=[1, 127, 128, 1])
@example(before=200, groups=[8] * 20)
def test_each_group_of_a_prefill_sees_all_before_it_and_itself(dtype, stored, width, before, groups):
    torch.manual_seed(before)
    ends = before + torch.tensor(list(itertools.accumulate(groups)))
    visible = ends.repeat_interleave(torch.tensor(groups)).int().to(DEVICE)
    q, cache = random(sum(groups), HEADS, width, dtype=dtype), scattered_cache(int(ends[-1]), stored, width)
    expected = reference.attend_prefixes(q, cache, visible)
    assert_each_token_close(attention.attend_prefixes(q, cache, visible), expected, TOLERANCE[dtype])


@formats
def test_where_the_pages_lie_and_what_lies_around_them_changes_no_bit(dtype, stored, width):
    q, k, v = random(3, 40, HEADS, width, dtype=dtype)
    one, other = scattered_cache(200, stored, width), scattered_cache(200, stored, width)
    for source, target in zip(one[:2], other[:2], strict=True):
        target.view(torch.uint8)[other.rows(0, 200)] = source.view(torch.uint8)[one.rows(0, 200)]
    assert torch.equal(attention.attend(q, k, v, one), attention.attend(q, k, v, other))


@formats
@seeded
@given(tokens=st.integers(1, 70), cached=st.none() | st.just(0) | lengths)
@example(tokens=9, cached=124)
def test_norm_and_rope_write_their_own_rows_and_no_others(dtype, stored, width, tokens, cached):
    torch.manual_seed(tokens)
    qkv, gains = random(tokens, 3, HEADS, width, dtype=dtype) * 4, random(2, HEADS * width, dtype=dtype)
    angles = random(tokens, width // 2)
    cache = None if cached is None else scattered_cache(cached, stored, width, room=tokens)
    expected = qkv.clone()
    expected_cache = cache and cache._replace(keys=cache.keys.clone(), values=cache.values.clone())

    norm_rope(qkv, gains, angles.cos(), angles.sin(), 1e-6, cache)
    reference.norm_rope(expected, gains, angles.cos(), angles.sin(), 1e-6, expected_cache)

    assert_each_token_close(qkv.flatten(0, 1), expected.flatten(0, 1), TOLERANCE[dtype])
    if cache:
        # A key that differs in its last float32 digit may round to the neighbouring FP8 value.
        assert_each_token_close(cache.keys, expected_cache.keys, 0.05 if stored == FP8 else TOLERANCE[dtype])
        assert_each_token_close(cache.values, expected_cache.values, TOLERANCE[dtype])


@pytest.mark.parametrize("dtype", TOLERANCE)
@seeded
@given(cells=lengths, width=st.sampled_from([12, 96, 384]), biased=st.booleans())
def test_the_work_between_convolutions(dtype, cells, width, biased):
    torch.manual_seed(cells)
    (x, other), bias, gain = (random(*shape, dtype=dtype) for shape in [(2, 8, cells, width), [width], [width]])
    results = []
    for module in (channels, reference):
        out, summed = torch.full_like(x, torch.nan), x.clone()
        module.norm_silu(x, bias if biased else None, gain, out)
        module.add(summed, bias, other)
        results.append(torch.cat([out, summed]).flatten(0, 1))
    assert_each_token_close(*results, TOLERANCE[dtype])


def test_an_fp8_cache_saturates():
    qkv, angles = torch.full((1, 3, HEADS, 128), -1e4, dtype=torch.bfloat16, device=DEVICE), random(1, 64)
    cache = scattered_cache(0, FP8, 128)
    norm_rope(qkv, random(2, HEADS * 128, dtype=torch.bfloat16), angles.cos(), angles.sin(), 1e-6, cache)
    assert (cache.values[cache.rows(0, 1)].float() == -448).all()


def test_calls_that_would_leave_the_pool_are_refused():
    q, cache = random(4, HEADS, 64), scattered_cache(0, torch.float32, 64)
    with pytest.raises(ValueError, match="129 tokens do not fit in the cache's 1 pages"):
        attention.attend(q, q, q, cache._replace(length=129))
    with pytest.raises(ValueError, match="130 tokens do not fit"):
        angles = random(4, 32)
        norm_rope(random(4, 3, HEADS, 64), random(2, HEADS * 64), angles, angles, 1e-6, cache._replace(length=126))
    with pytest.raises(ValueError, match="does not suit"):
        attention.attend(q, q, q, scattered_cache(5, torch.float32, 32))
    with pytest.raises(ValueError, match="int32 counts"):
        attention.attend_prefixes(q, cache, torch.ones(3, dtype=torch.int32))
    with pytest.raises(ValueError, match="heads of width"):
        attention.attend(*random(3, 4, HEADS, 48), None)
