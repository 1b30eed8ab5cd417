"""Prints what a commit costs at WorldPlay2's size."""

import asyncio
import os
import time

import numpy as np
import pytest

from tests.journal.samples import chunk, new_world
from worldloom.contract.messages import Tensor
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
