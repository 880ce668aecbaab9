"""What Helm renders of the chart, alone or beside a mock of a cluster that has it installed."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import yaml

from support.program import ROOT, Program

CHART = ROOT / "helm/vocfleet"
PRODUCTION = ROOT / "helm/production.example.yaml"
helm = Program(Path("helm"))

#: By kind and name.
Objects = dict[tuple[str, str], Any]


def flags(*settings: str) -> list[str]:
    return [word for setting in settings for word in ("--set", setting)]


def render(*arguments: object, release: str = "vocfleet") -> Objects:
    documents = yaml.safe_load_all(helm.run("template", release, CHART, "-n", "fleet", *arguments))
    return {(found["kind"], found["metadata"]["name"]): found for found in documents if found}


def pod(objects: Objects, service: str) -> Any:
    return objects["Deployment", f"vocfleet-{service}"]["spec"]["template"]


class ApiServer(ThreadingHTTPServer):
    """As much of Kubernetes as Helm needs to look up the Secrets: its version, and the kinds that it has."""

    def __init__(self, installed: Objects, directory: Path) -> None:
        super().__init__(("127.0.0.1", 0), SecretLookup)
        self.installed = installed
        self.config = directory / "kubeconfig"
        config = {
            "current-context": "mock",
            "contexts": [{"name": "mock", "context": {"cluster": "mock"}}],
            "clusters": [{"name": "mock", "cluster": {"server": f"http://127.0.0.1:{self.server_port}"}}],
        }
        self.config.write_text(json.dumps(config))
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def render(self) -> Objects:
        unchecked = ["--disable-openapi-validation", "--take-ownership"]
        return render("--dry-run=server", *unchecked, "--kubeconfig", self.config)

    def get(self, path: str) -> Any:
        kinds: dict[str, set[str]] = {}
        for (kind, _), found in self.installed.items():
            kinds.setdefault(found["apiVersion"], set()).add(kind)
        if path == "/version":
            return {"major": "1", "minor": "34", "gitVersion": "v1.34.0"}
        if path == "/api":
            return {"versions": ["v1"]}
        if path == "/apis":
            return {"groups": [api_group(version) for version in kinds if version != "v1"]}
        version = path.removeprefix("/apis/").removeprefix("/api/")
        if version in kinds:
            resources = [{"name": f"{kind.lower()}s", "kind": kind, "namespaced": True} for kind in kinds[version]]
            return {"groupVersion": version, "resources": resources}
        return self.installed.get(("Secret", path.removeprefix("/api/v1/namespaces/fleet/secrets/")))

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


def api_group(group_version: str) -> Any:
    name, version = group_version.split("/")
    return {"name": name, "versions": [{"groupVersion": group_version, "version": version}]}


class SecretLookup(BaseHTTPRequestHandler):
    server: ApiServer

    def do_GET(self) -> None:
        answer = self.server.get(self.path.partition("?")[0])
        self.send_response(200 if answer else 404)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(answer or {}).encode())

    def log_message(self, format: str, *args: Any) -> None:
        pass
