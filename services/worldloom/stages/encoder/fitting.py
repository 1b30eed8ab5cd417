"""Fitting large stored images on a thread of their own, so that no other world's prompt waits for seconds.

A new world stores a small picture. Large ones come from worlds that were imported, or stored in format 1 or 2.
"""

import math
import secrets
import time
from collections.abc import Collection
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from worldloom.contract.errors import Code, StageError
from worldloom.contract.messages import EncodeImage, Fitting
from worldloom.families.base import Encoder
from worldloom.inputs.images import decode_image, image_size
from worldloom.inputs.pictures import MAX_UNFITTED_PIXELS
from worldloom.inputs.shots import check_reference_names, unpack_shot

MAX_QUICK_BYTES = 8 * 2**20
FORGET_SECONDS = 60.0  # after which nobody is waiting for an image any more


class FittedShot(NamedTuple):
    """A shot's image at the world's size, and its decoded references."""

    image: Tensor
    references: dict[str, NDArray[np.uint8]]


class Fitter:
    """Owns the thread that decodes and resizes large images, and the tickets of those under way."""

    def __init__(self, encoder: Encoder, references: Collection[str]) -> None:
        self._encoder, self._references = encoder, references
        self._thread = ThreadPoolExecutor(1, "fitting")
        self._jobs: dict[str, tuple[Future[FittedShot], float]] = {}  # by ticket, with when it was last asked for

    def fit(self, request: EncodeImage) -> FittedShot | Fitting:
        if not (ticket := request.ticket):
            if not (request.may_defer and _is_large(request.image)):
                return self._fit(request)
            self._jobs[ticket := secrets.token_hex(8)] = self._thread.submit(self._fit, request), 0.0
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

    def _fit(self, request: EncodeImage) -> FittedShot:
        shot = unpack_shot(request.image)
        check_reference_names(shot.references, self._references)
        image = self._encoder.fit_image(decode_image(shot.image), request.settings, request.fit)
        return FittedShot(image, {name: decode_image(picture) for name, picture in shot.references.items()})


def _is_large(data: bytes) -> bool:
    return len(data) > MAX_QUICK_BYTES or math.prod(image_size(unpack_shot(data).image)) > MAX_UNFITTED_PIXELS
