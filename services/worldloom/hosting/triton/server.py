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
from worldloom.hosting.triton.tls_proxy import tls_proxy
from worldloom.stage_options import StageOptions
from worldloom.world.errors import WorldloomError

log = logging.getLogger(__name__)

REPOSITORY = Path(__file__).parent / "repository"
_LISTENING_LINE = "Started GRPCInferenceService"
_DESTROYED_QUEUE_LINE = "boost::interprocess::lock_exception"
_RETRY_SECONDS = 5.0
LISTEN_SECONDS = 10.0  # from the model's ready line. Triton takes a fraction of a second.
MAX_STALLS = 5  # in a row, before a start fails
_MAX_SOCKET_FOLDER_BYTES = 96  # of the 107 that a Unix socket's path may have
# Has Linux kill the whole process group when its standard input closes, as it does when the supervisor dies, and then
# becomes the server. PR_SET_PDEATHSIG would miss the model's process, which hangs if Triton dies within a request.
_TIED_TO_PARENT = """
import fcntl, os, sys
fcntl.fcntl(0, fcntl.F_SETOWN, -os.getpid())
fcntl.fcntl(0, fcntl.F_SETSIG, 9)
fcntl.fcntl(0, fcntl.F_SETFL, os.O_ASYNC)
os.execv(sys.argv[1], sys.argv[1:])
"""


@dataclass(frozen=True)
class Listener:
    """Where a Triton server listens, and how it authenticates its callers."""

    host: str = "127.0.0.1"
    port: int = 0  # 0 takes a free one
    tls: MutualTls | None = None
    metrics_port: int | None = None
    token: str | None = field(default_factory=tokens.stage_token, repr=False)  # that callers must send


class TritonServer:
    """Owns one stage's tritonserver process. It reads the process's output for heartbeats, and logs the rest.

    With a `private` folder, Triton listens only on a Unix socket there, and the listener's port is the TLS proxy's.
    """

    def __init__(self, stage: str, options: StageOptions, listener: Listener, private: Path | None = None) -> None:
        self.stage, self.options, self.listener = stage, options, listener
        self._host = f"[{listener.host}]" if ":" in listener.host else listener.host
        # Trying the port now reports a taken one at once, and not after the weights have loaded.
        with _listen(listener.host, listener.port) as probe:
            self.port: int = probe.getsockname()[1]
        self.address = f"{self._host}:{self.port}"
        self._own_host = f"unix:{private}/grpc" if private else self._host
        self.model_pid = 0
        self.listening = False
        self.restarts = 0
        self.sessions = 0  # at the last heartbeat
        self.last_heartbeat = 0.0
        self.process: asyncio.subprocess.Process | None = None
        self.shared_memory = f"worldloom-{uuid.uuid4().hex}"

    async def start(self) -> None:
        """Return once the server listens.

        If the model's process stands still for a second while it loads, as on a starved node, Triton gives it up
        without a word and destroys their queues. Then the process aborts, or both wait for ever. Another start helps.
        """
        for _ in range(MAX_STALLS):
            try:
                return await self._launch()
            except TimeoutError:
                log.warning("the %s stalled while it loaded, and Triton gave it up", self.stage)
                self.restarts += 1
                await self.stop()
        raise WorldloomError(f"the {self.stage} stalled each time that it loaded; give it more CPU or memory")

    async def _launch(self) -> None:
        with tempfile.TemporaryDirectory(prefix="worldloom-triton-") as scratch:
            program, environment = triton_program(Path(scratch))
            environment[LEVEL_VARIABLE] = logging.getLevelName(log.getEffectiveLevel()).lower()
            self.process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-IS", "-c", _TIED_TO_PARENT, *program, *self._arguments()),
                env=self.options.with_variables(environment),
                stdin=asyncio.subprocess.PIPE,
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

        Triton goes on calling itself ready when its model's process is dead, and that process can outlive Triton.
        """
        while True:
            watches = [asyncio.create_task(self._relay_log()), asyncio.create_task(self._until_either_dies())]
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
        metrics_port = self.listener.metrics_port
        flags: dict[str, object] = {
            "model-repository": REPOSITORY,
            "model-control-mode": "explicit",
            "load-model": self.stage,
            "backend-config": f"python,shm-region-prefix-name={self.shared_memory}",
            "grpc-address": self._own_host,
            "grpc-port": self.port,
            # Callers may run the model, but not unload it or load another.
            "grpc-restricted-protocol": f"model-repository,shared-memory,trace,logging:admin={uuid.uuid4().hex}",
            "allow-http": "false",
            "allow-metrics": str(metrics_port is not None).lower(),
            "pinned-memory-pool-byte-size": 0,
        }
        if metrics_port is not None:
            flags |= {"metrics-address": self.listener.host, "metrics-port": metrics_port}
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
        async with asyncio.timeout(None) as deadline:  # Weights may take any time to load.
            async for line in self._lines():
                recent.append(line)
                if FAILED_LINE in line:
                    raise WorldloomError(line.partition(FAILED_LINE)[2])
                if _DESTROYED_QUEUE_LINE in line:
                    raise TimeoutError(line)
                if READY_LINE in line:
                    self.model_pid = int(line.partition(READY_LINE)[2].split()[0])
                    deadline.reschedule(asyncio.get_running_loop().time() + LISTEN_SECONDS)
                else:
                    relay(self.stage, line)
                if _LISTENING_LINE in line:
                    return
        raise WorldloomError(f"Triton could not start the {self.stage}. Its last words were:\n" + "\n".join(recent))

    async def _relay_log(self) -> None:
        async for line in self._lines():
            relay(self.stage, line)

    async def _until_either_dies(self) -> None:
        """Wait until Triton or its model's process has ended.

        `process.wait()` would also wait for the output to close, which a hung model keeps open.
        """
        assert self.process is not None
        while self.process.returncode is None and _is_running(self.model_pid):
            await asyncio.sleep(0.1)


@contextlib.asynccontextmanager
async def triton_server(stage: str, options: StageOptions, listener: Listener) -> AsyncIterator[TritonServer]:
    async with contextlib.AsyncExitStack() as stack:
        # Only this user can enter the folder, so nobody gets round the proxy.
        private = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="worldloom-"))) if listener.tls else None
        if private and len(bytes(private)) > _MAX_SOCKET_FOLDER_BYTES:
            raise WorldloomError(f"the path {private} is too long for a Unix socket; set TMPDIR to a shorter one")
        server = TritonServer(stage, options, listener, private)
        context = listener.tls and listener.tls.server_context()
        stack.push_async_callback(server.stop)
        await server.start()
        if context and private:
            # Triton joins its address and its port with a colon, even if the address is a path.
            upstream = private / f"grpc:{server.port}"
            await stack.enter_async_context(tls_proxy(_listen(listener.host, server.port), context, upstream))
        supervisor = asyncio.create_task(server.supervise())
        try:
            yield server
        finally:
            supervisor.cancel()
            await asyncio.wait([supervisor])


def _is_running(pid: int) -> bool:
    """Triton does not reap its model's process, so a signal would still find a dead one."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def _listen(host: str, port: int) -> socket.socket:
    try:
        # As in gRPC, either address of all interfaces takes both IPv4 and IPv6.
        if host in ("::", "0.0.0.0") and socket.has_dualstack_ipv6():
            return socket.create_server(("::", port), family=socket.AF_INET6, dualstack_ipv6=True)
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise WorldloomError(f"cannot listen on {host}:{port}: {error.strerror}") from error
