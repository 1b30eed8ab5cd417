"""Ranks as threads of this process, over real gloo sockets on loopback. They start far sooner than processes."""

import datetime
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from unittest import mock

import torch
import torch.distributed as dist
from triton.runtime.interpreter import InterpretedFunction

from worldloom.engine.parallel.ranks import Ranks


def on_ranks(count, work):
    """What `work(ranks)` gives on each."""
    store, interpreter, launch = dist.HashStore(), threading.Lock(), InterpretedFunction.run

    def run(rank):
        torch.set_num_threads(torch.get_num_threads() and 1)
        group, kind = dist.ProcessGroup(store, rank, count), dist.ProcessGroup.BackendType.GLOO
        gloo = dist.ProcessGroupGloo(store, rank, count, datetime.timedelta(minutes=2))
        group._register_backend(torch.device("cpu"), kind, gloo)
        ranks = Ranks(group)
        with torch.inference_mode():
            return work(ranks), ranks  # The group must outlast the others' last exchange.

    def one_at_a_time(*arguments, **named):  # Triton's interpreter keeps its state in globals.
        with interpreter:
            return launch(*arguments, **named)

    with (
        mock.patch.dict("os.environ", GLOO_SOCKET_IFNAME="lo"),
        mock.patch.object(InterpretedFunction, "run", one_at_a_time),
    ):
        pool = ThreadPoolExecutor(count)
        running = [pool.submit(run, rank) for rank in range(count)]
        pool.shutdown(wait=False)
        for rank in as_completed(running):
            rank.result()  # The first to fail, not those that wait for it.
        return [rank.result()[0] for rank in running]
