"""What only the Triton host has: processes that die, their output, and who may call them."""

import asyncio
import contextlib
import json
import logging
import os
import signal
import tracemalloc
from pathlib import Path

import grpc
import pytest
import trustme
from click.testing import CliRunner
from tritonclient.grpc import service_pb2, service_pb2_grpc

from tests.faults.deployment import Stage, until
from tests.processes import _alive, descendants, resident_bytes
from worldloom.cli.main import main
from worldloom.contract import messages as m
from worldloom.contract.errors import Code, StageError
from worldloom.contract.worker import ask, tell
from worldloom.hosting.triton.client import triton_worker
from worldloom.hosting.triton.output import relay
from worldloom.hosting.triton.server import Listener, TritonServer, triton_server
from worldloom.hosting.triton.tls import MutualTls
from worldloom.stage_options import StageOptions
from worldloom.telemetry.logs import JsonFormatter
from worldloom.world.errors import InputError, WorldloomError


@pytest.fixture
def options(tiny_checkpoint):
    return StageOptions(model=str(tiny_checkpoint), backend="torch", state_ttl=2)


def identity(folder, name, issuer, trusted):
    paths = [folder / f"{name}.{part}" for part in ("crt", "key", "ca")]
    leaf = issuer.issue_cert(name)
    for pem, path in zip((leaf.cert_chain_pems[0], leaf.private_key_pem, trusted.cert_pem), paths, strict=True):
        pem.write_to_path(path)
    return MutualTls(*paths, name="stage.test")


async def until_empty(worker):
    while True:
        with contextlib.suppress(StageError, TimeoutError):
            if not (await asyncio.wait_for(ask(worker, m.KeepAlive(), m.Status), 2)).sessions:
                return
        await asyncio.sleep(0.1)


async def test_a_dead_model_process_is_replaced_and_silent_sessions_expire(options):
    async with (
        triton_server("denoiser", options, Listener()) as server,
        triton_worker("denoiser", server.address) as worker,
    ):
        model = (await ask(worker, m.Describe(), m.Description)).model
        opening, dead = m.OpenDenoiser("world", 1, model.settings({"height": 64, "width": 64})), server.model_pid
        os.kill(dead, signal.SIGSTOP)
        call = asyncio.create_task(tell(worker, opening))
        await asyncio.sleep(0.1)
        os.kill(dead, signal.SIGKILL)
        with pytest.raises(StageError) as caught:
            await call
        assert caught.value.reason == Code.UNAVAILABLE
        await until_empty(worker)
        assert server.model_pid != dead

        await tell(worker, opening)
        await until_empty(worker)
        async with grpc.aio.insecure_channel(server.address) as channel:
            with pytest.raises(grpc.aio.AioRpcError, match="restricted"):
                unload = service_pb2.RepositoryModelUnloadRequest(model_name="denoiser")
                await service_pb2_grpc.GRPCInferenceServiceStub(channel).RepositoryModelUnload(unload)
        assert not list(Path("/dev/shm").glob(f"{server.shared_memory}*"))


async def stall_the_model(server, caplog, words):
    """Once the words are logged and it has begun to import, stop the model until Triton gives it up. Gives its id."""

    def model():
        with contextlib.suppress(OSError):
            for pid in descendants(server.process.pid) if server.process else ():
                if words in caplog.text and "numpy" in Path(f"/proc/{pid}/maps").read_text():
                    return pid
        return None

    pid = await until(model, 60, pause=0.01)
    os.kill(pid, signal.SIGSTOP)
    await asyncio.sleep(2.5)
    os.kill(pid, signal.SIGCONT)
    return pid


@pytest.mark.parametrize(
    "words", [pytest.param("", marks=pytest.mark.soak), "falling back from TensorRT"], ids=["imports", "loads"]
)
async def test_a_model_that_stalls_at_its_start_is_started_again(words, monkeypatch, caplog):
    monkeypatch.setattr("worldloom.hosting.triton.server.LISTEN_SECONDS", 3)
    server = TritonServer("denoiser", StageOptions(backend="tensorrt"), Listener())
    try:
        _, stalled = await asyncio.wait_for(asyncio.gather(server.start(), stall_the_model(server, caplog, words)), 90)
        assert server.restarts >= 1 and not _alive(stalled)
        async with triton_worker("denoiser", server.address) as worker:
            assert await ask(worker, m.Describe(), m.Description)
    finally:
        await server.stop()


