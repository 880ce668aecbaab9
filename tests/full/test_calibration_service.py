"""A point's life in service, on simulated sensors: its first visit, faults, checks, swaps and later visits."""

import io
import json
import time

import numpy as np
import pandas as pd
from grpc import StatusCode
from support.program import eventually

SITE = """id = "north"
timezone = "Asia/Seoul"
[[gateway]]
id = "box"
[[point]]
id = "stack"
"""
SENSORS = [f"pid_{module}" for module in range(1, 6)]
CHANNELS = [*SENSORS, "temp_1", "fan_current"]
STEP = 30
HOUR = 3600 // STEP


class Duct:
    """Five nearly straight sensors, whose scans begin ten days ago."""

    def __init__(self, centre, seed=0, site=SITE, channels=CHANNELS):
        centre.apply(site)
        self.centre, self.site_id, self.channels = centre, site.split('"')[1], channels
        self.rng = np.random.default_rng(seed)
        self.gains, self.offsets = self.rng.uniform(3.6, 4.4, 5), self.rng.uniform(50, 70, 5)
        self.start, self.sent = int(time.time()) // 60 * 60 - 10 * 86400, 0
        self.client = centre.client()

    @property
    def now(self):
        return self.start + STEP * self.sent

    def run(self, scans, ppm=None, peak=100):
        """Sends scans, and gives them with the truth and their readings."""
        first, times = self.now, self.now + STEP * np.arange(scans)
        age = times - self.start
        waves = 0.4 + 0.3 * np.sin(age / 431) + 0.2 * np.sin(age / 1709) + 0.15 * np.sin(age / 97)
        truth = peak * waves.clip(0) if ppm is None else np.full(scans, float(ppm))
        gas = self.offsets + self.gains * truth[:, None] + self.rng.normal(0, 2, (scans, 5))
        values = np.c_[gas, 20 + np.sin(age / 9000), np.full(scans, 4.0)]
        rows = [{"time": {"seconds": int(at)}, "values": row} for at, row in zip(times, values, strict=True)]
        run = {"epoch": 1, "first_sequence": self.sent, "channels": self.channels, "scans": rows}
        self.client.call("IngestService.PushScans", site_id=self.site_id, run=run)
        self.sent += scans

        def readings():
            found = self.client.records("Readings", self.site_id, start_time={"seconds": first})
            return found if len(found) == scans else None

        table = pd.DataFrame(values, columns=self.channels).assign(time=pd.to_datetime(times, unit="s"), truth=truth)
        return table.assign(reading=pd.Series(eventually(readings), dtype=object))

    def command(self, *words):
        return self.centre.cli.attempt("calibration", *words, "--site", self.site_id)

    def visit(self, table, clock_minutes=0):
        """The analyser logs one-minute means in local time, with semicolons and decimal commas."""
        means = table.set_index("time").truth.resample("1min").mean()
        means.index += pd.Timedelta(hours=9, minutes=clock_minutes)
        export = self.centre.directory / "fid.csv"
        means.rename("THC").to_csv(export, sep=";", decimal=",")
        result = self.command("visit", export, "--reference", "THC", "--json")
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    def check(self, ppm, stated=None):
        began = pd.Timestamp(self.now, unit="s")
        self.run(20, ppm=ppm)
        ended = pd.Timestamp(self.now, unit="s")
        return self.command("check", "--gas", stated or ppm, "--from", began.isoformat(), "--to", ended.isoformat())

    def health(self):
        (point,) = self.client.call("LiveService.GetSiteStatus", site_id=self.site_id).status.health
        return [sensor.reason for sensor in point.sensors]


def rmse(table):
    return np.sqrt(np.mean((table.reading.map(lambda reading: reading.value) - table.truth) ** 2))


def reasons(table):
    return {reading.reason for reading in table.reading}


def test_a_point_from_its_first_visit_to_its_third(centre, pb):
    duct = Duct(centre)
    first_day = duct.run(8 * HOUR)
    before = first_day.reading[0]
    assert (before.quality, before.reason, before.HasField("value")) == (pb.QUALITY_BAD, "not calibrated yet", False)
    assert (before.state, before.state_source) == (pb.OPERATING_STATE_RUNNING, pb.STATE_SOURCE_FAN_CURRENT)

    first = duct.visit(first_day, clock_minutes=67)
    assert first["activated"] and first["active_rmse"] is None and first["reference_offset_seconds"] == -67 * 60
    calibrated = duct.run(8 * HOUR)
    assert rmse(calibrated) < 1 and reasons(calibrated) == {""}
    assert calibrated.reading[0].unit == "ppm as toluene" and calibrated.reading[0].model_id == first["model_id"]

    # Nothing has changed, and the carbon is fresh: the model that knows the whole range stays.
    second = duct.visit(duct.run(8 * HOUR, peak=30))
    assert second["visits"] == 2 and not second["activated"]

    duct.gains *= 0.6
    third = duct.visit(duct.run(8 * HOUR))
    assert third["activated"] and third["visits"] == 1 and third["active_rmse"] > 10 * third["candidate_rmse"]
    assert rmse(duct.run(2 * HOUR)) < 1.5
    # Scans from before an activation keep the model of their time.
    centre.cli.run("model", "activate", first["model_id"], "--site", "north")
    assert rmse(duct.run(2 * HOUR)) < 1.5
    duct.start += int(time.time()) + 1 - duct.now
    assert rmse(duct.run(8, ppm=50)) > 10


