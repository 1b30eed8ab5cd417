"""The calls that carry a world or its video in or out."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, aclosing
from functools import partial

from worldloom import v1
from worldloom.access.caller import Right
from worldloom.router import limits
from worldloom.router.api.import_checks import ImportChecks
from worldloom.router.api.parts import SessionCalls
from worldloom.router.api.servicer import Call, rpc
from worldloom.router.budgets import WAIT_SECONDS
from worldloom.router.stream.export import export_video


class TransferCalls(SessionCalls):
    @rpc
    async def ExportVideo(self, request: v1.ExportVideoRequest, call: Call) -> None:
        world = await self.world(call, Right.MANAGE, request.name)
        responses = export_video(world, request, self.parts.streams.reader, self.parts.budgets, self.parts.signer)
        async with self._transfer(world.tenant), aclosing(responses):
            async for response in responses:
                await call.write(response)

    @rpc
    async def ExportSession(self, request: v1.ExportSessionRequest, call: Call) -> None:
        world = await self.world(call, Right.MANAGE, request.name)
        run = partial(self.parts.budgets.copy_item, world.tenant)
        async with self._transfer(world.tenant), aclosing(self.journal.archive.export(world, run)) as pieces:
            async for piece in pieces:
                await call.write(v1.ExportSessionResponse(data=piece))

    @rpc
    async def ImportSession(self, requests: AsyncIterator[v1.ImportSessionRequest], call: Call) -> v1.Session:
        tenant = self.allowed(call, Right.MANAGE).tenant
        async with self._transfer(tenant):
            first = await anext(requests, v1.ImportSessionRequest())
            request_id, waiting = limits.request_id(first.request_id), [first.data]
            del first

            async def pieces() -> AsyncIterator[bytes]:
                yield waiting.pop()
                async for request in requests:
                    yield request.data

            quota, run = self.parts.admission.storage_quota(tenant), partial(self.parts.budgets.copy_item, tenant)
            checks = ImportChecks(tenant, self.fleet, self.parts)
            world = await self.journal.archive.load(
                pieces(), tenant, request_id, quota, checks.head, run, checks.chunk, checks.world
            )
        return self.session_message(world, call)

    def _transfer(self, tenant: str) -> AbstractAsyncContextManager[object]:
        return self.parts.budgets.transfers.hold((tenant,), timeout=WAIT_SECONDS)
