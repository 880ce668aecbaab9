"""The optimizer and the surrogate-predictor, as a SCADA client and an operator use them."""

import csv
import io
import json
import math
import os
import subprocess
import time

import pytest
from grpc import StatusCode
from support.program import ROOT, eventually

MANUAL = {"rotor_speed": 3.0, "fan_speed": 40.0}
AMBIENTS = {"inlet_voc": 60.0, "outside_temp": 22.0, "outside_humidity": 50.0}


@pytest.fixture(scope="module")
def model(vocfleet, data, tmp_path_factory):
    path = tmp_path_factory.mktemp("rotor") / "model.safetensors"
    vocfleet.run(
        "surrogate", "train", data / "simulated/rotor-records.csv", "--plant", data / "simulated/plant.toml", "-o", path
    )
    return path


class Plant:
    """A site with one plant, whose outcomes are what its model predicts unless a test says otherwise."""

    def __init__(self, centre, data, keys="", model=None):
        tables = (data / "simulated/plant.toml").read_text().replace("[[", "[[plant.")
        self.bare_site = 'id = "north"\nsimulated = true\n[[gateway]]\nid = "box"\n'
        self.site = f'{self.bare_site}[[plant]]\nid = "rotor"\n{keys}\n{tables}'
        centre.apply(self.site)
        if model:
            centre.cli.run("model", "upload", model, "--site", "north", "--activate")
        self.admin, self.scada = centre.client(), centre.client(centre.new_token("scada", "north"))
        self.stream = self.scada.call("LiveService.SubscribeAdvice", subscription={"site_ids": ["north"]})
        self.stream.initial_metadata()
        self.time = int(time.time()) - 86_400

    def call(self, method, /, **fields):
        return self.admin.call(method, site_id="north", **fields)

    def values(self, setpoints, **others):
        state = dict(setpoints) | AMBIENTS
        outcomes = self.call("SurrogateService.Predict", states=[{"values": state}]).predictions[0].outcomes
        return state | {name: outcome.mean for name, outcome in outcomes.items()} | others

    def push(self, values, **fields):
        self.scada.call("IngestService.PushPlantState", site_id="north", states=[{"values": values, **fields}])

    def next(self, wanted=lambda advice: True):
        return next(delivery.advice for delivery in self.stream if wanted(delivery.advice))

    def step(self, setpoints, minutes=10, **others):
        """For an accelerated plant: the advice on a state some minutes after the last."""
        self.time += 60 * minutes
        self.push(self.values(setpoints, **others), time={"seconds": self.time})
        return self.next(lambda advice: advice.state_time.seconds == self.time)

    def refusal(self, step, advice, **fields):
        return self.scada.refusal(
            f"OptimizerService.{step}Advice", site_id="north", advice_id=advice.advice_id, **fields
        )


def test_optimize_gives_what_the_file_command_gives(centre, data, model, pb):
    plant = Plant(centre, data)
    code, message = plant.admin.refusal("OptimizerService.Optimize", site_id="north", state=MANUAL | AMBIENTS)
    assert code == StatusCode.FAILED_PRECONDITION and "no model" in message
    centre.cli.run("model", "upload", model, "--site", "north", "--activate")

    cases = data / "simulated/rotor-cases.csv"
    for method in ["auto", "paper"]:
        printed = centre.cli.run("optimize", model, cases, "--plant", data / "simulated/plant.toml", "--method", method)
        for case, row in zip(csv.DictReader(cases.open()), csv.DictReader(io.StringIO(printed)), strict=True):
            state = {name: float(value) for name, value in case.items()}
            advice = plant.call(
                "OptimizerService.Optimize", state=state, method=f"PLANT_METHOD_{method.upper()}"
            ).advice
            assert advice.verdict == pb.VERDICT_MOVE and advice.expected_saving > 0
            assert dict(advice.setpoints) == {name: float(row[name]) for name in MANUAL}
            assert advice.outcomes["energy"].mean == float(row["energy"])

    for wrong, cause in [({"inlet_voc": math.nan}, "inlet_voc is NaN"), ({"wind": 1.0}, "no wind")]:
        code, message = plant.admin.refusal("OptimizerService.Optimize", site_id="north", state=state | wrong)
        assert code == StatusCode.INVALID_ARGUMENT and cause in message
    assert "missing" in plant.admin.refusal("SurrogateService.Predict", site_id="north", states=[{"values": MANUAL}])[1]

    grid = plant.call("OptimizerService.GetResponseMap", state=MANUAL | AMBIENTS, size=21)
    best = plant.call("OptimizerService.Optimize", state=MANUAL | AMBIENTS).advice.outcomes["energy"].mean
    assert (grid.x.name, grid.y.high, len(grid.cost)) == ("rotor_speed", 55, 441) and not all(grid.safe)
    assert min(cost for cost, safe in zip(grid.cost, grid.safe, strict=True) if safe) == pytest.approx(best, rel=0.05)


