"""Stand-ins for flash-attn-4 4.0.0b43 and SageAttention 2.2.0, with the signatures and the rules of their sources."""

import math

import torch

FP8 = torch.float8_e4m3fn


class FakeFlash4:
    """`flash_attn.cute` on a B200. `kernels` holds a key for each kernel that the library would have compiled."""

    def __init__(self):
        self.kernels, self.pools = set(), set()

    # The arguments that we do not use are left out after the last that could be given by position.
    def flash_attn_varlen_func(self, q, k, v, qv=None, *, seqused_k=None, page_table=None, return_lse=False):
        assert qv is None and q.dtype == k.dtype == v.dtype == torch.bfloat16
        assert q.ndim == 4 and k.shape == v.shape and k.shape[2:] == q.shape[2:]
        for tensor in (q, k, v):  # The library would copy any other, and for the pool that is every world's cache.
            assert tensor.data_ptr() % 16 == 0 and tensor.stride(-1) == 1
            assert all(stride and stride % 8 == 0 for stride in tensor.stride()[:-1])
        queries = sum(q.shape[1] > most for most in (1, 128, 256))
        self.kernels.add((queries, q.shape[-1], return_lse, seqused_k is None, page_table is None))
        if page_table is not None:
            assert page_table.dtype == torch.int32 and page_table.ndim == 2 and len(page_table) == len(q)
            assert k.shape[1] == 128, "only pages of one key tile are loaded by TMA"
            self.pools.add(k.data_ptr())
            k, v = (pool[page_table.long()].flatten(1, 2) for pool in (k, v))
        assert len(k) == len(q)
        scores = torch.einsum("bqhd,bkhd->bhqk", q.float(), k.float()) / math.sqrt(q.shape[-1])
        if seqused_k is not None:
            assert seqused_k.dtype == torch.int32 and seqused_k.shape == (len(q),) and seqused_k.max() <= k.shape[1]
            scores = scores.masked_fill(torch.arange(k.shape[1]) >= seqused_k[:, None, None, None], -math.inf)
        out = torch.einsum("bhqk,bkhd->bqhd", scores.softmax(-1), v.float()).to(q.dtype)
        return out, scores.logsumexp(-1) if return_lse else None


def sageattn_qk_int8_pv_fp8_cuda_sm90(
    q,
    k,
    v,
    tensor_layout="HND",
    is_causal=False,
    qk_quant_gran="per_thread",
    sm_scale=None,
    pv_accum_dtype="fp32+fp32",
    smooth_k=True,
    return_lse=False,
):
    """Rounds where the library does. The real one also takes, and ignores, any other keyword."""
    assert q.dtype == k.dtype == v.dtype == torch.bfloat16 and q.ndim == k.ndim == 4 and q.shape[-1] <= 128
    assert q.stride(-1) == k.stride(-1) == v.stride(-1) == 1
    assert qk_quant_gran == "per_warp", "per_thread runs Triton kernels, which specialise on the lengths"
    assert pv_accum_dtype == "fp32+fp32" and smooth_k and not (is_causal or return_lse or sm_scale)
    q, k, v = (tensor.transpose(1, 2).float() if tensor_layout == "NHD" else tensor.float() for tensor in (q, k, v))
    scores = _as_int8(q, 16) @ _as_int8(k - k.mean(2, keepdim=True), 128).mT / math.sqrt(q.shape[-1])
    weights, scale = 448 * (scores - scores.amax(-1, keepdim=True)).exp(), v.abs().amax(2, keepdim=True) / 448
    out = weights.to(FP8).float() @ (v / scale).to(FP8).float() * scale / weights.sum(-1, keepdim=True)
    return (out.transpose(1, 2) if tensor_layout == "NHD" else out).bfloat16()


def _as_int8(x, tokens):
    """So many tokens of one head share a scale."""
    parts = x.split(tokens, 2)
    scales = [part.abs().amax((2, 3), keepdim=True) / 127 for part in parts]
    return torch.cat([(part / scale).round() * scale for part, scale in zip(parts, scales, strict=True)], 2)
