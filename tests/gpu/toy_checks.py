"""Checks for the runner's test. They are apart from it so that their processes need not import torch."""

import os
import time


def untimed(alone):
    start = time.monotonic()
    time.sleep(0.1)
    return {"start": start, "end": time.monotonic()}


def timed(alone):
    alone()
    return untimed(alone)


def raises(alone):
    raise ValueError("wrong\nat length")


def dies(alone):
    os._exit(1)


def hangs(alone):
    alone()
    time.sleep(600)
