"""Pods need addresses that are not loopback, so their tests run in a network of their own."""

import os
import subprocess
import sys

from tests.cluster.chart import ROOT


def run_isolated(module, *arguments):
    """Its processes end with it, since it is the first of a PID namespace."""
    namespaces = ["--net", "--pid", "--mount-proc", "--fork", "--kill-child"] + ["--map-root-user"] * (
        os.geteuid() != 0
    )
    direct = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    command = ["setpriv", "--pdeathsig=KILL", "unshare", *namespaces, sys.executable, "-m", module, *arguments]
    subprocess.run(command, cwd=ROOT, env=direct, check=True)


def ip(words):
    subprocess.run(["ip", *words.split()], check=True, env={"PATH": os.environ["PATH"] + ":/usr/sbin:/sbin"})
