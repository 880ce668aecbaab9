"""A fleet at full rate. The figures are printed; what is asserted is that nothing is lost."""

import json
import threading
import time
from pathlib import Path

import pytest
from support.centre import Distributed
from support.fleet import fleet
from support.program import eventually


def resident_mib(process):
    status = dict(line.split(":", 1) for line in Path(f"/proc/{process.pid}/status").read_text().splitlines())
    return int(status["VmRSS"].split()[0]) // 1024


def wait_for_checkpoints(centre):
    """Until every stage, the archive too, has committed all that has come in so far."""
    last = centre.sql("SELECT shard, position FROM journal_heads")
    behind = " OR ".join(f"(shard = {shard} AND position < {position})" for shard, position in last)
    eventually(lambda: not centre.sql(f"SELECT 1 FROM stage_shards WHERE {behind}"), 600)


def run_fleet(centre, sites, seconds, connections):
    fleet(centre.cli).run("setup", sites, int(time.time()))
    wait_for_checkpoints(centre)
    memory, done = [], threading.Event()

    def watch_memory():
        while not done.wait(seconds / 10):
            services = {name: resident_mib(process) for name, process in centre.processes.items()}
            memory.append({"services": sum(services.values()), "redis": resident_mib(centre.redis.process)} | services)

    watcher = threading.Thread(target=watch_memory)
    watcher.start()
    try:
        figures = json.loads(fleet(centre.cli).run("live", sites, seconds, connections))
    finally:
        done.set()
        watcher.join()
    ended = time.monotonic()

    assert figures["scans"] == sites * seconds // 2 and figures["with_value"] > 0.5 * figures["scans"]
    assert centre.sql("SELECT sum(next_sequence) FROM scan_cursors") == [[str(figures["scans"])]]
    wait_for_checkpoints(centre)
    figures["archived_after_s"] = round(time.monotonic() - ended)
    for site in [0, sites // 2, sites - 1]:
        assert len(centre.client().records("Readings", f"site-{site}")) == seconds // 2

    sizes = """SELECT regexp_replace(relname, '_[0-9]+$', ''), sum(pg_total_relation_size(oid)) FROM pg_class
               WHERE relkind = 'r' AND relnamespace = 'public'::regnamespace GROUP BY 1 ORDER BY 2 DESC LIMIT 8"""
    figures["kB_per_site_day"] = {name: round(int(size) / sites * 86.4 / seconds) for name, size in centre.sql(sizes)}
    print(json.dumps(figures), *map(json.dumps, memory), sep="\n")


def test_a_hundred_sites(distributed):
    fleet(distributed.cli).run("setup", 100, int(time.time()))
    figures = json.loads(fleet(distributed.cli).run("live", 100, 10, 4))
    assert figures["scans"] == 500
    eventually(lambda: len(distributed.client().records("Readings", "site-99")) == 5)
    eventually(lambda: distributed.client().records("Advice", "site-90"))


@pytest.mark.soak
def test_ten_thousand_sites_for_ten_minutes(vocfleet, postgres, redis, tmp_path):
    centre = Distributed(vocfleet, tmp_path, postgres, redis, shards=8)
    try:
        run_fleet(centre, sites=10_000, seconds=600, connections=16)
    finally:
        centre.stop()
