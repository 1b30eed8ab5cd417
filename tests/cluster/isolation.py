"""Pods need addresses that are not loopback, so their tests run in a network of their own."""

import os
import subprocess
import sys

import pytest

from tests.cluster.chart import ROOT
from tests.stores import program


def run_isolated(module, *arguments):
    """Its processes end with it, since it is the first of a PID namespace."""
    namespaces = ["--net", "--pid", "--mount-proc", "--fork", "--kill-child"] + ["--map-root-user"] * (
        os.geteuid() != 0
    )
    program("ip"), program("kube-apiserver")
    if refusal := subprocess.run(["unshare", *namespaces, "true"], capture_output=True, text=True).stderr:
        pytest.skip(refusal)
    direct = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    command = ["setpriv", "--pdeathsig=KILL", "unshare", *namespaces, sys.executable, "-m", module, *arguments]
    subprocess.run(command, cwd=ROOT, env=direct, check=True)


def ip(words):
    subprocess.run([program("ip"), *words.split()], check=True)
