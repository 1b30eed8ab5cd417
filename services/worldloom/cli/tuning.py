"""Settings of the whole process, for a router that plays dozens of worlds."""

import contextlib
import ctypes
import gc
import sys

SWITCH_SECONDS = 0.0003
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def tune_process() -> None:
    """Call once everything is loaded."""
    # A transaction gives up the interpreter at each statement, and would wait Python's usual 5 ms to get it back.
    sys.setswitchinterval(SWITCH_SECONDS)
    # A full collection would walk every imported module, and stop all worlds for a tenth of a second.
    gc.freeze()
    # glibc would hand each tensor's pages back to the kernel, and fault them in again for the next.
    with contextlib.suppress(AttributeError):
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 16 * 2**20)
        mallopt(_M_TRIM_THRESHOLD, 64 * 2**20)
