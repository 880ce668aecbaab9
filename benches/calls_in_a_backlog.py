"""How long calls and a live site wait in `up`, while 200 other sites send a hundred days of ten-minute scans."""

import json
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import Row
from support.centre import Whole
from support.fleet import fleet
from support.plain_site import PlainSite
from support.program import Program

SITES, SCANS, STEP_SECONDS = 200, 14_000, 600
BUDGET_SECONDS = {"`site apply`": 1.0, "A live scan, until its reading": 2.0, "A mode switch": 3.0}


def run(vocfleet: Path, work: Path) -> list[Row]:
    centre = Whole(Program(vocfleet), work)
    try:
        fleet(centre.cli).run("setup", SITES, int(time.time()) - SCANS * STEP_SECONDS)
        live = PlainSite(centre, "live")
        readings = live.client.call("LiveService.SubscribeReadings", 7200, subscription={"site_ids": [live.id]})
        readings.initial_metadata()

        def scan() -> None:
            live.push([int(time.time())])
            next(readings)

        probes: list[Callable[[], object]] = [
            lambda: centre.apply(f"{live.description}# {time.time()}"),
            scan,
            lambda: live.set_mode("OFF"),
        ]
        waits: dict[str, list[float]] = {name: [] for name in BUDGET_SECONDS}
        with ThreadPoolExecutor() as pool:
            backlog = pool.submit(fleet(centre.cli).run, "drain", SITES, SCANS, STEP_SECONDS)
            while not backlog.done():
                for name, probe in zip(waits, probes, strict=True):
                    began = time.perf_counter()
                    probe()
                    waits[name].append(time.perf_counter() - began)
                time.sleep(1)
        seconds = json.loads(backlog.result())["seconds"]
        assert "going back to the checkpoint" not in (work / "up.log").read_text()
        during = f"while {SITES * SCANS:,} scans came in {seconds:.0f} s and {centre.peak_mib()} MiB"
    finally:
        centre.stop()
    return [
        Row(f"{name}, slowest of {len(waits[name])}, {during}", "Budget", max(waits[name]), budget, target=1)
        for name, budget in BUDGET_SECONDS.items()
    ]
