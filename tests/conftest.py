import gc
import json
import os
import signal
from pathlib import Path

import pytest

VECTORS = Path(__file__).parent / "vectors"
# The long folders start first, so that both processes end together. The browsers run beside tests that mostly wait.
FIRST = (
    *("player", "faults", "cluster", "backups", "journal", "router", "end_to_end"),
    *("stages", "living", "gpu", "ranks", "family", "pocket", "model", "abot"),
)

# With no GPU the kernels run in Triton's interpreter, which has to be chosen before anything imports triton.
if not Path("/dev/nvidiactl").exists():
    os.environ.setdefault("TRITON_INTERPRET", "1")

# A shell's background job ignores Ctrl-C, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--family", metavar="NAME|DIR", help="The --model for the stage contract and for tests/family.")


@pytest.fixture(scope="session")
def tiny_checkpoint(tmp_path_factory):
    """The synthetic checkpoint that the reference vectors belong to: base/, fast/, fast_bank/, ar/ and bi/."""
    from tests.make_checkpoint import write_checkpoint

    folder = tmp_path_factory.mktemp("checkpoint")
    write_checkpoint(json.loads((VECTORS / "manifest.json").read_text()), folder)
    return folder


@pytest.fixture(scope="session")
def abot_checkpoint(tmp_path_factory):
    """The same for ABot-World's vectors."""
    from tests.make_checkpoint import write_checkpoint

    folder = tmp_path_factory.mktemp("abot-world")
    write_checkpoint(json.loads((VECTORS / "abot-world" / "manifest.json").read_text()), folder)
    return folder


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A folder's tests share servers, so they go to one process."""
    items.sort(key=lambda item: FIRST.index(name) if (name := item.path.parent.name) in FIRST else len(FIRST))
    for item in items:
        item.add_marker(pytest.mark.xdist_group(item.path.parent.name))


def pytest_collection_finish():
    gc.freeze()  # Each full collection would walk every module that any test imports.


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and os.environ.get("CI") and not item.get_closest_marker("gpu"):
        report.outcome, report.longrepr = "failed", f"in CI only GPU tests may skip: {report.longrepr}"
    return report
