import asyncio
import time
from types import SimpleNamespace

import aiohttp
import pynvml
import pytest

from tests.processes import free_port
from worldloom.hosting.triton import lifecycle
from worldloom.journal.errors import Unavailable
from worldloom.router.fleet.autoscaling import DemandMeter
from worldloom.telemetry.admin import admin_server
from worldloom.telemetry.gpus import gpu_gauges
from worldloom.world.errors import InputError


async def get(port, path):
    async with aiohttp.ClientSession() as session, session.get(f"http://127.0.0.1:{port}/{path}") as reply:
        return reply.status, await reply.text()


async def test_a_stage_is_alive_while_it_loads_and_not_while_it_hangs():
    async def probes():
        return [(await get(port, path))[0] for path in ("healthz", "readyz")]

    server = SimpleNamespace(listening=True, last_heartbeat=time.monotonic(), sessions=2, restarts=1)
    sound = SimpleNamespace(listening=True, last_heartbeat=time.monotonic(), sessions=1, restarts=0)
    async with admin_server("127.0.0.1", port := free_port()) as admin:
        assert await probes() == [200, 503]
        lifecycle.report_on([sound, server], admin)
        assert await probes() == [200, 200]
        assert "worldloom_stage_sessions 3.0" in (await get(port, "metrics"))[1]
        server.last_heartbeat -= lifecycle.HUNG_SECONDS
        assert await probes() == [503, 200]
        server.listening = False
        assert await probes() == [200, 503]
        with pytest.raises(InputError, match="--admin-port"):
            async with admin_server("127.0.0.1", port):
                pass


async def test_a_stopping_stage_waits_for_its_sessions_but_not_for_ever(monkeypatch):
    monkeypatch.setattr(lifecycle, "QUIET_SECONDS", 0.2)
    server = SimpleNamespace(stage="denoiser", sessions=1)
    servers = [SimpleNamespace(stage="encoder", sessions=0), server]
    patient = asyncio.create_task(lifecycle.drain(servers, 600))
    await lifecycle.drain(servers, 0.5)
    assert not patient.done()
    server.sessions = 0
    await asyncio.wait_for(patient, 60)


async def test_without_the_journal_there_is_no_demand_and_not_a_demand_of_zero():
    async def away():
        raise Unavailable("away")

    journal = SimpleNamespace(fleet=SimpleNamespace(bookings=away), storage=SimpleNamespace(health=away))
    meter = DemandMeter(journal, SimpleNamespace(workers=[], pools=[]), None)
    async with admin_server("127.0.0.1", port := free_port()) as admin:
        admin.gauges, admin.demand = meter.fleet_gauges, meter.demand_document
        assert (await get(port, "demand"))[0] == 503
        text = (await get(port, "metrics"))[1]
    assert "worldloom_journal_up 0.0" in text and "worldloom_demand" not in text


def test_gpu_gauges_on_a_stand_in_for_nvml(monkeypatch):
    def use(card):
        if card:  # as under MIG
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)
        return pynvml.c_nvmlUtilization_t(gpu=75)

    answers = {
        "nvmlInit": lambda: None,
        "nvmlShutdown": lambda: None,
        "nvmlDeviceGetCount": lambda: 2,
        "nvmlDeviceGetHandleByIndex": int,
        "nvmlDeviceGetUUID": "GPU-{}".format,
        "nvmlDeviceGetName": lambda card: "NVIDIA H20",
        "nvmlDeviceGetMemoryInfo": lambda card: pynvml.c_nvmlMemory_t(total=96, used=10 + card),
        "nvmlDeviceGetUtilizationRates": use,
    }
    for name, answer in answers.items():
        monkeypatch.setattr(pynvml, name, answer)
    values = [{sample.labels["gpu"]: sample.value for sample in gauge.samples} for gauge in gpu_gauges()]
    assert values == [{"GPU-0": 10, "GPU-1": 11}, {"GPU-0": 96, "GPU-1": 96}, {"GPU-0": 0.75}]
