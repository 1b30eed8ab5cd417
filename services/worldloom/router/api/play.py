"""One Play stream: a task that reads inputs, one that finds the viewer its frames, and one that writes."""

import asyncio
import time
from collections.abc import Awaitable, Callable

import grpc

from worldloom import v1
from worldloom.access.caller import Caller
from worldloom.journal.errors import Rewound
from worldloom.journal.types import World
from worldloom.router import metrics, to_proto
from worldloom.router.api import from_proto
from worldloom.router.api.intake import SMALL_BYTES, check_small
from worldloom.router.api.prompt_checks import check_change
from worldloom.router.errors import Reason, RpcError
from worldloom.router.manager import Router
from worldloom.router.session.player import AttachedPlayer
from worldloom.router.session.session import LiveSession
from worldloom.router.story.speech import SpeechInput
from worldloom.router.stream.replays import POLL_SECONDS, Replays
from worldloom.router.stream.subscriber import Subscriber
from worldloom.router.waiting import cancel
from worldloom.world.errors import InputError

ATTACHING = "attaching"  # a group in the budget for calls
FEEDBACK_SECONDS = 0.001  # bounds the messages that spectators may send, which the tenant's quota does not count


class PlayStream:
    def __init__(
        self, router: Router, replays: Replays, world: World, attach: v1.Attach, playing: bool, caller: Caller
    ) -> None:
        self._router = router
        self._context = router.context
        self._replays = replays
        self._world = world
        self._caller = caller
        self._stepped = world.start.mode == "stepped"
        if attach.HasField("rewind_count") and attach.rewind_count != world.timeline:
            raise Rewound
        frames = world.start.clock.first_frame(world.chunks)
        if not 0 <= attach.from_frame <= frames:
            raise RpcError(Reason.OUT_OF_RANGE, f"from_frame must be from 0 to {frames}, not {attach.from_frame}")
        self._live_only = not attach.HasField("from_frame")
        may_skip = not (playing and self._stepped)
        self.viewer = Subscriber(
            world, attach.from_frame, may_skip, attach.sends_frame_acks, self._context.options.max_lag
        )
        self._player = AttachedPlayer(self.viewer, may_describe=caller.scope is None) if playing else None
        self._driver: LiveSession | None = None
        self._ear: SpeechInput | None = None

    async def serve(self, call: grpc.aio.ServicerContext) -> None:
        tasks, began = [], time.monotonic()
        timed = bool(self._player) and not (self._stepped or self._world.paused)
        try:
            attached = await self._attach()
            tasks = [asyncio.create_task(self._end_on_error(work)) for work in (self._feed, lambda: self._read(call))]
            await call.write(v1.PlayResponse(attached=attached))
            tasks.append(asyncio.create_task(self._let_go_when_ended(tasks[:])))
            while message := await self.viewer.next_message(self._context.options.heartbeat_interval):
                await call.write(message)
                if timed and message.HasField("video"):
                    metrics.FIRST_FRAME.observe(time.monotonic() - began)
                    timed = False
        finally:
            self._detach()
            await cancel(*tasks)
        if self.viewer.error:
            raise self.viewer.error

    async def _attach(self) -> v1.Attached:
        journal, world = self._context.journal, self._world
        async with self._context.budgets.calls.hold((world.tenant, ATTACHING)), journal.worlds.reading(world):
            if self._player:
                self._driver = await self._router.attach(world, self._player)
                # Until the lease was taken, another router could still add chunks.
                self._world = await journal.worlds.refresh(world)
            last = await journal.records.chunks(world.id, range(self._world.chunks)[-1:])
        if self._live_only:
            committed = world.start.clock.first_frame(self._world.chunks)
            # A stepped player is owed the frames of every chunk that it is told has yet to come.
            self.viewer.next_frame = (
                committed if self._player and self._stepped else self._router.entry_frame(self._world)
            )
        return v1.Attached(
            session=self._router.session(self._world, self._caller),
            input_sequence=max([self._world.inputs.last_input_id, *(chunk.last_input_id for chunk in last)]),
            heartbeat_interval=to_proto.duration(self._context.options.heartbeat_interval),
        )

    def _detach(self) -> None:
        if self._driver and self._player:
            self._driver.detach(self._player)

    async def _let_go_when_ended(self, tasks: list[asyncio.Task[None]]) -> None:
        """The last messages may take a slow reader for ever, and nothing should wait for that."""
        await self.viewer.ended.wait()
        self._detach()
        await cancel(*tasks)

    async def _end_on_error(self, work: Callable[[], Awaitable[None]]) -> None:
        try:
            await work()
        except Exception as error:
            self.viewer.end(error)

    async def _feed(self) -> None:
        """Replay from the journal until the viewer can share live packets, and again whenever their source stops."""
        world, viewer = self._world, self.viewer
        while not (self._router.stopping or viewer.ended.is_set()):
            if self._router.is_live(world, viewer.next_frame):
                await self._router.audience(world).host(viewer)
            elif not viewer.has_room:
                await viewer.room()
            elif viewer.next_frame < world.start.clock.first_frame(world.chunks):
                world = await self._replays.host(world, viewer, bool(self._player))
                continue  # with no wait, in which the live chunk could begin without this viewer
            else:
                await asyncio.sleep(POLL_SECONDS)
            world = await self._context.refresh(world)

    async def _read(self, call: grpc.aio.ServicerContext) -> None:
        while (request := await call.read()) is not grpc.aio.EOF:
            await self._take(request)
            del request  # or it would stay in memory until the next one comes
        if self._driver and self._player and self._stepped:
            self._player.steps.complete = True
            self._driver.wake()

    async def _take(self, request: v1.PlayRequest) -> None:
        if not (self._player and request.story.WhichOneof("kind") in ("reference", "recording")):
            check_small(request.ByteSize())
        if request.HasField("frame_ack"):
            self.viewer.acknowledge(request.frame_ack.frame)
            await asyncio.sleep(FEEDBACK_SECONDS)
        elif request.HasField("key_frame"):
            self.viewer.wants_key_frame = True
            await asyncio.sleep(FEEDBACK_SECONDS)
        elif request.HasField("attach"):
            raise InputError("a stream attaches once; open another for another session")
        elif not (self._driver and self._player):
            raise RpcError(Reason.FORBIDDEN, "a spectator can only ask for key frames and acknowledge frames")
        else:
            while delay := self._context.access.input_delay(self._world.tenant):
                await asyncio.sleep(delay)
            if self._driver.player is self._player:
                await self._steer(self._driver, self._player, request)

    async def _steer(self, driver: LiveSession, player: AttachedPlayer, request: v1.PlayRequest) -> None:
        kind = request.WhichOneof("input")
        if kind == "bitrate":
            driver.producer.bitrate = from_proto.bitrate(request.bitrate.bits_per_second)
            return
        if kind is None:
            raise InputError("the message has no input that this server knows")
        if kind in ("story", "speech"):
            await self._tell(driver, player, request)
            return
        if (kind == "step") != self._stepped:
            cure = "send steps, which can carry a prompt" if self._stepped else "send controls and prompts"
            raise InputError(f"a {self._world.start.mode.replace('_', '-')} session takes no {kind}; {cure}")
        if kind == "step":
            step = from_proto.step(request.sequence, request.step, self._world.start.settings, driver.controls)
            await check_change(self._context.fleet, self._world.start, driver.inputs.saved, step.prompt)
            await player.steps.put(step)
        elif kind == "prompt":
            change = from_proto.prompt_change(request.prompt)
            await check_change(self._context.fleet, self._world.start, driver.inputs.saved, change)
            await driver.inputs.change(request.sequence, change, None)
            player.acknowledge(request.sequence)
        else:
            keys, look = from_proto.held_keys(request.controls), from_proto.look(request.controls)
            buttons = from_proto.buttons(request.controls.buttons, driver.controls)
            perspective = from_proto.perspective(request.controls.perspective, driver.controls)
            if perspective not in (None, driver.inputs.saved.perspective):
                await driver.inputs.change(request.sequence, None, perspective)
            driver.inputs.steer(request.sequence, keys, buttons, *look)
        driver.touch()

    async def _tell(self, driver: LiveSession, player: AttachedPlayer, request: v1.PlayRequest) -> None:
        driver.touch()
        try:  # A file is in memory already, so it cannot wait for its turn.
            size = request.ByteSize()
            hold = (
                self._context.budgets.messages.take((self._world.tenant, "inputs"), size)
                if size > SMALL_BYTES
                else None
            )
        except RpcError as refusal:
            player.refuse(request.sequence, refusal)
            return
        answering = None
        try:
            if self._stepped:
                await player.steps.all_answered()
            if request.HasField("story"):
                answering = driver.story.take(player, request.sequence, request.story)
            else:
                self._ear = self._ear or SpeechInput(driver.story, player)
                answering = self._ear.take(request.sequence, request.speech)
        finally:
            if hold and answering:
                answering.add_done_callback(lambda _: hold.shrink(0))
            elif hold:
                hold.shrink(0)
        if answering and self._stepped:
            await asyncio.wait([answering])
