"""Gives freed memory back to the system."""

import contextlib
import ctypes


def trim_heap() -> None:
    """glibc keeps what a thread has freed for that thread, so each would come to hold a large job's memory."""
    with contextlib.suppress(AttributeError):
        ctypes.CDLL(None).malloc_trim(0)
