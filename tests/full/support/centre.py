"""A running centre, in either of its two sizes."""

import os
import secrets
import signal
import subprocess
from pathlib import Path

from support.api import Client
from support.program import Program
from support.servers import Postgres, Redis, free_port

SERVICES = ["hub", "calibration", "filter-lifecycle", "surrogate-predictor", "optimizer", "historian"]


class Centre:
    url: str
    token: str

    def __init__(self, vocfleet: Program, directory: Path) -> None:
        self.vocfleet, self.directory = vocfleet, directory
        self.processes: dict[str, subprocess.Popen[str]] = {}
        directory.mkdir(parents=True, exist_ok=True)

    @property
    def cli(self) -> Program:
        """The program, pointed at this centre as its admin."""
        return self.vocfleet.with_env(VOCFLEET_URL=self.url, VOCFLEET_TOKEN=self.token)

    def client(self, token: str | None = None) -> Client:
        return Client(self.url, token or self.token)

    def apply(self, description: str) -> None:
        self.client().call("SiteService.ApplySite", description=description)

    def new_token(self, role: str, *sites: str) -> str:
        scope = [word for site in sites for word in ("--site", site)]
        return self.cli.run("token", "create", f"a test's {role}", "--role", role, *scope).strip()

    def launch(self, name: str, arguments: list[str], **env: str) -> str:
        """Starts a process under `name`, and gives its URL once it serves."""
        log = self.directory / f"{name}.log"
        with log.open("a") as errors:
            command, env = [str(self.vocfleet.path), *arguments], os.environ | self.vocfleet.env | env
            process = subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=errors, text=True)
        self.processes[name] = process
        assert process.stdout
        line = process.stdout.readline()
        assert line.startswith("ready "), log.read_text()
        return line.split()[1]

    def kill(self, name: str) -> None:
        process = self.processes.pop(name)
        process.kill()
        process.communicate()

    def stop(self, *names: str) -> None:
        """Ends the named processes, or all, with SIGTERM, and checks that they ended well."""
        stopping = {name: self.processes.pop(name) for name in names or list(self.processes)}
        for process in stopping.values():
            process.send_signal(signal.SIGCONT)
            process.terminate()
        for process in stopping.values():
            process.communicate(timeout=60)
        for name, process in stopping.items():
            log = (self.directory / f"{name}.log").read_text()
            assert process.returncode == 0 and "panicked" not in log and "passed over" not in log, log


class Whole(Centre):
    """`vocfleet up`."""

    def __init__(self, vocfleet: Program, directory: Path) -> None:
        super().__init__(vocfleet, directory)
        self.port = free_port()
        self.start()

    def start(self) -> None:
        data = self.directory / "data"
        self.url = self.launch("up", ["up", "--data", str(data), "--listen", f"127.0.0.1:{self.port}"])
        self.token = (data / "admin.token").read_text().strip()


class Distributed(Centre):
    """A `vocfleet serve` process for each service."""

    def __init__(
        self,
        vocfleet: Program,
        directory: Path,
        postgres: Postgres,
        redis: Redis,
        shards: int = 2,
        database_url: str | None = None,
        token: str | None = None,
    ) -> None:
        super().__init__(vocfleet, directory)
        self.postgres, self.redis, self.shards = postgres, redis, shards
        self.database_url = database_url or postgres.new_database()
        self.token = token or secrets.token_hex(24)
        self.ports = {service: free_port() for service in SERVICES}
        self.probe_ports: dict[str, int] = {}
        self.env = {"VOCFLEET_DATABASE_URL": self.database_url, "VOCFLEET_REDIS_URL": redis.url}
        self.env |= {"VOCFLEET_ADMIN_TOKEN": self.token, "VOCFLEET_SHARDS": str(shards)}
        scheme = "https" if "VOCFLEET_TLS_CERT" in vocfleet.env else "http"
        for service, port in self.ports.items():
            self.env[f"VOCFLEET_{service.upper().replace('-', '_')}_URL"] = f"{scheme}://127.0.0.1:{port}"
        self.url = self.env["VOCFLEET_HUB_URL"]
        for service in SERVICES:
            self.start(service)

    def start(self, service: str, replica: str = "") -> None:
        """A further replica is known as service + `replica`, and gets no calls."""
        listen = f"127.0.0.1:{0 if replica else self.ports[service]}"
        probes = f"127.0.0.1:{self.probe_ports.setdefault(service + replica, free_port())}"
        self.launch(service + replica, ["serve", service, "--listen", listen, "--probes-listen", probes], **self.env)

    def sql(self, statement: str) -> list[list[str]]:
        return self.postgres.sql(self.database_url, statement)