async def test_a_model_that_always_stalls_fails_the_start(monkeypatch):
    monkeypatch.setattr("worldloom.hosting.triton.server.LISTEN_SECONDS", -1)
    monkeypatch.setattr("worldloom.hosting.triton.server.MAX_STALLS", 1)
    with pytest.raises(WorldloomError, match="the encoder stalled each time that it loaded"):
        async with triton_server("encoder", StageOptions(warm_up=False), Listener()):
            pass


async def test_a_hung_model_outlives_neither_triton_nor_the_stage(tmp_path):
    """A model hangs for good if Triton dies while it waits for Triton's answer. Stopping it stands for that."""
    stage = Stage(tmp_path, "encoder", "--no-warm-up").start()
    try:
        await until(lambda: "listening on" in stage.log.read_text())
        for victim in (1, 0):  # Triton, and then its supervisor
            pids = stage.wait_ready(60).pids()
            os.kill(pids[2], signal.SIGSTOP)
            os.kill(pids[victim], signal.SIGKILL)
            await until(lambda doomed=pids[victim:]: not any(map(_alive, doomed)), 30)
    finally:
        stage.kill()


def test_a_users_bashrc_does_not_reach_the_model(tmp_path):
    (tmp_path / ".bashrc").write_text("export WORLDLOOM_MODEL=absent\n")
    stage = Stage(tmp_path, "encoder", "--no-warm-up")
    stage.env = {"HOME": str(tmp_path), "SHLVL": "0"}
    try:
        assert stage.start().running
    finally:
        stage.kill()


async def test_mutual_tls_admits_only_its_own_authority(options, tmp_path):
    ours, theirs = trustme.CA(), trustme.CA()
    async with triton_server("denoiser", options, Listener(tls=identity(tmp_path, "stage.test", ours, ours))) as server:
        async with triton_worker("denoiser", server.address, identity(tmp_path, "router.test", ours, ours)) as worker:
            assert (await ask(worker, m.KeepAlive(), m.Status)).sessions == ()
        for tls in (None, identity(tmp_path, "stranger.test", theirs, ours)):
            async with triton_worker("denoiser", server.address, tls) as worker:
                with pytest.raises(StageError, match="did not answer"):
                    await tell(worker, m.KeepAlive())


async def test_a_stage_with_a_token_serves_only_those_who_have_it(options, monkeypatch, caplog):
    token = "ab:c=d,e/f+" * 4  # Triton's flag is divided by some of these.
    caplog.set_level(logging.DEBUG, "worldloom")
    monkeypatch.setenv("WORLDLOOM_STAGE_TOKEN", f"{token}\n")
    async with (
        triton_server("denoiser", options, Listener()) as server,
        triton_worker("denoiser", server.address) as router,
    ):
        model = (await ask(router, m.Describe(), m.Description)).model
        opening = m.OpenDenoiser("world", 1, model.settings({"height": 64, "width": 64}))
        for other in (token[:-1], token + "x", None):
            monkeypatch.setenv("WORLDLOOM_STAGE_TOKEN", other) if other else monkeypatch.delenv("WORLDLOOM_STAGE_TOKEN")
            async with triton_worker("denoiser", server.address) as stranger:
                for _ in range(20):
                    with pytest.raises(StageError, match="only callers that have its WORLDLOOM_STAGE_TOKEN"):
                        await tell(stranger, opening)
        async with grpc.aio.insecure_channel(server.address) as channel:
            stub = service_pb2_grpc.GRPCInferenceServiceStub(channel)
            for method in ("ModelInfer", "ModelConfig", "ModelStatistics", "ServerMetadata", "RepositoryIndex"):
                with pytest.raises(grpc.aio.AioRpcError, match="restricted"):
                    await getattr(stub, method)(getattr(service_pb2, f"{method}Request")())
        assert (await ask(router, m.KeepAlive(), m.Status)).sessions == () and not server.restarts
    assert token not in caplog.text


@pytest.mark.parametrize("token", ["", " \n", "short", "two words" * 8, "é" * 40])
def test_a_blank_or_weak_token_is_refused(token):
    result = CliRunner().invoke(main, ["stage", "denoiser"], env={"WORLDLOOM_STAGE_TOKEN": token})
    assert result.exit_code == 1 and "WORLDLOOM_STAGE_TOKEN must be" in result.output


