"""The two sites of a fixture's centre, and the calls that carry their data. They lie on different shards."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import signals
from clock import HISTORY_END, HOUR, MINUTE, stamp
from support.program import ROOT
from support.released.client import ReleasedClient

#: The bed has no model, so it learns from the mill's.
NORTH = """id = "north"
name = "North paint shop"
group = "shops"
simulated = true
gateway = [{ id = "box" }]
bed = [{ id = "carbon", outlet = "stack", carbon_kg = 1200, usual_inlet = 600 }]

[[point]]
id = "stack"
airflow = 6000
running = { by = "fan_current", channel = "fan_current" }
limit = [{ value = 45, period = "minute" }, { value = 25, period = "hour" }, { value = 25, period = "day" }]

[[plant]]
id = "rotor"
accelerated = true
""" + (ROOT / "crates/simulator/src/rotor.toml").read_text().replace("[[", "[[plant.")

MILL = """id = "mill"
group = "shops"
timezone = "Europe/Berlin"
simulated = true
gateway = [{ id = "box" }]
point = [{ id = "duct", side = "inlet", analyser = "inlet" }, { id = "stack", analyser = "outlet", airflow = 3000 }]
bed = [{ id = "carbon", inlet = "duct", outlet = "stack", carbon_kg = 300, usual_inlet = 120 }]
"""
SITE_IDS = ["north", "mill"]
POINTS = [("north", "stack"), ("mill", "duct"), ("mill", "stack")]

MANUAL = {"rotor_speed": 3.0, "fan_speed": 40.0}
AMBIENTS = {"inlet_voc": 60.0, "outside_temp": 22.0, "outside_humidity": 50.0}
PLANT_STEP = 5 * MINUTE
PLANT_START = HISTORY_END - 3 * HOUR

Call = dict[str, Any]


def call(holder: str, method: str, **request: Any) -> Call:
    """`holder` names the token that makes it."""
    return {"holder": holder, "method": method, "request": request}


@dataclass
class Gateway:
    site_id: str
    channels: list[str]
    step: int
    scan: Callable[[int], list[float]]
    #: The time and the number of its next scan.
    time: int
    sequence: int = 0

    def scans_until(self, end: int, lost: int = 0) -> Call:
        """The call with its next scans, but for the first `lost` of them."""
        times = range(self.time, end, self.step)
        scans = [{"time": stamp(seconds), "values": self.scan(seconds)} for seconds in times[lost:]]
        run = {"epoch": 1, "first_sequence": self.sequence + lost, "channels": self.channels, "scans": scans}
        self.time += len(times) * self.step
        self.sequence += len(times)
        request = {"run": run, "earlier_scans_lost": lost > 0, "status": {"backlog_scans": len(scans)}}
        return call(f"{self.site_id}-gateway", "IngestService.PushScans", site_id=self.site_id, **request)


def north_gateway() -> Gateway:
    return Gateway("north", signals.ARRAY_CHANNELS, signals.ARRAY_STEP, signals.array_scan, signals.ARRAY_START)


def mill_gateway() -> Gateway:
    return Gateway("mill", signals.BED_CHANNELS, signals.BED_STEP, signals.bed_scan, signals.FIRST_FILLING)


class Rotor:
    """North's plant, whose outcomes lie a little off what its model predicts."""

    ENERGY_BIAS = 0.02

    def __init__(self) -> None:
        self.time = PLANT_START
        self.state = MANUAL | AMBIENTS

    def states_until(self, end: int, client: ReleasedClient) -> Call:
        predicted = client.call("SurrogateService.Predict", site_id="north", states=[{"values": self.state}])
        outcomes = {name: outcome["mean"] for name, outcome in predicted["predictions"][0]["outcomes"].items()}
        states = []
        while self.time < end:
            # Outcomes that repeat exactly would be taken for a frozen link.
            energy = outcomes["energy"] + self.ENERGY_BIAS * (1 + self.time // PLANT_STEP % 7 / 7)
            states.append({"time": stamp(self.time), "values": self.state | outcomes | {"energy": energy}})
            self.time += PLANT_STEP
        return call("scada", "IngestService.PushPlantState", site_id="north", states=states)
