"""Errors as the page gets them: the API's reason, its message, and the seconds after which to try again."""

import contextlib
import logging
from typing import Any, TypeVar

from google.protobuf.message import DecodeError, Message

from worldloom.client import ApiError, UnavailableError

log = logging.getLogger(__name__)

M = TypeVar("M", bound=Message)


def refusal(error: ApiError) -> dict[str, Any]:
    if isinstance(error, UnavailableError) and not error.reason:
        # The error names addresses that are not the visitor's business.
        log.debug("the server does not answer: %s", error)
        return {"reason": "UNAVAILABLE", "message": "the server does not answer", "retryAfter": 0}
    return {"reason": error.reason or "INTERNAL", "message": str(error), "retryAfter": error.retry_after}


def parse(kind: type[M], data: object) -> M:
    if isinstance(data, bytes):
        with contextlib.suppress(DecodeError):
            return kind.FromString(data)
    raise ApiError(f"this is not a {kind.DESCRIPTOR.name} in protobuf's binary form", "INVALID_ARGUMENT")
