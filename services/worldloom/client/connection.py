"""Channels to a server's replicas, and the rule for trying again."""

import asyncio
import math
import random
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import grpc

from worldloom.client.errors import ApiError, UnavailableError, api_error
from worldloom.v1.limits import MAX_MESSAGE_BYTES
from worldloom.world.errors import InputError

T = TypeVar("T")

CALL_SECONDS = 120.0
FIRST_CONTACT_SECONDS = 3.0  # an address that has never answered is more likely wrong than restarting
_SETTLE_SECONDS = 0.25
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 1.0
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
    def __init__(
        self, addresses: Sequence[str], api_key: str | None, tls: bool, server_ca: Path | None, patience: float
    ) -> None:
        if not addresses:
            raise InputError("there is no server address; give one like localhost:50051")
        for address in addresses:
            if address.startswith(("http://", "https://", "grpc://", "grpcs://")):
                raise InputError(f"the server address {address!r} is a URL; write HOST:PORT, and turn TLS on if needed")
            if ":" not in address:
                raise InputError(f"the server address {address!r} has no port; write it like {address}:50051")
        if api_key and not (api_key.isascii() and api_key.isprintable()):
            raise InputError("the API key holds characters that no key has; copy it again")
        self.addresses = tuple(addresses)
        self.address = self.addresses[0]
        self.patience = patience
        self.answered = False
        self.cancel_time = -math.inf  # of the last stream
        self.metadata = (("authorization", f"Bearer {api_key}"),) if api_key else ()
        self.credentials = grpc.ssl_channel_credentials(_read_ca(server_ca)) if tls or server_ca else None
        self._channels: dict[str, grpc.aio.Channel] = {}

    def new_channel(self, address: str) -> grpc.aio.Channel:
        remote = not address.startswith(("localhost:", "127.", "[::1]:"))
        options = (*CHANNEL_OPTIONS, ("grpc.enable_http_proxy", int(remote)))
        if self.credentials is None:
            return grpc.aio.insecure_channel(address, options)
        return grpc.aio.secure_channel(address, self.credentials, options)

    async def call(self, stub: Callable[[Any], Any], method: str, request: object) -> Any:
        """A unary call that is safe to repeat."""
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
            address = self.address
            if address not in self._channels:
                self._channels[address] = self.new_channel(address)
            try:
                result = await attempt(self._channels[address])
            except grpc.aio.AioRpcError as failure:
                if not isinstance(error := api_error(failure), UnavailableError):
                    raise error from None
                await outage.wait(address, error)
            else:
                self.answered = True
                return result

    async def close(self) -> None:
        while self._channels:
            await self._channels.popitem()[1].close()
        # gRPC ends a cancelled stream's operations a moment later, and prints tracebacks if their loop has closed.
        await asyncio.sleep(max(0.0, self.cancel_time + _SETTLE_SECONDS - time.monotonic()))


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
                f"agree on TLS ({error})"
            ) from None
        pause = error.retry_after or min(_FIRST_PAUSE * 2 ** min(rounds - 1, 10), _LONGEST_PAUSE)
        await asyncio.sleep(min(pause * random.uniform(1, 1.3), left))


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
