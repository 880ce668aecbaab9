"""The gateway between a pymodbus PLC and a centre: the real one, and one that gives bad advice."""

import csv
import json
import re
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import grpc
import pytest
from pymodbus.client import ModbusTcpClient
from support.api import generated
from support.centre import Whole
from support.gateway import SITE, Box
from support.plc import FLOAT, Plc
from support.program import eventually

pb = generated()


@pytest.fixture
def plc() -> Iterator[Plc]:
    plc = Plc()
    plc.set_float(100, 4.3)
    plc.registers[102] = 4000
    yield plc
    plc.stop()


class CarelessCentre(pb.LiveServiceServicer, pb.OptimizerServiceServicer):  # type: ignore[name-defined]
    """Passes on whatever advice it is given, and grants each claim once."""

    def __init__(self) -> None:
        self.advice: list[Any] = []
        self.claims: list[str] = []
        self.reports: dict[str, Any] = {}
        self.server = grpc.server(ThreadPoolExecutor(4))
        pb.add_LiveServiceServicer_to_server(self, self.server)
        pb.add_OptimizerServiceServicer_to_server(self, self.server)
        self.url = f"http://127.0.0.1:{self.server.add_insecure_port('127.0.0.1:0')}"
        self.server.start()

    def GetSiteStatus(self, request: Any, context: Any) -> Any:
        return pb.GetSiteStatusResponse(status={"advice": self.advice[-1:]})

    def ClaimAdvice(self, request: Any, context: Any) -> Any:
        self.claims.append(request.advice_id)
        if self.claims.count(request.advice_id) > 1:
            context.abort(grpc.StatusCode.ALREADY_EXISTS, "claimed before")
        return pb.ClaimAdviceResponse()

    def ReportAdvice(self, request: Any, context: Any) -> Any:
        self.reports[request.advice_id] = request
        return pb.ReportAdviceResponse()

    def advise(
        self, rotor: float, fan: float, assumed: float = 4.3, age: int = 0, life: int = 600, **fields: Any
    ) -> str:
        now = int(time.time())
        advice = {
            "advice_id": str(len(self.advice)),
            "plant_id": "rotor",
            "time": {"seconds": now - age},
            "expire_time": {"seconds": now + life},
            "verdict": pb.VERDICT_MOVE,
            "apply_through": pb.CONTROL_PATH_GATEWAY,
            "setpoints": {"rotor_speed": rotor, "fan_speed": fan},
            "assumed_state": {"rotor_speed": assumed, "fan_speed": 40},
        }
        self.advice.append(advice | fields)
        return str(advice["advice_id"])

    def outcome(self, advice_id: str) -> Any:
        return eventually(lambda: self.reports.get(advice_id))


@pytest.fixture
def careless(box: Box, plc: Plc) -> Iterator[CarelessCentre]:
    """A centre that commands the PLC through a running gateway, which also listens to one that may not."""
    centre, other = CarelessCentre(), CarelessCentre()
    other.advise(4.25, 41)
    (box.folder / "token").write_text("any")
    box.add_settings('site = "north"\nperiod_seconds = 0.2\n[registers]\nlisten = "127.0.0.1:0"')
    for url, commands in (other.url, "false"), (centre.url, "true"):
        box.add_settings(f'[[centre]]\nurl = "{url}"\ntoken_file = "token"\ncommands = {commands}')
    box.add_settings(plc.settings([]))
    box.start()
    yield centre
    assert other.claims == []
    centre.server.stop(0)
    other.server.stop(0)


def await_beats(plc: Plc) -> None:
    before = len(plc.beats)
    eventually(lambda: len(plc.beats) >= before + 2)


def await_no_beats(box: Box, plc: Plc) -> None:
    eventually(lambda: re.findall(r"the heartbeat (\w+)", box.messages())[-1] == "stops")
    before = len(plc.beats)
    time.sleep(2.5)
    assert len(plc.beats) == before


def test_bad_advice_is_never_written_and_good_advice_once(careless: CarelessCentre, box: Box, plc: Plc) -> None:
    for advice, cause in [
        ({"rotor": 4.2, "fan": 41, "life": -1}, "expired"),
        ({"rotor": 4.2, "fan": 41, "age": 200}, "old"),
        ({"rotor": 4.45, "fan": 41}, "outside"),
        ({"rotor": 4.2, "fan": float("nan")}, "outside"),
        ({"rotor": 4.2, "fan": 42.1}, "step"),
        ({"rotor": 4.2, "fan": 41, "assumed": 4.1}, "assumed"),
    ]:
        report = careless.outcome(careless.advise(**advice))
        assert not report.applied and cause in report.reason, report
    plc.remote = False
    assert "local" in careless.outcome(careless.advise(4.2, 41)).reason
    plc.remote = True
    careless.advise(4.2, 41, apply_through=pb.CONTROL_PATH_SCADA)
    await_no_beats(box, plc)
    assert plc.writes == []

    good = careless.advise(4.2, 41.234)
    assert careless.outcome(good).applied
    assert dict(careless.outcome(good).read_back) == pytest.approx({"rotor_speed": 4.2, "fan_speed": 41.23})
    assert plc.writes == [(100, [0x6666, 0x4086]), (102, [4123])]

    # Someone sets the plant back by hand, and the gateway restarts while the advice still stands.
    box.kill()
    plc.set_float(100, 4.3)
    plc.registers[102] = 4000
    box.start()
    eventually(lambda: "claimed before" in box.messages())
    assert len(plc.writes) == 2


