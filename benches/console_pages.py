"""The console's two heaviest pages, against the 200 ms in which each must answer."""

import math
import statistics
import time
import urllib.request
from pathlib import Path
from typing import Any

from harness import Row, best_of
from support.centre import Centre, Distributed
from support.fleet import fleet
from support.program import Program, eventually
from support.servers import Postgres, Redis

SITES, BUDGET_SECONDS = 10_000, 0.2
YEAR_SECONDS, STEP_SECONDS = 365 * 86_400, 900
YEAR_SITE = """
id = "year"
simulated = true
gateway = [{ id = "box" }]
point = [{ id = "stack", analyser = "voc", limit = [{ value = 40 }] }]
"""


def fetch(centre: Centre, path: str) -> str:
    request = urllib.request.Request(centre.url + path, headers={"cookie": f"vocfleet_session={centre.token}"})
    with urllib.request.urlopen(request) as response:
        return str(response.read().decode())


def row(centre: Centre, work: str, path: str) -> Row:
    median = statistics.median(best_of(1, lambda: fetch(centre, path)) for _ in range(15))
    return Row(f"{work} (median of 15)", "its budget", median, BUDGET_SECONDS, target=1)


def a_years_chart(centre: Centre) -> Row:
    centre.apply(YEAR_SITE)
    client, now = centre.client(), int(time.time())
    times = range(now - YEAR_SECONDS, now, STEP_SECONDS)
    scans = [{"time": {"seconds": at}, "values": [20 + 10 * math.sin(at / 4e5), 1]} for at in times]
    for first in range(0, len(scans), 4096):
        run = {"epoch": 1, "first_sequence": first, "channels": ["voc", "running"]}
        client.call("IngestService.PushScans", site_id="year", run=run | {"scans": scans[first : first + 4096]})
    year: dict[str, Any] = {"site_id": "year", "start_time": {"seconds": times[0]}}
    eventually(lambda: len(client.call("HistorianService.GetSeries", **year).averages) >= 364, seconds=600)
    path = f"/sites/year?span={YEAR_SECONDS}"
    assert "Daily mean" in fetch(centre, path)
    return row(centre, "A site's page with a year's chart", path)


def the_fleet_page(centre: Centre, sites: int) -> Row:
    fleet(centre.cli).run("setup", sites, int(time.time()))
    fleet(centre.cli).run("live", sites, 2, 4)
    page = fetch(centre, "/")
    assert f"of {math.ceil((sites + 1) / 50)}, worst first" in page and "ppm as toluene" in page
    return row(centre, f"The fleet page at {sites:,} sites", "/")


def run(vocfleet: Path, work: Path) -> list[Row]:
    postgres, redis = Postgres(), Redis()
    centre = Distributed(Program(vocfleet), work, postgres, redis, shards=8)
    try:
        return [a_years_chart(centre), the_fleet_page(centre, SITES)]
    finally:
        centre.stop()
        redis.stop()
        postgres.close()
