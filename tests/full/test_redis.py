"""The services on a Redis Cluster, a Sentinel, and a primary that becomes a replica."""

import subprocess
import time
from contextlib import ExitStack

import pytest
from support.centre import Distributed
from support.certificates import make_certificates
from support.program import eventually
from support.servers import Redis, free_port, listens
from support.stack import Stack

PASSWORD = "open-sesame"
LAST_SLOT = 16383


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


def restart(redis, *options):
    redis.stop()
    redis.options = list(map(str, options))
    redis.start()


class Node:
    """A node of a cluster, with TLS and a password."""

    def __init__(self, program, directory, certificates):
        self.authority, certificate, key = certificates
        self.redis = Redis(program)
        self.port = self.redis.port
        self.cluster_port = free_port()
        options = ["--port", 0, "--tls-port", self.port, "--tls-cluster", "yes", "--tls-replication", "yes"]
        options += ["--tls-cert-file", certificate, "--tls-key-file", key, "--tls-ca-cert-file", self.authority]
        options += ["--tls-auth-clients", "no", "--requirepass", PASSWORD, "--masterauth", PASSWORD]
        options += ["--cluster-enabled", "yes", "--cluster-port", self.cluster_port, "--repl-diskless-sync-delay", 0]
        options += ["--dir", directory, "--cluster-config-file", f"{self.port}.conf"]
        restart(self.redis, *options)

    def command(self, *words):
        secured = ["--tls", "--cacert", self.authority, "-a", PASSWORD, "--no-auth-warning"]
        return self.redis.command(*map(str, [*secured, *words])).strip()


def await_streams(server, stack):
    """Waits until the services both write to `server` and read from it."""

    def carries_both():
        stack.push([(time.time(), 1, 1)])
        keys = server.command("KEYS", "*")
        return ":scans:" in keys and ":readings:" in keys and "cmd=xread" in server.command("CLIENT", "LIST")

    server.command("FLUSHALL")
    eventually(carries_both, 30)


@pytest.mark.parametrize("program", ["redis-server", "valkey-server"])
def test_a_cluster_carries_the_streams_through_a_failover(vocfleet, postgres, tmp_path, cleanup, program):
    # The nodes announce their IP address, which the certificate lacks.
    certificates = make_certificates(tmp_path, "DNS:localhost")
    seed, owner, replica = nodes = [Node(program, tmp_path, certificates) for _ in range(3)]
    for node in nodes:
        cleanup.callback(node.redis.stop)
    slot = int(seed.command("CLUSTER", "KEYSLOT", "{bus}"))
    owner.command("CLUSTER", "ADDSLOTS", slot)
    seed.command("CLUSTER", "ADDSLOTSRANGE", 0, slot - 1, slot + 1, LAST_SLOT)
    for node in (seed, replica):
        node.command("CLUSTER", "MEET", "127.0.0.1", owner.port, owner.cluster_port)
    eventually(lambda: all("cluster_state:ok" in node.command("CLUSTER", "INFO") for node in nodes))
    assert replica.command("CLUSTER", "REPLICATE", owner.command("CLUSTER", "MYID")) == "OK"

    seed.redis.url = f"rediss://:{PASSWORD}@localhost:{seed.port}"
    centre = Distributed(vocfleet.with_env(SSL_CERT_FILE=str(seed.authority)), tmp_path, postgres, seed.redis)
    cleanup.callback(centre.stop)
    stack = Stack(centre, "north")
    await_streams(owner, stack)
    assert not [log for log in tmp_path.glob("*.log") if "Redis" in log.read_text()]

    owner.redis.stop()
    assert replica.command("CLUSTER", "FAILOVER", "TAKEOVER") == "OK"
    await_streams(replica, stack)


def test_a_primary_that_is_demoted_is_told_of_and_used_again_once_promoted(distributed, cleanup):
    redis = distributed.redis
    successor = Redis()
    cleanup.callback(successor.stop)
    stack = Stack(distributed, "north")
    await_streams(redis, stack)

    # It never syncs, so it leaves no file.
    successor.command("CONFIG", "SET", "requirepass", PASSWORD)
    redis.command("REPLICAOF", "127.0.0.1", str(successor.port))
    stack.push([(time.time() + 60, 4321, 1)])
    eventually(lambda: "4321" in distributed.cli.run("export", "--site", "north"))
    log = distributed.directory / "hub.log"
    eventually(lambda: "must name an address that follows the primary" in log.read_text())
    distributed.stop("calibration")
    distributed.start("calibration")
    assert log.read_text().count("must name an address that follows the primary") == 1

    redis.command("REPLICAOF", "NO", "ONE")
    await_streams(redis, stack)


def refusal(vocfleet, url):
    # Redis is checked before the database is opened.
    database = f"postgres://127.0.0.1:{free_port()}/none"
    result = vocfleet.attempt("serve", "hub", "--listen", "127.0.0.1:0", "--redis-url", url, "--database-url", database)
    assert result.returncode == 1 and PASSWORD not in result.stderr
    return result.stderr


@pytest.mark.parametrize("program", ["redis-server", "valkey-server"])
def test_a_sentinel_is_refused_at_the_start(vocfleet, redis, tmp_path, cleanup, program):
    sentinel = Redis(program)
    cleanup.callback(sentinel.stop)
    sentinel.stop()
    config = tmp_path / "sentinel.conf"
    config.write_text(f"bind 127.0.0.1\nport {sentinel.port}\nsentinel monitor main 127.0.0.1 {redis.port} 1\n")
    sentinel.process = subprocess.Popen([program, config, "--sentinel"], stdout=subprocess.DEVNULL)
    eventually(lambda: listens(sentinel.port))
    for url in [sentinel.url, f"redis://:{PASSWORD}@127.0.0.1:{sentinel.port}/2"]:
        assert "VOCFLEET_REDIS_URL: this is a Redis Sentinel" in refusal(vocfleet, url)


def test_a_numbered_database_of_a_cluster_is_refused_at_the_start(vocfleet, redis, tmp_path):
    restart(redis, *redis.options, "--cluster-enabled", "yes", "--cluster-port", free_port(), "--dir", tmp_path)
    assert "only database 0" in refusal(vocfleet, f"{redis.url}/2")


def test_the_services_start_and_work_while_redis_is_away(vocfleet, postgres, redis, tmp_path, cleanup):
    redis.stop()
    centre = Distributed(vocfleet, tmp_path, postgres, redis)
    cleanup.callback(centre.stop)
    stack = Stack(centre, "north")
    stack.push([(time.time() - 60, 4321, 1)])
    eventually(lambda: "4321" in centre.cli.run("export", "--site", "north"))
    redis.start()
    await_streams(redis, stack)
