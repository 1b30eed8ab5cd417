"""The way of one chunk: generate, commit beside decode, and remember."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress

import msgspec

from worldloom import v1
from worldloom.contract.errors import StageError
from worldloom.contract.messages import Frames, Record, Tensor
from worldloom.journal.errors import Full, Unavailable
from worldloom.journal.types import Chunk, Derived
from worldloom.router import metrics, to_proto
from worldloom.router.fleet.remote import UNHURRIED, URGENT
from worldloom.router.session.conditioning import ConditioningCache
from worldloom.router.session.inputs import ChunkInputs, opening
from worldloom.router.session.pacing import Pacer
from worldloom.router.session.placement import Placement
from worldloom.router.session.planner import Plan
from worldloom.router.session.writer import JournalWriter
from worldloom.router.stream.broadcast import Broadcast
from worldloom.router.waiting import cancel, together
from worldloom.telemetry.tracing import child_span, traceparent
from worldloom.world.action import Action, airborne_after
from worldloom.world.pose import Pose


class FrameGate:
    """Holds a chunk's frames back until it is committed, without holding up the decoder, and notes when they leave."""

    def __init__(self, chunk: Chunk, broadcast: Broadcast, pacer: Pacer | None) -> None:
        self.sent: list[tuple[int, float]] = []  # each batch's first frame, and when it left
        self.late = False
        self._chunk, self._broadcast, self._pacer = chunk, broadcast, pacer
        self._slacks: list[float] = []
        self._held: list[Frames] | None = []

    def add(self, frames: Frames) -> None:
        if self._held is not None:
            self._held.append(frames)
            return
        self._broadcast.show(self._chunk, frames)
        self.sent.append((frames.packets[0].frame, time.monotonic()))
        if self._pacer:
            metrics.FRAMES.inc(len(frames.packets))
            if (slack := self._pacer.slack(*self.sent[-1])) is not None:
                self._slacks.append(slack)
                metrics.LATE_FRAMES.inc(max(0, round(-slack * self._pacer.fps)))
            self.late |= self._pacer.sent(*self.sent[-1])

    def open(self) -> None:
        held, self._held = self._held or [], None
        for frames in held:
            self.add(frames)

    def finish(self, started: float, input_times: Iterable[float]) -> None:
        """Once every frame has left, teach the pacer and the metrics how long that took."""
        if self._pacer:
            self._pacer.finished(started, self.sent)
            for arrival in input_times:
                metrics.ACTION_TO_FRAME.observe(self.sent[0][1] - arrival)
            if self._slacks:
                metrics.SLACK.observe(min(self._slacks))


