"""What the gRPC services share: who is calling, and how an error reaches them."""

import asyncio
import functools
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeAlias, TypeVar

import grpc

from worldloom.access.access import Access
from worldloom.access.caller import Caller, Right
from worldloom.journal.journal import Journal
from worldloom.journal.types import World
from worldloom.router.api import from_proto
from worldloom.router.api.interceptor import bearer
from worldloom.router.errors import refuse
from worldloom.router.fleet.fleet import Fleet

Call: TypeAlias = grpc.aio.ServicerContext
Result = TypeVar("Result")


class Servicer:
    """The base of both services. It finds out who is calling, and which world they may have."""

    def __init__(self, access: Access, journal: Journal, fleet: Fleet) -> None:
        self.access, self.journal, self.fleet = access, journal, fleet

    def caller(self, call: Call) -> Caller:
        return self.access.authenticate(bearer(call.invocation_metadata()))

    def allowed(self, call: Call, right: Right) -> Caller:
        caller = self.caller(call)
        caller.require(right)
        return caller

    async def world(self, call: Call, right: Right, name: str) -> World:
        """The named world, if the caller has this right to it. Another tenant's world looks as if it did not exist."""
        caller, world = self.caller(call), from_proto.session_id(name)
        caller.require(right, world)
        found = await self.journal.worlds.get(world, caller.visible_tenant)
        caller.check_not_ejected(found.ejections)
        return found


def rpc(method: Callable[..., Awaitable[Result]]) -> Callable[[Any, Any, Call], Coroutine[Any, Any, Result]]:
    @functools.wraps(method)
    async def answer(self: Servicer, request: Any, call: Call) -> Result:
        try:
            return await method(self, request, call)
        except Exception as error:
            if call.done() or isinstance(error, grpc.aio.InternalError):  # the client has gone
                raise asyncio.CancelledError from error
            await refuse(call, error)

    return answer
