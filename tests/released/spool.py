"""A gateway's folder, whose spool holds epochs from CAN logs and one that was dated afterwards."""

from pathlib import Path
from typing import Any

from clock import HISTORY_END, HOUR, with_clock
from support.centre import Whole
from support.gateway import SITE, Box, counter_log
from support.plc import Plc
from support.program import Program, eventually

LOGGED_SCANS = 200
POLLED_SCANS = 5
EXPORT = ["export", "scans", "--site", "north"]


def poll_with_a_wrong_clock(box: Box, centre: Whole) -> None:
    """The centre is away at first, so scans are spooled before the gateway learns the time."""
    settings = box.config.read_text()
    plc = Plc()
    plc.set_float(0, 7.5)
    box.config.write_text("period_seconds = 0.2\n" + settings + plc.settings(["level"]).split("[plc.control]")[0])
    box.cli = with_clock(box.cli, HISTORY_END - HOUR)
    centre.stop()
    box.start()
    try:
        eventually(lambda: len(box.dump()) > LOGGED_SCANS + POLLED_SCANS)
        centre.start()
        eventually(lambda: len(centre.cli.run(*EXPORT).splitlines()) > LOGGED_SCANS + POLLED_SCANS)
    finally:
        box.kill()
        plc.stop()
    box.config.write_text(settings)


def write_spool(vocfleet: Program, gateway: Program, directory: Path) -> dict[str, Any]:
    """Gives the fixture's record."""
    centre = Whole(with_clock(vocfleet, HISTORY_END), directory.with_suffix(".running"))
    box = Box(gateway, directory)
    try:
        centre.apply(SITE)
        box.enrol_counter(centre)
        box.send(counter_log(range(LOGGED_SCANS)))
        poll_with_a_wrong_clock(box, centre)
        # This also sends what the kill left unsent.
        box.send(counter_log(range(LOGGED_SCANS, 2 * LOGGED_SCANS)))
        dump = box.dump()
        eventually(lambda: len(centre.cli.run(*EXPORT).splitlines()) == 1 + len(dump))
        record = {"url": centre.url, "dump": dump, "export": centre.cli.run(*EXPORT)}
    finally:
        box.kill()
        centre.stop()
    for log in directory.glob("*.log"):
        log.unlink()
    return record