class ChunkPipeline:
    """Owns a world's last committed chunk, and takes each new one through the stages and the journal."""

    def __init__(
        self,
        last: Chunk | None,
        conditioning: ConditioningCache,
        placement: Placement,
        writer: JournalWriter,
        broadcast: Broadcast,
        pacer: Pacer | None,
    ) -> None:
        self.last = last
        self.bitrate: int | None = None
        self._conditioning, self._placement, self._writer = conditioning, placement, writer
        self._broadcast, self._pacer = broadcast, pacer
        self._clock = broadcast.world.start.clock

    @property
    def chunks(self) -> int:
        return self.last.index + 1 if self.last else 0

    @property
    def owes_frames(self) -> bool:
        return self._broadcast.next_frame < self._clock.first_frame(self.chunks)

    async def restore(self) -> None:
        """Finish a chunk that was cut off after its commit, and make the workers ready for the next."""
        if self.last and self.owes_frames:
            await self._placement.decoder.seek(self.last.index, URGENT)
            await self._show_rest(self.last)
        await self._placement.restore(self.chunks)

    @asynccontextmanager
    async def committing(
        self, plan: Plan, given: ChunkInputs, quota: int | None, started: float
    ) -> AsyncIterator[Chunk]:
        """Make the next chunk. The block runs when it is committed, and before any of its frames leaves."""
        index, denoiser, decoder = self.chunks, self._placement.denoiser, self._placement.decoder
        planned = time.monotonic()  # The pacer counts from here: a wait for the encoder says nothing of the next chunk.
        if plan.shot.first != denoiser.shot:
            negative = await self._conditioning.negative_text()
            await denoiser.open(plan.shot.first, negative, self._placement.endless, self._deadline(index))

        def actions() -> tuple[Action, ...]:
            return opening(given.read()[0]) if index == plan.shot.first else given.read()[0]

        made = await denoiser.generate(actions, plan.image, plan.text, plan.embedding, self._deadline(index))
        generated, waited = time.monotonic(), denoiser.waited
        seconds = {"encode": planned - started, "generate": denoiser.took}
        chunk = self._new_chunk(plan, given, actions(), made.memory)
        gate = FrameGate(chunk, self._broadcast, self._pacer)
        key_frame = self._broadcast.begin(self._clock.first_frame(index))
        decode = decoder.decode(chunk, made.latents, self._deadline(index), gate.add, 0, key_frame, self.bitrate)
        decoding = asyncio.create_task(decode)
        try:
            with child_span("commit", traceparent()):
                await self._writer.commit(chunk, made.latents, quota)
            self.last, seconds["commit"] = chunk, time.monotonic() - generated
            yield chunk
            gate.open()
            await self._remember(chunk, decoding)
        finally:
            await cancel(decoding)
        gate.finish(planned, given.input_times)
        self._placement.settled = self.chunks
        seconds |= {"wait": waited + decoder.waited, "decode": decoder.took, "remember": denoiser.took}
        self._report(chunk, seconds | {"first_frame": gate.sent[0][1] - planned - waited}, gate.late)

    def _new_chunk(self, plan: Plan, given: ChunkInputs, actions: tuple[Action, ...], memory: bytes) -> Chunk:
        before, inputs = None if plan.cut else self.last, given.inputs
        return Chunk(
            index=self.chunks,
            actions=actions,
            prompt=inputs.prompt,
            memory=msgspec.Raw(memory),
            timestamp=self._clock.settings.span(self.chunks)[0],
            last_input_id=given.read()[1],
            description=inputs.description,
            story=plan.story,
            text=plan.text,
            ambience=plan.ambience,
            airborne=airborne_after((each.jump for each in before.actions), before.airborne) if before else 0,
            shot=plan.shot.first,
            image=plan.cut,
            pose=(before.pose if before else Pose()).after(actions),
        )

    async def _remember(self, chunk: Chunk, decoding: asyncio.Task[Tensor | None]) -> None:
        """A model that needs no feedback from its decoder remembers the chunk while that is being decoded."""
        denoiser, writer = self._placement.denoiser, self._writer
        feedback = await decoding if denoiser.model.decoder_feedback else None
        record = Record(chunk.index, chunk.actions, feedback=feedback, as_generated=True)
        try:
            remembering = denoiser.remember([record], bytes(chunk.memory), self._deadline(chunk.index + 1))
            features, _ = await together(remembering, decoding)
        except StageError:
            await self._save_feedback(chunk, feedback)
            raise
        if feedback or features:
            await writer.derive(chunk.index, Derived(feedback, features.get(chunk.index)))

    async def _save_feedback(self, chunk: Chunk, feedback: Tensor | None) -> None:
        """This only spares the restore a replay, so it may fail."""
        if feedback:
            with suppress(Unavailable, Full):
                await self._writer.records.derive(self._writer.lease, chunk.index, Derived(feedback))

    async def _show_rest(self, chunk: Chunk) -> None:
        writer, gate = self._writer, FrameGate(chunk, self._broadcast, self._pacer)
        latents = await writer.records.latents(writer.lease.world, chunk.index)
        gate.open()
        feedback = await self._placement.decoder.decode(
            chunk, latents, time.monotonic() + URGENT, gate.add, self._broadcast.next_frame, True, self.bitrate
        )
        await self._save_feedback(chunk, feedback)

    def _report(self, chunk: Chunk, seconds: dict[str, float], late: bool) -> None:
        for part, value in seconds.items():
            metrics.CHUNK_PARTS.labels(part).observe(value)
        timings = v1.ChunkTimings(**{name: to_proto.duration(value) for name, value in seconds.items()})
        actions = map(to_proto.action_message, chunk.actions)
        self._broadcast.report(v1.ChunkReport(chunk=chunk.index, actions=actions, timings=timings, late=late))

    def _deadline(self, chunk: int) -> float:
        now = time.monotonic()
        return self._pacer.due(self._clock.first_frame(chunk), now) if self._pacer else now + UNHURRIED