def test_only_fresh_good_state_gives_a_move(whole, data, model, pb):
    plant = Plant(whole, data, model=model)
    values = plant.values(MANUAL)
    plant.push(values, time={"seconds": int(time.time()) - 3600})
    stale = plant.next()
    assert stale.verdict == pb.VERDICT_HOLD and "stale" in stale.reason
    plant.push(values)
    move = plant.next()
    assert (move.verdict, move.apply_through) == (pb.VERDICT_MOVE, pb.CONTROL_PATH_UNSPECIFIED)
    assert "reduction_rate at least 95" in move.binding_limits
    assert "only advice" in plant.refusal("Claim", move)[1]

    plant.call("OptimizerService.AcceptAdvice", advice_id=move.advice_id)
    accepted = plant.next()
    assert accepted.apply_through == pb.CONTROL_PATH_SCADA and accepted.setpoints == move.setpoints
    plant.push(values, quality="QUALITY_BAD")
    assert plant.next().verdict == pb.VERDICT_HOLD
    assert "replaced" in plant.refusal("Claim", accepted)[1]

    # The same from a gateway's scans.
    scan = {"time": {"seconds": int(time.time()) + 1}, "values": list(values.values())}
    plant.call("IngestService.PushScans", run={"epoch": 1, "channels": list(values), "scans": [scan]})
    assert plant.next().setpoints == move.setpoints
    assert plant.scada.refusal("OptimizerService.SetPlantMode", site_id="north")[0] == StatusCode.PERMISSION_DENIED


def test_expired_advice_is_neither_claimed_nor_applied(whole, data, model):
    plant = Plant(whole, data, "stale_seconds = 2", model)
    plant.call("OptimizerService.SetPlantMode", mode="PLANT_MODE_CLOSED_LOOP", path="CONTROL_PATH_SCADA")

    def stored_move():
        plant.push(plant.values(MANUAL))
        return next((advice for advice in plant.admin.records("Advice", "north") if advice.expected_saving > 0), None)

    move = eventually(stored_move)
    eventually(lambda: time.time() > move.expire_time.seconds + 1)
    for step, fields in [("Claim", {}), ("Report", {"applied": True})]:
        code, message = plant.refusal(step, move, **fields)
        assert code == StatusCode.FAILED_PRECONDITION and "expired" in message
    move.advice_id = "1-2-3"
    assert plant.refusal("Claim", move)[0] == StatusCode.NOT_FOUND


def test_closed_loop_moves_once_waits_and_falls_back_when_a_limit_breaks(centre, data, model, pb):
    plant = Plant(centre, data, "accelerated = true", model)
    centre.cli.run("plant", "mode", "closed-loop", "--through", "scada", "--site", "north")
    move = plant.step(MANUAL)
    assert (move.verdict, move.apply_through) == (pb.VERDICT_MOVE, pb.CONTROL_PATH_SCADA)
    gateway = centre.client(centre.new_token("gateway", "north"))
    assert (
        "SCADA is to" in gateway.refusal("OptimizerService.ClaimAdvice", site_id="north", advice_id=move.advice_id)[1]
    )
    about = {"site_id": "north", "advice_id": move.advice_id}
    plant.scada.call("OptimizerService.ClaimAdvice", **about)
    assert plant.refusal("Claim", move)[0] == StatusCode.ALREADY_EXISTS
    plant.scada.call("OptimizerService.ReportAdvice", applied=True, read_back=move.setpoints, **about)
    assert plant.refusal("Report", move, applied=True)[0] == StatusCode.ALREADY_EXISTS

    assert "settling" in plant.step(move.setpoints, inlet_voc=75.0).reason
    for _ in range(12):
        held = plant.step(move.setpoints)
    assert (held.verdict, held.apply_through) == (pb.VERDICT_HOLD, pb.CONTROL_PATH_SCADA)
    total = eventually(lambda: (saved := plant.call("OptimizerService.GetSavings").total).hours > 2.1 and saved)
    assert total.low < total.estimate < total.high
    assert total.estimate == pytest.approx(total.hours * move.expected_saving, rel=0.05)

    for _ in range(4):
        last = plant.step(move.setpoints, reduction_rate=93.5)
    assert (last.mode, last.apply_through) == (pb.PLANT_MODE_ADVISE, pb.CONTROL_PATH_UNSPECIFIED)

    def status():
        return json.loads(centre.cli.run("plant", "status", "--site", "north", "--json"))

    assert "reduction_rate at least 95 was broken" in eventually(lambda: status()["fallback_reason"])
    eventually(lambda: "Closed loop has ended" in str(plant.admin.call("AlarmService.ListAlarms")))
    centre.cli.run("plant", "mode", "off", "--site", "north")
    assert (status()["mode"], status()["fallback_reason"]) == ("off", "")


