"""A stage's server as a cluster sees it: probes, metrics, and a stop that waits for its worlds to leave."""

import asyncio
import logging
import time

from prometheus_client.metrics_core import CounterMetricFamily, GaugeMetricFamily, Metric

from worldloom.hosting.triton.server import TritonServer
from worldloom.telemetry.admin import Admin
from worldloom.telemetry.gpus import gpu_gauges

log = logging.getLogger(__name__)

HUNG_SECONDS = 1800.0  # A stage counts as hung after this long in one request. A BI chunk can take many minutes.
# Routers hear of the stop a moment after it begins, and an encoder holds no session even while it works.
QUIET_SECONDS = 3.0


def report_on(server: TritonServer, admin: Admin) -> None:
    """Connect the admin port's probes and gauges to the server.

    A full or draining stage stays ready, because routers decide what it gets.
    """

    async def gauges() -> list[Metric]:
        return [
            GaugeMetricFamily("worldloom_stage_sessions", "Sessions whose state the stage holds.", server.sessions),
            CounterMetricFamily("worldloom_stage_restarts", "Deaths of Triton or its model.", server.restarts),
            *await asyncio.to_thread(gpu_gauges),
        ]

    admin.ready = lambda: server.listening
    admin.alive = lambda: not server.listening or time.monotonic() - server.last_heartbeat < HUNG_SECONDS
    admin.gauges = gauges


async def drain(server: TritonServer, seconds: float) -> None:
    """Wait until the stage has held no session for QUIET_SECONDS, or at most for `seconds`."""
    began = busy = time.monotonic()
    while (now := time.monotonic()) < min(began + seconds, busy + QUIET_SECONDS):
        busy = now if server.sessions else busy
        await asyncio.sleep(0.1)
    if seconds:
        log.info("the %s stops after %.1f s, holding %d sessions", server.stage, now - began, server.sessions)
