"""The calls with which a backend runs a game beside its players. Any router takes them, whichever has the world."""

import re
from contextlib import aclosing
from typing import Any

from worldloom import v1
from worldloom.access.caller import Right
from worldloom.journal.event_log import Interest
from worldloom.journal.types import Chunk, World
from worldloom.router import limits, to_proto
from worldloom.router.api import from_proto
from worldloom.router.api.intake import check_small
from worldloom.router.api.parts import SessionCalls
from worldloom.router.api.prompt_checks import check_change
from worldloom.router.api.servicer import Call, rpc
from worldloom.router.budgets import WAIT_SECONDS
from worldloom.router.fleet.remote import AdaptiveTimeout
from worldloom.router.moderation.moderation import Sender
from worldloom.router.session.inputs import Amended, changed
from worldloom.router.story.changes import Change, ChangeMaker, Standing
from worldloom.router.story.reader import StoryReader
from worldloom.router.story.tasks import TaskClient
from worldloom.world.errors import InputError
from worldloom.world.runs import quoted
from worldloom.world.story import StoredEntry, event_id

UPDATABLE = ("labels", "title", "max_duration")


class GameCalls(SessionCalls):
    @rpc
    async def SteerSession(self, request: v1.SteerSessionRequest, call: Call) -> v1.SteerSessionResponse:
        tenant, seen = self.allowed(call, Right.MANAGE).tenant, ""
        if request.story.HasField("reference"):
            asked = await self.parts.budgets.compute(tenant, 0, lambda: from_proto.repeatable(request))
        else:
            check_small(request.ByteSize())
            asked = from_proto.repeatable(request)
        async with self.database_turn(call):
            world = await self.world(call, Right.MANAGE, request.name)
            first = await self.journal.edits.receipt(world.tenant, asked) if asked else None
        if first is None:
            make, seen = await self._read(world, request)

            def amended(latest: World, last: Chunk | None) -> Amended:
                return Standing(latest.start, latest.inputs, last).after(make, "backend")

            async with self.database_turn(call):
                world, turn = await self.journal.edits.amend(world.id, amended, asked)
            self.parts.manager.edited(world)
            if request.story.HasField("approach"):
                self.parts.manager.see_answered(world)
        else:
            (turn,) = first
        name = event_id(request.story.event.id, turn) if request.story.HasField("event") else ""
        return v1.SteerSessionResponse(event_id=name, turn=turn, seen=seen)

    @rpc
    async def UpdateSession(self, request: v1.UpdateSessionRequest, call: Call) -> v1.Session:
        session, paths, asked = request.session, request.update_mask.paths, from_proto.repeatable(request)
        async with self.database_turn(call):
            world = await self.world(call, Right.MANAGE, session.name)
        if not paths or set(paths) - set(UPDATABLE):
            given = f", not {quoted(', '.join(paths))}" if paths else ""
            raise InputError(f"update_mask must name some of {', '.join(UPDATABLE)}{given}")
        labels = from_proto.labels(session.labels) if "labels" in paths else None
        changes: dict[str, Any] = {}
        if "max_duration" in paths:
            changes["max_seconds"] = from_proto.max_seconds(session, self.access.quota(world.tenant).session_seconds)
        if "title" in paths:
            changes["title"] = from_proto.title(session.title)
            await self.parts.moderation.check(Sender.of(world, "backend"), "title", session.title)
        async with self.database_turn(call):
            world = await self.journal.edits.update(world.id, labels, asked, **changes)
        return self.session_message(self.parts.manager.edited(world), call)

    @rpc
    async def EjectPlayer(self, request: v1.EjectPlayerRequest, call: Call) -> v1.Session:
        world = await self.world(call, Right.MANAGE, request.name)
        world = await self.journal.edits.eject(world.id, from_proto.repeatable(request))
        return self.session_message(self.parts.manager.edited(world), call)

    @rpc
    async def EraseSessions(self, request: v1.EraseSessionsRequest, call: Call) -> v1.EraseSessionsResponse:
        tenant = self._tenant(call, request.tenant)
        if not (labels := from_proto.labels(request.labels)):
            raise InputError("labels are required, so that a mistake cannot erase all of a tenant's sessions")
        async with self.parts.budgets.transfers.hold((tenant,), timeout=WAIT_SECONDS):
            sessions, records = await self.journal.erasure.erase(tenant, labels, from_proto.repeatable(request))
        return v1.EraseSessionsResponse(session_count=sessions, usage_record_count=records)

    @rpc
    async def WatchEvents(self, request: v1.WatchEventsRequest, call: Call) -> None:
        tenant, world = self._tenant(call, request.tenant), from_proto.session_id(request.name) if request.name else ""
        if not re.fullmatch(r"\d{0,18}", request.cursor, re.ASCII):
            raise InputError(f"cursor must come from an event or a response, not {quoted(request.cursor)}")
        if world:
            async with self.database_turn(call):
                tenant = await self._tenant_of(call, request)
        interest = Interest(tenant, world, from_proto.labels(request.labels))
        async with aclosing(
            self.parts.watches.watch(interest, int(request.cursor) if request.cursor else None)
        ) as watch:
            async for response in watch:
                await call.write(response)

    @rpc
    async def ListUsageRecords(self, request: v1.ListUsageRecordsRequest, call: Call) -> v1.ListUsageRecordsResponse:
        tenant = (
            self._tenant(call, request.tenant) if request.tenant else self.allowed(call, Right.MANAGE).visible_tenant
        )
        start = limits.as_seconds(request.start_time) if request.HasField("start_time") else None
        end = limits.as_seconds(request.end_time) if request.HasField("end_time") else None
        world, labels = (
            from_proto.session_id(request.session) if request.session else "",
            from_proto.labels(request.labels),
        )
        page = await self.journal.usage.list(tenant, start, end, request.page_size, request.page_token, world, labels)
        records = map(to_proto.usage_message, page.items)
        return v1.ListUsageRecordsResponse(usage_records=records, next_page_token=page.next_token)

    async def _read(self, world: World, request: v1.SteerSessionRequest) -> tuple[ChangeMaker, str]:
        """The change that is asked for, once it has been checked, and what the vision model saw."""
        sender, moderation = Sender.of(world, "backend"), self.parts.moderation
        if request.HasField("prompt"):
            change = from_proto.prompt_change(request.prompt)
            await check_change(self.fleet, world.start, world.inputs, change)
            await moderation.check(sender, "prompt", request.prompt)

            def make(standing: Standing) -> Change:
                prompt = changed(standing.inputs, change)
                return Change(
                    prompt=prompt, entry=StoredEntry("prompt", "backend", prompt.render("tps", world.start.template))
                )

            return make, ""
        if request.story.WhichOneof("kind") in (None, "recording"):
            raise InputError("give a prompt, or a story input other than a recording")
        tasks = TaskClient(world, self.fleet, AdaptiveTimeout(self.fleet, world.start))
        reader = StoryReader(world, sender, tasks, self.parts.budgets, moderation)
        if request.story.HasField("reference"):
            return await reader.picture(request.story.reference, world.inputs.description)
        return await reader.words(request.story), ""

    def _tenant(self, call: Call, named: str) -> str:
        """The caller's own tenant, or another that an operator has named."""
        caller = self.allowed(call, Right.MANAGE)
        if named not in ("", caller.tenant):
            caller.require(Right.OPERATE)
        return named or caller.tenant

    async def _tenant_of(self, call: Call, request: v1.WatchEventsRequest) -> str:
        """The tenant of the session to be watched. A watcher that has a cursor may not know yet that it is gone."""
        world, visible = from_proto.session_id(request.name), self.caller(call).visible_tenant
        known = await self.journal.events.tenant_of(world, visible) if request.cursor else None
        return known or (await self.world(call, Right.MANAGE, request.name)).tenant
