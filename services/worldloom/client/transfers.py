"""Streamed calls that move files."""

import os
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import grpc

from worldloom import v1
from worldloom.client.connection import Connection
from worldloom.client.sources import opened
from worldloom.media.files import whole_file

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

    with whole_file(Path(path).expanduser()) as partial:
        await connection.retrying(attempt)


async def upload_session(connection: Connection, path: str | os.PathLike[str]) -> v1.Session:
    request_id = str(uuid.uuid4())

    def pieces() -> Iterator[v1.ImportSessionRequest]:
        file.seek(0)
        yield v1.ImportSessionRequest(request_id=request_id, data=file.read(_PIECE_BYTES))
        while data := file.read(_PIECE_BYTES):
            yield v1.ImportSessionRequest(data=data)

    with opened(path) as file:
        return await connection.retrying(
            lambda channel: v1.SessionServiceStub(channel).ImportSession(pieces(), metadata=connection.metadata)
        )
