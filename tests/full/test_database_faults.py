"""What a failover does to PostgreSQL's connections costs no scan, and the probes tell of it."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.centre import SERVICES, Distributed
from support.link import Link
from support.plain_site import PlainSite
from support.program import eventually
from support.servers import PgBouncer

#: The promise of docs/operations.md, which follows from the deadlines and not from the machine's speed.
MOST_SECONDS = 30


@pytest.fixture
def through(vocfleet, postgres, redis, tmp_path):
    """Starts a centre that reaches PostgreSQL through another port."""
    centres = []

    def start(port):
        url = postgres.new_database().replace(f":{postgres.port}/", f":{port}/")
        centres.append(Distributed(vocfleet, tmp_path, postgres, redis, database_url=url))
        return centres[0]

    yield start
    for centre in centres:
        centre.stop()


def is_ready(centre, service="hub"):
    return centre.probe(service, "/readyz")[0] == 200


def assert_recovers(site):
    began = time.monotonic()
    eventually(site.try_push, MOST_SECONDS)
    assert time.monotonic() - began < MOST_SECONDS
    eventually(lambda: all(is_ready(site.centre, service) for service in SERVICES))
    assert site.try_push()
    site.wait_for_readings()
    scans = [scan.time.seconds for run in site.client.records("Scans", site.id) for scan in run.scans]
    assert scans == site.sent


def test_a_statement_that_is_swallowed_in_flight(through, postgres):
    link = Link(postgres.port)
    centre = through(link.own_port)
    site = PlainSite(centre, "north")
    assert site.try_push()

    # The look-up of the gateway's cursor, with the journal's end locked.
    link.swallow_at = b"north/box/"
    with ThreadPoolExecutor() as pool:
        push = pool.submit(site.try_push)
        eventually(lambda: centre.probe("hub", "/readyz") in [(503, "ingest hangs"), (503, "ingest fails")])
        assert centre.probe("hub", "/healthz") == (200, "ok")
    assert not push.result() and link.swallow_at is None
    assert_recovers(site)

    link.swallow_at, link.delivers_last = b"COMMIT", True
    assert_recovers(site)
    assert link.swallow_at is None

    link.swallow_all()
    assert_recovers(site)
    assert site.set_mode("OFF") and not centre.open_alarms("backup_restored")
    centre.stop()
    link.close()


def test_a_read_only_spell(distributed, postgres):
    site = PlainSite(distributed, "north")
    assert site.try_push()
    name = distributed.database_url.rsplit("/", 1)[1]
    # A connection keeps the setting that it began with, as it would keep a server that is no longer the primary.
    postgres.sql(postgres.url(), f"ALTER DATABASE {name} SET default_transaction_read_only = on")
    postgres.sql(postgres.url(), f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{name}'")
    eventually(lambda: not any(is_ready(distributed, service) for service in SERVICES))
    assert not any(site.try_push() for _ in range(20)) and not is_ready(distributed)
    assert "vocfleet_database_up 0" in distributed.probe("hub", "/metrics")[1]

    postgres.sql(postgres.url(), f"ALTER DATABASE {name} RESET default_transaction_read_only")
    assert_recovers(site)


def test_pgbouncer_in_session_mode(through, postgres):
    pooler = PgBouncer(postgres)
    try:
        centre = through(pooler.port)
        site = PlainSite(centre, "north")
        assert site.try_push()
        pooler.stop()
        assert not site.try_push()
        pooler.start()
        assert_recovers(site)
        assert site.set_mode("OFF")
        centre.cli.run("verify", "--site", "north")
        centre.stop()
    finally:
        pooler.stop()
