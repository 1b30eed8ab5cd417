"""Letting a GPU decode the next frames while a CPU thread encodes the last ones."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, wait

import torch
from torch import Tensor

from worldloom.contract.messages import Frames

POLL_SECONDS = 0.001


class HostCopy:
    """A tensor on its way to the host. Starting one does not wait for the GPU to compute it."""

    def __init__(self, tensor: Tensor) -> None:
        self._copy = tensor.contiguous().to("cpu", non_blocking=True)
        self._event = torch.cuda.current_stream(tensor.device).record_event() if tensor.is_cuda else None

    def done(self) -> bool:
        return self._event is None or self._event.query()

    def result(self) -> Tensor:
        if self._event:
            self._event.synchronize()
        return self._copy


class EncodingQueue:
    """One request's frames that are being encoded, in order. Without a thread, each is encoded as it is added."""

    def __init__(self, thread: Executor | None) -> None:
        self._thread = thread
        self._pending: deque[Future[Frames]] = deque()

    def add(self, encode: Callable[[], Frames]) -> Iterator[Frames]:
        if self._thread:
            self._pending.append(self._thread.submit(encode))
        else:
            yield encode()

    def until(self, download: HostCopy | None) -> Iterator[Frames]:
        """Give frames as they are finished, while the GPU is still working towards this download."""
        while self._pending and (self._pending[0].done() or (download and not download.done())):
            if wait([self._pending[0]], POLL_SECONDS).done:
                yield self._pending.popleft().result()

    def rest(self) -> Iterator[Frames]:
        while self._pending:
            yield self._pending.popleft().result()
