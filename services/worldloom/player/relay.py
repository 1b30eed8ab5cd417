"""The API's streams over WebSockets: each binary message is one protobuf message, and a text one is the last error.

Nothing is buffered here. A slow page holds up its own stream, and the server then leaves frames out for it.
"""

import asyncio
import contextlib
import weakref
from collections.abc import AsyncIterator
from typing import Any

import grpc
from aiohttp import WSCloseCode, WSMsgType, web

from worldloom import v1
from worldloom.client import ApiError, UnavailableError
from worldloom.client.connection import Connection
from worldloom.client.errors import api_error
from worldloom.client.play_call import PlayCall, open_play
from worldloom.player.errors import parse, refusal
from worldloom.player.token_calls import Metadata
from worldloom.player.users import Owner

PROTOCOL = "worldloom.v1"
MAX_MESSAGE_BYTES = 8 * 2**20  # The page scales a larger picture down.
PING_SECONDS = 20.0
FIRST_MESSAGE_SECONDS = 30.0
_SOCKETS = web.AppKey("sockets", weakref.WeakSet[web.WebSocketResponse])


def close_sockets_on_shutdown(app: web.Application) -> None:
    async def close(_: web.Application) -> None:
        await asyncio.gather(*(each.close(code=WSCloseCode.SERVICE_RESTART, drain=False) for each in app[_SOCKETS]))

    app[_SOCKETS] = weakref.WeakSet()
    app.on_shutdown.append(close)


async def play(socket: web.WebSocketResponse, connection: Connection, credentials: Metadata) -> None:
    """Relay a Play stream.

    It carries the page's token and not the API key, so the server keeps a spectator from steering.
    """
    attach = parse(v1.PlayRequest, await _first_message(socket))
    async with _stub(connection) as stub:
        call = open_play(stub, credentials)

        async def send_inputs() -> None:
            await _write(call, attach)
            async for message in socket:
                if message.type is not WSMsgType.ERROR:
                    await _write(call, parse(v1.PlayRequest, message.data))

        await _relay(socket, call, asyncio.create_task(send_inputs()))


async def export_video(socket: web.WebSocketResponse, connection: Connection, user: Owner) -> None:
    asked = parse(v1.ExportVideoRequest, await _first_message(socket))
    await user.world(asked.name)
    asked.ClearField("codec")  # A lossless file, or one at any bitrate, could fill the router's disk.
    asked.ClearField("bitrate")
    async with _stub(connection) as stub:
        call = stub.ExportVideo(asked, metadata=connection.metadata)
        await _relay(socket, call, asyncio.create_task(socket.receive()))


@contextlib.asynccontextmanager
async def accepted(request: web.Request) -> AsyncIterator[web.WebSocketResponse]:
    """Accept the WebSocket, and send the page any ApiError that the block raises.

    A normal close with no error means that the stream ended well.
    """
    socket = web.WebSocketResponse(
        protocols=(PROTOCOL,), heartbeat=PING_SECONDS, max_msg_size=MAX_MESSAGE_BYTES, compress=False
    )
    await socket.prepare(request)
    request.app[_SOCKETS].add(socket)
    with contextlib.suppress(ConnectionError):
        try:
            yield socket
        except ApiError as error:
            await socket.send_json(refusal(error))
        await socket.close()


async def _first_message(socket: web.WebSocketResponse) -> object:
    try:
        async with asyncio.timeout(FIRST_MESSAGE_SECONDS):
            return (await socket.receive()).data
    except TimeoutError:
        raise UnavailableError("no request came") from None


@contextlib.asynccontextmanager
async def _stub(connection: Connection) -> AsyncIterator[v1.SessionServiceStub]:
    """Yield a stub on a new connection, which a load balancer can send to any replica.

    If the server is unavailable, the next stream tries the next address.
    """
    address, addresses = connection.address, connection.addresses
    try:
        async with connection.new_channel(address) as channel:
            yield v1.SessionServiceStub(channel)
    except grpc.aio.AioRpcError as failure:
        if isinstance(error := api_error(failure), UnavailableError):
            connection.address = addresses[(addresses.index(address) + 1) % len(addresses)]
        raise error from None


async def _relay(
    socket: web.WebSocketResponse, call: PlayCall | grpc.aio.UnaryStreamCall, reading: asyncio.Task[Any]
) -> None:
    """Send the call's responses to the page until the call ends, or `reading` ends because the page has left."""

    async def send_outputs() -> None:
        while (response := await call.read()) is not grpc.aio.EOF:
            await socket.send_bytes(response.SerializeToString())

    tasks = (asyncio.create_task(send_outputs()), reading)
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()
    finally:
        for task in tasks:
            task.cancel()
        call.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def _write(call: PlayCall, request: v1.PlayRequest) -> None:
    with contextlib.suppress(asyncio.InvalidStateError):  # The stream has ended, and the reader learns why.
        await call.write(request)
