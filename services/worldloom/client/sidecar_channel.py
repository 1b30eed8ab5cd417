"""The part of `grpc.aio.Channel` that the SDK uses, with each call made by this process's sidecar."""

import asyncio
import contextlib
import functools
import os
import pickle
import socket
import subprocess
import sys
import threading
from collections.abc import AsyncIterator, Callable, Generator, Iterable
from typing import Any, Self

import grpc

from worldloom.client import forking, sidecar
from worldloom.world.errors import WorldloomError


class Sidecar:
    """The sidecar's process. It starts with the first call, and ends when this process does."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None

    def connect(self) -> socket.socket:
        """A socket for one call."""
        ours, theirs = socket.socketpair()
        with self._lock, theirs:
            if self._process is None or self._process.poll() is not None:
                self._start()
            with contextlib.suppress(ConnectionError):  # It has just died. The call finds that out, and is repeated.
                socket.send_fds(self._control, [b"."], [theirs.fileno()])
        return ours

    def _start(self) -> None:
        self._control, theirs = socket.socketpair()
        with theirs, contextlib.suppress(OSError):
            self._process = subprocess.Popen(
                # Without -P, the SDK's types.py would hide the standard library's.
                [sys.executable, "-P", sidecar.__file__, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                start_new_session=True,  # After Ctrl-C the parent still needs it, to clean up.
            )
        if not self._control.recv(1):
            raise WorldloomError(
                f"gRPC cannot run in a forked process, and {sys.executable} could not be started to run it; start "
                'processes with multiprocessing.get_context("spawn")'
            )


_sidecar = forking.per_process(Sidecar)


class SidecarChannel:
    def __init__(self, address: str, options: Any, tls: bool, authorities: bytes | None) -> None:
        self._target = (address, options, tls, authorities)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Each call closes its own socket, so nothing is left to close."""

    def stream_unary(self, method: str, response_deserializer: Callable[[bytes], Any], **_: Any) -> Any:
        return functools.partial(SidecarCall, self._target, method, response_deserializer)

    def unary_unary(self, method: str, **codecs: Any) -> Any:
        return lambda request, **options: self.stream_unary(method, **codecs)([request], **options)

    stream_stream, unary_stream = stream_unary, unary_unary


class SidecarCall:
    """One call of any kind. Await it for its only reply, or read its replies one by one."""

    def __init__(
        self,
        target: object,
        method: str,
        parse: Callable[[bytes], Any],
        requests: Iterable[Any] | None = None,
        *,
        metadata: object = (),
        timeout: float | None = None,
    ) -> None:
        self._parse = parse
        self._socket = _sidecar().connect()
        self._socket.setblocking(False)
        self._loop = asyncio.get_running_loop()
        # A call without `requests` is a Play stream, which gets a connection of its own, as it does outside a fork.
        opening = (target, requests is not None, method, metadata, timeout)
        self._sending = asyncio.create_task(self._send_all(opening, requests))
        self._sending.add_done_callback(self._stop_if_failed)

    def __await__(self) -> Generator[Any, None, Any]:
        return self._only_reply().__await__()

    async def __aiter__(self) -> AsyncIterator[Any]:
        while (reply := await self.read()) is not grpc.aio.EOF:
            yield reply

    async def read(self) -> Any:
        try:
            (length,) = sidecar.LENGTH.unpack(await self._receive(sidecar.LENGTH.size))
            reply = pickle.loads(await self._receive(length))
        except ConnectionError:
            if self._sending.done():
                self._sending.result()
            reply = (grpc.StatusCode.UNAVAILABLE, "the sidecar process has ended", ())
        if isinstance(reply, bytes):
            return self._parse(reply)
        code, details, trailers = reply
        if code != grpc.StatusCode.OK:
            raise grpc.aio.AioRpcError(code, grpc.aio.Metadata(), grpc.aio.Metadata(*trailers), details)
        return grpc.aio.EOF

    async def write(self, request: Any) -> None:
        await self._sending
        await self._send(request.SerializeToString())

    def cancel(self) -> None:
        self._sending.cancel()
        self._hang_up()
        self._loop.call_soon(self._socket.close)  # Cancelled reads and writes first take it out of the loop.

    async def _only_reply(self) -> Any:
        try:
            (reply,) = [reply async for reply in self]
        finally:
            self.cancel()
        return reply

    async def _send_all(self, opening: object, requests: Iterable[Any] | None) -> None:
        await self._send(opening)
        if requests is not None:
            for request in requests:
                await self._send(request.SerializeToString())
            await self._send(None)

    def _stop_if_failed(self, sending: asyncio.Task[None]) -> None:
        if not sending.cancelled() and sending.exception():
            self._hang_up()

    def _hang_up(self) -> None:
        """Unlike closing, this reaches the sidecar even if a later fork has copied the socket."""
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    async def _send(self, value: object) -> None:
        with contextlib.suppress(ConnectionError):  # The call has ended, and `read` says why.
            await self._loop.sock_sendall(self._socket, sidecar.packed(value))

    async def _receive(self, size: int) -> bytearray:
        data = bytearray()
        while len(data) < size:
            if not (piece := await self._loop.sock_recv(self._socket, size - len(data))):
                raise ConnectionResetError
            data += piece
        return data
