"""Prints what a commit costs at WorldPlay2's size, and what a world's length costs."""

import asyncio
import os
import statistics
import time

import numpy as np
import pytest

from tests.journal.samples import Backdoor, chunk, lengthen, new_world
from worldloom.contract.messages import Tensor
from worldloom.journal import schema
from worldloom.journal.types import Derived

WORLDS, SECONDS = 32, 20


@pytest.mark.latency
async def test_32_full_size_worlds_commit_a_chunk_each_second(journal, options):
    latents = Tensor("float32", (16, 4, 56, 104), os.urandom(4 * 16 * 4 * 56 * 104))
    derived = Derived(Tensor("float32", (2**17,), os.urandom(2**19)))
    leases, waits = [await new_world(journal) for _ in range(WORLDS)], []
    began, cpu = time.perf_counter(), time.process_time()

    async def play(lease, offset):
        last = None
        for index in range(SECONDS):
            await asyncio.sleep(began + index + offset - time.perf_counter())
            last, start = chunk(index, last), time.perf_counter()
            await journal.records.commit(lease, last, latents)
            waits.append(1000 * (time.perf_counter() - start))
            await journal.records.derive(lease, index, derived)

    await asyncio.gather(*(play(lease, n / WORLDS) for n, lease in enumerate(leases)))
    rate, cpu = len(waits) / (time.perf_counter() - began), 1000 * (time.process_time() - cpu) / len(waits)
    p50, p95 = np.percentile(waits, [50, 95])
    print(
        f"\n{'PostgreSQL and S3' if options.database else 'SQLite and files'}: {rate:.1f} chunks a second, "
        f"commit p50 {p50:.1f} ms, p95 {p95:.1f} ms, {cpu:.1f} ms of this process's CPU a chunk"
    )
    for lease in leases:
        await journal.worlds.delete(lease.world)
    assert rate >= 0.95 * WORLDS


@pytest.mark.latency
@pytest.mark.timeout(1800)
async def test_a_fork_a_rewind_and_a_deletion_cost_the_same_at_any_length(journal, options):
    """Each is timed on a world that shares nothing, so that the rewind and the deletion drop what they cut off."""
    lengths, rounds = (360, 36_000), 15
    times = {(name, length): [] for name in ("fork", "rewind", "delete") for length in lengths}

    async def timed(name, length, call):
        began = time.perf_counter()
        result = await call
        times[name, length].append(1000 * (time.perf_counter() - began))
        return result

    leases = {length: await new_world(journal, 1) for length in lengths}
    for length, lease in leases.items():
        lengthen(journal, lease.world, length)
    backdoor = Backdoor(options)
    for _ in range(rounds):
        for length, lease in leases.items():
            before = {table: backdoor.rows(table) for table in (schema.worlds, schema.ranges, schema.tenants)}
            await journal.worlds.delete((await timed("fork", length, journal.worlds.fork(lease.world))).id)
            await timed("rewind", length, journal.worlds.rewind(lease, length // 2))
            await timed("delete", length, journal.worlds.delete(lease.world))
            assert sum(row.stop - row.first for row in backdoor.rows(schema.dropped)) == length + 1
            # Nothing has emptied the trash, so putting these rows back makes the world whole again.
            # The events go too, since the tenant's row counts them.
            for table in (schema.dropped, schema.events, *reversed(before)):
                backdoor.run(table.delete())
            for table, found in before.items():
                backdoor.run(table.insert().values([row._asdict() for row in found]))

    median = {key: statistics.median(values) for key, values in times.items()}
    print(f"\n{'PostgreSQL and S3' if options.database else 'SQLite and files'}, ms at 360 and 36,000 chunks:")
    for name in ("fork", "rewind", "delete"):
        print(f"{name} {median[name, 360]:.1f}, {median[name, 36_000]:.1f}")
    assert all(median[name, 36_000] <= 2 * median[name, 360] for name, _ in median)
