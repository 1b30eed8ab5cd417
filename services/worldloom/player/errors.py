"""Errors as the page gets them: the API's reason, its message, and the seconds after which to try again."""

import contextlib
import logging
from collections.abc import Awaitable
from typing import Any, TypeVar

from aiohttp import web
from aiohttp.typedefs import Handler
from google.protobuf.message import DecodeError, Message

from worldloom.client import ApiError, NotFoundError, UnavailableError

log = logging.getLogger(__name__)

M = TypeVar("M", bound=Message)
CLIENT_CLOSED_REQUEST = 499


@web.middleware
async def allow_leaving(request: web.Request, handler: Handler) -> web.StreamResponse:
    """A page may leave during its handshake or its upload, and that is no error of the gateway's."""
    try:
        return await handler(request)
    except ConnectionError:
        if request.transport and not request.transport.is_closing():
            raise
        return web.Response(status=CLIENT_CLOSED_REQUEST)


async def reply_with(call: Awaitable[Message]) -> web.Response:
    try:
        reply = await call
    except ApiError as error:
        status = 503 if isinstance(error, UnavailableError) else 404 if isinstance(error, NotFoundError) else 400
        return web.json_response(refusal(error), status=status)
    return web.Response(body=reply.SerializeToString(), content_type="application/protobuf")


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
