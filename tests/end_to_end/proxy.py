"""A TCP proxy on loopback that misbehaves as networks do."""

import asyncio
import contextlib
import socket
import struct
import time


class Proxy:
    def __init__(self, target, idle_seconds=None):
        self.connections = 0
        self.target = target  # of the connections that are still to come
        self._idle_seconds = idle_seconds
        self._writers = set()
        self._silent = False

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self.address = f"127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *exception):
        self._server.close()
        self.cut()

    def cut(self):
        """Reset every connection."""
        for writer in list(self._writers):
            self._reset(writer)

    def go_silent(self):
        """Pass nothing on, not even the end of a connection, as when a laptop's lid is closed."""
        self._silent = True

    def _reset(self, writer):
        self._writers.discard(writer)
        with contextlib.suppress(OSError):
            writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        writer.transport.abort()

    async def _serve(self, from_client, to_client):
        self.connections += 1
        try:
            from_server, to_server = await asyncio.open_connection(*self.target.split(":"))
        except OSError:
            self._reset(to_client)
            return
        self._writers |= {to_client, to_server}
        last_traffic = time.monotonic()

        async def copy(reader, writer):
            nonlocal last_traffic
            with contextlib.suppress(OSError):
                while data := await reader.read(2**16):
                    last_traffic = time.monotonic()
                    if not self._silent:
                        writer.write(data)
                        await writer.drain()

        copies = [asyncio.create_task(copy(*ends)) for ends in ((from_client, to_server), (from_server, to_client))]
        while not any(task.done() for task in copies):
            await asyncio.wait(copies, timeout=0.1 if self._idle_seconds else None, return_when=asyncio.FIRST_COMPLETED)
            if self._idle_seconds and time.monotonic() - last_traffic > self._idle_seconds:
                break
        if not self._silent:
            self._reset(to_client)
            self._reset(to_server)
