"""Servers that tests start, kill and start again, on loopback."""

import contextlib
import os
import random
import signal
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ESTABLISHED, LISTENING = "01", "0A"  # as in /proc/net/tcp
_given = set()
# A child's parent-death signal fires when the thread that started it ends, so one lasting thread starts them all.
_launcher = ThreadPoolExecutor(1)


def free_port():
    """Below the range of outgoing connections, so that it is still free when its server comes back."""
    while True:
        port = random.SystemRandom().randrange(12000, 22000)
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            if port not in _given:
                _given.add(port)
                return port


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def sockets_on(port, pid, state=ESTABLISHED):
    """How many sockets a process has on this port of its own."""
    inodes = set()
    with contextlib.suppress(OSError):  # The process may end at any moment, and close any descriptor.
        for descriptor in Path(f"/proc/{pid}/fd").iterdir():
            with contextlib.suppress(OSError):
                inodes.add(str(descriptor.readlink()))
    rows = (row.split() for table in Path("/proc/net").glob("tcp*") for row in table.read_text().splitlines()[1:])
    return sum(row[1].endswith(f":{port:04X}") and row[3] == state and f"socket:[{row[9]}]" in inodes for row in rows)


def descendants(ancestor):
    """Children come before grandchildren."""
    found = [ancestor]
    for pid in found:
        with contextlib.suppress(OSError):  # The process may end at any moment, and so may each of its threads.
            for children in Path(f"/proc/{pid}/task").glob("*/children"):
                with contextlib.suppress(OSError):
                    found += map(int, children.read_text().split())
    return found[1:]


def resident_bytes(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


class Process:
    """A command with its descendants. Its output goes to `log`. It ends with the test run, however that ends."""

    def __init__(self, command, log, ready, env=None, setpriv=("--pdeathsig=KILL",)):
        self.command = ["setpriv", *setpriv, *map(str, command)]
        self.log = Path(log)
        self.ready = ready
        self.env = env or {}
        self.popen = None

    def launch(self):
        with self.log.open("ab") as log:
            self.popen = _launcher.submit(
                subprocess.Popen,
                self.command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.log.parent,
                env=os.environ | self.env,
                start_new_session=True,
            ).result()
        return self

    def wait_ready(self, timeout=180):
        deadline = time.monotonic() + timeout
        while not self.ready():
            if self.popen.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise RuntimeError(f"{self.command} did not start:\n{self.log.read_text(errors='replace')[-4000:]}")
            time.sleep(0.05)
        return self

    def start(self):
        return self.launch().wait_ready()

    @property
    def running(self):
        return self.popen is not None and self.popen.poll() is None

    def pids(self):
        """The command's own first."""
        return [self.popen.pid, *descendants(self.popen.pid)] if self.running else []

    def routers(self):
        """The processes that `serve --processes` has started."""
        found = []
        for pid in self.pids():
            with contextlib.suppress(OSError):
                if b"worldloom.cli.processes.router" in Path(f"/proc/{pid}/cmdline").read_bytes():
                    found.append(pid)
        return found

    def signal_all(self, number):
        for pid in self.pids():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)

    def kill(self):
        """As when the machine loses power: nothing gets to say goodbye."""
        pids = self.pids()
        self.signal_all(signal.SIGKILL)
        if self.popen:
            self.popen.wait()
        while any(map(_alive, pids)):
            time.sleep(0.01)

    def stop(self, number=signal.SIGTERM, timeout=30):
        if self.running:
            self.signal_all(signal.SIGCONT)
            self.popen.send_signal(number)
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.popen.wait(timeout)
        self.kill()

    def cpu_seconds(self):
        """Of the command's own process, in all its threads and in the kernel."""
        fields = Path(f"/proc/{self.popen.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def resident_bytes(self):
        return sum(map(resident_bytes, self.pids()))


def _alive(pid):
    """A zombie holds no port, but its first thread turns into one before the others have let go."""
    try:
        state = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
        return state != "Z" or len(list(Path(f"/proc/{pid}/task").iterdir())) > 1
    except OSError:
        return False
