"""What a page may do with a session token. These calls carry that token and never the gateway's API key."""

import re

from aiohttp import web
from google.protobuf.message import Message

from worldloom import v1
from worldloom.client import ApiError
from worldloom.client.connection import CALL_SECONDS, Connection
from worldloom.player.errors import parse

METHODS = (
    "GetSession",
    "GetThumbnail",
    "GetWorldState",
    "ListModels",
    "ListStoryEntries",
    "PauseSession",
    "ResumeSession",
)
MAX_REQUEST_BYTES = 2**14
# Only a token's form is passed on, because a server without keys takes any other credential for the operator's.
TOKEN = r"(eyJ[\w-]+\.[\w-]+\.[\w-]+)"

Metadata = tuple[tuple[str, str]]


async def answer(connection: Connection, request: web.Request) -> Message:
    method, metadata = request.match_info["method"], _credentials("Bearer ", request.headers.get("Authorization", ""))
    if method not in METHODS:
        raise ApiError(f"the gateway relays only Play, {', '.join(METHODS)}", "FORBIDDEN")
    asked = parse(getattr(v1, f"{method}Request"), await request.clone(client_max_size=MAX_REQUEST_BYTES).read())
    return await connection.retrying(
        lambda channel: getattr(v1.SessionServiceStub(channel), method)(asked, metadata=metadata, timeout=CALL_SECONDS)
    )


def stream_credentials(request: web.Request) -> Metadata:
    """Take the token that the page offers as a WebSocket subprotocol.

    A browser can set no other header on a WebSocket, and a URL would end up in logs.
    """
    return _credentials(r"token\.", *request.headers.get("Sec-WebSocket-Protocol", "").split(","))


def _credentials(prefix: str, *offers: str) -> Metadata:
    for offer in offers:
        if match := re.fullmatch(prefix + TOKEN, offer.strip(), re.ASCII):
            return (("authorization", f"Bearer {match[1]}"),)
    raise ApiError("this needs a session token; an API key does not belong in a browser", "UNAUTHENTICATED")
