"""Under Locust's players, an HPA takes real denoisers from 1 to 3 to 1, and then everything is restarted."""

import json
import signal
import sys
from collections import defaultdict
from pathlib import Path

from tests.cluster.chart import CHART, SITE
from tests.cluster.control_plane import SERVICE_RANGE, ControlPlane
from tests.cluster.isolation import ip
from tests.cluster.monitoring import Collector, Prometheus, start_adapter
from tests.cluster.stand_ins import POD_RANGE, Kubelet, ServiceProxy
from tests.end_to_end.servers import wait_until
from tests.processes import Process
from worldloom.client import Client

NAMESPACE = "worlds"
PATIENCE = 240
VALUES = {
    "builtInStores": {"enabled": False},
    "database": SITE["database"],
    "objectStore": SITE["objectStore"],
    "decoder": {"slots": 4},
    "denoiserPools": {"main": {"slots": 1, "autoscaling": {"enabled": True, "maxReplicas": 5, "spareSlots": 0}}},
    "autoscaler": {"behavior": {"scaleDown": {"stabilizationWindowSeconds": 4}}},
    "router": {"settings": {"stage-timeout": 30}},  # the test's machine is busy
}


class Players(Process):
    def __init__(self, folder, name, address, count):
        (folder / "slo.toml").write_text("errors = 0")
        self.report = folder / name / "steady.json"
        command = [sys.executable, "-m", "worldloom_loadtest", "run", "steady", "--slo", "slo.toml", "--out", name]
        command += ["--server", address, "--players", count, "--seconds", 1000, "--visit-seconds", 2000]
        super().__init__(command, folder / f"{name}.log", lambda: True)
        self.launch()

    def finish(self):
        self.stop(signal.SIGTERM)
        report = json.loads(self.report.read_text())
        assert not report["errors"] and report["figures"]["key_presses"], report
        return report["events"]


def scale_and_restart(plane, address):
    def until(condition):
        return wait_until(condition, PATIENCE)

    def denoisers():
        return {pod["metadata"]["name"] for pod in plane.pods(NAMESPACE, "denoiser")}

    def busy():
        return {w.name.removeprefix("workers/") for w in client.list_workers() if w.stage == "denoiser" and w.sessions}

    with Client(address) as client:
        assert len(denoisers()) == 1
        early = Players(plane.folder, "early", address, 2)
        older = until(lambda: len(found := busy()) == 2 and found)
        late = Players(plane.folder, "late", address, 1)
        until(lambda: len(busy()) == 3)
        assert len(denoisers()) == 3, "two routers report the demand, and it must count once"
        newest = denoisers() - older
        assert early.finish()["worlds"] == 2
        # Left to itself, Kubernetes would stop the newest pod.
        assert until(lambda: len(left := denoisers()) == 1 and left) == newest == busy()

        (world,) = client.list_sessions()
        before = {pod["metadata"]["name"] for pod in plane.pods(NAMESPACE) if pod["status"]["phase"] == "Running"}
        plane.kubectl("rollout", "restart", "deployment", "-n", NAMESPACE)
        until(lambda: not before & {pod["metadata"]["name"] for pod in plane.pods(NAMESPACE)})
        chunks = client.get_session(world).chunk_count
        until(lambda: client.get_session(world).chunk_count >= chunks + 3)
        events = late.finish()
        assert events["worlds"] == 1 and events["reconnects"] and events["told queued"], events
        assert "told recovering" not in events, "a world's workers must not go before it has moved"


def check_dashboard(prometheus):
    assert prometheus.query('max(max_over_time(worldloom_demand_workers{stage="denoiser"}[1h]))') == [3]
    for panel in json.loads((CHART / "files" / "dashboard.json").read_text())["panels"]:
        for target in panel["targets"]:
            query = target["expr"].replace("$namespace", NAMESPACE).replace("$release", "worldloom")
            found = prometheus.query(query.replace("$__rate_interval", "1h").removesuffix(" > 0"))
            assert found or "gpu" in query, query


def check_traces_and_logs(collector, kubelet):
    traces = defaultdict(set)
    for service, span in collector.spans:
        traces[span.trace_id.hex()].add(f"{service.removeprefix('worldloom-')} {span.name}")
    whole = {"router chunk", "router commit", "denoiser Generate", "decoder Decode", "denoiser Remember"}
    chunks = [names for names in traces.values() if "router chunk" in names]
    assert len(chunks) > 30 and sum(whole <= names for names in chunks) > 0.8 * len(chunks)

    logs = [process.log.read_text() for process in kubelet.processes.values()]
    lines = [json.loads(line) for log in logs for line in log.splitlines()]
    assert any("session" in line and line.get("trace_id") in traces for line in lines)
    assert not [line for line in lines if line["level"] == "error"]
    assert "meadow" not in "".join(logs) + str(collector.spans)


def main(folder, colocate):
    for words in ("link set lo up", f"address add {POD_RANGE} dev lo", f"address add {SERVICE_RANGE} dev lo"):
        ip(words)
    with ControlPlane(folder) as plane:
        collector, prometheus = Collector(), Prometheus(plane, NAMESPACE).start()
        plane.add_node("node")
        plane.add_namespace(NAMESPACE)
        start_adapter(plane, prometheus)
        with Kubelet(plane, NAMESPACE) as kubelet, ServiceProxy(plane) as proxy:
            pools = {"main": VALUES["denoiserPools"]["main"] | {"colocate": colocate}}
            plane.install(NAMESPACE, "cpu", VALUES | {"tracing": {"endpoint": collector.url}, "denoiserPools": pools})
            plane.kubectl("rollout", "status", "deployment", "-n", NAMESPACE, f"--timeout={PATIENCE}s")
            scale_and_restart(plane, f"{proxy.addresses[NAMESPACE, 'worldloom']}:50051")
        check_dashboard(prometheus)
        prometheus.kill()
        check_traces_and_logs(collector, kubelet)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
