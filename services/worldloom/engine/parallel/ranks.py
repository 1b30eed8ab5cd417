"""The processes that share a stage's work, and their exchanges."""

import datetime
import os
from collections.abc import Sequence

import torch
import torch.distributed as dist
from torch import Tensor

# The host notices a dead or failed rank at once. This ends only the wait for a frozen one, and must outlast the
# difference between the ranks' loading times.
EXCHANGE_TIMEOUT = datetime.timedelta(minutes=10)


class Ranks:
    """This process's place among those that share a stage, and the exchanges between them."""

    def __init__(self, group: dist.ProcessGroup | None = None) -> None:
        """Without a group, this process works alone."""
        self.group = group
        self.rank, self.count = (0, 1) if group is None else (group.rank(), group.size())
        self.exchanges = 0  # begun so far. Ranks that end a request with different counts can never meet again.

    @staticmethod
    def join(meeting_file: str, rank: int, count: int, device: torch.device) -> None:
        for library in ("GLOO", "NCCL"):  # Ranks share a machine, and their sockets take no credentials.
            os.environ.setdefault(f"{library}_SOCKET_IFNAME", "lo")
        if on_gpu := device.type == "cuda":
            torch.cuda.set_device(device)
        dist.init_process_group(
            "nccl" if on_gpu else "gloo",
            store=dist.FileStore(meeting_file, count),
            rank=rank,
            world_size=count,
            timeout=EXCHANGE_TIMEOUT,
            device_id=device if on_gpu else None,
        )

    @classmethod
    def current(cls) -> "Ranks":
        return cls(dist.group.WORLD if dist.is_available() and dist.is_initialized() else None)

    def all_to_all(self, parts: Tensor, sizes: Sequence[int] | None = None) -> Tensor:
        """Part i of the first dimension goes to rank i, and one of the same size comes back in its place."""
        parts, splits = parts.contiguous(), None if sizes is None else list(sizes)
        received = torch.empty_like(parts)
        self.exchanges += 1
        dist.all_to_all_single(received, parts, splits, splits, self.group)
        return received

    def gather(self, part: Tensor) -> Tensor:
        """Every rank's part, stacked."""
        parts = part.new_empty(self.count, *part.shape)
        self.exchanges += 1
        dist.all_gather(list(parts), part.contiguous(), self.group)
        return parts

    def least(self, value: int, device: torch.device) -> int:
        return value if self.count == 1 else int(self.gather(torch.tensor([value], device=device)).min())
