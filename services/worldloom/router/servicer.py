"""What the gRPC services share: who is calling, and how an error reaches them."""

import asyncio
import functools
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from typing import Any, TypeAlias, TypeVar

import grpc

from worldloom.access.access import Access
from worldloom.access.caller import Caller, Right
from worldloom.access.errors import Unauthenticated
from worldloom.journal.types import World
from worldloom.router import reading
from worldloom.router.errors import refuse
from worldloom.router.router import Router

Call: TypeAlias = grpc.aio.ServicerContext
Result = TypeVar("Result")


class Doorkeeper(grpc.aio.ServerInterceptor):
    """Turns strangers away on their headers alone, before the server takes in an image of theirs."""

    def __init__(self, access: Access) -> None:
        self._access = access

    async def intercept_service(self, continuation: Any, handler_call_details: Any) -> Any:
        try:
            if handler_call_details.method.startswith("/worldloom."):
                self._access.authenticate(_bearer(handler_call_details.invocation_metadata))
        except Unauthenticated as error:

            async def turn_away(_: object, call: Call, why: Unauthenticated = error) -> None:
                await refuse(call, why)

            return grpc.stream_stream_rpc_method_handler(turn_away)
        return await continuation(handler_call_details)


class Servicer:
    def __init__(self, router: Router) -> None:
        self.router = router
        self.context = router.context
        self.journal = router.context.journal

    def caller(self, call: Call) -> Caller:
        return self.context.access.authenticate(_bearer(call.invocation_metadata()))

    def allowed(self, call: Call, right: Right) -> Caller:
        caller = self.caller(call)
        caller.require(right)
        return caller

    async def world(self, call: Call, right: Right, name: str) -> World:
        """Another tenant's world looks just like one that does not exist."""
        caller, world = self.caller(call), reading.session_id(name)
        caller.require(right, world)
        return await self.journal.worlds.get(world, caller.visible_tenant)


def rpc(
    method: Callable[[Any, Any, Call], Awaitable[Result]],
) -> Callable[[Any, Any, Call], Coroutine[Any, Any, Result]]:
    @functools.wraps(method)
    async def answer(self: Servicer, request: Any, call: Call) -> Result:
        try:
            return await method(self, request, call)
        except Exception as error:
            if call.done() or isinstance(error, grpc.aio.InternalError):  # the client has gone
                raise asyncio.CancelledError from error
            await refuse(call, error)

    return answer


def _bearer(metadata: Iterable[tuple[str, str | bytes]] | None) -> str | None:
    header = next((str(value) for key, value in metadata or () if key == "authorization"), "")
    scheme, _, credential = header.partition(" ")
    return credential if scheme.lower() == "bearer" else None
