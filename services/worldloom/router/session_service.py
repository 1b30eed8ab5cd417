"""worldloom.v1.SessionService."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing
from importlib.metadata import version

import grpc
from google.protobuf.empty_pb2 import Empty

from worldloom import v1
from worldloom.access.caller import Right, Scope
from worldloom.contract.errands import ABILITIES
from worldloom.journal.archive_format import Head
from worldloom.journal.errors import NotFound
from worldloom.journal.types import World
from worldloom.router import reading, story_wire, wire
from worldloom.router.errands import ability_of
from worldloom.router.errors import ApiError, Reason, rewound, stopping
from worldloom.router.export import export_video
from worldloom.router.play import PlayStream
from worldloom.router.prompt_checks import checked_start
from worldloom.router.replays import Replays
from worldloom.router.router import Router
from worldloom.router.servicer import Call, Servicer, rpc
from worldloom.router.viewer import Viewer
from worldloom.world.errors import InputError
from worldloom.world.images import check_image, decode_image
from worldloom.world.settings import ModelInfo

VERSION = version("worldloom")
ATTACH_SECONDS = 30
FACTS_SHOWN = 500
SCOPES: dict[Scope, int] = {"play": v1.ROLE_PLAYER, "watch": v1.ROLE_SPECTATOR}


class SessionService(Servicer, v1.SessionServiceServicer):
    def __init__(self, router: Router) -> None:
        super().__init__(router)
        self.viewers: set[Viewer] = set()
        self._replays = Replays(self.context.options.max_replays)

    @rpc
    async def ListModels(self, request: v1.ListModelsRequest, call: Call) -> v1.ListModelsResponse:
        models, token = reading.page(self.context.fleet.models(), request.page_size, request.page_token)
        return v1.ListModelsResponse(models=map(self._model, models), next_page_token=token, server_version=VERSION)

    @rpc
    async def CreateSession(self, request: v1.CreateSessionRequest, call: Call) -> v1.Session:
        caller, session = self.allowed(call, Right.MANAGE), request.session
        request_id, labels = reading.request_id(request.request_id), reading.labels(session.labels)
        if first := await self._made_by(caller.tenant, request_id):
            return first
        start = reading.start(session, self.context.fleet.model_named(session.model), caller.quota.session_seconds)
        self.context.admission.check_size(caller.tenant, start)
        start = await checked_start(self.context.fleet, start)
        image = session.image
        check_image(image)
        await self.context.storage_left(caller.tenant)
        async with self.context.decoding:  # so that a damaged file is refused now, and not at the first attach
            await asyncio.to_thread(decode_image, image)
        return self._session(await self.journal.worlds.create(caller.tenant, start, image, labels, request_id))

    @rpc
    async def GetSession(self, request: v1.GetSessionRequest, call: Call) -> v1.Session:
        return self._session(await self.world(call, Right.WATCH, request.name))

    @rpc
    async def ListSessions(self, request: v1.ListSessionsRequest, call: Call) -> v1.ListSessionsResponse:
        tenant = self.allowed(call, Right.MANAGE).visible_tenant
        page = await self.journal.worlds.list(tenant, request.page_size, request.page_token)
        return v1.ListSessionsResponse(sessions=map(self._session, page.items), next_page_token=page.next_token)

    @rpc
    async def GetWorldState(self, request: v1.GetWorldStateRequest, call: Call) -> v1.WorldState:
        world = await self.world(call, Right.WATCH, request.name)
        index = request.chunk if request.HasField("chunk") else world.chunks - 1
        if not 0 <= index < world.chunks:
            raise ApiError(Reason.OUT_OF_RANGE, f"the session has {world.chunks} chunks, so no chunk {request.chunk}")
        (chunk,) = await self.journal.records.chunks(world.id, [index])
        facts = (
            await self.journal.records.facts(world.id, range(index + 1), FACTS_SHOWN) if chunk.story.fact_count else ()
        )
        return story_wire.state_message(chunk, world.start.settings, facts)

    @rpc
    async def DeleteSession(self, request: v1.DeleteSessionRequest, call: Call) -> Empty:
        tenant, world = self.allowed(call, Right.MANAGE).visible_tenant, reading.session_id(request.name)
        await self.journal.worlds.delete(world, tenant)
        self.router.end(world, NotFound(f"{request.name} has been deleted"))
        return Empty()

    @rpc
    async def Play(self, _: object, call: Call) -> None:
        try:
            async with asyncio.timeout(ATTACH_SECONDS):
                first = await call.read()
        except TimeoutError:
            first = grpc.aio.EOF
        if first is grpc.aio.EOF or not first.HasField("attach"):
            raise InputError("a Play stream must start with an attach")
        playing = reading.choice("role", SCOPES, first.attach.role) != "watch"
        world = await self.world(call, Right.PLAY if playing else Right.WATCH, first.attach.name)
        if self.router.stopping:
            raise stopping()
        stream = PlayStream(self.router, self._replays, world, first.attach, playing, self.caller(call).scope is None)
        self.viewers.add(stream.viewer)
        try:
            await stream.serve(call)
        finally:
            self.viewers.discard(stream.viewer)

    @rpc
    async def PauseSession(self, request: v1.PauseSessionRequest, call: Call) -> v1.Session:
        return await self._set_paused(await self.world(call, Right.PLAY, request.name), True)

    @rpc
    async def ResumeSession(self, request: v1.ResumeSessionRequest, call: Call) -> v1.Session:
        return await self._set_paused(await self.world(call, Right.PLAY, request.name), False)

    @rpc
    async def ForkSession(self, request: v1.ForkSessionRequest, call: Call) -> v1.Session:
        parent = await self.world(call, Right.MANAGE, request.name)
        request_id = reading.request_id(request.request_id)
        if first := await self._made_by(parent.tenant, request_id):
            return first
        chunks = _chunks_to_keep(parent, request.chunk_count) if request.HasField("chunk_count") else None
        labels = reading.labels(parent.labels | dict(request.labels))
        changes = reading.fork_changes(request, parent.start)
        await self.context.storage_left(parent.tenant)
        return self._session(await self.journal.worlds.fork(parent.id, chunks, labels, request_id, **changes))

    @rpc
    async def RewindSession(self, request: v1.RewindSessionRequest, call: Call) -> v1.Session:
        world = await self.world(call, Right.MANAGE, request.name)
        if not request.HasField("chunk_count"):
            raise InputError("chunk_count is required: the number of chunks to keep")
        if request.HasField("rewind_count") and request.rewind_count != world.timeline:
            raise rewound()
        return self._session(await self.router.rewind(world, _chunks_to_keep(world, request.chunk_count)))

    @rpc
    async def ExportVideo(self, request: v1.ExportVideoRequest, call: Call) -> None:
        world = await self.world(call, Right.MANAGE, request.name)
        async with aclosing(export_video(self.context, self._replays.ticket(False), world, request)) as responses:
            async for response in responses:
                await call.write(response)

    @rpc
    async def ExportSession(self, request: v1.ExportSessionRequest, call: Call) -> None:
        world = await self.world(call, Right.MANAGE, request.name)
        async with aclosing(self.journal.archive.export(world.id)) as pieces:
            async for piece in pieces:
                await call.write(v1.ExportSessionResponse(data=piece))

    @rpc
    async def ImportSession(self, requests: AsyncIterator[v1.ImportSessionRequest], call: Call) -> v1.Session:
        tenant = self.allowed(call, Right.MANAGE).tenant
        first = await anext(requests, v1.ImportSessionRequest())
        request_id = reading.request_id(first.request_id)
        if earlier := await self._made_by(tenant, request_id):
            return earlier

        async def pieces() -> AsyncIterator[bytes]:
            yield first.data
            async for request in requests:
                yield request.data

        room = await self.context.storage_left(tenant)
        world = await self.journal.archive.load(pieces(), tenant, None, request_id, room, self._check_import)
        return self._session(world)

    @rpc
    async def CreateSessionToken(self, request: v1.CreateSessionTokenRequest, call: Call) -> v1.SessionToken:
        world = await self.world(call, Right.MANAGE, request.name)
        if not (scope := reading.choice("role", SCOPES, request.role)):
            raise InputError("role is required: ROLE_PLAYER or ROLE_SPECTATOR")
        ttl = reading.seconds("ttl", request.ttl) if request.HasField("ttl") else None
        token, expiry = self.context.access.issue(self.caller(call), world.id, scope, ttl, world.tenant)
        return v1.SessionToken(token=token, expire_time=wire.moment(expiry))

    @rpc
    async def ListUsageRecords(self, request: v1.ListUsageRecordsRequest, call: Call) -> v1.ListUsageRecordsResponse:
        caller = self.allowed(call, Right.MANAGE)
        if request.tenant not in ("", caller.tenant):
            caller.require(Right.OPERATE)
        start = request.start_time.seconds + request.start_time.nanos / 1e9 if request.HasField("start_time") else None
        end = request.end_time.seconds + request.end_time.nanos / 1e9 if request.HasField("end_time") else None
        tenant = request.tenant or caller.visible_tenant
        page = await self.journal.usage.list(tenant, start, end, request.page_size, request.page_token)
        records = map(wire.usage_message, page.items)
        return v1.ListUsageRecordsResponse(usage_records=records, next_page_token=page.next_token)

    async def _set_paused(self, world: World, paused: bool) -> v1.Session:
        if self.context.finished(world):
            raise ApiError(Reason.SESSION_FINISHED, "the session has reached its greatest length")
        world = await self.journal.worlds.set_paused(world.id, paused)
        self.router.note_paused(world)
        return self._session(world)

    async def _made_by(self, tenant: str, request_id: str) -> v1.Session | None:
        world = await self.journal.worlds.made_by(tenant, request_id) if request_id else None
        return self._session(world) if world else None

    def _check_import(self, head: Head) -> None:
        """A file gets no further than a request could. Weights that are not served yet are no reason to refuse it."""
        reading.check_stored(head.start, head.inputs)
        reading.labels(head.labels)
        check_image(head.image)

    def _model(self, model: ModelInfo) -> v1.Model:
        message = wire.model_message(model)
        encoders = self.context.fleet.encoders_of(next(iter(model.variants.values())).fingerprint)
        for name in ABILITIES:
            ability = ability_of(encoders, name)
            message.capabilities.abilities.add(name=name, available=ability.available, detail=ability.detail)
        message.capabilities.voices.extend(dict.fromkeys(voice for lane in encoders for voice in lane.status.voices))
        return message

    def _session(self, world: World) -> v1.Session:
        return wire.session_message(world, self.router.state(world))


def _chunks_to_keep(world: World, count: int) -> int:
    if not 0 <= count <= world.chunks:
        raise ApiError(Reason.OUT_OF_RANGE, f"chunk_count must be from 0 to {world.chunks}, not {count}")
    return count
