"""A site's month of 2 s scans, restated with another model in `up`, and what live readings wait meanwhile."""

import os
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests/full"))

import numpy as np
import pandas as pd
from harness import Row
from support.centre import Whole
from support.program import Program, eventually

DAY, STEP, DAYS = 86_400, 2, 31
BUDGET_SECONDS, LIVE_BUDGET_SECONDS = 20, 1
ARRAYS = {kind: [f"{kind}_{module}" for module in range(1, 9)] for kind in ["mq135", "mq138", "pid"]}
SENSORS = [name for names in ARRAYS.values() for name in names]
CHANNELS = [*SENSORS, "temp_1", "rh_1", "fan_current"]
SITE = """id = "north"
[[gateway]]
id = "box"
[[point]]
id = "stack"
airflow = 6000
limit = [{ value = 60 }]
[[bed]]
id = "main"
outlet = "stack"
carbon_kg = 5000
usual_inlet = 400
"""


def simulate(times: np.ndarray) -> pd.DataFrame:
    gains = np.random.default_rng(0).uniform(3.6, 4.4, len(SENSORS))
    random = np.random.default_rng(times[0])
    truth = 100 * (0.4 + 0.3 * np.sin(times / 431) + 0.2 * np.sin(times / 1709) + 0.15 * np.sin(times / 97)).clip(0)
    gas = 60 + gains * truth[:, None] + random.normal(0, 2, (len(times), len(SENSORS)))
    values = np.c_[gas, 20 + np.sin(times / 9000), 50 + 9 * np.sin(times / 7000), np.full(len(times), 4.0)]
    return pd.DataFrame(values.round(1), columns=CHANNELS).assign(time=times, reference=truth)


def upload(centre: Whole, work: Path, start: int, gain: float, *flags: str) -> str:
    visit = simulate(np.arange(start - DAY, start, 10))
    visit.assign(reference=visit.reference * gain).to_csv(work / "visit.csv", index=False)
    columns = [word for kind, names in ARRAYS.items() for word in ("--array", f"{kind}={','.join(names)}")]
    columns += ["--ambient", "temp_1,rh_1", "--reference", "reference"]
    centre.cli.run("calibration", "train", work / "visit.csv", *columns, "-o", work / "model")
    return centre.cli.run("model", "upload", work / "model", "--site", "north", *flags).strip()


def run(vocfleet: Path, work: Path, days: int = DAYS) -> list[Row]:
    end = int(time.time()) // DAY * DAY - DAY
    start = end - days * DAY
    centre = Whole(Program(vocfleet), work)
    try:
        centre.apply(SITE)
        client = centre.client()
        upload(centre, work, start, 0.8, "--activate")
        right_model = upload(centre, work, start, 1)
        for day in range(start, end + 1, DAY):
            simulate(np.arange(day, day + DAY, STEP)).drop(columns="reference").to_csv(work / "day.csv", index=False)
            centre.cli.run("import", work / "day.csv", "--site", "north")

        def last_day() -> float:
            span: dict[str, Any] = {"start_time": {"seconds": end - DAY}, "end_time": {"seconds": end}}
            found = client.call("HistorianService.ListAverages", site_id="north", period="PERIOD_DAY", **span).averages
            return float(found[0].mean) if found else 0

        def is_settled() -> bool:
            return not client.call("CorrectionService.ListCorrections", site_id="north").pending

        def live_delay() -> float:
            began, now = time.perf_counter(), int(time.time())
            scan = {"time": {"seconds": now}, "values": simulate(np.array([now]))[CHANNELS].values[0]}
            client.call(
                "IngestService.PushScans", site_id="north", run={"epoch": now, "channels": CHANNELS, "scans": [scan]}
            )
            while client.call("LiveService.GetSiteStatus", site_id="north").status.readings[0].time.seconds != now:
                time.sleep(0.01)
            return time.perf_counter() - began

        before = eventually(last_day, seconds=600)
        eventually(is_settled, seconds=600)
        began = time.perf_counter()
        span = {"start_time": {"seconds": start}, "end_time": {"seconds": end}}
        asked: dict[str, Any] = {
            "kind": "CORRECTION_KIND_RESTATE",
            "model_id": right_model,
            "reason": "a wrong span gas",
            **span,
        }
        client.call("CorrectionService.Correct", site_id="north", **asked)
        delays: list[float] = []
        while not (last_day() > 1.2 * before and is_settled()):
            if time.perf_counter() - began > STEP * len(delays):
                delays.append(live_delay())
            time.sleep(0.1)
        seconds = time.perf_counter() - began
    finally:
        centre.stop()
    restated = f"Restating {days * DAY // STEP:,} scans of 24 sensors, until averages and filter life have followed"
    return [
        Row(restated, "Budget", seconds, BUDGET_SECONDS, target=1),
        Row("The same site's slowest live reading meanwhile", "Budget", max(delays), LIVE_BUDGET_SECONDS, target=1),
    ]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        for row in run(Path(os.environ["VOCFLEET_BIN"]).resolve(), Path(directory), int(sys.argv[1])):
            print(f"{row.work}: {row.ours_seconds:.2f} s")
