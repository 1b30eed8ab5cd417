"""A `worldloom serve` for the examples, which they can kill and start again."""

import contextlib
import subprocess
import sys
from collections.abc import Iterator

from worldloom.client import Client, Event, Loading, Setback


@contextlib.contextmanager
def local_server(data: str) -> Iterator[Client]:
    """It is killed at the end, as by a crash. Its worlds stay in the folder `data`."""
    command = [sys.executable, "-m", "worldloom", "serve", "--port", "0", "--data", data, "--log-level", "warning"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            if not (ready := server.stdout.readline()):
                sys.exit("the server did not start")
            with Client(ready.split()[-1]) as client:
                yield client
        finally:
            server.kill()


def show(event: Event) -> None:
    if isinstance(event, Loading):
        share = f" {event.done_bytes / event.total_bytes:.0%}" if event.total_bytes else ""
        print(f"(loading {event.model}{share})", file=sys.stderr)
    elif isinstance(event, Setback) and event.reason != "DIRECTOR_SLOW":
        print(f"({event.message})", file=sys.stderr)
