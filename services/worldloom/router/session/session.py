"""A world under this router's lease: decides, one step at a time, whether to queue, restore, play, wait or park."""

import asyncio
import dataclasses
import logging
import time
from collections import deque
from collections.abc import Awaitable, Callable
from functools import partial

from worldloom import v1
from worldloom.journal.errors import Full, Unavailable
from worldloom.journal.types import Chunk, Inputs, Lease, World
from worldloom.router import metrics
from worldloom.router.context import Context
from worldloom.router.errors import Reason, RpcError, replaced
from worldloom.router.fleet.admission import SLOTTED
from worldloom.router.fleet.conditioning import ConditioningCache
from worldloom.router.retry import JOURNAL_AWAY, PASSING, RetryPolicy, describe
from worldloom.router.session.inputs import ChunkInputs, LiveInputs
from worldloom.router.session.omissions import Omissions
from worldloom.router.session.pacing import Pacer
from worldloom.router.session.pipeline import ChunkPipeline
from worldloom.router.session.placement import Placement
from worldloom.router.session.player import AttachedPlayer
from worldloom.router.story.director import Director
from worldloom.router.story.inputs import StoryInputs
from worldloom.router.story.story import StoryState
from worldloom.router.story.tasks import TaskClient
from worldloom.router.stream.broadcast import Broadcast
from worldloom.router.waiting import wait_for_event
from worldloom.telemetry import logs
from worldloom.telemetry.tracing import new_trace
from worldloom.world.controls import Controls, ControlSpec

log = logging.getLogger(__name__)

MEND_POLL_SECONDS = 0.1  # sooner than the queue's, so that a freed slot goes to a world that is already playing
QUEUE_POLL_SECONDS = 0.25
MAX_QUEUE_POLL_SECONDS = 2.0
YIELD_SECONDS = 0.25  # without a step, after which a stepped world gives its slots to one that waits
# In these the player waits for the server, which is not idling.
WAITING = (v1.SESSION_STATE_QUEUED, v1.SESSION_STATE_STARTING, v1.SESSION_STATE_RECOVERING)


