"""A program that makes gRPC calls for a forked process, in which gRPC itself cannot run.

Its parent hands it one socket for each call. The parent writes the call's target, its requests and then None, or closes
the socket to cancel it. The sidecar writes the replies and then the status. It imports nothing of worldloom, and so
starts quickly.
"""

import contextlib
import functools
import os
import pickle
import socket
import struct
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from typing import Any, BinaryIO

import grpc

LENGTH = struct.Struct("!I")


def packed(value: object) -> bytes:
    data = pickle.dumps(value)
    return LENGTH.pack(len(data)) + data


def _received(file: BinaryIO) -> Any:
    """Raises EOFError if the parent has closed the socket."""
    with contextlib.suppress(OSError, struct.error, pickle.UnpicklingError):
        return pickle.loads(file.read(*LENGTH.unpack(file.read(LENGTH.size))))
    raise EOFError


def _new_channel(address: str, options: Any, tls: bool, authorities: bytes | None) -> grpc.Channel:
    if tls:
        return grpc.secure_channel(address, grpc.ssl_channel_credentials(authorities), options)
    return grpc.insecure_channel(address, options)


_shared_channel = functools.cache(_new_channel)


def _carry(parent: socket.socket) -> None:
    """Make one call. On the wire every kind of call is a stream in both directions."""
    started: Future[grpc.Call] = Future()

    def requests() -> Iterator[bytes]:
        try:
            yield from iter(lambda: _received(incoming), None)
        except EOFError:
            started.result().cancel()

    with contextlib.suppress(EOFError, OSError), parent, contextlib.ExitStack() as stack:
        incoming = parent.makefile("rb")
        target, shared, method, metadata, timeout = _received(incoming)
        channel = _shared_channel(*target) if shared else stack.enter_context(_new_channel(*target))
        call = channel.stream_stream(method)(requests(), metadata=metadata, timeout=timeout)
        started.set_result(call)
        stack.callback(call.cancel)
        with contextlib.suppress(grpc.RpcError):
            for reply in call:
                parent.sendall(packed(reply))
        parent.sendall(packed((call.code(), call.details(), [tuple(pair) for pair in call.trailing_metadata() or ()])))
        parent.shutdown(socket.SHUT_RDWR)


def main(control: socket.socket) -> None:
    """Say that this process is ready, and take calls until the parent has gone."""
    with contextlib.suppress(OSError):
        control.sendall(b".")
        while descriptors := socket.recv_fds(control, 1, 1)[1]:
            threading.Thread(target=_carry, args=(socket.socket(fileno=descriptors[0]),)).start()
    os._exit(0)


if __name__ == "__main__":
    main(socket.socket(fileno=int(sys.argv[1])))
