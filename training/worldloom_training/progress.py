"""Progress while data is made, which takes minutes on a CPU."""

import logging
import time
from collections.abc import Iterator

import torch
from torch import Tensor

from worldloom_training import team

log = logging.getLogger(__name__)

REPORT_SECONDS = 15


def reported_parts(name: str, count: int, size: int, device: torch.device) -> Iterator[Tensor]:
    """The indices up to `count`, `size` at a time."""
    reported, done = time.monotonic(), 0
    for part in torch.arange(count, device=device).split(size):
        yield part
        done += len(part)
        if team.leads() and (done == count or time.monotonic() - reported > REPORT_SECONDS):
            log.info("%s: %d of %d made", name, done, count)
            reported = time.monotonic()
