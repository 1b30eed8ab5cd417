"""The processes that torchrun starts. Each makes its own data, and all keep the same weights."""

import contextlib
import os
from collections.abc import Iterator, Sequence

import torch
import torch.distributed as dist
from torch import Tensor


@contextlib.contextmanager
def joined(device: torch.device) -> Iterator[torch.device]:
    """Gives this process's device: on GPUs, the one as far past `device` as its rank on its machine."""
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield device
        return
    if device.type == "cuda":
        device = torch.device("cuda", device.index + int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    dist.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo")
    try:
        yield device
    finally:
        dist.destroy_process_group()


def size() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def leads() -> bool:
    """Only the leader writes files and reports."""
    return rank() == 0


def wait() -> None:
    average([torch.zeros(1)])


def average(tensors: Sequence[Tensor]) -> None:
    """Average over all processes, in place."""
    if size() > 1:
        flat = torch.cat([tensor.flatten() for tensor in tensors])
        dist.all_reduce(flat)
        for tensor, total in zip(tensors, flat.split([tensor.numel() for tensor in tensors]), strict=True):
            tensor.copy_(total.view(tensor.shape) / size())


@torch.no_grad()
def copy_leaders(tensors: Sequence[Tensor]) -> None:
    for tensor in tensors if size() > 1 else ():
        dist.broadcast(shared := tensor.detach().contiguous(), 0)
        tensor.copy_(shared)
