"""A real containerd and kubelet. Only ever start them in network, mount and PID namespaces of their own."""

import contextlib
import hashlib
import io
import json
import os
import secrets
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

from tests.cluster.chart import ROOT
from tests.processes import Process
from tests.stores import program

ADDRESS = "10.244.0.1"
SOCKET = "/run/containerd/containerd.sock"
NEEDS = "apt-get install containerd runc containernetworking-plugins dnsmasq-base busybox-static"
# The kubelet would set these for the whole machine. It finds them set, in files laid over the real ones.
SYSCTLS = {"kernel/panic": 10, "kernel/panic_on_oops": 1, "vm/overcommit_memory": 1, "vm/panic_on_oom": 0}
SYSCTLS |= {"kernel/keys/root_maxkeys": 1_000_000, "kernel/keys/root_maxbytes": 25_000_000}


def run(*words):
    return subprocess.run(list(map(str, words)), check=True, stdout=subprocess.PIPE).stdout


@contextlib.contextmanager
def own_cgroup():
    """Gives its name. Leave the block only once the node's processes have ended."""
    root, name = Path("/sys/fs/cgroup"), f"worldloom-test-{secrets.token_hex(4)}"
    tops = [root] if (root / "cgroup.controllers").exists() else {path.resolve() for path in root.iterdir()}
    try:
        for top in tops:
            (top / name).mkdir()
            for setting in ("cpuset.cpus", "cpuset.mems"):
                if top != root and (top / setting).exists():
                    (top / name / setting).write_text((top / setting).read_text())
        yield name
    finally:
        for top in tops:
            for folder, _, _ in os.walk(top / name, topdown=False):
                Path(folder).rmdir()


def start_node(plane, cgroup, images):
    assert os.getpid() == 1, "this changes mounts and networks, so it needs namespaces of its own"
    folder = plane.folder
    run("mount", "--make-rshared", "/")
    for path in ("/run", "/var/lib", "/var/log"):
        run("mount", "-t", "tmpfs", "tmpfs", path)
    for name, value in SYSCTLS.items():
        (cover := folder / name.replace("/", "-")).write_text(f"{value}\n")
        run("mount", "--bind", cover, f"/proc/sys/{name}")
    _start_containerd(folder, images)
    config = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": f"unix://{SOCKET}",
        "cgroupDriver": "cgroupfs",
        "cgroupRoot": f"/{cgroup}",
        "oomScoreAdj": 0,
        "makeIPTablesUtilChains": False,
        "failSwapOn": False,
        "clusterDNS": [ADDRESS],
        "clusterDomain": "cluster.local",
        "resolvConf": "",
        "volumePluginDir": "/var/lib/volume-plugins",
        "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
        "authorization": {"mode": "AlwaysAllow"},
    }
    (folder / "kubelet.json").write_text(json.dumps(config))
    command = [program("kubelet"), "--config=kubelet.json", "--kubeconfig", plane.kubeconfig]
    command += ["--hostname-override=node", f"--node-ip={ADDRESS}"]
    Process(command, folder / "kubelet.log", lambda: plane.call("GET", "/api/v1/nodes")["items"]).start()
    plane.call("PATCH", "/api/v1/nodes/node", {"spec": {"taints": []}})


def _start_containerd(folder, images):
    """No image can be built or pulled here. So each is almost empty, and the machine's programs are mounted into it."""
    spec, weed = json.loads(run("ctr", "oci", "spec")), program("weed")
    for path in sorted({"/usr", sys.base_prefix, sys.prefix, str(ROOT), str(weed.parents[1])}):
        spec["mounts"].append({"destination": path, "source": path, "type": "bind", "options": ["rbind", "ro"]})
    (folder / "spec.json").write_text(json.dumps(spec))
    ipam = {"type": "host-local", "subnet": "10.244.0.0/24", "routes": [{"dst": "0.0.0.0/0"}]}
    bridge = {
        "cniVersion": "0.4.0",
        "name": "pods",
        "type": "bridge",
        "bridge": "pods",
        "isGateway": True,
        "ipam": ipam,
    }
    (folder / "cni").mkdir()
    (folder / "cni" / "pods.conf").write_text(json.dumps(bridge))
    (folder / "containerd.toml").write_text(f"""version = 2
        disabled_plugins = ["io.containerd.internal.v1.opt"]
        [plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = "pause:1"
        restrict_oom_score_adj = true
        disable_apparmor = true
        cni = {{bin_dir = "/usr/lib/cni", conf_dir = "{folder}/cni"}}
        [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
        runtime_type = "io.containerd.runc.v2"
        base_runtime_spec = "{folder}/spec.json"
    """)
    Process(["containerd", "--config", "containerd.toml"], folder / "containerd.log", Path(SOCKET).exists).start()
    path = os.pathsep.join(map(str, (Path(sys.executable).parent, program("postgres").parent, weed.parent, "/usr/bin")))
    config = {"Env": [f"PATH={path}", "HOME=/tmp"], "Cmd": ["/busybox", "sleep", "1000000"]}
    (folder / "images.tar").write_bytes(_image(["pause:1", *images], config))
    run("ctr", "-n", "k8s.io", "images", "import", folder / "images.tar")


def _image(names, config):
    users = b"root:x:0:0::/:\npostgres:x:999:999::/tmp:\nworldloom:x:10001:10001::/tmp:\n"
    files = {"busybox": Path(shutil.which("busybox")).read_bytes(), "etc/passwd": users}
    layer = _tar(files | {name: f"usr/{name}" for name in ("bin", "lib", "lib64")})
    rootfs = {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]}
    description = {"architecture": "amd64", "os": "linux", "config": config, "rootfs": rootfs}
    manifest = [{"Config": "config.json", "RepoTags": names, "Layers": ["layer.tar"]}]
    documents = {"config.json": description, "manifest.json": manifest}
    return _tar({"layer.tar": layer} | {name: json.dumps(value).encode() for name, value in documents.items()})


def _tar(entries):
    """Bytes make a file, and text a symbolic link."""
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as archive:
        for name, content in entries.items():
            entry = tarfile.TarInfo(name)
            if isinstance(content, str):
                entry.type, entry.linkname, content = tarfile.SYMTYPE, content, b""
            entry.mode, entry.size = 0o755, len(content)
            archive.addfile(entry, io.BytesIO(content))
    return file.getvalue()
