"""Throwaway PostgreSQL and Redis servers on loopback."""

import contextlib
import itertools
import os
import random
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

from support.program import eventually

#: Below those that Linux gives to outgoing connections, one of which could take a port before its server does.
PORTS = itertools.cycle(random.sample(range(20_000, 32_000), 12_000))


def free_port() -> int:
    for port in PORTS:
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            break
    return port


def listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Postgres:
    def __init__(self) -> None:
        self.port = free_port()
        self.directory = Path(tempfile.mkdtemp(prefix="vocfleet-postgres-"))
        # PostgreSQL refuses to run as root.
        self.user = "postgres" if os.geteuid() == 0 else None
        if self.user:
            shutil.chown(self.directory, self.user)
        installed = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
        self.programs = Path(shutil.which("initdb") or installed[-1]).resolve().parent
        self.databases = 0
        self._as_owner("initdb", "-D", "data", "-A", "trust", "-U", "vocfleet", "-E", "UTF8", "--no-sync")
        self.start()

    def _as_owner(self, program: str, *arguments: str) -> None:
        command = [str(self.programs / program), *arguments]
        subprocess.run(command, cwd=self.directory, user=self.user, check=True, stdout=subprocess.DEVNULL)

    def start(self) -> None:
        options = f"-p {self.port} -h 127.0.0.1 -k {self.directory} -N 200 -c max_wal_size=4GB -c shared_buffers=512MB"
        self._as_owner("pg_ctl", "start", "-w", "-D", "data", "-l", "log", "-o", options)

    def stop(self) -> None:
        """Without a checkpoint, as in a crash."""
        self._as_owner("pg_ctl", "stop", "-w", "-D", "data", "-m", "immediate")

    def close(self) -> None:
        self.stop()
        shutil.rmtree(self.directory)

    def url(self, database: str = "postgres", user: str = "vocfleet") -> str:
        return f"postgres://{user}@127.0.0.1:{self.port}/{database}"

    def new_database(self) -> str:
        """Its URL."""
        self.databases += 1
        self.sql(self.url(), f"CREATE DATABASE test{self.databases}")
        return self.url(f"test{self.databases}")

    def tool(self, program: str, *arguments: object) -> str:
        command = [str(self.programs / program), *map(str, arguments)]
        result = subprocess.run(command, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def sql(self, url: str, statement: str) -> list[list[str]]:
        rows = self.tool("psql", url, "-XqAt", "-F", "\t", "-v", "ON_ERROR_STOP=1", "-c", statement)
        return [row.split("\t") for row in rows.splitlines()]


class PgBouncer:
    """In session mode, and otherwise as it comes."""

    def __init__(self, postgres: Postgres) -> None:
        self.port = free_port()
        users, settings = postgres.directory / "users.txt", postgres.directory / "pgbouncer.ini"
        users.write_text('"vocfleet" ""\n')
        lines = ["[databases]", f"* = host=127.0.0.1 port={postgres.port}", "[pgbouncer]", "listen_addr = 127.0.0.1"]
        lines += [f"listen_port = {self.port}", "unix_socket_dir =", "auth_type = trust", f"auth_file = {users}"]
        lines += ["pool_mode = session", "default_pool_size = 48"]
        settings.write_text("\n".join(lines) + "\n")
        self.command = [shutil.which("pgbouncer") or "/usr/sbin/pgbouncer", "-q", str(settings)]
        self.user = postgres.user
        self.start()

    def start(self) -> None:
        self.process = subprocess.Popen(self.command, user=self.user)
        eventually(lambda: listens(self.port))

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()


class Redis:
    """It keeps nothing on disk, so a restart wipes it."""

    def __init__(self, program: str = "redis-server") -> None:
        self.program, self.port = program, free_port()
        self.options = ["--port", str(self.port)]
        self.url = f"redis://127.0.0.1:{self.port}"
        self.start()

    def start(self) -> None:
        command = [self.program, "--bind", "127.0.0.1", "--save", "", *self.options]
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        eventually(lambda: listens(self.port))

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()

    def command(self, *words: str) -> str:
        return subprocess.check_output(["redis-cli", "-p", str(self.port), *words], text=True)
