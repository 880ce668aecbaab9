"""The historian's answers behind a chart and the fleet page, through gRPC, against the 200 ms that a page may take."""

import sqlite3
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from harness import Row, best_of
from support.centre import Whole
from support.program import Program, eventually
from support.stack import Stack

BUDGET, SITES, DAY = 0.2, 10_000, 86_400


def add_alarms(database: Path) -> None:
    """For each site, twenty alarms that have cleared and one that is open."""
    rows = [
        (f"site-{site}", alarm, alarm * SITES + site, None if alarm == 21 else 1)
        for site in range(SITES)
        for alarm in range(1, 22)
    ]
    message = "the hour''s mean is 62.1 ppm as toluene, above the limit of 50.0"
    insert = f"INSERT INTO alarms VALUES (?, ?, 0, 'stack', 'limit_exceeded', 1, '{message}', ?, ?, 0, '', NULL, '')"
    with closing(sqlite3.connect(database, timeout=60)) as connection, connection:
        connection.executemany(insert, rows)


def run(vocfleet: Path, work: Path) -> list[Row]:
    centre = Whole(Program(vocfleet), work)
    try:
        now, client = int(time.time()), centre.client()
        # A year of hours, and a last day of minutes.
        times = [*range(now - 365 * DAY, now - DAY, 900), *range(now - DAY, now, 60)]
        Stack(centre, "north").push([(at, at % 50, 1) for at in times])
        add_alarms(next((work / "data").glob("*.db")))

        def series(days: int) -> int:
            asked: dict[str, Any] = {"start_time": {"seconds": now - days * DAY}, "end_time": {"seconds": now}}
            return len(client.call("HistorianService.GetSeries", site_id="north", **asked).averages)

        def open_alarms() -> int:
            return len(client.call("AlarmService.ListAlarms", page_size=50_000).alarms)

        eventually(lambda: series(1) >= 1440, seconds=600)
        assert series(365) >= 365 and series(60) >= 1439 and open_alarms() >= SITES
        timed: dict[str, Callable[[], int]] = {
            "A chart's series for a year, in days": partial(series, 365),
            "The same for 60 days, in hours": partial(series, 60),
            "The same for a day, in minutes": partial(series, 1),
            "The open alarms of 10,000 sites": open_alarms,
        }
        return [Row(name, "a page's budget", best_of(10, call), BUDGET, 1) for name, call in timed.items()]
    finally:
        centre.stop()
