"""A pod's servers as a cluster sees them: probes, metrics, and a stop that waits for their worlds to leave."""

import asyncio
import logging
import time
from collections.abc import Sequence

from prometheus_client.metrics_core import CounterMetricFamily, GaugeMetricFamily, Metric

from worldloom.hosting.triton.server import TritonServer
from worldloom.telemetry.admin import Admin
from worldloom.telemetry.gpus import gpu_gauges

log = logging.getLogger(__name__)

HUNG_SECONDS = 1800.0  # A stage counts as hung after this long in one request. A BI chunk can take many minutes.
# Routers hear of the stop a moment after it begins, and an encoder holds no session even while it works.
QUIET_SECONDS = 3.0


def report_on(servers: Sequence[TritonServer], admin: Admin) -> None:
    """Connect the admin port's probes and gauges to the servers. Probes need all of them, and counts are summed.

    A full or draining stage stays ready, because routers decide what it gets.
    """

    async def gauges() -> list[Metric]:
        sessions, restarts = sum(each.sessions for each in servers), sum(each.restarts for each in servers)
        return [
            GaugeMetricFamily("worldloom_stage_sessions", "Sessions whose state the stage holds.", sessions),
            CounterMetricFamily(
                "worldloom_stage_restarts", "Deaths of Triton or its model, and stalled loads.", restarts
            ),
            *await asyncio.to_thread(gpu_gauges),
        ]

    admin.ready = lambda: all(each.listening for each in servers)
    admin.alive = lambda: not any(map(_is_hung, servers))
    admin.gauges = gauges


def _is_hung(server: TritonServer) -> bool:
    return server.listening and time.monotonic() - server.last_heartbeat >= HUNG_SECONDS


async def drain(servers: Sequence[TritonServer], seconds: float) -> None:
    """Wait until no stage has held a session for QUIET_SECONDS, or at most for `seconds`."""
    began = busy = time.monotonic()
    while (now := time.monotonic()) < min(began + seconds, busy + QUIET_SECONDS):
        busy = now if any(each.sessions for each in servers) else busy
        await asyncio.sleep(0.1)
    for server in servers if seconds else ():
        log.info("the %s stops after %.1f s, holding %d sessions", server.stage, now - began, server.sessions)