async def test_what_a_stage_logs_while_it_loads_is_shown_at_its_own_level(monkeypatch, caplog):
    caplog.set_level(logging.INFO, "worldloom")
    monkeypatch.setenv("WORLDLOOM_LOG_FORMAT", "json")
    async with triton_server("denoiser", StageOptions(backend="tensorrt", warm_up=False), Listener()):
        told = [(record.levelname, json.loads(JsonFormatter().format(record))) for record in caplog.records]
    for words, level in (("falling back from TensorRT", "WARNING"), ("the denoiser uses", "INFO")):
        assert {shown for shown, line in told if words in line["message"]} == {level}
    assert [line for _, line in told if line["logger"].startswith("worldloom.hosting.triton")] == []


@pytest.mark.parametrize(
    ("line", "level", "message"),
    [
        ("INFO worldloom.model: a choice", "INFO", "worldloom.model: a choice"),
        ("ERROR denoiser rank 1: it could not start", "ERROR", "denoiser rank 1: it could not start"),
        ("x.py:3: UserWarning: the driver is too old", "WARNING", None),
        ('E0102 03:04:05.6 7 server.cc:8] "no memory"', "WARNING", None),
        ('I0102 03:04:05.6 7 server.cc:8] "loading"', "DEBUG", None),
    ],
)
def test_a_line_of_text_is_relayed_at_its_level(line, level, message, caplog):
    caplog.set_level(logging.DEBUG, "worldloom")
    relay("denoiser", line)
    assert [(record.levelname, record.message) for record in caplog.records] == [
        (level, f"denoiser: {message or line}")
    ]


def test_a_key_of_another_certificate_is_refused(tmp_path):
    authority = trustme.CA()
    first, second = (identity(tmp_path, name, authority, authority) for name in ("first.test", "second.test"))
    with pytest.raises(InputError, match="not a PEM certificate and its unencrypted key"):
        MutualTls(first.cert, second.key, first.ca)


async def test_a_failed_start_gives_the_stages_own_reason(tmp_path):
    with pytest.raises(WorldloomError, match=r"^there is no model '.*absent'; --model takes"):
        async with triton_server("denoiser", StageOptions(model=str(tmp_path / "absent")), Listener()):
            pass


def test_a_stage_listens_beyond_loopback_only_when_told():
    result = CliRunner().invoke(main, ["stage", "denoiser", "--host", "192.0.2.1"])
    assert result.exit_code == 1 and "--allow-unauthenticated" in result.output
    result = CliRunner().invoke(
        main, ["stage", "denoiser", "--host", "192.0.2.1"], env={"WORLDLOOM_STAGE_TOKEN": "x" * 32}
    )
    assert (
        "cannot listen on 192.0.2.1" in result.output
    )  # It was let through, to an address that is not this machine's.


async def test_requests_share_one_stream_and_an_abandoned_one_leaves_no_reply_behind(options):
    async with (
        triton_server("denoiser", options, Listener()) as server,
        triton_worker("denoiser", server.address) as worker,
    ):
        await ask(worker, m.Describe(), m.Description)
        stream = worker._idle
        with pytest.raises(StageError) as refusal:
            await tell(worker, m.Generate("nobody", 1, 0, ()))
        await ask(worker, m.KeepAlive(), m.Status)
        assert refusal.value.reason is Code.NO_STATE and worker._idle is stream

        async with contextlib.aclosing(worker.call(m.Describe())) as replies:
            await anext(replies)
        await asyncio.gather(ask(worker, m.KeepAlive(), m.Status), ask(worker, m.Describe(), m.Description))


@pytest.mark.soak
@pytest.mark.timeout(900)
async def test_a_lasting_stream_makes_triton_no_larger(options, request):
    """The client is measured by its allocations, since this process's size also follows what earlier tests left."""

    async def mib_after(requests):
        for _ in range(requests):
            await ask(worker, m.KeepAlive(("world",) * 100), m.Status)
        sizes = resident_bytes(server.process.pid), resident_bytes(server.model_pid), tracemalloc.get_traced_memory()[0]
        return [round(size / 2**20, 1) for size in sizes]

    async with (
        triton_server("denoiser", options, Listener()) as server,
        triton_worker("denoiser", server.address) as worker,
    ):
        tracemalloc.start()
        request.addfinalizer(tracemalloc.stop)
        before, after = await mib_after(5000), await mib_after(50_000)
    print(f"\nMiB of Triton, its model and the client, around 50,000 requests on one stream: {before}, {after}")
    assert sum(after) < sum(before) + 5
