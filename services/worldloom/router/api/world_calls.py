"""The calls that make, read, copy and delete worlds."""

from functools import partial
from importlib.metadata import version

from google.protobuf.empty_pb2 import Empty

from worldloom import v1
from worldloom.access.caller import Right
from worldloom.contract.tasks import ABILITIES
from worldloom.inputs.pictures import normalised
from worldloom.inputs.shots import check_reference_names, pack_shot
from worldloom.journal.errors import NotFound
from worldloom.journal.types import Request, World
from worldloom.router import limits, to_proto
from worldloom.router.api import from_proto
from worldloom.router.api.parts import SessionCalls
from worldloom.router.api.prompt_checks import checked_start
from worldloom.router.api.servicer import Call, rpc
from worldloom.router.errors import Reason, RpcError
from worldloom.router.moderation.moderation import Sender
from worldloom.router.story.tasks import ability_of
from worldloom.world.errors import InputError
from worldloom.world.spec import ModelSpec

VERSION = version("worldloom")
FACTS_SHOWN = 500
ORDERS = {"created": v1.SESSION_ORDER_LAST_CREATED, "played": v1.SESSION_ORDER_LAST_PLAYED}


class WorldCalls(SessionCalls):
    @rpc
    async def ListModels(self, request: v1.ListModelsRequest, call: Call) -> v1.ListModelsResponse:
        models, token = from_proto.page(self.fleet.models(), request.page_size, request.page_token)
        return v1.ListModelsResponse(models=map(self._model, models), next_page_token=token, server_version=VERSION)

    @rpc
    async def CreateSession(self, request: v1.CreateSessionRequest, call: Call) -> v1.Session:
        caller, session = self.allowed(call, Right.MANAGE), request.session
        tenant, labels = caller.tenant, from_proto.labels(session.labels)
        file, references = session.image, dict(session.references)
        session.ClearField("image")  # so that the digest does not copy it again
        session.ClearField("references")
        asked = await self.parts.budgets.compute(
            tenant, 0, lambda: from_proto.repeatable(request, pack_shot(file, references))
        )
        if first := await self.journal.worlds.made_by(tenant, asked):
            return self.session_message(first, call)
        model = self.fleet.model_named(session.model)
        start = from_proto.start(session, model, caller.quota.session_seconds)
        check_reference_names(references, model.references)
        self.parts.admission.check_size(tenant, start)
        start = await checked_start(self.fleet, start)
        quota = await self.parts.admission.require_storage(tenant)
        convert = partial(normalised, width=start.settings.width, height=start.settings.height, fit=start.fit)
        image = await self.parts.budgets.convert_picture(tenant, file, convert)
        image = pack_shot(image, await self.parts.budgets.convert_references(tenant, references, start.settings))
        words = [session.title, session.prompt, session.description, session.settings.negative_prompt]
        await self.parts.moderation.check(Sender(tenant, "backend", labels=labels), "session", words, image)
        return self.session_message(await self.journal.worlds.create(tenant, start, image, labels, asked, quota), call)

    @rpc
    async def GetSession(self, request: v1.GetSessionRequest, call: Call) -> v1.Session:
        return self.session_message(await self.world(call, Right.WATCH, request.name), call)

    @rpc
    async def ListSessions(self, request: v1.ListSessionsRequest, call: Call) -> v1.ListSessionsResponse:
        caller, labels = self.allowed(call, Right.MANAGE), from_proto.labels(request.labels)
        played = limits.choice("order", ORDERS, request.order) == "played"
        page = await self.journal.worlds.list(
            caller.visible_tenant, request.page_size, request.page_token, labels, played
        )
        sessions = [self.parts.manager.describe(world, caller) for world in page.items]
        return v1.ListSessionsResponse(sessions=sessions, next_page_token=page.next_token)

    @rpc
    async def GetWorldState(self, request: v1.GetWorldStateRequest, call: Call) -> v1.WorldState:
        world = await self.world(call, Right.WATCH, request.name)
        secrets = self.caller(call).role is None
        index = request.chunk if request.HasField("chunk") else world.chunks - 1
        if not (world.chunks or request.HasField("chunk")):
            return to_proto.start_state_message(world.start, secrets)
        if not 0 <= index < world.chunks:
            raise RpcError(Reason.OUT_OF_RANGE, f"the session has {world.chunks} chunks, so no chunk {request.chunk}")
        async with self.journal.worlds.reading(world):
            (chunk,) = await self.journal.records.chunks(world.id, [index])
            known = range(index + 1 if chunk.story.fact_count else 0)
            facts = await self.journal.records.facts(world.id, known, FACTS_SHOWN) if known else ()
        return to_proto.state_message(chunk, world.start.settings, facts, secrets)

    @rpc
    async def ListStoryEntries(self, request: v1.ListStoryEntriesRequest, call: Call) -> v1.ListStoryEntriesResponse:
        world = await self.world(call, Right.WATCH, request.name)
        async with self.journal.worlds.reading(world):
            page = await self.journal.stories.list(world, request.page_size, request.page_token, request.newest_first)
        entries = (to_proto.entry_message(told.entry, told.chunk) for told in page.items)
        return v1.ListStoryEntriesResponse(story_entries=entries, next_page_token=page.next_token)

    @rpc
    async def GetThumbnail(self, request: v1.GetThumbnailRequest, call: Call) -> v1.Thumbnail:
        async with self.database_turn(call):
            world = await self.world(call, Right.WATCH, request.name)
        return await self.parts.thumbnails.get(world, request)

    @rpc
    async def DeleteSession(self, request: v1.DeleteSessionRequest, call: Call) -> Empty:
        tenant, world = self.allowed(call, Right.MANAGE).visible_tenant, from_proto.session_id(request.name)
        await self.journal.worlds.delete(world, tenant)
        self.parts.manager.end(world, NotFound(f"{request.name} has been deleted"))
        return Empty()

    @rpc
    async def ForkSession(self, request: v1.ForkSessionRequest, call: Call) -> v1.Session:
        caller, asked = self.allowed(call, Right.MANAGE), from_proto.repeatable(request)
        try:
            async with self.database_turn(call):
                parent = await self.world(call, Right.MANAGE, request.name)
                first = await self.journal.worlds.made_by(parent.tenant, asked)
            return self.session_message(first or await self._fork(parent, request, asked, call), call)
        except NotFound:  # A repeat finds its fork though the parent is gone.
            if first := await self.journal.worlds.made_by(caller.visible_tenant, asked):
                return self.session_message(first, call)
            raise

    @rpc
    async def RewindSession(self, request: v1.RewindSessionRequest, call: Call) -> v1.Session:
        world = await self.world(call, Right.MANAGE, request.name)
        if not request.HasField("chunk_count"):
            raise InputError("chunk_count is required: the number of chunks to keep")
        world.check_timeline(request.rewind_count if request.HasField("rewind_count") else None)
        return self.session_message(
            await self.parts.manager.rewind(world, _chunks_to_keep(world, request.chunk_count)), call
        )

    async def _fork(self, parent: World, request: v1.ForkSessionRequest, asked: Request | None, call: Call) -> World:
        chunks = _chunks_to_keep(parent, request.chunk_count) if request.HasField("chunk_count") else None
        labels = from_proto.labels(parent.labels | dict(request.labels))
        changes = from_proto.fork_changes(request, parent.start)
        await self.parts.moderation.check(Sender.of(parent, "backend"), "title", request.title)
        async with self.database_turn(call):
            await self.parts.admission.require_storage(parent.tenant)
            return await self.journal.worlds.fork(parent.id, chunks, labels, asked, parent.timeline, **changes)

    def _model(self, model: ModelSpec) -> v1.Model:
        fleet = self.fleet
        message = to_proto.model_message(model, fleet.default_real_time_factor(model), fleet.runtimes(model))
        encoders = fleet.encoders_of(model.default.fingerprint)
        for name in ABILITIES:
            ability = ability_of(encoders, name)
            message.capabilities.abilities.add(name=name, available=ability.available, detail=ability.detail)
        message.capabilities.voices.extend(dict.fromkeys(voice for each in encoders for voice in each.status.voices))
        return message


def _chunks_to_keep(world: World, count: int) -> int:
    if not 0 <= count <= world.chunks:
        raise RpcError(Reason.OUT_OF_RANGE, f"chunk_count must be from 0 to {world.chunks}, not {count}")
    return count
