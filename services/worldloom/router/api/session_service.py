"""worldloom.v1.SessionService."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, ExitStack, aclosing
from functools import partial
from importlib.metadata import version

import grpc
from google.protobuf.empty_pb2 import Empty

from worldloom import v1
from worldloom.access.access import Access
from worldloom.access.caller import Right, Scope
from worldloom.contract.errors import Code, StageError
from worldloom.contract.messages import PlanRestore, RestorePlan
from worldloom.contract.tasks import ABILITIES
from worldloom.inputs.pictures import normalised
from worldloom.inputs.shots import check_reference_names, pack_shot, unpack_shot
from worldloom.journal.archive_format import Head
from worldloom.journal.errors import NotFound
from worldloom.journal.journal import Journal
from worldloom.journal.types import Chunk, Request, Start, World
from worldloom.media.marking import VideoSigner
from worldloom.router import limits, to_proto
from worldloom.router.api import from_proto
from worldloom.router.api.intake import check_small
from worldloom.router.api.play import PlayStream, Steering
from worldloom.router.api.prompt_checks import checked_start
from worldloom.router.api.servicer import Call, Servicer, rpc
from worldloom.router.budgets import WAIT_SECONDS, Budgets
from worldloom.router.errors import Reason, RpcError, stopping
from worldloom.router.fleet.admission import Admission
from worldloom.router.fleet.encoder import RemoteEncoder
from worldloom.router.fleet.fleet import Fleet
from worldloom.router.manager import SessionManager
from worldloom.router.options import RouterOptions
from worldloom.router.session.player import AttachedPlayer
from worldloom.router.story.tasks import ability_of
from worldloom.router.stream.broadcast import Subscriber
from worldloom.router.stream.export import export_video
from worldloom.router.stream.hub import StreamHub
from worldloom.world.errors import InputError
from worldloom.world.spec import ModelSpec

VERSION = version("worldloom")
ATTACH_SECONDS = 30
ATTACHING = "attaching"  # a group in the budget for calls
FACTS_SHOWN = 500
SCOPES: dict[Scope, int] = {"play": v1.ROLE_PLAYER, "watch": v1.ROLE_SPECTATOR}


class SessionService(Servicer, v1.SessionServiceServicer):
    """The calls of backends and players. It owns the set of open Play streams."""

    def __init__(
        self,
        access: Access,
        journal: Journal,
        fleet: Fleet,
        admission: Admission,
        manager: SessionManager,
        streams: StreamHub,
        budgets: Budgets,
        options: RouterOptions,
        signer: VideoSigner | None,
    ) -> None:
        super().__init__(access, journal, fleet)
        self.subscribers: set[Subscriber] = set()
        self._admission, self._manager, self._streams = admission, manager, streams
        self._budgets, self._options, self._signer = budgets, options, signer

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
        asked = await self._budgets.compute(
            tenant, 0, lambda: from_proto.repeatable(request, pack_shot(file, references))
        )
        if first := await self.journal.worlds.made_by(tenant, asked):
            return self._session(first, call)
        model = self.fleet.model_named(session.model)
        start = from_proto.start(session, model, caller.quota.session_seconds)
        check_reference_names(references, model.references)
        self._admission.check_size(tenant, start)
        start = await checked_start(self.fleet, start)
        quota = await self._admission.require_storage(tenant)
        convert = partial(normalised, width=start.settings.width, height=start.settings.height, fit=start.fit)
        image = await self._budgets.convert_picture(tenant, file, convert)
        image = pack_shot(image, await self._budgets.convert_references(tenant, references, start.settings))
        return self._session(await self.journal.worlds.create(tenant, start, image, labels, asked, quota), call)

    @rpc
    async def GetSession(self, request: v1.GetSessionRequest, call: Call) -> v1.Session:
        return self._session(await self.world(call, Right.WATCH, request.name), call)

    @rpc
    async def ListSessions(self, request: v1.ListSessionsRequest, call: Call) -> v1.ListSessionsResponse:
        caller, labels = self.allowed(call, Right.MANAGE), from_proto.labels(request.labels)
        page = await self.journal.worlds.list(caller.visible_tenant, request.page_size, request.page_token, labels)
        sessions = [self._manager.describe(world, caller) for world in page.items]
        return v1.ListSessionsResponse(sessions=sessions, next_page_token=page.next_token)

    @rpc
    async def GetWorldState(self, request: v1.GetWorldStateRequest, call: Call) -> v1.WorldState:
        world = await self.world(call, Right.WATCH, request.name)
        index = request.chunk if request.HasField("chunk") else world.chunks - 1
        if not (world.chunks or request.HasField("chunk")):
            return to_proto.start_state_message(world.start)
        if not 0 <= index < world.chunks:
            raise RpcError(Reason.OUT_OF_RANGE, f"the session has {world.chunks} chunks, so no chunk {request.chunk}")
        async with self.journal.worlds.reading(world):
            (chunk,) = await self.journal.records.chunks(world.id, [index])
            known = range(index + 1 if chunk.story.fact_count else 0)
            facts = await self.journal.records.facts(world.id, known, FACTS_SHOWN) if known else ()
        return to_proto.state_message(chunk, world.start.settings, facts)

    @rpc
    async def DeleteSession(self, request: v1.DeleteSessionRequest, call: Call) -> Empty:
        tenant, world = self.allowed(call, Right.MANAGE).visible_tenant, from_proto.session_id(request.name)
        await self.journal.worlds.delete(world, tenant)
        self._manager.end(world, NotFound(f"{request.name} has been deleted"))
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
        check_small(first.ByteSize())
        playing = limits.choice("role", SCOPES, first.attach.role) != "watch"
        async with self._budgets.calls.hold((self.caller(call).tenant, ATTACHING)):
            world = await self.world(call, Right.PLAY if playing else Right.WATCH, first.attach.name)
        if self._manager.stopping:
            raise stopping()
        subscriber = self._subscriber(world, first.attach, playing)
        self.subscribers.add(subscriber)
        try:
            await self._serve(call, world, first.attach, subscriber, playing)
        finally:
            self.subscribers.discard(subscriber)

    @rpc
    async def PauseSession(self, request: v1.PauseSessionRequest, call: Call) -> v1.Session:
        return await self._set_paused(call, request.name, True)

    @rpc
    async def ResumeSession(self, request: v1.ResumeSessionRequest, call: Call) -> v1.Session:
        return await self._set_paused(call, request.name, False)

    @rpc
    async def ForkSession(self, request: v1.ForkSessionRequest, call: Call) -> v1.Session:
        caller, asked = self.allowed(call, Right.MANAGE), from_proto.repeatable(request)
        try:
            parent = await self.world(call, Right.MANAGE, request.name)
            return self._session(await self._fork(parent, request, asked), call)
        except NotFound:  # A repeat finds its fork though the parent is gone.
            if first := await self.journal.worlds.made_by(caller.visible_tenant, asked):
                return self._session(first, call)
            raise

    @rpc
    async def RewindSession(self, request: v1.RewindSessionRequest, call: Call) -> v1.Session:
        world = await self.world(call, Right.MANAGE, request.name)
        if not request.HasField("chunk_count"):
            raise InputError("chunk_count is required: the number of chunks to keep")
        world.check_timeline(request.rewind_count if request.HasField("rewind_count") else None)
        return self._session(await self._manager.rewind(world, _chunks_to_keep(world, request.chunk_count)), call)

    @rpc
    async def ExportVideo(self, request: v1.ExportVideoRequest, call: Call) -> None:
        world = await self.world(call, Right.MANAGE, request.name)
        responses = export_video(world, request, self._streams.reader, self._budgets, self._signer)
        async with self._transfer(world.tenant), aclosing(responses):
            async for response in responses:
                await call.write(response)

    @rpc
    async def ExportSession(self, request: v1.ExportSessionRequest, call: Call) -> None:
        world = await self.world(call, Right.MANAGE, request.name)
        run = partial(self._budgets.copy_item, world.tenant)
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

            quota, run = self._admission.storage_quota(tenant), partial(self._budgets.copy_item, tenant)
            world = await self.journal.archive.load(
                pieces(), tenant, request_id, quota, self._check_import, run, self._check_memory
            )
        return self._session(world, call)

    @rpc
    async def CreateSessionToken(self, request: v1.CreateSessionTokenRequest, call: Call) -> v1.SessionToken:
        world = await self.world(call, Right.MANAGE, request.name)
        if not (scope := limits.choice("role", SCOPES, request.role)):
            raise InputError("role is required: ROLE_PLAYER or ROLE_SPECTATOR")
        ttl = limits.seconds("ttl", request.ttl) if request.HasField("ttl") else None
        token, expiry = self.access.issue(self.caller(call), world.id, scope, ttl, world.tenant)
        return v1.SessionToken(token=token, expire_time=to_proto.moment(expiry))

    @rpc
    async def ListUsageRecords(self, request: v1.ListUsageRecordsRequest, call: Call) -> v1.ListUsageRecordsResponse:
        caller = self.allowed(call, Right.MANAGE)
        if request.tenant not in ("", caller.tenant):
            caller.require(Right.OPERATE)
        start = limits.as_seconds(request.start_time) if request.HasField("start_time") else None
        end = limits.as_seconds(request.end_time) if request.HasField("end_time") else None
        tenant = request.tenant or caller.visible_tenant
        page = await self.journal.usage.list(tenant, start, end, request.page_size, request.page_token)
        records = map(to_proto.usage_message, page.items)
        return v1.ListUsageRecordsResponse(usage_records=records, next_page_token=page.next_token)

    def _subscriber(self, world: World, attach: v1.Attach, playing: bool) -> Subscriber:
        world.check_timeline(attach.rewind_count if attach.HasField("rewind_count") else None)
        if not 0 <= attach.from_frame <= world.frames:
            raise RpcError(Reason.OUT_OF_RANGE, f"from_frame must be from 0 to {world.frames}, not {attach.from_frame}")
        may_skip = not (playing and world.start.mode == "stepped")
        return Subscriber(world, attach.from_frame, may_skip, attach.sends_frame_acks, self._options.max_lag)

    async def _serve(self, call: Call, world: World, attach: v1.Attach, subscriber: Subscriber, playing: bool) -> None:
        """Attach the stream to its world, and as a player to the world's session, for as long as it is open."""
        caller, began, heartbeat = self.caller(call), time.monotonic(), self._options.heartbeat_interval
        with ExitStack() as on_exit:
            steering = None
            async with self._budgets.calls.hold((world.tenant, ATTACHING)), self.journal.worlds.reading(world):
                if playing:
                    player = AttachedPlayer(subscriber, may_describe=caller.scope is None)
                    held = await self._manager.attach(world, player)
                    on_exit.callback(held.session.detach, player)
                    steering = Steering(held, player, self.access, self.fleet, self._budgets)
                    # Until the lease was taken, another router could still add chunks.
                    world = await self.journal.worlds.refresh(world)
                last = await self.journal.records.last_of(world.id, world.chunks)
            stepping = playing and world.start.mode == "stepped"
            if not attach.HasField("from_frame"):
                # A stepped player is owed the frames of every chunk that it is told has yet to come.
                subscriber.next_frame = world.frames if stepping else self._manager.entry_frame(world)
            attached = v1.Attached(
                session=self._manager.describe(world, caller),
                input_sequence=max(world.inputs.last_input_id, last.last_input_id if last else 0),
                heartbeat_interval=to_proto.duration(heartbeat),
            )
            timed_from = began if playing and not (stepping or world.paused) else None
            stream = PlayStream(call, subscriber, steering)
            await stream.serve(attached, self._streams.feed(world, subscriber, playing), heartbeat, timed_from)

    async def _set_paused(self, call: Call, name: str, paused: bool) -> v1.Session:
        return self._session(await self._manager.set_paused(await self.world(call, Right.PLAY, name), paused), call)

    async def _fork(self, parent: World, request: v1.ForkSessionRequest, asked: Request | None) -> World:
        if first := await self.journal.worlds.made_by(parent.tenant, asked):
            return first
        chunks = _chunks_to_keep(parent, request.chunk_count) if request.HasField("chunk_count") else None
        labels = from_proto.labels(parent.labels | dict(request.labels))
        changes = from_proto.fork_changes(request, parent.start)
        await self._admission.require_storage(parent.tenant)
        return await self.journal.worlds.fork(parent.id, chunks, labels, asked, parent.timeline, **changes)

    def _transfer(self, tenant: str) -> AbstractAsyncContextManager[object]:
        return self._budgets.transfers.hold((tenant,), timeout=WAIT_SECONDS)

    def _check_import(self, head: Head) -> None:
        """Hold a file to the limits of a request. Weights that are not served yet are no reason to refuse it."""
        from_proto.check_stored(head.start, head.inputs)
        from_proto.labels(head.labels)
        unpack_shot(head.image)

    async def _check_memory(self, start: Start, chunk: Chunk) -> None:
        """Only the model's family can judge a memory. If no encoder answers now, a denoiser does so at the restore."""
        if self.fleet.encoders_of(start.fingerprint):
            request = PlanRestore(start.settings, chunk.index - chunk.shot, bytes(chunk.memory))
            try:
                await RemoteEncoder(self.fleet, start).choose().ask(request, RestorePlan)
            except StageError as error:
                if error.reason is Code.INVALID:
                    raise InputError(f"chunk {chunk.index} of the world file cannot be played: {error}") from error

    def _model(self, model: ModelSpec) -> v1.Model:
        fleet = self.fleet
        message = to_proto.model_message(model, fleet.default_real_time_factor(model), fleet.runtimes(model))
        encoders = fleet.encoders_of(model.default.fingerprint)
        for name in ABILITIES:
            ability = ability_of(encoders, name)
            message.capabilities.abilities.add(name=name, available=ability.available, detail=ability.detail)
        message.capabilities.voices.extend(dict.fromkeys(voice for each in encoders for voice in each.status.voices))
        return message

    def _session(self, world: World, call: Call) -> v1.Session:
        return self._manager.describe(world, self.caller(call))


def _chunks_to_keep(world: World, count: int) -> int:
    if not 0 <= count <= world.chunks:
        raise RpcError(Reason.OUT_OF_RANGE, f"chunk_count must be from 0 to {world.chunks}, not {count}")
    return count
