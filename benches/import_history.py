"""`vocfleet import` of years of ten-minute rows into `up`, until every average is there, and how long calls wait.

Alone, at another size: `VOCFLEET_BIN=... python benches/import_history.py SITES DAYS [site|time]`.
"""

import json
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests/full"))

from harness import Row
from support.centre import Whole
from support.program import Program, eventually
from support.stack import Stack

SITES, DAYS = 200, 730
DAY, STEP = 86_400, 600
BUDGET_SECONDS, CALL_BUDGET_SECONDS, BUDGET_MIB = 600, 1, 1024
POINT = "airflow = 6000\nlimit = [{ value = 50, period = 'hour' }]"


def lines(site_ids: list[str], times: range, sorted_by: str) -> Iterator[str]:
    """Each plant runs by day, and is above its limit now and then."""
    stamps = [f"{datetime.fromtimestamp(second, UTC):%Y-%m-%dT%H:%M:%SZ}" for second in times]
    running = [int(6 <= second % DAY // 3600 < 22) for second in times]
    levels = [f"{28 + 20 * math.sin(step / 700) + 4 * math.sin(step * step):.2f}" for step in range(len(times))]

    def line(site: int, step: int) -> str:
        return f"{stamps[step]},{site_ids[site]},{levels[(step + 977 * site) % len(times)]},{running[step]}\n"

    yield "time,site,voc,running\n"
    if sorted_by == "site":
        yield from (line(site, step) for site in range(len(site_ids)) for step in range(len(times)))
    else:
        yield from (line(site, step) for step in range(len(times)) for site in range(len(site_ids)))


def import_file(centre: Whole, path: Path) -> tuple[int, int]:
    """The number of scans added, and the command's peak memory in MiB."""
    peak_kib = 0
    command = [str(centre.vocfleet.path), "import", str(path), "--json"]
    with subprocess.Popen(command, env=os.environ | centre.cli.env, stdout=subprocess.PIPE) as process:
        while process.poll() is None:
            # A process that has just ended has no such line.
            for line in Path(f"/proc/{process.pid}/status").read_text().splitlines():
                if line.startswith("VmHWM:"):
                    peak_kib = int(line.split()[1])
            time.sleep(0.1)
        assert process.returncode == 0 and process.stdout
        return json.load(process.stdout)["added"], peak_kib >> 10


def wait_for_averages(centre: Whole, site_ids: list[str], start: int, days: int) -> None:
    client = centre.client()

    def has_averages(site_id: str, period: str, since: int, count: int) -> bool:
        span: dict[str, Any] = {"start_time": {"seconds": since}, "end_time": {"seconds": start + days * DAY}}
        averages = client.call("HistorianService.ListAverages", site_id=site_id, period=period, **span).averages
        return len(averages) == count and any(average.HasField("mean") for average in averages)

    def is_done(site_id: str) -> bool:
        last_day = start + (days - 1) * DAY
        return has_averages(site_id, "PERIOD_HOUR", last_day, 24) and has_averages(site_id, "PERIOD_DAY", start, days)

    for site_id in site_ids:
        eventually(partial(is_done, site_id), seconds=3 * BUDGET_SECONDS)


def run(vocfleet: Path, work: Path, sites: int = SITES, days: int = DAYS, sorted_by: str = "time") -> list[Row]:
    site_ids = [f"shop-{number:03}" for number in range(sites)]
    start = (int(time.time()) // DAY - days - 1) * DAY
    # An hour more, which closes the last day.
    times = range(start, start + days * DAY + 3600, STEP)
    with (work / "history.csv").open("w") as file:
        file.writelines(lines(site_ids, times, sorted_by))

    centre = Whole(Program(vocfleet), work)
    try:
        for site_id in site_ids:
            Stack(centre, site_id, point=POINT)
        live = Stack(centre, "live")
        client = centre.client()
        probes: dict[str, Callable[[], object]] = {
            "ApplySite": lambda: centre.apply(f"{live.description}# {time.time()}"),
            "PushScans": lambda: live.push([(time.time(), 20, 1)]),
            "ListSiteStatus": lambda: client.call("LiveService.ListSiteStatus"),
            "GetSeries": lambda: client.call(
                "HistorianService.GetSeries", site_id=site_ids[0], start_time={"seconds": start}
            ),
            "ListAlarms": lambda: client.call("AlarmService.ListAlarms"),
        }

        def work_through() -> tuple[float, float, int]:
            began = time.perf_counter()
            added, command_mib = import_file(centre, work / "history.csv")
            import_seconds = time.perf_counter() - began
            assert added == sites * len(times)
            wait_for_averages(centre, site_ids, start, days)
            return import_seconds, time.perf_counter() - began, command_mib

        waits = []
        with ThreadPoolExecutor() as pool:
            working = pool.submit(work_through)
            while not working.done():
                for name, probe in probes.items():
                    began = time.perf_counter()
                    probe()
                    waits.append((time.perf_counter() - began, name))
                time.sleep(1)
        import_seconds, all_seconds, command_mib = working.result()
        centre_mib = centre.peak_mib()
        assert "going back to the checkpoint" not in (work / "up.log").read_text()
    finally:
        centre.stop()

    slowest_seconds, slowest = max(waits)
    memory = f"`up` peaked at {centre_mib} MiB" + ("" if centre_mib < BUDGET_MIB else " (missed)")
    imported = f"`import` of {sites * len(times):,} rows of {sites} sites, sorted by {sorted_by}, in {command_mib} MiB"
    return [
        Row(imported, "Budget", import_seconds, BUDGET_SECONDS, target=1),
        Row(f"The same, until every average is there; {memory}", "Budget", all_seconds, BUDGET_SECONDS, target=1),
        Row(
            f"The slowest of {len(waits)} calls meanwhile, `{slowest}`",
            "Budget",
            slowest_seconds,
            CALL_BUDGET_SECONDS,
            1,
        ),
    ]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        program = Path(os.environ["VOCFLEET_BIN"]).resolve()
        for row in run(program, Path(directory), int(sys.argv[1]), int(sys.argv[2]), *sys.argv[3:]):
            print(f"{row.work}: {row.ours_seconds:.2f} s")
