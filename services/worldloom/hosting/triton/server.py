"""Running one stage's Triton server, and starting it again when it or its model's process dies."""

import asyncio
import collections
import contextlib
import logging
import os
import signal
import socket
import sys
import tempfile
import time
import uuid
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from pathlib import Path

from worldloom.hosting.triton import tokens
from worldloom.hosting.triton.envelope import FAILED_LINE, HEARTBEAT_LINE, LEVEL_VARIABLE, READY_LINE
from worldloom.hosting.triton.output import relay
from worldloom.hosting.triton.program import triton_program
from worldloom.hosting.triton.tls import MutualTls
from worldloom.stage_options import StageOptions
from worldloom.world.errors import WorldloomError

log = logging.getLogger(__name__)

REPOSITORY = Path(__file__).parent / "repository"
_LISTENING_LINE = "Started GRPCInferenceService"
_RETRY_SECONDS = 5.0
# Asks Linux to kill the process when its parent dies (PR_SET_PDEATHSIG), then becomes the server.
_TIED_TO_PARENT = "import ctypes, os, sys; ctypes.CDLL(None).prctl(1, 9); os.execv(sys.argv[1], sys.argv[1:])"


@dataclass(frozen=True)
class Listener:
    """Where a Triton server listens, and how it authenticates its callers."""

    host: str = "127.0.0.1"
    port: int = 0  # 0 takes a free one
    tls: MutualTls | None = None
    metrics_port: int | None = None
    token: str | None = field(default_factory=tokens.stage_token, repr=False)  # that callers must send


