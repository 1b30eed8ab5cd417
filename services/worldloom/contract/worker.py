"""The two sides of the contract: a stage, and the router's handle on a hosted one."""

from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from dataclasses import dataclass
from typing import Protocol, TypeVar

from worldloom.contract.errors import Code, StageError
from worldloom.contract.messages import Reply, Request

ReplyT = TypeVar("ReplyT")


class Stage(Protocol):
    """Plain blocking Python. A host calls it from one thread."""

    def handle(self, request: Request) -> Iterator[Reply]: ...

    def expire(self) -> None:
        """Free the sessions that have been silent for too long. The host calls this between requests."""


class StageClient(Protocol):
    """A hosted stage. It serves one request at a time, in order of arrival, so priorities are the caller's job."""

    name: str  # the same for every router that uses this worker, such as its address

    def call(self, request: Request) -> AsyncGenerator[Reply, None]:
        """Raises StageError. A request runs to its end even if its replies are abandoned."""


@dataclass(frozen=True)
class Workers:
    """Those named at the start. A remote one may be away at any time, also then, and come back empty."""

    encoders: tuple[StageClient, ...]
    denoisers: tuple[StageClient, ...]
    decoders: tuple[StageClient, ...]


async def tell(worker: StageClient, request: Request) -> list[Reply]:
    """Run a request to its end."""
    async with aclosing(worker.call(request)) as replies:
        return [reply async for reply in replies]


async def ask(worker: StageClient, request: Request, expected: type[ReplyT]) -> ReplyT:
    """Run a request that has exactly one reply."""
    replies = await tell(worker, request)
    if len(replies) != 1 or not isinstance(reply := replies[0], expected):
        raise StageError(Code.INTERNAL, f"{type(request).__name__} was not answered with one {expected.__name__}")
    return reply
