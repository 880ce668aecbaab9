"""A few simulated paint shops, each with a calibrated stack, a carbon bed and a plant."""

import csv
import math
import random
import time
from pathlib import Path
from typing import Any

from support.api import Client
from support.program import Program

SENSORS = ["pid_1", "pid_2", "pid_3"]
SITE = """id = "{id}"
name = "O'Neill's {id}"
simulated = true
[[gateway]]
id = "box"
[[point]]
id = "stack"
airflow = 6000
limit = [{{ value = 5 }}, {{ value = 5, period = "day" }}]
[[bed]]
id = "carbon"
outlet = "stack"
carbon_kg = 1200
usual_inlet = 120
[[plant]]
id = "rotor"
learn = false
"""


def stack(second: int) -> tuple[float, list[float]]:
    """The concentration, and what the sensors make of it."""
    noise = random.Random(second)
    ppm = 12 + 6 * math.sin(second / 4310) + 4 * math.sin(second / 970)
    return ppm, [60 + gain * ppm + noise.gauss(0, 0.5) for gain in (3.8, 4.0, 4.3)]


class Shops:
    def __init__(self, cli: Program, data: Path, directory: Path, count: int) -> None:
        """Trains the models and sets the sites up, through `cli`, which is a centre's admin."""
        self.ids = [f"shop-{number}" for number in range(count)]
        self.sent: dict[str, list[int]] = {site_id: [] for site_id in self.ids}
        records, plant = data / "simulated/rotor-records.csv", data / "simulated/plant.toml"
        with records.open() as file:
            self.plant_state = {name: float(value) for name, value in next(csv.DictReader(file)).items()}

        visit, sensors, rotor = directory / "visit.csv", directory / "sensors.json", directory / "rotor.safetensors"
        with visit.open("w") as file:
            times = range(int(time.time()) - 5 * 86400, int(time.time()) - 3 * 86400, 120)
            rows = ([second, stack(second)[0], *stack(second)[1]] for second in times)
            csv.writer(file).writerows([["time", "ppm", *SENSORS], *rows])
        cli.run(
            "calibration", "train", visit, "--reference", "ppm", "--array", "pid=" + ",".join(SENSORS), "-o", sensors
        )
        cli.run("surrogate", "train", records, "--plant", plant, "-o", rotor)
        for site_id in self.ids:
            description = directory / f"{site_id}.toml"
            description.write_text(SITE.format(id=site_id) + plant.read_text().replace("[[", "[[plant."))
            cli.run("site", "apply", description)
            for model in (sensors, rotor):
                cli.run("model", "upload", model, "--site", site_id, "--activate")

    def push(self, client: Client, site_id: str, seconds: list[int], timeout: float = 120) -> None:
        """Sends a scan for each time. After a failure, the same call may be made again."""
        others = [1, *self.plant_state.values()]
        run: dict[str, Any] = {
            "epoch": 1,
            "first_sequence": len(self.sent[site_id]),
            "channels": [*SENSORS, "running", *self.plant_state],
            "scans": [{"time": {"seconds": second}, "values": stack(second)[1] + others} for second in seconds],
        }
        answer = client.call("IngestService.PushScans", timeout, site_id=site_id, run=run)
        assert answer.next.sequence == run["first_sequence"] + len(seconds), "the centre has lost acknowledged scans"
        self.sent[site_id] += seconds
