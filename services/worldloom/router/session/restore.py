"""Restore: bring workers to the state after a world's first so many chunks, from the journal alone.

A first start, a recovery, a move, and the start of a parked, forked, rewound or imported world are all this.
"""

import dataclasses
import time
from collections.abc import Awaitable, Sequence

from worldloom.contract.messages import Record, Tensor
from worldloom.journal.records import Records
from worldloom.journal.types import Chunk, Derived, Lease
from worldloom.router.fleet.remote import RemoteDecoder, RemoteDenoiser
from worldloom.router.session.conditioning import ConditioningCache, Shot
from worldloom.router.waiting import together
from worldloom.world.memory import COMPRESSOR_REACH

RECORDS_PER_MESSAGE = 4
READS_AT_ONCE = 4  # More would fill the journal's threads, and other worlds' commits would wait behind them.
CHUNKS_PREFILLED_PER_GENERATED = 16  # a low guess, for timeouts


@dataclasses.dataclass
class Restore:
    """One attempt to bring a denoiser, a decoder or both up to date."""

    lease: Lease
    records: Records
    conditioning: ConditioningCache
    decoder: RemoteDecoder  # the world's own. Its worker computes lost feedback again, if no decoder is being restored
    endless: bool  # the world has the pages to outlast its memory budget
    allowance: float  # each call's deadline, in seconds from when it is made

    async def run(self, chunks: int, denoiser: RemoteDenoiser | None, decoder: RemoteDecoder | None) -> None:
        """Each state may be new, or already part of the way there."""
        work: list[Awaitable[None]] = []
        if denoiser and denoiser.position != chunks:
            last = (await self.records.chunks(self.lease.world, [chunks - 1]))[0] if chunks else None
            if denoiser.position is None or (last and denoiser.shot != last.shot):
                await denoiser.open(last.shot if last else 0, await self.conditioning.negative_text(), self._deadline())
            if last:
                plan = await self._gather(last, denoiser.position or 0, decoder)
                work.append(self._remember(denoiser, last, *plan))
        if decoder:
            work.append(decoder.seek(chunks, self.allowance))
        await together(*work)

    async def _gather(
        self, last: Chunk, position: int, decoder: RemoteDecoder | None
    ) -> tuple[dict[int, Derived], set[int]]:
        """The derived part of every record that the denoiser lacks, and which of them need their latents too."""
        reach = -(-COMPRESSOR_REACH // self.decoder.settings.chunk_length)
        kept = [last.shot + chunk for chunk in last.memory.kept]
        with_latents = {last.shot + chunk for chunk in last.memory.latents_needed(self.decoder.settings)}
        derived: dict[int, Derived | None] = {}
        while lacking := sorted(c for c in with_latents.union(kept) if c >= position and c not in derived):
            lacking = lacking[:READS_AT_ONCE]
            found = await together(*(self.records.derived(self.lease.world, chunk) for chunk in lacking))
            derived |= zip(lacking, found, strict=True)
            for chunk in lacking:
                if (part := derived[chunk]) is None or part.features is None:
                    with_latents.update(range(max(last.shot, chunk - reach), chunk + 1))
        stream = decoder
        try:
            whole = {}
            for chunk, part in sorted(derived.items()):
                if part is None:
                    stream = stream or self.decoder.sibling()
                    part = await self._derive_again(chunk, stream)
                whole[chunk] = part
        finally:
            if stream and stream is not decoder:
                stream.close()
        return whole, with_latents

    async def _derive_again(self, chunk: int, decoder: RemoteDecoder) -> Derived:
        await decoder.seek(chunk, self.allowance)
        latents = await self.records.latents(self.lease.world, chunk)
        (record,) = await self.records.chunks(self.lease.world, [chunk])
        derived = Derived(await decoder.decode(record, latents, self._deadline()))
        await self.records.derive(self.lease, chunk, derived)
        return derived

    async def _remember(
        self, denoiser: RemoteDenoiser, latest: Chunk, derived: dict[int, Derived], with_latents: set[int]
    ) -> None:
        memory, shot = latest.memory, await self.conditioning.shot_of(latest)
        stored = await self.records.chunks(self.lease.world, derived)
        for start in range(0, len(stored), RECORDS_PER_MESSAGE):
            batch = stored[start : start + RECORDS_PER_MESSAGE]
            last = start + len(batch) == len(stored)
            with denoiser.changing():
                records = await self._records(denoiser, shot, batch, derived, with_latents)
            work = 1 + len(memory.kept) / CHUNKS_PREFILLED_PER_GENERATED
            features = await denoiser.remember(records, memory if last else None, self.endless, self._deadline(), work)
            for chunk in features:
                await self.records.derive(self.lease, chunk, Derived(derived[chunk].low_res, features[chunk]))

    async def _records(
        self,
        denoiser: RemoteDenoiser,
        shot: Shot,
        batch: Sequence[Chunk],
        derived: dict[int, Derived],
        with_latents: set[int],
    ) -> list[Record]:
        async def latents_of(chunk: int) -> Tensor | None:
            return await self.records.latents(self.lease.world, chunk) if chunk in with_latents else None

        records = []
        for chunk, latents in zip(batch, await together(*(latents_of(c.index) for c in batch)), strict=True):
            text = chunk.prompt_text
            record = Record(
                chunk=chunk.index,
                actions=chunk.actions,
                low_res=derived[chunk.index].low_res,
                text=denoiser.changed_text(text, await self.conditioning.text(text)),
                y=await self.conditioning.image(shot, chunk.index) if latents else (),
                y_low=await self.conditioning.image(shot, chunk.index, "y_low"),
                latents=latents,
                features=derived[chunk.index].features,
            )
            records.append(record)
        return records

    def _deadline(self) -> float:
        return time.monotonic() + self.allowance
