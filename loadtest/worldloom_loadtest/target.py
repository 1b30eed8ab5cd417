"""The deployment under test. gRPC's blocking stubs are used, because Locust's gevent cannot run the SDK's asyncio."""

import io
import itertools
import time
from collections.abc import Callable
from typing import Any

import grpc
from PIL import Image

from worldloom import v1
from worldloom.client.connection import CHANNEL_OPTIONS, Connection
from worldloom.client.errors import UnavailableError, api_error

CALL_SECONDS = 30.0
RETRY_SECONDS = 0.1


class Target:
    """The addresses and credentials of the deployment, and the image and settings that its test worlds get."""

    def __init__(self, connection: Connection, image: bytes | None = None, buffer: float = 0.03) -> None:
        self.metadata = connection.metadata
        self.reconnect_seconds = connection.patience  # how long calls are retried through an outage
        self.image = image or _plain_picture()
        self.buffer = buffer  # seconds, in each player's display
        self.session = v1.Session()  # fields that every world gets
        self._credentials = connection.credentials
        self._addresses = itertools.cycle(connection.addresses)

    def channel(self) -> grpc.Channel:
        """Open a new connection to the next replica."""
        address, options = next(self._addresses), (*CHANNEL_OPTIONS, ("grpc.enable_http_proxy", 0))
        if self._credentials:
            return grpc.secure_channel(address, self._credentials, options)
        return grpc.insecure_channel(address, options)

    def call(self, method: str, stub: Callable[[Any], Any] = v1.SessionServiceStub, **fields: Any) -> Any:
        """Make a unary call, and retry it through an outage as the SDK would."""
        request, give_up = getattr(v1, f"{method}Request")(**fields), time.monotonic() + self.reconnect_seconds
        while True:
            try:
                with self.channel() as channel:
                    return getattr(stub(channel), method)(request, metadata=self.metadata, timeout=CALL_SECONDS)
            except grpc.RpcError as failure:
                error = api_error(failure)
                if not isinstance(error, UnavailableError) or time.monotonic() > give_up:
                    raise error from None
            time.sleep(error.retry_after or RETRY_SECONDS)


def _plain_picture() -> bytes:
    file = io.BytesIO()
    Image.linear_gradient("L").resize((832, 448)).save(file, "JPEG")
    return file.getvalue()
