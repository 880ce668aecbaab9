"""A site whose analyser gives its readings, so that a test chooses each one."""

import csv
import io
import json
from collections.abc import Sequence

from support.centre import Centre


def rows(text: str) -> list[dict[str, str]]:
    return list(csv.DictReader(io.StringIO(text.removeprefix("\ufeff"))))


class Stack:
    def __init__(self, centre: Centre, site_id: str, name: str = "", site: str = "", point: str = "") -> None:
        self.client, self.id, self.sent = centre.client(), site_id, 0
        self.description = f"id = '{site_id}'\nname = {json.dumps(name)}\n{site}\n[[gateway]]\nid = 'box'\n"
        self.description += f"[[point]]\nid = 'stack'\nanalyser = 'voc'\n{point}\n"
        centre.apply(self.description)

    def push(self, scans: Sequence[tuple[float, float, float]]) -> None:
        """Each scan is its time in seconds, the concentration, and whether the plant runs."""
        for start in range(0, len(scans), 2000):
            part = [{"time": {"seconds": int(time)}, "values": values} for time, *values in scans[start : start + 2000]]
            run = {"epoch": 1, "first_sequence": self.sent, "channels": ["voc", "running"], "scans": part}
            self.client.call("IngestService.PushScans", site_id=self.id, run=run)
            self.sent += len(part)
