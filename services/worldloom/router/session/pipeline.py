"""The way of one chunk: generate, commit beside decode, and remember."""

import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from worldloom import v1
from worldloom.contract.errors import StageError
from worldloom.contract.messages import Record, Tensor
from worldloom.journal.errors import Full, Unavailable
from worldloom.journal.types import Chunk, Derived, Inputs, Lease
from worldloom.router import metrics, to_proto
from worldloom.router.fleet.calls import UNHURRIED, URGENT
from worldloom.router.fleet.conditioning import ConditioningCache
from worldloom.router.fleet.shot import Shot
from worldloom.router.session.delivery import Delivery
from worldloom.router.session.inputs import ChunkInputs, opening
from worldloom.router.session.pacing import Pacer
from worldloom.router.session.placement import Placement
from worldloom.router.session.planner import Plan, Planner
from worldloom.router.stream.broadcast import Broadcast
from worldloom.router.waiting import together
from worldloom.telemetry.tracing import child_span, traceparent
from worldloom.world.action import Action, airborne_after
from worldloom.world.memory import Memory

Persist = Callable[[Callable[[], Awaitable[None]]], Awaitable[None]]


class ChunkPipeline:
    def __init__(
        self,
        lease: Lease,
        last: Chunk | None,
        material: ConditioningCache,
        seat: Placement,
        audience: Broadcast,
        pacer: Pacer | None,
        persist: Persist,
        quota: Callable[[], int | None],
    ) -> None:
        self.last = last  # the last one committed
        self.settled = self.chunks  # committed chunks that are no longer being worked on
        self.bitrate: int | None = None
        self.planner = Planner(material)
        self._lease = lease
        self._material = material
        self._settings = material.settings
        self._clock = material.clock
        self._seat = seat
        self._audience = audience
        self._pacer = pacer
        self._persist = persist
        self._quota = quota  # the tenant's, of bytes

    @property
    def chunks(self) -> int:
        return self.last.index + 1 if self.last else 0

    @property
    def owes_frames(self) -> bool:
        return self._audience.next_frame < self._clock.first_frame(self.chunks)

    async def restore(self, inputs: Inputs) -> None:
        """Finish a chunk that was cut off after its commit, and make the workers ready for the next."""
        self.planner.prefetch(self.last, inputs)
        if self.last and self.owes_frames:
            await self._seat.restore(self.last.index, decoder_only=True)
            await self._show_rest(self.last)
        await self._seat.restore(self.chunks)
        self.settled = self.chunks

    async def make(self, cue: ChunkInputs, on_commit: Callable[[], None]) -> None:
        index, denoiser, decoder = self.chunks, self._seat.denoiser, self._seat.decoder
        started = time.monotonic()
        plan = await self.planner.plan(self.last, cue.inputs, live=bool(self._pacer))
        encoded = time.monotonic()
        if plan.shot.first != denoiser.shot:
            await denoiser.open(self._deadline(index), plan.shot.first)

        def actions_now() -> tuple[Action, ...]:
            return opening(cue.read()[0]) if plan.cut else cue.read()[0]

        wording = plan.wording
        latents = await denoiser.generate(wording.text, wording.embedding, plan.y, actions_now, self._deadline(index))
        wait, generate = denoiser.line.waited, denoiser.line.took

        actions = actions_now()
        delivery = Delivery(self._record(cue.inputs, plan, actions, cue.read()[1]), self._audience, self._pacer)
        key_frame = self._audience.begin(index)
        commit, low_res = await together(
            self._commit(delivery, latents, on_commit),
            decoder.decode(delivery.chunk, latents, self._deadline(index), delivery.add, 0, key_frame, self.bitrate),
        )
        if self._pacer:
            self._pacer.finished(encoded, delivery.sent)  # A wait for the encoder says nothing of the next chunk.
            delivery.count(cue.input_times)

        await self._remember(delivery.chunk, plan.shot, low_res)
        seconds = {
            "wait": wait + decoder.line.waited,
            "encode": encoded - started,
            "generate": generate,
            "commit": commit,
            "decode": decoder.line.took,
            "remember": denoiser.line.took,
            "first_frame": delivery.sent[0][1] - encoded - wait,
        }
        for part, value in seconds.items():
            metrics.CHUNK_PARTS.labels(part).observe(value)
        timings = v1.ChunkTimings(**{name: to_proto.duration(value) for name, value in seconds.items()})
        applied = [to_proto.action_message(action) for action in actions]
        self._audience.report(v1.ChunkReport(chunk=index, actions=applied, timings=timings, late=delivery.late))

    def _record(self, inputs: Inputs, plan: Plan, actions: tuple[Action, ...], sequence: int) -> Chunk:
        before = None if plan.cut else self.last
        memory = before.memory if before else Memory()
        text = plan.wording.text
        return Chunk(
            index=self.chunks,
            actions=actions,
            prompt=inputs.prompt,
            memory=memory.after(actions, self._settings.memory_budget),
            timestamp=self._settings.span(self.chunks)[0],
            last_input_id=sequence,
            description=inputs.description,
            story=plan.story,
            text="" if text == inputs.prompt.render(actions[-1].perspective) else text,
            ambience=plan.wording.ambience,
            airborne=airborne_after((each.jump for each in before.actions), before.airborne) if before else 0,
            shot=plan.shot.first,
            image=plan.cut,
        )

    async def _commit(self, delivery: Delivery, latents: Tensor, on_commit: Callable[[], None]) -> float:
        started = time.monotonic()
        with child_span("commit", traceparent()):
            await self._persist(
                lambda: self._material.records.commit(self._lease, delivery.chunk, latents, self._quota())
            )
        self.last = delivery.chunk
        on_commit()
        delivery.release()
        return time.monotonic() - started

    async def _remember(self, chunk: Chunk, shot: Shot, low_res: Tensor) -> None:
        records = self._material.records
        try:
            record = Record(chunk.index, chunk.actions, low_res, (), await shot.y_low(chunk.index), as_generated=True)
            deadline = self._deadline(chunk.index + 1)
            features = await self._seat.denoiser.remember([record], chunk.memory, self._seat.compacts, deadline)
        except StageError:
            with suppress(Unavailable, Full):  # it only spares the restore a replay
                await records.derive(self._lease, chunk.index, Derived(low_res))
            raise
        derived = Derived(low_res, features.get(chunk.index))
        await self._persist(lambda: records.derive(self._lease, chunk.index, derived))
        self.settled = self.chunks

    async def _show_rest(self, chunk: Chunk) -> None:
        latents = await self._material.records.latents(self._material.id, chunk.index)
        delivery = Delivery(chunk, self._audience, self._pacer)
        delivery.release()
        low_res = await self._seat.decoder.decode(
            chunk, latents, time.monotonic() + URGENT, delivery.add, self._audience.next_frame, True, self.bitrate
        )
        await self._material.records.derive(self._lease, chunk.index, Derived(low_res))

    def _deadline(self, chunk: int) -> float:
        now = time.monotonic()
        return self._pacer.due(self._clock.first_frame(chunk), now) if self._pacer else now + UNHURRIED
