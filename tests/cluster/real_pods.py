"""The cpu profile, unchanged, on a real kubelet: `helm test`, and then a world that outlives its pods."""

import sys
from pathlib import Path

import numpy as np

from tests.cluster.chart import render
from tests.cluster.control_plane import SERVICE_RANGE, ControlPlane
from tests.cluster.isolation import ip
from tests.cluster.node import ADDRESS, start_node
from tests.cluster.stand_ins import ServiceProxy
from tests.end_to_end.servers import IMAGE
from tests.processes import Process
from worldloom.client import Client

NAMESPACE = "worlds"


class NamedServices(ServiceProxy):
    """With dnsmasq in place of the cluster's DNS."""

    def __init__(self, plane):
        super().__init__(plane)
        self._names, self._known = plane.folder / "names", ""
        self._names.mkdir()
        command = ["dnsmasq", "--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--no-hosts", "--local=/#/"]
        command += [f"--listen-address={ADDRESS}", "--bind-interfaces", f"--hostsdir={self._names}"]
        Process(command, plane.folder / "dnsmasq.log", lambda: True).launch()

    def turn(self):
        super().turn()
        names = "".join(
            f"{address} {name}.{space}.svc.cluster.local\n" for (space, name), address in self.addresses.items()
        )
        if names != self._known:
            (self._names / "services").write_text(names)
            self._known = names


def images():
    pods = [
        part["spec"].get("template", part)["spec"]
        for (kind, _), part in render("cpu").items()
        if kind in ("Deployment", "StatefulSet")
    ]
    return sorted({container["image"] for pod in pods for container in pod["containers"]})


def play_through_restarts(plane, address):
    with Client(address, reconnect_seconds=300) as client:
        world, twin = (client.create_session(IMAGE, "a meadow", mode="stepped", lossless=True) for _ in range(2))
        with client.play(twin) as stream:
            expected = stream.step("w+right-24")
        with client.play(world) as stream:
            frames = [stream.step("w+right-8")]
            plane.kubectl("delete", "pods", "-n", NAMESPACE, "-l", "app.kubernetes.io/component=denoiser", "--force")
            frames.append(stream.step("w+right-8"))
            plane.kubectl("delete", "pods", "-n", NAMESPACE, "--all")  # the stores' too
            frames.append(stream.step("w+right-8"))
    assert np.array_equal(np.concatenate(frames), expected)
    print(f"{len(expected)} frames, played across the deletion of every pod, equal an undisturbed world's")


def main(folder, cgroup):
    ip("link set lo up"), ip(f"address add {SERVICE_RANGE} dev lo")
    ip("link add pods type bridge"), ip(f"address add {ADDRESS}/24 dev pods"), ip("link set pods up")
    with ControlPlane(folder, ADDRESS) as plane, NamedServices(plane) as services:
        start_node(plane, cgroup, images())
        for name in ("one", "two"):
            (volume := folder / f"volume-{name}").mkdir()
            volume.chmod(0o777)  # fsGroup does not reach a hostPath
            plane.add_volume(volume, "ReadWriteOnce")
        plane.add_namespace(NAMESPACE)
        try:
            plane.install(NAMESPACE, "cpu", {}, "--wait", "--timeout=240s")
            print(plane.helm("test", "worldloom", "-n", NAMESPACE, "--logs"))
            statuses = [status for pod in plane.pods(NAMESPACE) for status in pod["status"]["containerStatuses"]]
            assert not any(status["restartCount"] for status in statuses)
            play_through_restarts(plane, f"{services.addresses[NAMESPACE, 'worldloom']}:50051")
        except BaseException:
            print(plane.kubectl("get", "pods,events", "-n", NAMESPACE))
            for log in Path("/var/log/pods").glob("*/*/*.log"):
                print(log, log.read_text()[-1500:], sep="\n")
            raise


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