class TritonServer:
    """Owns one stage's tritonserver process. It reads the process's output for heartbeats, and logs the rest."""

    def __init__(self, stage: str, options: StageOptions, listener: Listener) -> None:
        self.stage, self.options, self.listener = stage, options, listener
        self._host = f"[{listener.host}]" if ":" in listener.host else listener.host
        self._port = _claim_port(listener)
        self.address = f"{self._host}:{self._port}"
        self.model_pid = 0
        self.listening = False
        self.restarts = 0
        self.sessions = 0  # at the last heartbeat
        self.last_heartbeat = 0.0
        self.process: asyncio.subprocess.Process | None = None
        self.shared_memory = f"worldloom-{uuid.uuid4().hex}"

    async def start(self) -> None:
        with tempfile.TemporaryDirectory(prefix="worldloom-triton-") as scratch:
            program, environment = triton_program(Path(scratch))
            environment[LEVEL_VARIABLE] = logging.getLevelName(log.getEffectiveLevel()).lower()
            self.process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-IS", "-c", _TIED_TO_PARENT, *program, *self._arguments()),
                env=self.options.with_variables(environment),
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.STDOUT,
                start_new_session=True,  # Ctrl-C reaches only its supervisor, which stops things in order.
                limit=2**24,
            )
            try:
                await self._until_listening()
                self.listening, self.last_heartbeat = True, time.monotonic()
            finally:
                # Both processes have the shared memory open by now, and a killed one would leave its file behind.
                for region in Path("/dev/shm").glob(f"{self.shared_memory}*"):
                    region.unlink(missing_ok=True)

    async def supervise(self) -> None:
        """Restart the server whenever it dies, until cancelled.

        Triton goes on calling itself ready when its model's process is dead, so this watches that process too.
        """
        while True:
            watches = [asyncio.create_task(self._relay_log()), asyncio.create_task(self._until_model_dies())]
            try:
                await asyncio.wait(watches, return_when=asyncio.FIRST_COMPLETED)
            finally:
                for watch in watches:
                    watch.cancel()
                await asyncio.wait(watches)
            log.warning("the %s at %s died; starting it again", self.stage, self.address)
            self.restarts += 1
            await self._restart()

    async def stop(self) -> None:
        """Kill the server without warning. A stage holds only caches, so nothing is lost."""
        self.listening, self.sessions = False, 0
        if self.process is not None:
            process, self.process = self.process, None
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.communicate()

    async def _restart(self) -> None:
        while True:
            await self.stop()
            try:
                return await self.start()
            except WorldloomError as error:
                log.error("%s", error)
            await asyncio.sleep(_RETRY_SECONDS)

    def _arguments(self) -> list[str]:
        tls, metrics_port = self.listener.tls, self.listener.metrics_port
        flags: dict[str, object] = {
            "model-repository": REPOSITORY,
            "model-control-mode": "explicit",
            "load-model": self.stage,
            "backend-config": f"python,shm-region-prefix-name={self.shared_memory}",
            "grpc-address": self._host,
            "grpc-port": self._port,
            # Callers may run the model, but not unload it or load another.
            "grpc-restricted-protocol": f"model-repository,shared-memory,trace,logging:admin={uuid.uuid4().hex}",
            "allow-http": "false",
            "allow-metrics": str(metrics_port is not None).lower(),
            "pinned-memory-pool-byte-size": 0,
        }
        if metrics_port is not None:
            flags |= {"metrics-address": self.listener.host, "metrics-port": metrics_port}
        if tls is not None:
            flags |= {"grpc-use-ssl-mutual": "true", "grpc-root-cert": tls.ca}
            flags |= {"grpc-server-cert": tls.cert, "grpc-server-key": tls.key}
        arguments = ["--disable-auto-complete-config", *(f"--{name}={value}" for name, value in flags.items())]
        if self.listener.token:
            arguments.append(f"--grpc-restricted-protocol={tokens.PROTOCOLS}:{tokens.KEY}={self.listener.token}")
        return arguments

    async def _lines(self) -> AsyncIterator[str]:
        """Yield the lines of the server's output, less the heartbeats, which are recorded."""
        assert self.process is not None and self.process.stdout is not None
        async for line in self.process.stdout:
            text, marker, sessions = line.decode(errors="replace").rstrip().partition(HEARTBEAT_LINE)
            if marker and sessions.isdecimal():
                self.sessions, self.last_heartbeat = int(sessions), time.monotonic()
            if text:
                yield text

    async def _until_listening(self) -> None:
        recent: collections.deque[str] = collections.deque(maxlen=25)
        async for line in self._lines():
            recent.append(line)
            if FAILED_LINE in line:
                raise WorldloomError(line.partition(FAILED_LINE)[2])
            if READY_LINE in line:
                self.model_pid = int(line.partition(READY_LINE)[2].split()[0])
            else:
                relay(self.stage, line)
            if _LISTENING_LINE in line:
                return
        raise WorldloomError(f"Triton could not start the {self.stage}. Its last words were:\n" + "\n".join(recent))

    async def _relay_log(self) -> None:
        async for line in self._lines():
            relay(self.stage, line)

    async def _until_model_dies(self) -> None:
        """Wait until the model's process is gone or a zombie.

        Triton does not reap it, so signals would still find it.
        """
        with contextlib.suppress(OSError):
            while Path(f"/proc/{self.model_pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z":
                await asyncio.sleep(0.1)


@contextlib.asynccontextmanager
async def triton_server(stage: str, options: StageOptions, listener: Listener) -> AsyncIterator[TritonServer]:
    server = TritonServer(stage, options, listener)
    try:
        await server.start()
        supervisor = asyncio.create_task(server.supervise())
        try:
            yield server
        finally:
            supervisor.cancel()
            await asyncio.wait([supervisor])
    finally:
        await server.stop()


def _claim_port(listener: Listener) -> int:
    """Return the port to use. Trying it now reports a taken port at once, and not after the weights have loaded."""
    family = socket.AF_INET6 if ":" in listener.host else socket.AF_INET
    try:
        with socket.create_server((listener.host, listener.port), family=family) as probe:
            return probe.getsockname()[1]
    except OSError as error:
        raise WorldloomError(f"cannot listen on {listener.host}:{listener.port}: {error.strerror}") from error
