"""A release of the chart in the cluster of tests/rigs/cluster.sh."""

import base64
import json
import os
from pathlib import Path
from typing import Any

from support.program import ROOT, Program

CHART = ROOT / "helm/vocfleet"
VALUES = "tests/rigs/cluster-values.yaml"
NODE = "10.244.0.1"
helm, kubectl = Program(Path("helm")), Program(Path("kubectl"))
WAIT = ["--wait", "--timeout", "9m"]


class Release:
    def __init__(self, directory: Path, source: Path, tag: str) -> None:
        """Installs the chart of this source tree, under the restricted Pod Security level."""
        self.directory = directory
        volume = directory / "volume"
        volume.mkdir()
        # Kubernetes sets the owner of other volumes, but not of a hostPath.
        os.chown(volume, 999, 999)
        spec = {"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": str(volume)}}
        self.create({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "data"}, "spec": spec})
        kubectl.run("label", "--overwrite", "namespace", "default", "pod-security.kubernetes.io/enforce=restricted")
        self.install(source, f"image.tag={tag}")

        self.address = f"{NODE}:{self.get('service/vocfleet-hub')['spec']['ports'][0]['nodePort']}"
        self.url, self.token = f"https://{self.address}", self.secret("secrets")["admin-token"]
        self.authority = directory / "ca.pem"
        self.authority.write_text(self.secret("tls")["ca.crt"])

    def install(self, source: Path, setting: str) -> None:
        helm.run(
            "install", "vocfleet", source / CHART.relative_to(ROOT), "-f", source / VALUES, "--set", setting, *WAIT
        )

    def purge(self) -> None:
        """Uninstalls it, and removes what an uninstall keeps."""
        helm.run("uninstall", "vocfleet", *WAIT)
        kubectl.run("delete", "secret/vocfleet-secrets", "secret/vocfleet-authorities")
        kubectl.run("delete", "persistentvolumeclaims", "--all")
        kubectl.run("delete", "persistentvolume/data")

    def cli(self, vocfleet: Program) -> Program:
        """The program, pointed at this release as its admin."""
        return vocfleet.with_env(VOCFLEET_URL=self.url, VOCFLEET_TOKEN=self.token, VOCFLEET_CA=str(self.authority))

    def create(self, manifest: dict[str, Any]) -> None:
        (self.directory / "manifest.json").write_text(json.dumps(manifest))
        kubectl.run("create", "-f", self.directory / "manifest.json")

    def get(self, *what: str) -> Any:
        return json.loads(kubectl.run("get", *what, "-o", "json"))

    def secret(self, name: str) -> dict[str, str]:
        data = self.get(f"secret/vocfleet-{name}")["data"]
        return {key: base64.b64decode(value).decode() for key, value in data.items()}

    def secrets(self) -> list[dict[str, str]]:
        return [self.secret(name) for name in ("secrets", "authorities", "tls", "hub-tls")]

    def upgrade(self, setting: str) -> None:
        """To this tree's chart, whichever was installed."""
        helm.run("upgrade", "vocfleet", CHART, "--reset-then-reuse-values", "--set", setting, *WAIT)

    def service_pods(self) -> list[Any]:
        """Those of the six services, also the ones that are stopping."""
        pods = self.get("pods", "-l", "app.kubernetes.io/name=vocfleet")["items"]
        return [pod for pod in pods if pod["spec"]["containers"][0].get("args", [""])[0] == "serve"]

    def psql(self, statement: str) -> str:
        return kubectl.run("exec", "vocfleet-postgresql-0", "--", "psql", "-U", "vocfleet", "-XAtc", statement).strip()
