import os
import shutil
import sys

import pytest

from tests.cluster.isolation import run_isolated
from tests.cluster.node import NEEDS, own_cgroup
from tests.stores import program


@pytest.mark.soak
@pytest.mark.timeout(900)
@pytest.mark.parametrize("colocate", [(), ("encoder", "decoder")], ids=["apart", "colocated"])
def test_scaling_and_a_rolling_restart_under_load_lose_nothing(tmp_path, colocate):
    program("prometheus")
    run_isolated("tests.cluster.scaling", tmp_path, *colocate)


@pytest.mark.kubelet
@pytest.mark.timeout(1200)
def test_the_cpu_profile_plays_on_a_real_kubelet(tmp_path):
    assert os.geteuid() == 0, "a kubelet needs root"
    assert all(map(shutil.which, ("containerd", "runc", "dnsmasq", "busybox"))), f"first run: {NEEDS}"
    assert not sys.prefix.startswith("/tmp/"), "pods mount their own /tmp, so move the checkout out of it"
    with own_cgroup() as cgroup:
        run_isolated("tests.cluster.real_pods", tmp_path, cgroup)
