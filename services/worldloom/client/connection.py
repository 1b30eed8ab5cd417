"""Channels to a server's replicas, and the rule for trying again."""

import asyncio
import contextlib
import os
import random
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar, cast

import grpc

from worldloom.client import forking
from worldloom.client.errors import ApiError, UnavailableError, api_error, is_outage
from worldloom.client.sidecar_channel import SidecarChannel
from worldloom.v1.limits import MAX_MESSAGE_BYTES
from worldloom.world.errors import InputError

T = TypeVar("T")

CALL_SECONDS = 120.0
FIRST_REPLY_SECONDS = 20.0  # of a stream, whose later silences are counted in heartbeats
MISSED_HEARTBEATS = 3
FIRST_CONTACT_SECONDS = 3.0  # an address that has never answered is more likely wrong than restarting
_SETTLE_SECONDS = 0.25
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 1.0
_PROXY_VARIABLES = ("grpc_proxy", "https_proxy", "http_proxy")  # gRPC uses the first that is set
CHANNEL_OPTIONS = (
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    ("grpc.keepalive_time_ms", 20_000),
    ("grpc.keepalive_timeout_ms", 10_000),
    ("grpc.http2.ping_timeout_ms", 10_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    # A new channel is then a new connection, which a load balancer can send to another replica.
    ("grpc.use_local_subchannel_pool", 1),
)


class Connection:
    """A client's addresses, credentials and open channels. It knows which address to try next."""

    def __init__(
        self, addresses: Sequence[str], api_key: str | None, tls: bool, server_ca: Path | None, patience: float
    ) -> None:
        if not addresses:
            raise InputError("there is no server address; give one like localhost:50051")
        for address in addresses:
            if address.startswith(("http://", "https://", "grpc://", "grpcs://")):
                raise InputError(f"the server address {address!r} is a URL; write HOST:PORT, and turn TLS on if needed")
            if not address.isprintable():
                raise InputError(f"the server address {address!r} holds characters that no address has")
            if ":" not in address:
                raise InputError(f"the server address {address!r} has no port; write it like {address}:50051")
        if api_key and not (api_key.isascii() and api_key.isprintable()):
            raise InputError("the API key holds characters that no key has; copy it again")
        self.addresses = tuple(addresses)
        self.address = self.addresses[0]
        self.patience = patience
        self.answered = False
        self.warned = False  # that a real-time world runs slow
        self.metadata = (("authorization", f"Bearer {api_key}"),) if api_key else ()
        self._tls = bool(tls or server_ca)
        self._authorities = _read_ca(server_ca)
        # A channel works only in the process and the event loop that made it.
        self._channels: dict[tuple[int, asyncio.AbstractEventLoop], dict[str, grpc.aio.Channel]] = {}
        self._settling: set[asyncio.Task[Any]] = set()

    def __getstate__(self) -> dict[str, Any]:
        """A copy, as `multiprocessing` sends to a worker, opens channels of its own."""
        return vars(self) | {"_channels": {}, "_settling": set()}

    @property
    def credentials(self) -> grpc.ChannelCredentials | None:
        return grpc.ssl_channel_credentials(self._authorities) if self._tls else None

    def new_channel(self, address: str) -> grpc.aio.Channel:
        options = (*CHANNEL_OPTIONS, ("grpc.enable_http_proxy", int(_is_remote(address))))
        if forking.is_forked():
            return cast(grpc.aio.Channel, SidecarChannel(address, options, self._tls, self._authorities))
        if credentials := self.credentials:
            return forking.tracked(grpc.aio.secure_channel(address, credentials, options))
        return forking.tracked(grpc.aio.insecure_channel(address, options))

    async def call(self, stub: Callable[[Any], Any], method: str, request: object) -> Any:
        """Make a unary call that is safe to repeat."""
        return await self.retrying(
            lambda channel: getattr(stub(channel), method)(request, metadata=self.metadata, timeout=CALL_SECONDS)
        )

    async def pages(self, stub: Callable[[Any], Any], method: str, request: Any) -> AsyncIterator[Any]:
        request.page_size = 500
        while True:
            page = await self.call(stub, method, request)
            yield page
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token

    async def retrying(self, attempt: Callable[[grpc.aio.Channel], Awaitable[T]]) -> T:
        outage = Outage(self)
        while True:
            address, channels = self.address, await self._own_channels()
            if address not in channels:
                channels[address] = self.new_channel(address)
            try:
                result = await attempt(channels[address])
            except grpc.aio.AioRpcError as failure:
                if not is_outage(error := api_error(failure)):
                    raise error from None
                await outage.wait(address, error)
            else:
                self.answered = True
                return result

    async def close(self) -> None:
        channels = await self._own_channels()
        while channels:
            await channels.popitem()[1].close()
        if settling := [task for task in list(self._settling) if task.get_loop() is asyncio.get_running_loop()]:
            await asyncio.wait(settling)

    async def settle(self) -> None:
        """Keep the task of a stream that has ended alive for a moment, so that `close` and `asyncio.run` wait for it.

        gRPC ends a cancelled stream's operations a little later, and prints tracebacks if their loop has closed.
        """
        task, end = asyncio.current_task(), time.monotonic() + _SETTLE_SECONDS
        assert task
        self._settling.add(task)
        task.add_done_callback(self._settling.discard)
        while (left := end - time.monotonic()) > 0:
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.sleep(left)

    async def _own_channels(self) -> dict[str, grpc.aio.Channel]:
        """Return the running loop's channels by address, and close those that an earlier `asyncio.run` left open."""
        for pid, loop in list(self._channels):
            if pid == os.getpid() and loop.is_closed():
                for channel in self._channels.pop((pid, loop), {}).values():
                    await channel.close()
        return self._channels.setdefault((os.getpid(), asyncio.get_running_loop()), {})


class Outage:
    """A run of failures. Each moves on to the next address, and each round of addresses ends in a longer pause."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._start = 0.0
        self._failures = 0

    def end(self) -> None:
        self._failures = 0

    async def wait(self, address: str, error: ApiError) -> None:
        """Return when it is time to try again, or give up."""
        connection, addresses = self._connection, self._connection.addresses
        if not self._failures:
            self._start = time.monotonic()
        self._failures += 1
        connection.answered |= bool(error.reason)
        connection.address = addresses[(addresses.index(address) + 1) % len(addresses)]
        rounds, within_round = divmod(self._failures, len(addresses))
        if within_round:
            return
        patience = connection.patience if connection.answered else min(connection.patience, FIRST_CONTACT_SECONDS)
        left = self._start + patience - time.monotonic()
        if left <= 0 and error.reason:
            raise error from None
        if left <= 0:
            raise UnavailableError(
                f"no answer from {', '.join(addresses)}; check that `worldloom serve` runs there, and that both ends "
                f"agree on TLS{_proxy_hint(addresses)} ({error})"
            ) from None
        pause = error.retry_after or min(_FIRST_PAUSE * 2 ** min(rounds - 1, 10), _LONGEST_PAUSE)
        await asyncio.sleep(min(pause * random.uniform(1, 1.3), left))


def _is_remote(address: str) -> bool:
    return not address.startswith(("localhost:", "127.", "[::1]:", "unix:"))


def _proxy_hint(addresses: Sequence[str]) -> str:
    """Name the proxy variable that may be in the way. Its value is left out, because it may hold a password."""
    variable = next((name for name in _PROXY_VARIABLES if name in os.environ), "")
    hosts = dict.fromkeys(address.rpartition(":")[0].split("/")[-1] for address in addresses if _is_remote(address))
    if not (hosts and os.environ.get(variable)):
        return ""
    exceptions = "no_grpc_proxy" if "no_grpc_proxy" in os.environ else "no_proxy"
    return f". {variable} is set, and gRPC goes through that proxy unless {exceptions} lists {', '.join(hosts)}"


def _read_ca(path: Path | None) -> bytes | None:
    if path is None:
        return None
    try:
        certificates = path.expanduser().read_bytes()
    except OSError as error:
        raise InputError(f"the CA certificate {path} cannot be read: {error.strerror}") from error
    if b"-----BEGIN CERTIFICATE-----" not in certificates:
        raise InputError(f"{path} holds no certificate in PEM form; give the file of the CA that signed the server's")
    return certificates
