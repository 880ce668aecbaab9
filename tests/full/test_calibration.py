"""`calibration train` and `apply` on real sensors beside real analysers. `pytest -s` prints the documented figures."""

import io
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import yardstick
from support.program import Program
from support.yardstick import rmse

SETS = ["co", "no2"]
#: Each peer's RMSE, clean and with faults. Training them takes minutes, so a long run checks these figures.
PEERS = {
    "co": {"ridge": (0.0559, 0.409), "forest": (0.129, 0.162), "boosting": (0.128, 0.159), "dnn": (0.0553, 0.254)},
    "no2": {"ridge": (4.24, 15.8), "forest": (4.34, 4.81), "boosting": (3.88, 4.51), "dnn": (4.20, 7.83)},
}


@dataclass
class Calibration:
    vocfleet: Program
    directory: Path
    array: list[str]

    def train(self, table: pd.DataFrame, *flags: str) -> "Calibration":
        table.to_csv(self.directory / "train.csv", index=False)
        inputs = ["--array", "gas=" + ",".join(self.array), "--ambient", ",".join(yardstick.AMBIENT)]
        model = ["--reference", "ref", "-o", self.directory / "model"]
        self.vocfleet.run("calibration", "train", self.directory / "train.csv", *inputs, *model, *flags)
        return self

    def apply(self, table: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The readings, and for each row and sensor whether it was named."""
        data, health = self.directory / "test.csv", self.directory / "health.csv"
        table.drop(columns="ref").to_csv(data, index=False)
        text = self.vocfleet.run("calibration", "apply", self.directory / "model", data, "--health", health)
        readings = pd.read_csv(io.StringIO(text))
        status = pd.read_csv(health).pivot(index="time", columns="sensor", values="status")
        return readings, (status.reindex(readings.time).ffill() != "ok").reset_index(drop=True)


def covered(readings: pd.DataFrame, table: pd.DataFrame) -> np.ndarray:
    return ((readings.low <= table.ref.to_numpy()) & (table.ref.to_numpy() <= readings.high)).to_numpy()


@pytest.fixture(scope="module")
def runs(vocfleet, data, tmp_path_factory):
    """For each set: the clean test rows and then each fault's, as (table, readings, named)."""
    runs = {}
    for name in SETS:
        train, test, array = yardstick.split(data / f"jrc-airsenseur/{name}.csv")
        calibration = Calibration(vocfleet, tmp_path_factory.mktemp(name), array).train(train)
        runs[name] = [(table, *calibration.apply(table)) for table in [test, *yardstick.faulty_sets(test, array)]]
    return runs


def errors(run):
    clean, *faults = [rmse(readings.value, table.ref) for table, readings, _ in run]
    return clean, np.mean(faults)


@pytest.mark.soak
@pytest.mark.parametrize("name", SETS)
def test_the_peers_score_as_recorded(data, name):
    for peer, found in yardstick.peer_errors(data / f"jrc-airsenseur/{name}.csv").items():
        assert (found["clean"], found["faults"]) == pytest.approx(PEERS[name][peer], rel=0.02)


def test_it_beats_every_peer_clean_and_with_faults(runs):
    clean_ratios, fault_ratios = [], []
    for name in SETS:
        (clean, faults), peers = errors(runs[name]), PEERS[name]
        print(f"{name}: clean {clean:.4f}, faults {faults:.4f}")
        assert faults < min(peer[1] for peer in peers.values())
        clean_ratios.append(clean / min(peer[0] for peer in peers.values()))
        fault_ratios.append(faults / peers["dnn"][1])
    clean_ratio, fault_ratio = np.sqrt(np.prod(clean_ratios)), np.sqrt(np.prod(fault_ratios))
    print(f"clean over the best peer {clean_ratio:.2f}; faults over the network {fault_ratio:.2f}")
    assert clean_ratio <= 0.9 and fault_ratio <= 0.6


@pytest.mark.parametrize("name", SETS)
def test_faults_cost_little_and_each_faulty_sensor_is_named(runs, name):
    clean, faults = errors(runs[name])
    assert faults <= 1.15 * clean
    sound, wrongly = runs[name][0][0], 0.0
    for fault, (table, readings, named) in zip(["clean", *yardstick.FAULTS], runs[name], strict=True):
        assert readings.value.notna().all()
        delays = []
        for sensor in named:
            # A sensor that sends nothing is named too, and rightly; only the rows that it has are judged.
            present = table[sensor].notna()
            changed = np.flatnonzero(present & (table[sensor] != sound[sensor]))
            if len(changed) == 0:
                wrongly = max(wrongly, named[sensor][present].mean())
                continue
            since = named[sensor][changed[0] :][present]
            assert since.mean() > 0.8, (fault, sensor)
            # Named for good, and not only while warming up after a gap.
            delays.append(int(np.flatnonzero(since.rolling(30).min() == 1)[0]) - 29)
        assert len(delays) == (0 if fault == "clean" else 3) and all(delay < 900 for delay in delays)
        print(f"{name} {fault}: named after {sorted(delays)} rows")
    print(f"{name}: a sound sensor is named for at most {wrongly:.2%} of its rows")
    assert wrongly < 0.01


@pytest.mark.parametrize("name", SETS)
def test_the_interval_covers_nine_in_ten_good_rows(runs, name):
    table, readings, _ = runs[name][0]
    good = (readings.quality == "good").to_numpy()
    coverage = covered(readings, table)[good].mean()
    print(f"{name}: {good.mean():.1%} good, {coverage:.1%} covered")
    assert good.mean() >= 0.8 and 0.85 <= coverage <= 0.97


@pytest.mark.parametrize("name", SETS)
def test_one_working_day_gives_an_interval_for_the_other_days(vocfleet, data, tmp_path, name):
    train, test, array = yardstick.split(data / f"jrc-airsenseur/{name}.csv")
    table = pd.concat([train, test], ignore_index=True)
    time, coverages = pd.to_datetime(table.time), []
    for day in time.dt.date.unique():
        visit, others = table[(time.dt.date == day) & time.dt.hour.between(9, 16)], table[time.dt.date != day]
        if len(visit) >= 400:
            readings, _ = Calibration(vocfleet, tmp_path, array).train(visit).apply(others)
            coverages.append(covered(readings, others).mean())
    print(f"{name}: from each of {len(coverages)} days, {np.mean(coverages):.0%} covered: {np.round(coverages, 2)}")
    assert len(coverages) >= 10 and np.mean(coverages) >= 0.85 and np.mean(np.array(coverages) >= 0.8) >= 0.8


@pytest.mark.parametrize("name", SETS)
def test_the_papers_methods_fail_where_auto_does_not(vocfleet, data, tmp_path, runs, name):
    train, _, array = yardstick.split(data / f"jrc-airsenseur/{name}.csv")
    for method in ["ranfis", "anfis"]:
        calibration = Calibration(vocfleet, tmp_path, array).train(train, "--method", method)
        clean, faults = errors([(table, *calibration.apply(table)) for table, _, _ in runs[name]])
        print(f"{name} {method}: clean {clean:.4f}, faults {faults:.4f}")
        assert clean < 2.5 * errors(runs[name])[0] and faults > errors(runs[name])[1]


def test_a_years_log_trains_as_published_in_both_forms(vocfleet, data, tmp_path):
    sensors = ["PT08.S1(CO)", "PT08.S2(NMHC)", "PT08.S3(NOx)", "PT08.S4(NO2)", "PT08.S5(O3)"]
    arrays = [word for number, sensor in enumerate(sensors) for word in ("--array", f"s{number}={sensor}")]
    for reference in ["CO(GT)", "NMHC(GT)"]:
        flags = ["--reference", reference, *arrays, "--ambient", "T,RH", "-o", tmp_path / "model", "--json"]
        files = [data / f"uci-air-quality/AirQualityUCI.{form}" for form in ["csv", "xlsx"]]
        csv, xlsx = [
            json.loads(vocfleet.run("calibration", "train", file, *flags, "--missing", -200)) for file in files
        ]
        print(reference, csv["held_out"], xlsx["held_out"]["rmse"])
        assert csv["held_out"]["rmse"] == pytest.approx(xlsx["held_out"]["rmse"], rel=0.01)
        assert csv["held_out"]["r2"] > 0.85
    unmarked = vocfleet.attempt("calibration", "train", files[0], *flags)
    assert unmarked.returncode == 1 and "--missing" in unmarked.stderr


@pytest.mark.parametrize("logger", ["RT01", "RT02", "RT03"])
def test_a_loggers_export_trains_against_an_hourly_reference(vocfleet, data, tmp_path, logger):
    folder = data / "epa-sensortoolkit"
    train = ["calibration", "train", folder / f"toco_toucan_{logger}_raw.csv", "-o", tmp_path / "model", "--json"]
    train += ["--reference", "O3", "--reference-file", folder / "airnowtech_example_reference_data.csv"]
    train += ["--array", "o3=O3 (ppb)", "--ambient", "TEMP (°C),RH (%)"]
    right = json.loads(vocfleet.run(*train, "--timezone", "-05:00"))
    print(logger, right["held_out"])
    assert right["held_out"]["r2"] > 0.95 and right["held_out"]["rows"] > 600
    assert abs(right["reference_offset_seconds"]) <= 600
    wrong_clock = json.loads(vocfleet.run(*train, "--timezone", "-02:00"))
    assert wrong_clock["reference_offset_seconds"] == pytest.approx(-3 * 3600, abs=900)