def test_checks_and_swaps_outlive_a_restart_and_equal_the_file_command(whole, tmp_path):
    duct = Duct(whole)
    model_id = duct.visit(duct.run(8 * HOUR))["model_id"]
    duct.gains *= 0.5
    assert rmse(duct.run(HOUR)) > 10
    no_gas = duct.check(0, stated=80)
    assert no_gas.returncode == 1 and "did not respond" in no_gas.stderr
    began = pd.Timestamp(duct.now, unit="s")
    assert "50% of their gain" in duct.check(80).stderr
    ended = pd.Timestamp(duct.now, unit="s")
    assert rmse(duct.run(HOUR)) < 1.5

    whole.stop()
    whole.start()
    duct.client = whole.client()
    swapped = pd.Timestamp(duct.now, unit="s")
    duct.gains[1], duct.offsets[1] = 4.2, 90
    assert "replaced pid_2" in duct.command("replace", "--module", 2, "--time", swapped.isoformat()).stderr
    assert rmse(duct.run(10)) < 1.5
    eventually(lambda: duct.health() == ["", "being aligned to its neighbours", "", "", ""])
    duct.gains[4] = 0
    assert rmse(duct.run(3 * HOUR)) < 1.5
    eventually(lambda: duct.health() == ["", "", "", "", "responds less than its neighbours"])

    whole.cli.run("model", "download", model_id, "--site", "north", "-o", tmp_path / "model")
    whole.cli.run("export", "scans", "--site", "north", "-o", tmp_path / "scans.csv")
    upkeep = ["--check", f"{began.isoformat()}..{ended.isoformat()}=80", "--replaced", f"{swapped.isoformat()}=pid_2"]
    applied = whole.cli.run("calibration", "apply", tmp_path / "model", tmp_path / "scans.csv", *upkeep)
    from_file = pd.read_csv(io.StringIO(applied), converters={"value": float, "high": float})
    live = duct.client.records("Readings", "north")
    assert from_file.value.tolist() == [reading.value for reading in live]
    assert from_file.high.tolist() == [reading.high for reading in live]


def test_a_shared_model_is_adjusted_to_another_point_by_its_checks(whole, tmp_path):
    north = Duct(whole)
    model_id = north.visit(north.run(8 * HOUR))["model_id"]
    whole.cli.run("model", "download", model_id, "--site", "north", "-o", tmp_path / "model")
    whole.cli.run("calibration", "share", tmp_path / "model", "-o", tmp_path / "shared")
    upload = ["model", "upload", tmp_path / "shared", "--site", "south", "--activate"]

    whole.apply(SITE.replace("north", "south") + 'arrays = { mos = ["a", "b"] }')
    assert 'no array "pid"' in whole.cli.attempt(*upload).stderr
    described = SITE.replace("north", "south") + 'modules = 5\narrays = { pid = "voc{n}" }\nambients = ["t"]'
    south = Duct(whole, 1, described, [f"voc{module}" for module in range(1, 6)] + ["t", "fan_current"])
    south.gains *= 0.9
    south.offsets += 15
    whole.cli.run(*upload)
    assert "" not in reasons(south.run(2 * HOUR))
    assert south.check(0).returncode == 0 and south.check(80).returncode == 0
    adjusted = south.run(2 * HOUR)
    assert rmse(adjusted) < 1.5 and reasons(adjusted) == {""}


def test_maintenance_ends_by_itself(whole, pb):
    duct = Duct(whole)
    assert duct.command("maintenance", "begin", "--for", "3m").returncode == 0
    duct.start = int(time.time()) + 1
    states = [reading.state for reading in duct.run(9).reading]
    assert set(states[:3]) == {pb.OPERATING_STATE_MAINTENANCE} and set(states[6:]) == {pb.OPERATING_STATE_RUNNING}


def test_bad_calls_name_their_cause(whole):
    duct = Duct(whole)
    duct.run(40)
    invalid, cannot = StatusCode.INVALID_ARGUMENT, StatusCode.FAILED_PRECONDITION
    span = {"start_time": {"seconds": duct.start}, "end_time": {"seconds": duct.now}}
    elsewhen = b"time,thc\n2020-01-01T00:00Z,1\n2020-01-01T00:01Z,2\n"
    for method, fields, code, cause in [
        ("Recalibrate", {"point_id": "chimney"}, StatusCode.NOT_FOUND, "stack"),
        ("Recalibrate", {"file": elsewhen, "column": "voc"}, invalid, "voc"),
        ("Recalibrate", {"file": elsewhen, "column": "thc", "timezone": "Mars"}, invalid, "Mars"),
        ("Recalibrate", {"file": elsewhen, "column": "thc"}, cannot, "do not overlap"),
        ("Recalibrate", {"file": elsewhen, "column": "thc", "clock_offset": {"seconds": 1 << 62}}, cannot, "century"),
        ("RecordCheck", {"concentration": float("nan"), **span}, invalid, "concentration"),
        ("RecordCheck", {"start_time": span["start_time"]}, invalid, "six hours"),
        ("RecordCheck", span, cannot, "no calibration"),
        ("ReplaceModule", {"module": 9}, invalid, "from 1 to 8"),
        ("ReplaceModule", {"channels": ["pid_x"]}, invalid, "pid_x"),
        ("ReplaceModule", {"module": 1, "time": {"seconds": 4_000_000_000}}, invalid, "future"),
        ("SetMaintenance", {"active": True, "duration": {"seconds": -1}}, invalid, "seven days"),
    ]:
        found, message = duct.client.refusal(f"CalibrationService.{method}", site_id="north", **fields)
        assert found == code and cause in message, (method, found, message)