def test_the_heartbeat_stops_on_a_failed_write_on_expiry_and_on_silence(
    careless: CarelessCentre, box: Box, plc: Plc
) -> None:
    def hold(life: int = 600) -> None:
        careless.advise(4.3, 40, verdict=pb.VERDICT_HOLD, life=life)

    hold()
    await_beats(plc)
    plc.hang_up()
    await_beats(plc)
    assert "PLC:" not in box.messages() and "control:" not in box.messages()
    plc.stuck = {102}
    assert "reads back as 40" in careless.outcome(careless.advise(4.3, 41)).reason
    await_no_beats(box, plc)

    plc.stop()
    hold()
    eventually(lambda: "PLC: cannot read" in box.messages())
    plc.start()
    await_beats(plc)
    hold(life=2)
    await_no_beats(box, plc)

    hold()
    await_beats(plc)
    careless.server.stop(0)
    await_no_beats(box, plc)
    assert plc.beats == sorted(set(plc.beats)) and len(plc.writes) == 2


def test_the_loop_closes_through_the_real_centre(whole: Whole, box: Box, plc: Plc, data: Path, tmp_path: Path) -> None:
    plant_file, records = data / "simulated/plant.toml", data / "simulated/rotor-records.csv"
    whole.cli.run("surrogate", "train", records, "--plant", plant_file, "-o", tmp_path / "model")
    tables = plant_file.read_text().replace("[[", "[[plant.")
    whole.apply(SITE + '[[plant]]\nid = "rotor"\nsettle_minutes = 0.05\nstale_seconds = 20\n' + tables)
    whole.cli.run("model", "upload", tmp_path / "model", "--site", "north", "--activate")
    with records.open() as file:
        state = max(csv.DictReader(file), key=lambda row: float(row["energy"]) * (float(row["reduction_rate"]) > 96))
    names = [name for name in re.findall(r'name = "(\w+)"', tables) if not name.endswith("_speed")]
    for number, name in enumerate(names):
        plc.set_float(2 * number, float(state[name]))
    plc.set_float(100, float(state["rotor_speed"]))
    plc.registers[102] = round(100 * float(state["fan_speed"]))
    box.enrol(whole, "--no-can", "--commands")
    box.add_settings(plc.settings(names, rotor_step=2.4, fan_step=25))
    box.start()

    def advice() -> list[Any]:
        return whole.client().records("Advice", "north")

    eventually(lambda: any(it.verdict == pb.VERDICT_MOVE for it in advice()))
    assert plc.writes == [] and plc.beats == []

    whole.cli.run("plant", "mode", "closed-loop", "--through", "gateway", "--site", "north")
    applied = eventually(lambda: re.findall(r"advice (\S+) is applied", box.messages()))[0]
    wanted = eventually(lambda: [it for it in advice() if it.advice_id == applied])[0].setpoints
    standing = pytest.approx((wanted["rotor_speed"], wanted["fan_speed"]), abs=0.006)
    assert (
        ModbusTcpClient.convert_from_registers(plc.writes[0][1], FLOAT, "little"),
        plc.writes[1][1][0] / 100,
    ) == standing
    eventually(
        lambda: any((it.assumed_state["rotor_speed"], it.assumed_state["fan_speed"]) == standing for it in advice())
    )

    def reports() -> list[Any]:
        return [
            event.advice_reported for event in whole.client().call("SiteService.ListEvents", site_id="north").events
        ]

    eventually(lambda: any(report.advice_id == applied and report.applied for report in reports()))
    assert plc.beats
    whole.stop()
    await_no_beats(box, plc)


def test_the_registers_give_the_answers_and_then_the_bad_value(whole: Whole, box: Box, plc: Plc) -> None:
    bed = '[[bed]]\nid = "carbon"\noutlet = "stack"\ncarbon_kg = 1200\nusual_inlet = 120\nairflow = 6000\n'
    whole.apply(SITE + '[[point]]\nid = "stack"\nanalyser = "ppm"\n' + bed)
    plc.set_float(0, 229.01)
    box.enrol(whole, "--no-can")
    box.add_settings(plc.settings(["ppm"]).split("[plc.control]")[0])
    box.add_settings('[registers]\nlisten = "127.0.0.1:0"\npoints = ["stack"]\nbeds = ["carbon"]\nstale_seconds = 10')
    findings = json.loads(box.cli.run("check", "--json"))
    assert findings[0]["facts"] == ["ppm = 229.01"]
    box.start()
    port = int(eventually(lambda: re.findall(r"serving registers on [\d.]+:(\d+)", box.messages()))[0])

    with ModbusTcpClient("127.0.0.1", port=port, timeout=30) as client:

        def block(first: int) -> tuple[Any, int, int]:
            words = client.read_input_registers(first, count=9).registers
            return client.convert_from_registers(words[:2], FLOAT), words[6], words[8]

        eventually(lambda: block(100) == (pytest.approx(229.01), 2, 0))
        eventually(lambda: block(200)[1] > 0 and block(200)[0] >= 0 and block(200)[2] in (0, 1))
        assert client.read_holding_registers(0, count=1).registers == [1]
        assert client.write_register(100, 1).exception_code == 1
        assert client.read_input_registers(299, count=2).exception_code == 2
        whole.stop()
        eventually(lambda: block(100) == block(200) == (-9999, 0, 65535))
