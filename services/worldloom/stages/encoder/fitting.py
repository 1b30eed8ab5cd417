"""Fitting large stored images on a thread of their own, so that no other world's prompt waits for seconds.

A new world stores a small picture. Large ones come from worlds that were imported, or stored in format 1 or 2.
"""

import math
import secrets
import time
from concurrent.futures import Future, ThreadPoolExecutor

from torch import Tensor

from worldloom.contract.errors import Code, StageError
from worldloom.contract.messages import EncodeImage, Fitting
from worldloom.inputs.images import decode_image, image_size
from worldloom.inputs.pictures import MAX_UNFITTED_PIXELS
from worldloom.model.pictures import fitted

MAX_QUICK_BYTES = 8 * 2**20
FORGET_SECONDS = 60.0  # after which nobody is waiting for an image any more


class Fitter:
    """Owns the thread that decodes and resizes large images, and the tickets of those under way."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "fitting")
        self._jobs: dict[str, tuple[Future[Tensor], float]] = {}  # by ticket, with when it was last asked for

    def fit(self, request: EncodeImage) -> Tensor | Fitting:
        if not (ticket := request.ticket):
            if not (request.may_defer and _is_large(request.image)):
                return _fit(request)
            self._jobs[ticket := secrets.token_hex(8)] = self._thread.submit(_fit, request), 0.0
        if ticket not in self._jobs:
            raise StageError(Code.NO_STATE, "the encoder no longer has the image that it was fitting")
        job, _ = self._jobs.pop(ticket)
        if job.done():
            return job.result()
        self._jobs[ticket] = job, time.monotonic()
        return Fitting(ticket)

    def expire(self) -> None:
        for ticket, (job, asked) in list(self._jobs.items()):
            if time.monotonic() - asked > FORGET_SECONDS:
                job.cancel()
                del self._jobs[ticket]


def _is_large(image: bytes) -> bool:
    return len(image) > MAX_QUICK_BYTES or math.prod(image_size(image)) > MAX_UNFITTED_PIXELS


def _fit(request: EncodeImage) -> Tensor:
    return fitted(decode_image(request.image), request.settings.height, request.settings.width, request.fit)
