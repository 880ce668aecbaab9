"""A real Prometheus, a receiver of OTLP, and Grafana's way of filling in a dashboard's queries."""

import json
import re
import subprocess
import urllib.parse
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import grpc
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2, metrics_service_pb2_grpc
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2, trace_service_pb2_grpc

from support.program import ROOT, eventually
from support.servers import free_port, listens

FILES = ROOT / "helm/vocfleet/files"


class Prometheus:
    def __init__(self, directory: Path, ports: dict[str, int]) -> None:
        """Scrapes each component's port every second, and evaluates our rules."""
        targets = [{"targets": [f"127.0.0.1:{port}"], "labels": {"component": name}} for name, port in ports.items()]
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(FILES / "alerts.yaml")],
            "scrape_configs": [{"job_name": "vocfleet", "static_configs": targets}],
        }
        (directory / "prometheus.yaml").write_text(json.dumps(config))
        self.port = free_port()
        options = ["--config.file=prometheus.yaml", "--storage.tsdb.path=tsdb", "--log.level=error"]
        self.process = subprocess.Popen(
            ["prometheus", *options, f"--web.listen-address=127.0.0.1:{self.port}"], cwd=directory
        )
        eventually(lambda: listens(self.port))

    def get(self, path: str, query: dict[str, str]) -> Any:
        url = f"http://127.0.0.1:{self.port}/api/v1/{path}?{urllib.parse.urlencode(query)}"
        with urllib.request.urlopen(url) as answer:
            return json.load(answer)["data"]

    def numbers(self, expression: str) -> list[float]:
        values = (series["value"][1] for series in self.get("query", {"query": expression})["result"])
        return [float(value) for value in values if value != "NaN"]

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()


class Collector:
    """Keeps each span with its service's name, and the names of the metrics."""

    def __init__(self, tls: grpc.ServerCredentials | None = None) -> None:
        self.spans: list[tuple[str, Any]] = []
        self.metrics: set[str] = set()
        self.server = grpc.server(ThreadPoolExecutor(2))
        trace_service_pb2_grpc.add_TraceServiceServicer_to_server(self, self.server)
        metrics_service_pb2_grpc.add_MetricsServiceServicer_to_server(self, self.server)
        if tls:
            self.url = f"https://127.0.0.1:{self.server.add_secure_port('127.0.0.1:0', tls)}"
        else:
            self.url = f"http://127.0.0.1:{self.server.add_insecure_port('127.0.0.1:0')}"
        self.server.start()

    def Export(self, request: Any, _: grpc.ServicerContext) -> Any:
        if isinstance(request, metrics_service_pb2.ExportMetricsServiceRequest):
            scopes = (scope for resource in request.resource_metrics for scope in resource.scope_metrics)
            self.metrics |= {metric.name for scope in scopes for metric in scope.metrics}
            return metrics_service_pb2.ExportMetricsServiceResponse()
        for sent in request.resource_spans:
            service = next(pair.value.string_value for pair in sent.resource.attributes if pair.key == "service.name")
            self.spans += [(service, span) for scope in sent.scope_spans for span in scope.spans]
        return trace_service_pb2.ExportTraceServiceResponse()


def filled(query: str, variables: dict[str, list[str]]) -> str:
    """`$name`, `${name}` and `${name:sqlstring}` replaced. Any other form or name is an error."""

    def value(found: re.Match[str]) -> str:
        name, _, form = found[1].strip("{}").partition(":")
        quoted = ("'" + text.replace("'", "''") + "'" for text in variables[name])
        return ",".join({"": variables[name], "sqlstring": quoted}[form])

    return re.sub(r"\$(\w+|\{[^}]*\})", value, query)
