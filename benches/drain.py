"""Backlogs through the hub into PostgreSQL, with every service running, against bare pipelined XADD."""

import json
import subprocess
import time
from pathlib import Path

from harness import Row
from support.centre import Distributed
from support.fleet import fleet
from support.program import Program
from support.servers import Postgres, Redis

SITES, SCANS = 16, 50_000


def xadd_seconds(redis: Redis, payload_bytes: int, count: int) -> float:
    options = ["-p", str(redis.port), "-n", str(count), "-P", "256", "-c", "4", "--csv"]
    table = subprocess.check_output(
        ["redis-benchmark", *options, "XADD", "bare", "*", "m", "x" * payload_bytes], text=True
    )
    assert int(redis.command("XLEN", "bare")) >= count
    return count / float(table.splitlines()[-1].split(",")[1].strip('"'))


def run(vocfleet: Path, work: Path) -> list[Row]:
    postgres, redis = Postgres(), Redis()
    centre = Distributed(Program(vocfleet), work, postgres, redis, shards=8)
    try:
        fleet(centre.cli).run("setup", SITES, int(time.time()) - 2 * SCANS)
        ours = json.loads(fleet(centre.cli).run("drain", SITES, SCANS))
        assert centre.sql("SELECT sum(next_sequence) FROM scan_cursors") == [[str(SITES * SCANS)]]
        centre.stop()
        peer = xadd_seconds(redis, ours["scan_bytes"], ours["scans"])
    finally:
        centre.stop()
        redis.stop()
        postgres.close()
    work_done = f"Draining {SITES * SCANS:,} scans of backlog into PostgreSQL, calibrating them on the way"
    return [Row(work_done, "bare pipelined `XADD`", ours["seconds"], peer, target=0.05)]
