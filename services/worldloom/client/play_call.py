"""A Play call that keeps its last replies and its real status when a write meets the end of the stream.

When such a write fails, grpc.aio reports INTERNAL in place of the server's status, and `read` drops the unread replies
(https://github.com/grpc/grpc/issues/36066). A replaced player would take that for a cut connection, and take the world
back.
"""

import asyncio
import contextlib
from typing import Any

import grpc

from worldloom import v1

STATUS_POLLS, POLL_SECONDS = 200, 0.005


def open_play(stub: v1.SessionServiceStub, metadata: Any) -> "PlayCall":
    call = stub.Play(metadata=metadata)
    # A sidecar's call has the same three methods. It is made by the blocking API, which does not have the fault.
    return PlayCall(call) if isinstance(call, grpc.aio.Call) else call


class PlayCall:
    """Wraps one grpc.aio call, and owns the task that reads from it and the write that is under way."""

    def __init__(self, call: grpc.aio.StreamStreamCall) -> None:
        self._call = call
        self._replies: asyncio.Queue[Any] = asyncio.Queue()
        self._wanted = asyncio.Event()
        self._write_failed = False
        self._writing: asyncio.Task[None] | None = None
        self._reading = asyncio.create_task(self._read_all())
        call.add_done_callback(self._on_end)

    async def write(self, request: v1.PlayRequest) -> None:
        """Send a request, or raise InvalidStateError if the stream has ended. `read` then says why it has."""
        self._writing = asyncio.create_task(self._call.write(request))
        if error := (await asyncio.gather(self._writing, return_exceptions=True))[0]:
            raise asyncio.InvalidStateError("the stream has ended") from error

    async def read(self) -> Any:
        """Return the next reply. After the last one, return EOF or raise the server's status."""
        if self._replies.empty():
            self._wanted.set()
        if (reply := await self._replies.get()) is grpc.aio.EOF:
            # The real status replaces a failed write's INTERNAL just after the last reply, and nothing signals that.
            for _ in range(STATUS_POLLS if self._write_failed else 0):
                if await self._call.code() is grpc.StatusCode.INTERNAL:
                    await asyncio.sleep(POLL_SECONDS)
            await self._call.wait_for_connection()  # On a call that has ended, this raises any status but OK.
        return reply

    def cancel(self) -> None:
        # gRPC frees a call that a failed write has ended only once its replies are read, so that reading goes on.
        if self._call.cancel():
            self._reading.cancel()

    async def _read_all(self) -> None:
        with contextlib.suppress(grpc.aio.AioRpcError):
            async for reply in self._call:  # Unlike `read`, iteration goes on after a failed write.
                self._replies.put_nowait(reply)
                if not self._call.done():  # Reading only on demand lets flow control hold the server back.
                    self._wanted.clear()
                    await self._wanted.wait()
        self._replies.put_nowait(grpc.aio.EOF)

    def _on_end(self, _: object) -> None:
        """Run when the status arrives or, if a write fails first, from inside that write."""
        self._wanted.set()
        self._write_failed |= asyncio.current_task() is self._writing
        if self._writing:
            self._writing.cancel()  # If it failed after the status had arrived, it would overwrite that status.