def test_closed_loop_ends_when_the_plant_leaves_the_description_or_the_site_is_retired(whole, data, model, pb):
    plant, closed_loop = Plant(whole, data, "accelerated = true", model), {"mode": "PLANT_MODE_CLOSED_LOOP"}
    plant.call("OptimizerService.SetPlantMode", **closed_loop, path="CONTROL_PATH_SCADA")
    whole.apply(plant.bare_site)
    whole.apply(plant.site)
    advice = plant.step(MANUAL)
    assert (advice.verdict, advice.mode) == (pb.VERDICT_MOVE, pb.PLANT_MODE_ADVISE)

    plant.call("OptimizerService.SetPlantMode", **closed_loop, path="CONTROL_PATH_SCADA")
    whole.apply("retired = true\n" + plant.site)
    assert plant.next(lambda advice: advice.mode == pb.PLANT_MODE_OFF).apply_through == pb.CONTROL_PATH_UNSPECIFIED
    assert "retired" in whole.cli.attempt("plant", "mode", "advise", "--site", "north").stderr


def test_training_is_a_job_that_can_be_cancelled_while_predictions_go_on(centre, data, pb):
    plant = Plant(centre, data)
    records = data / "simulated/rotor-records.csv"
    paper = centre.cli.run("plant", "train", records, "--site", "north", "--method", "paper", "--activate").strip()
    refused = centre.cli.attempt("plant", "mode", "closed-loop", "--through", "scada", "--site", "north")
    assert refused.returncode == 1 and "paper's method" in refused.stderr

    names, *rows = csv.reader(records.open())
    many = [float(cell) * (1 + n % 97 / 1e4) for n in range(300) for row in rows for cell in row]
    job = plant.call("SurrogateService.StartPlantTraining", records={"names": names, "values": many}, activate=True).job
    assert plant.admin.refusal("SurrogateService.StartPlantTraining", site_id="north")[0] == StatusCode.ALREADY_EXISTS

    def progress():
        return plant.call("SurrogateService.GetPlantTraining", job_id=job.job_id).job

    eventually(lambda: progress().progress > 0)
    assert plant.call("SurrogateService.Predict", states=[{"values": MANUAL | AMBIENTS}]).model_id == paper
    assert progress().state == pb.PLANT_TRAINING_STATE_RUNNING
    centre.cli.run("plant", "cancel", job.job_id, "--site", "north")

    auto = centre.cli.run("plant", "train", records, "--site", "north", "--activate").strip()
    assert (progress().state, progress().model_id) == (pb.PLANT_TRAINING_STATE_CANCELLED, "")
    assert plant.call("OptimizerService.Optimize", state=MANUAL | AMBIENTS).advice.model_id == auto
    centre.cli.run("model", "activate", paper, "--site", "north")
    assert plant.call("OptimizerService.Optimize", state=MANUAL | AMBIENTS).advice.model_id == paper
    assert "at least 20 usable records" in centre.cli.attempt("plant", "train", "--site", "north").stderr


@pytest.mark.soak
def test_a_month_in_closed_loop(distributed):
    env = os.environ | {"VOCFLEET_MONTH_URL": distributed.url, "VOCFLEET_MONTH_TOKEN": distributed.token}
    month = "cargo test --workspace --locked --test cli plant_month -- --ignored --nocapture"
    subprocess.run(month.split(), cwd=ROOT, env=env, check=True)
