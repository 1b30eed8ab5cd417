"""Streamed calls that move files."""

import asyncio
import contextlib
import mimetypes
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import grpc

from worldloom import v1
from worldloom.client import arguments
from worldloom.client.connection import Connection
from worldloom.client.sources import FileSource, opened
from worldloom.media.files import whole_file
from worldloom.world.errors import InputError

_PIECE_BYTES = 2**20


async def download(
    connection: Connection, method: str, request: object, path: str | os.PathLike[str], on_piece: Callable[[Any], None]
) -> None:
    async def attempt(channel: grpc.aio.Channel) -> None:
        call = getattr(v1.SessionServiceStub(channel), method)(request, metadata=connection.metadata)
        try:
            with partial.open("wb") as file:
                async for piece in call:
                    file.write(piece.data)
                    on_piece(piece)
        finally:
            call.cancel()

    path = arguments.path("path", path)
    _check_extension(path, method)
    with whole_file(path) as partial:
        await connection.retrying(attempt)


def _check_extension(path: Path, method: str) -> None:
    """Refuse a misleading extension, since other programs take a file for what its extension says."""
    if method == "ExportVideo":
        if path.suffix.lower() not in (".mp4", ""):
            raise InputError(f"a video is exported as MP4, so {path.name} must end in .mp4; convert it afterwards")
    elif (mimetypes.guess_type(path.name)[0] or "").startswith(("video/", "image/", "audio/")):
        raise InputError(f"a world file is not a {path.suffix} file; end its name in .world, or use export_video")


async def upload_session(connection: Connection, source: FileSource, request_id: str) -> v1.Session:
    def pieces() -> Iterator[v1.ImportSessionRequest]:
        file.seek(0)
        yield v1.ImportSessionRequest(request_id=request_id, data=file.read(_PIECE_BYTES))
        while data := file.read(_PIECE_BYTES):
            yield v1.ImportSessionRequest(data=data)

    with opened(source) as file:
        if not file.seekable():
            raise InputError("a world cannot come from a pipe, since a retry reads it again; save it first")
        return await connection.retrying(lambda channel: _import(channel, pieces(), connection.metadata))


async def _import(channel: grpc.aio.Channel, pieces: Iterator[v1.ImportSessionRequest], metadata: Any) -> v1.Session:
    """Stop writing when the call ends. A write that fails after a refusal would replace its status: see play_call."""
    method = v1.SessionServiceStub(channel).ImportSession
    if not isinstance(channel, grpc.aio.Channel):  # A sidecar uses the blocking API, which does not have the fault.
        return await method(pieces, metadata=metadata)
    call = method(metadata=metadata)

    async def write_all() -> None:
        with contextlib.suppress(grpc.aio.AioRpcError, asyncio.InvalidStateError):  # The call says why it has ended.
            for piece in pieces:
                await call.write(piece)
            await call.done_writing()

    writing = asyncio.create_task(write_all())
    call.add_done_callback(lambda _: writing.cancel())
    try:
        await asyncio.wait([writing])
        if not writing.cancelled():
            writing.result()  # The file may have failed to read.
        return await call
    finally:
        call.cancel()