class LiveSession:
    def __init__(self, context: Context, lease: Lease, world: World, last: Chunk | None, controls: ControlSpec) -> None:
        settings = world.start.settings
        self.lease = lease
        self.controls = controls
        self.world = world  # as it was when the lease was taken
        self.paused = world.paused
        self.player: AttachedPlayer | None = None
        self.stopping = False
        self.audience = Broadcast(world, v1.StateChange(state=v1.SESSION_STATE_STARTING))
        self.material = ConditioningCache(world, context.journal, context.fleet)
        self.inputs = LiveInputs(world.inputs, Controls(settings, controls, world.inputs.perspective), self._save)
        self.seat = Placement(lease, world, self.material, context.admission, self.wake)
        self._context = context
        self._options = context.options
        self._stepped = world.start.mode == "stepped"
        self._pacer = None if self._stepped else Pacer(world.start.clock.fps, settings.chunk_seconds)
        self.producer = ChunkPipeline(
            lease, last, self.material, self.seat, self.audience, self._pacer, self._persist, self._quota
        )
        teller = StoryState(self.inputs, self.producer, settings, self._in_force, self._hurried)
        errands = TaskClient(self.material, context.fleet, self._notify)
        convert_picture = partial(context.budgets.convert_picture, world.tenant)
        self.story = StoryInputs(teller, errands, world.start, self._notify, convert_picture)
        self._directing = Director(teller, errands, self.material, self.producer, self._notify)
        self._omissions = Omissions(self.producer.planner.composer, settings, last, self._notify)
        self._unheard: deque[v1.Notice] = deque(maxlen=16)  # for a player who is reconnecting
        self._limit = context.admission.chunk_limit(world.tenant, world.start)
        self._trouble = RetryPolicy(self._options.journal_timeout)
        self._woken = asyncio.Event()
        self._booked = False  # it may have slots or a place in the queue
        self._yielded = False  # it gave up its slots, and asks for them again only with its next step
        self._restore_seconds = 0.0  # of the last restore. It idles as long before it risks another
        self._cue: ChunkInputs | None = None  # of a real-time chunk that has been begun and not committed
        self._active_time = self._left_time = time.monotonic()

    def wake(self) -> None:
        self._woken.set()

    def touch(self) -> None:
        """The player has done something."""
        if not self.paused:
            self._active_time = time.monotonic()
        if self.audience.state.state != v1.SESSION_STATE_QUEUED:  # each look at the queue costs a query
            self.wake()

    def set_paused(self, paused: bool) -> None:
        if paused != self.paused:
            self.paused, self._active_time = paused, time.monotonic()
            self.wake()

    def attach(self, player: AttachedPlayer) -> None:
        if self.player:
            self.player.viewer.end(replaced())
        self.player, self._active_time = player, time.monotonic()
        player.viewer.on_change = self.touch
        while self._unheard:
            player.viewer.tell(v1.PlayResponse(notice=self._unheard.popleft()))
        self._omissions.tell_again()
        self.inputs.controls.hold(())
        self._stop_clock()
        self.wake()

    def detach(self, player: AttachedPlayer) -> None:
        if self.player is player:
            self.player, self._left_time = None, time.monotonic()
            self.wake()

    async def run(self) -> None:
        """Until the world has no more need of the lease."""
        logs.session.set(self.world.id)
        self.story.teller.spawn(self._directing.run())
        while not self.stopping:
            self._woken.clear()
            try:
                if (seconds := await self._step()) is None:
                    return
            except PASSING as error:
                await self._wait_out(error)
            else:
                if seconds > 0:
                    await wait_for_event(self._woken, seconds)

    async def close(self) -> None:
        await self.story.teller.close()
        await self.producer.planner.close()
        await self.seat.close()

    async def _step(self) -> float | None:
        """Do the next thing. Gives the seconds for which there is nothing more to do, or None at the end."""
        player, now = self.player, time.monotonic()
        if player is None:
            linger = self._left_time + self._options.disconnect_timeout - now
            return linger if self.seat.taken and linger > 0 else None
        if self.audience.state.state in WAITING:
            self._active_time = now
        idle_left = self._active_time + self._options.idle_timeout - now
        steps = player.steps
        if self.producer.owes_frames:
            return await self._get_ready()
        if steps.waiting and steps.waiting[0].chunk != self.producer.chunks:
            return await self._answer_repeat(player)
        if self._limit is not None and self.producer.chunks >= self._limit:
            return await self._finish(player)
        if steps.complete and not steps.waiting:
            return self._dismiss(player)
        self._yielded = self._yielded and not player.can_step
        if idle_left <= 0 or self.paused or self._yielded:
            return await self._rest(idle_left)
        if not self.seat.ready(self.producer.chunks):
            return await self._get_ready()
        if await self.seat.follow_drain(lambda: self.producer.settled):
            return 0
        waiting = not (player.can_step if self._stepped else player.viewer.live)
        if waiting or self.audience.state.state != v1.SESSION_STATE_RECOVERING:  # only a chunk proves a recovery
            self._set_state(v1.SESSION_STATE_PLAYING)
        if waiting:
            return await self._idle(idle_left) if self._stepped else idle_left
        return await (self._play_step(player) if self._stepped else self._play_live())

    async def _idle(self, idle_left: float) -> float:
        """A stepped world has its slots and nothing to do. Nobody sees it stand still, so it need not keep them."""
        patient = self._options.idle_timeout - idle_left < max(YIELD_SECONDS, self._restore_seconds)
        if not patient and await self._context.admission.is_wanted(self.world):
            self._yielded = True
            return await self._leave()
        return min(idle_left, YIELD_SECONDS)

    async def _finish(self, player: AttachedPlayer) -> float | None:
        self._set_state(v1.SESSION_STATE_FINISHED)
        if self._booked:
            return await self._leave()
        if player.steps.waiting:
            raise RpcError(
                Reason.SESSION_FINISHED, f"the session has reached its greatest length, {self._limit} chunks"
            )
        return self._dismiss(player) if player.steps.complete or not self._stepped else self._options.idle_timeout

    def _dismiss(self, player: AttachedPlayer) -> float | None:
        if not player.viewer.live:  # it is still being given older frames
            return self._options.idle_timeout
        player.viewer.end()
        return None

    async def _rest(self, idle_left: float) -> float:
        self._stop_clock()
        if self._booked and (idle_left <= 0 or not self.seat.taken):
            return await self._leave()
        if self.paused:
            self._set_state(v1.SESSION_STATE_PAUSED)
        else:
            self._set_state(v1.SESSION_STATE_PARKED, "it was idle; any input starts it again")
        if self.seat.ready(self.producer.chunks) and await self.seat.follow_drain(lambda: self.producer.settled):
            return 0
        if self._stepped and self.seat.taken:
            return await self._idle(idle_left)
        return idle_left if idle_left > 0 else self._options.idle_timeout

    async def _leave(self) -> float:
        await self.seat.leave()
        self._booked = False
        self._context.admission.on_change()
        return 0

    async def _get_ready(self) -> float:
        cause = "recovery" if self.seat.taken else "resume" if self.producer.chunks else "start"
        if not self.seat.taken:
            self._booked = True
            async with self._context.budgets.calls.hold((self.world.tenant, "booking")):
                position = await self.seat.take(idle=self._stepped and not (self.player and self.player.steps.waiting))
            if position:
                self._set_state(v1.SESSION_STATE_QUEUED, self._shortage(), position)
                return min(position * QUEUE_POLL_SECONDS, MAX_QUEUE_POLL_SECONDS)
            self._set_state(v1.SESSION_STATE_STARTING)
            self.inputs.forget_times()
            self._context.admission.on_change()
        elif self.seat.broken():
            if self.audience.state.state != v1.SESSION_STATE_RECOVERING:
                self._set_state(v1.SESSION_STATE_RECOVERING, "a worker failed")
            if not await self.seat.replace_failed():
                if await self.seat.requeue_if_displaced():
                    return 0
                self._set_state(v1.SESSION_STATE_RECOVERING, self._shortage())
                return MEND_POLL_SECONDS
        started = time.monotonic()
        with new_trace("restore", session=self.world.id, cause=cause):
            await self.producer.restore(self._in_force())
            log.info("session %s is ready at chunk %d (%s)", self.world.id, self.producer.chunks, cause)
        self._restore_seconds = time.monotonic() - started
        metrics.RESTORES.labels(cause).observe(self._restore_seconds)
        return 0

    def _shortage(self) -> str:
        missing = [stage for stage in SLOTTED if not self._context.fleet.serving(stage, self.world.start)]
        return f"no {' or '.join(missing)} with the session's weights answers" if missing else "every slot is taken"

    async def _play_live(self) -> float:
        assert self._pacer
        now = time.monotonic()
        first_frame = self.material.clock.first_frame(self.producer.chunks)
        start = self._pacer.start_time(first_frame, now, self._context.stalls.allowance)
        if start > now:
            return start - now
        if self.inputs.controls.active:
            self._active_time = now
        self._cue = self._cue or self.inputs.cue(self.producer.chunks)
        await self._make(self._cue, lambda: None)
        return 0

    async def _play_step(self, player: AttachedPlayer) -> float:
        step = player.steps.waiting[0]
        cue = step.cue(self._in_force())
        prompt, perspective = cue.inputs.prompt, cue.inputs.perspective
        await self._make(cue, lambda: player.acknowledge(player.steps.pop().sequence))
        if (prompt, perspective) != (self.inputs.saved.prompt, self.inputs.saved.perspective):
            await self.inputs.change(step.sequence, prompt, perspective)  # for GetSession
        self._active_time = time.monotonic()
        return 0

    async def _make(self, cue: ChunkInputs, on_commit: Callable[[], None]) -> None:
        def committed() -> None:
            self._cue = None
            self._set_state(v1.SESSION_STATE_PLAYING)
            self._omissions.committed(cue.inputs, self.producer.last)
            on_commit()
            self.story.teller.committed()

        with new_trace("chunk", session=self.world.id, chunk=self.producer.chunks):
            await self.producer.make(cue, committed)
        self._trouble.clear()
        self.material.made_progress()

    async def _answer_repeat(self, player: AttachedPlayer) -> float:
        step = player.steps.waiting[0]
        if step.chunk > self.producer.chunks:
            raise RpcError(Reason.STEP_CONFLICT, f"the next chunk is {self.producer.chunks}, not {step.chunk}")
        (chunk,) = await self.material.records.chunks(self.world.id, [step.chunk])
        if player is self.player:
            step.check_repeats(chunk)
            player.acknowledge(player.steps.pop().sequence)
        return 0

    def _in_force(self) -> Inputs:
        """A stepped world's prompt is committed with its chunk."""
        if self._stepped and (last := self.producer.last):
            return dataclasses.replace(self.inputs.saved, prompt=last.prompt, perspective=last.perspective)
        return self.inputs.saved

    async def _save(self, inputs: Inputs) -> None:
        await self._persist(lambda: self._context.journal.worlds.save_inputs(self.lease, inputs))
        if self.seat.taken:
            self.producer.planner.prefetch(self.producer.last, inputs)

    def _quota(self) -> int | None:
        return self._context.access.quota(self.world.tenant).storage_bytes

    def _hurried(self) -> bool:
        return self.seat.taken and not self._stepped

    def _notify(self, notice: v1.Notice) -> None:
        if self.player and not self.player.viewer.ended.is_set():
            self.player.viewer.tell(v1.PlayResponse(notice=notice))
        elif not notice.HasField("loading"):
            self._unheard.append(notice)

    async def _persist(self, write: Callable[[], Awaitable[None]]) -> None:
        """Repeat a write until its outcome is known."""
        while True:
            # A store that hangs gives no error for a long time.
            notice = asyncio.get_running_loop().call_later(
                self._options.stage_timeout, self._set_state, v1.SESSION_STATE_RECOVERING, JOURNAL_AWAY
            )
            try:
                await write()
            except (Unavailable, Full) as error:
                await self._wait_out(error)
            else:
                self._trouble.journal_answered()
                return
            finally:
                notice.cancel()

    async def _wait_out(self, error: Exception) -> None:
        seconds = self._trouble.pause_after(error)
        if self.audience.state.detail != (detail := describe(error)):
            log.warning("session %s is recovering: %s", self.world.id, error)
        self._set_state(v1.SESSION_STATE_RECOVERING, detail)
        await asyncio.sleep(seconds)

    def _stop_clock(self) -> None:
        self.inputs.forget_times()
        if self._pacer:
            self._pacer.restart()

    def _set_state(self, state: v1.SessionState.ValueType, detail: str = "", queue_position: int = 0) -> None:
        change = v1.StateChange(state=state, detail=detail, queue_position=queue_position)
        self.audience.set_state(change)
        if self.player:
            self.player.viewer.set_state(change)
