"""A seeded month of one shop: its two gateways' scans, and what people do meanwhile."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from support.program import Program

ZONE = "Europe/Berlin"
MONTH = "2026-03"
START = int(pd.Timestamp("2026-02-28 18:00", tz=ZONE).timestamp())
END = int(pd.Timestamp("2026-04-01 06:00", tz=ZONE).timestamp())
STEP = 240
DAY = 86400
SENSORS = [f"pid_{module}" for module in range(1, 6)]
CHANNELS = {"box": [*SENSORS, "temp_1", "fan_current"], "plc": ["voc"]}
CHECK_SCANS = 12
SPAN_GAS = 80
MG_PER_PPM = 92.14 / 22.414
#: These take effect when they are done. The others name their time.
UNDATED = {"activate", "revise", "declare"}


@dataclass(frozen=True)
class Act:
    time: int
    kind: str
    details: dict[str, Any] = field(default_factory=dict)


def description(site_id: str, limit: float = 60, airflow: int = 6000, unit: str = "ppm") -> str:
    return f"""id = "{site_id}"
group = "of-{site_id}"
name = "The shop"
timezone = "{ZONE}"
gateway = [{{ id = "box" }}, {{ id = "plc" }}]
[[point]]
id = "stack"
gateway = "box"
unit = "{unit}"
airflow = {airflow}
limit = [{{ value = {limit}, unit = "ppm" }}]
[[point]]
id = "duct"
gateway = "plc"
side = "inlet"
analyser = "voc"
[[bed]]
id = "main"
outlet = "stack"
inlet = "duct"
"""


class Story:
    def __init__(self, seed: int, changes_unit: bool) -> None:
        self.random = random = np.random.default_rng(seed)
        self.times = times = np.arange(START, END, STEP)
        self.gains, self.offsets = random.uniform(3.6, 4.4, 5), random.uniform(50, 70, 5)

        def during(first_day: float, last_day: float) -> int:
            """Half way between two scans."""
            return START + int(random.uniform(first_day, last_day) * DAY) // STEP * STEP + STEP // 2

        # On the hour, where the file command can begin too.
        self.change = (during(9, 12) // 3600) * 3600
        self.model_change = during(20, 24)
        swap, window = during(13, 19), during(1, 30)
        checks = [(during(2, 8), 0), (during(13, 19), SPAN_GAS), (during(25, 30), SPAN_GAS)]
        revised = {"limit": 45, "airflow": 7000, "unit": "mg/Nm3" if changes_unit else "ppm"}
        self.acts = [
            Act(START, "change"),
            Act(self.change, "change"),
            Act(swap, "swap", {"module": 2}),
            Act(self.model_change, "activate"),
            Act(during(4, 8), "revise", revised),
            Act(window, "declare", {"seconds": 40 * STEP}),
            Act(during(1, 8), "spot", {"efficiency": 88}),
            Act(during(25, 30), "exclude", {"seconds": 70 * STEP}),
            Act(during(25, 30), "maintain", {"seconds": 25 * STEP}),
            *(Act(end, "check", {"gas": gas * MG_PER_PPM if changes_unit else gas}) for end, gas in checks),
        ]
        self.acts.sort(key=lambda act: act.time)

        clock = pd.to_datetime(times, unit="s", utc=True).tz_convert(ZONE)
        is_running = (clock.hour >= 7) & (clock.hour < 19) & (clock.day_of_week < 6)
        is_job = np.repeat(random.random(len(times)) < 0.65, 5)[: len(times)] & is_running
        inlet = np.where(is_job, random.lognormal(np.log(160), 0.2, len(times)), 0)
        age = np.where(times < self.change, times - START, times - self.change) / DAY
        outlet = inlet * (0.04 + 0.5 / (1 + np.exp((21 - age) / 3)))
        for end, gas in checks:
            outlet[(times > end - CHECK_SCANS * STEP) & (times < end)] = gas
        box = self.sense(outlet, np.where(is_running, 4.0, 0.1))
        box[times > swap, 1] += 25
        plc = (inlet + random.normal(0, 0.3, len(times)))[:, None]
        plc[random.random(len(times)) < 0.002] = -50
        heard = {name: np.repeat(random.random(len(times)) > 0.01, 9)[: len(times)] for name in CHANNELS}
        for end, _ in checks:
            heard["box"][abs(times - end) < 2 * CHECK_SCANS * STEP] = True
        heard["box"][abs(times - self.change) < 3600] = True
        #: For each gateway, rows of the time and then the channels. The inlet's clock is a little ahead.
        self.scans = {"box": np.c_[times, box][heard["box"]], "plc": np.c_[times - 3, plc][heard["plc"]]}

    def sense(self, truth: np.ndarray, fan: np.ndarray) -> np.ndarray:
        gas = self.offsets + self.gains * truth[:, None] + self.random.normal(0, 2, (len(truth), 5))
        return np.c_[gas, 20 + np.sin(np.arange(len(truth)) / 60), fan]

    def train(self, vocfleet: Program, path: Path, reference_gain: float, *flags: str) -> Path:
        steps = np.arange(1500)
        truth = 130 * (0.4 + 0.3 * np.sin(steps / 14) + 0.2 * np.sin(steps / 57) + 0.15 * np.sin(steps / 3)).clip(0)
        table = pd.DataFrame(self.sense(truth, 0 * truth), columns=CHANNELS["box"])
        table = table.assign(time=pd.to_datetime(START - DAY + 30 * steps, unit="s"), reference=truth * reference_gain)
        table.to_csv(path.with_suffix(".csv"), index=False)
        columns = ["--array", f"pid={','.join(SENSORS)}", "--ambient", "temp_1", "--reference", "reference"]
        vocfleet.run("calibration", "train", path.with_suffix(".csv"), *columns, *flags, "-o", path)
        return path
