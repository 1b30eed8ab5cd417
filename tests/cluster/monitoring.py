"""A real Prometheus that scrapes the pods, and small stand-ins for prometheus-adapter and an OTLP collector."""

import json
import ssl
import threading
import urllib.parse
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import yaml
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.cluster.chart import ROOT
from tests.cluster.stand_ins import fetch
from tests.processes import Process, free_port, listening

GROUP = "external.metrics.k8s.io"


class Prometheus(Process):
    """With the labels that the chart's PodMonitor gives. Debian's build has no discovery for Kubernetes."""

    def __init__(self, plane, namespace):
        def target(pod):
            release = pod["metadata"]["labels"]["app.kubernetes.io/instance"]
            labels = {"namespace": namespace, "pod": pod["metadata"]["name"], "release": release}
            return {"targets": [f"{pod['status']['podIP']}:9090"], "labels": labels}

        self.port = free_port()
        port = serve(lambda *_: [target(pod) for pod in plane.pods(namespace) if "podIP" in pod["status"]])
        discovery = [{"url": f"http://127.0.0.1:{port}", "refresh_interval": "2s"}]
        job = {"job_name": "pods", "scrape_interval": "2s", "http_sd_configs": discovery}
        (plane.folder / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
        command = ["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=tsdb"]
        command += [f"--web.listen-address=127.0.0.1:{self.port}"]
        super().__init__(command, plane.folder / "prometheus.log", lambda: listening(self.port))

    def query(self, expression):
        reply = fetch(f"http://127.0.0.1:{self.port}/api/v1/query?{urllib.parse.urlencode({'query': expression})}")
        return [float(sample["value"][1]) for sample in json.loads(reply)["data"]["result"]]


def serve(answer, context=None):
    """Gives the port. `answer` takes the path and the body, and gives JSON or None."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            reply = answer(self.path, self.rfile.read(int(self.headers.get("Content-Length", 0))))
            self.send_response(404 if reply is None else 200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

        do_POST = do_GET

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    if context:
        server.socket = context.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server.server_port


def start_adapter(plane, prometheus):
    """Answers an HPA with the query of k8s/addons/prometheus-adapter.yaml."""
    (rule,) = yaml.safe_load((ROOT / "k8s/addons/prometheus-adapter.yaml").read_text())["rules"]["external"]

    def answer(path, _):
        url, kind = urllib.parse.urlsplit(path), {"apiVersion": f"{GROUP}/v1beta1"}
        if url.path == f"/apis/{GROUP}/v1beta1":
            return {"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": f"{GROUP}/v1beta1", "resources": []}
        if "/namespaces/" not in url.path:
            return None
        *_, namespace, metric = url.path.split("/")
        pairs = [pair.split("=") for pair in urllib.parse.parse_qs(url.query)["labelSelector"][0].split(",")]
        matchers = ",".join(f'{label}="{value}"' for label, value in [("namespace", namespace), *pairs])
        query = rule["metricsQuery"].replace("<<.Series>>", metric).replace("<<.LabelMatchers>>", matchers)
        item = {"metricName": metric, "timestamp": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"}
        items = [item | {"value": f"{value:g}"} for value in prometheus.query(query)]
        return kind | {"kind": "ExternalMetricValueList", "metadata": {}, "items": items}

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(plane.folder / "tls.crt", plane.folder / "tls.key")
    service = {"metadata": {"name": "adapter"}, "spec": {"type": "ExternalName", "externalName": "localhost"}}
    plane.call("POST", "/api/v1/namespaces/default/services", service)
    spec = {"group": GROUP, "version": "v1beta1", "groupPriorityMinimum": 100, "versionPriority": 100}
    spec |= {"service": {"namespace": "default", "name": "adapter", "port": serve(answer, context)}}
    registration = {"metadata": {"name": f"v1beta1.{GROUP}"}, "spec": spec | {"insecureSkipTLSVerify": True}}
    plane.call("POST", "/apis/apiregistration.k8s.io/v1/apiservices", registration)


class Collector:
    def __init__(self):
        self.spans = []  # with the name of the service that sent each
        self.url = f"http://127.0.0.1:{serve(self._take)}"

    def _take(self, _, body):
        for batch in ExportTraceServiceRequest.FromString(body).resource_spans:
            service = next(each.value.string_value for each in batch.resource.attributes if each.key == "service.name")
            self.spans += [(service, span) for scope in batch.scope_spans for span in scope.spans]
        return {}
