"""A site with an analyser, a bed and a plant, whose every result follows from the times of its scans."""

import math
import time
from typing import Any

import grpc

from support.api import Client
from support.centre import Centre
from support.program import eventually

DESCRIPTION = """id = "{id}"
group = "{group}"
gateway = [{{ id = "box" }}]
point = [{{ id = "stack", analyser = "voc", airflow = 6000, limit = [{{ value = 25, period = "minute" }}] }}]
bed = [{{ id = "carbon", outlet = "stack", carbon_kg = 1200, usual_inlet = 120 }}]
[[plant]]
id = "rotor"
learn = false
setpoint = [{{ name = "fan", min = 0.0, max = 10.0, manual = 5.0 }}]
ambient = [{{ name = "air" }}]
outcome = [{{ name = "energy", cost = 1.0, unit = "kW" }}, {{ name = "out", at_most = 8.0 }}]
"""
PASSING = {grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED, grpc.StatusCode.RESOURCE_EXHAUSTED}


def plant_values(fan: float, air: float) -> dict[str, float]:
    wobble = 0.1 * math.sin(97 * fan + 31 * air)
    return {"fan": fan, "air": air, "energy": 10 + fan + wobble, "out": 12 - 0.8 * fan + 0.02 * air - wobble}


class PlainSite:
    def __init__(self, centre: Centre, site_id: str, group: str = "shops") -> None:
        self.centre, self.id = centre, site_id
        self.description = DESCRIPTION.format(id=site_id, group=group)
        self.sent: list[int] = []
        centre.apply(self.description)

    @property
    def client(self) -> Client:
        return self.centre.client()

    def call(self, method: str, /, **fields: Any) -> Any:
        return self.client.call(method, site_id=self.id, **fields)

    def train(self) -> None:
        rows = [plant_values(n % 11, (n * 7) % 30) for n in range(66)]
        records = {"names": list(rows[0]), "values": [value for row in rows for value in row.values()]}
        job = self.call("SurrogateService.StartPlantTraining", activate=True, records=records).job
        eventually(lambda: self.call("SurrogateService.GetPlantTraining", job_id=job.job_id).job.activated)

    def push(self, seconds: range | list[int], timeout: float = 120) -> None:
        """A scan for each time. After a failure, the same call may be made again."""
        scans = []
        for second in seconds:
            plant = plant_values(9, 10 + second % 1000 / 1e4)
            values = [20 + 10 * math.sin(second / 1500), 1, *plant.values()]
            scans.append({"time": {"seconds": second}, "clock": "CLOCK_QUALITY_GOOD", "values": values})
        channels = ["voc", "running", *plant_values(0, 0)]
        run = {"epoch": 1, "first_sequence": len(self.sent), "channels": channels, "scans": scans}
        answer = self.call("IngestService.PushScans", timeout=timeout, run=run)
        assert answer.next.sequence == len(self.sent) + len(scans), "the centre has lost acknowledged scans"
        self.sent += seconds

    def try_push(self) -> bool:
        """One scan, a second after the last, as a gateway sends it: an outage is no error."""
        try:
            self.push([self.sent[-1] + 1 if self.sent else int(time.time()) - 3600], timeout=60)
        except grpc.RpcError as error:
            assert error.code() in PASSING, error
            return False
        return True

    def reading_times(self) -> list[int]:
        return [reading.time.seconds for reading in self.client.records("Readings", self.id)]

    def wait_for_readings(self) -> None:
        """Until there is one for each scan that was sent, and no other."""
        eventually(lambda: self.reading_times() == self.sent)

    def next_move(self) -> Any:
        """In closed loop: the advice to apply, at a setting that is too dear."""
        self.call("IngestService.PushPlantState", states=[{"values": plant_values(9, 10)}])

        def latest_if_a_move() -> Any:
            advice = self.client.records("Advice", self.id)[-1]
            return advice.apply_through and advice.expected_saving and advice

        return eventually(latest_if_a_move)

    def set_mode(self, mode: str) -> Any:
        path = "CONTROL_PATH_SCADA" if mode == "CLOSED_LOOP" else "CONTROL_PATH_UNSPECIFIED"
        return self.call("OptimizerService.SetPlantMode", mode=f"PLANT_MODE_{mode}", path=path).status
