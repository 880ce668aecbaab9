"""A model file of each kind and method, with inputs for it and what the release made of them."""

import contextlib
import csv
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import signals
from clock import HISTORY_END, HOUR, stamp
from support.inputs import records
from support.program import ROOT, Program
from support.released.questions import Question

PLANT_RECORDS = 120
PLANT_CASES = 6

CALIBRATE = "calibration train visit.csv --reference ppm --array pid=pid_1,pid_2,pid_3,pid_4 --ambient temp_1"
BED = "--carbon-kg 300 --airflow 3000 --usual-inlet 120"
#: The command that makes each model.
MODELS = {
    "calibration-auto": CALIBRATE,
    "calibration-ranfis": f"{CALIBRATE} --method ranfis",
    "calibration-anfis": f"{CALIBRATE} --method anfis",
    "calibration-one-rule": f"{CALIBRATE} --method one-rule",
    "calibration-shared": "calibration share calibration-auto.model",
    "filter-auto": f"filter train campaign.csv {BED}",
    "filter-paper": "filter train campaign.csv --method paper",
    "filter-cold-start": f"filter cold-start --peer filter-auto.model {BED}",
    "surrogate-auto": "surrogate train records.csv --plant plant.toml",
    "surrogate-paper": "surrogate train records.csv --plant plant.toml --method paper",
}
#: The commands that use each kind of model.
USES = {
    "calibration": ["calibration apply {} sensors.csv"],
    "filter": ["filter assess {} campaign.csv"],
    "surrogate": ["surrogate predict {} cases.csv", "optimize {} cases.csv --plant plant.toml"],
}


def write_table(path: str, channels: list[str], times: range, scan: Callable[[int], list[float]]) -> None:
    with open(path, "w") as file:
        table = csv.writer(file)
        table.writerow(["time", *channels])
        table.writerows([stamp(seconds), *scan(seconds)] for seconds in times)


def write_inputs() -> None:
    def beside_reference(seconds: int) -> list[float]:
        return [signals.concentration(seconds), *signals.array_scan(seconds)]

    visit = range(signals.ARRAY_START, signals.VISIT_END, signals.ARRAY_STEP)
    write_table("visit.csv", ["ppm", *signals.ARRAY_CHANNELS], visit, beside_reference)
    second_visit = range(HISTORY_END, signals.ARRAY_END, signals.ARRAY_STEP)
    write_table("second-visit.csv", ["ppm", *signals.ARRAY_CHANNELS], second_visit, beside_reference)
    failing = range(signals.SENSOR_DIES - HOUR, signals.SENSOR_DIES + HOUR, signals.ARRAY_STEP)
    write_table("sensors.csv", signals.ARRAY_CHANNELS, failing, signals.array_scan)
    campaign = range(signals.FIRST_FILLING, signals.SECOND_FILLING, signals.BED_STEP)
    write_table("campaign.csv", signals.BED_CHANNELS, campaign, signals.bed_scan)

    rng = np.random.default_rng(1)
    records(PLANT_RECORDS, rng).to_csv("records.csv", index=False, float_format="%.2f")
    records(PLANT_CASES, rng).to_csv("cases.csv", index=False, float_format="%.2f")
    Path("plant.toml").write_text((ROOT / "crates/simulator/src/rotor.toml").read_text())


def write_files(vocfleet: Program, directory: Path) -> dict[str, Any]:
    """Gives the fixture's record."""
    questions = []
    directory.mkdir()
    with contextlib.chdir(directory):
        write_inputs()
        for name, command in MODELS.items():
            model = f"{name}.model"
            vocfleet.run(*command.split(), "-o", model)
            for use in USES[name.split("-")[0]]:
                question = Question(use.format(model).split(), computed=True)
                question.answer = question.ask(vocfleet)
                questions.append(asdict(question))
    return {"questions": questions}
