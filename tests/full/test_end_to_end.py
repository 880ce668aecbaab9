"""The main job on real input: CAN frames to concentration, a filter verdict and setpoints, read by a Python client."""

import io
import math
import struct

import numpy as np
import pandas as pd
import pytest
from grpc import StatusCode
from support.program import eventually

AMBIENTS = ["temp_c", "rh_pct"]

SITE = """
id = "works"
gateway = [{ id = "duct" }, { id = "booth" }]
bed = [{ id = "carbon", outlet = "booth-outlet" }]

[[point]]
id = "stack"
gateway = "duct"
solvent = "carbon monoxide"

[[point]]
id = "booth-outlet"
gateway = "booth"
analyser = "outlet"

[[plant]]
id = "rotor"
"""


def table(text):
    return pd.read_csv(io.StringIO(text))


def write_bus(rows, channels, directory):
    """A DBC file with a float in a message for each channel, and the log of the values that are there."""
    messages = [
        f'BO_ {0x100 + n} M{n}: 4 Node\n SG_ {name} : 0|32@1- (1,0) [0|0] "" Vector__XXX\n'
        for n, name in enumerate(channels)
    ]
    floats = [f"SIG_VALTYPE_ {0x100 + n} {name} : 1;" for n, name in enumerate(channels)]
    (directory / "bus.dbc").write_text(
        "\n".join(['VERSION ""', "", "NS_ :", "", "BS_:", "", "BU_: Node", "", *messages, *floats, ""])
    )
    with (directory / "bus.log").open("w") as log:
        for seconds, values in zip(rows.seconds, rows[channels].to_numpy(), strict=True):
            for n, value in enumerate(values):
                if not math.isnan(value):
                    log.write(f"({seconds}.{500 * n:06}) can0 {0x100 + n:03X}#{struct.pack('<f', value).hex()}\n")


def seconds(times):
    return (pd.to_datetime(times, utc=True, format="ISO8601") - pd.Timestamp(0, tz="UTC")) // pd.Timedelta("1s")


@pytest.fixture(scope="module")
def files(vocfleet, data, tmp_path_factory):
    """The three models, and the second half of co.csv as a CAN log."""
    directory, simulated = tmp_path_factory.mktemp("end-to-end"), data / "simulated"
    lines = (data / "jrc-airsenseur/co.csv").read_text().splitlines(keepends=True)
    half = (len(lines) - 1) // 2
    (directory / "first.csv").write_text("".join(lines[: 1 + half]))
    second = table("".join([lines[0], *lines[1 + half :]]))
    sensors = [column for column in second if column.startswith("s_")]
    second = second.assign(seconds=seconds(second.time)).dropna(subset=sensors + AMBIENTS, how="all")
    second.to_pickle(directory / "second.pickle")
    write_bus(second, sensors + AMBIENTS, directory)

    inputs = ["--reference", "ref", "--array", "co=" + ",".join(sensors), "--ambient", ",".join(AMBIENTS)]
    vocfleet.run("calibration", "train", directory / "first.csv", *inputs, "-o", directory / "calibration")
    campaigns = [simulated / f"campaign-{n}.csv" for n in (1, 2)]
    vocfleet.run("filter", "train", *campaigns, "--target", 70, "-o", directory / "filter")
    plant = ["--plant", simulated / "plant.toml"]
    vocfleet.run("surrogate", "train", simulated / "rotor-records.csv", *plant, "-o", directory / "surrogate")
    return directory


@pytest.fixture
def works(centre, files, data):
    """The centre, with the site applied and its models in force."""
    description = centre.directory / "works.toml"
    description.write_text(SITE + (data / "simulated/plant.toml").read_text().replace("[[", "[[plant."))
    centre.cli.run("site", "apply", description)
    for model, subject in [("calibration", "stack"), ("filter", "carbon"), ("surrogate", "rotor")]:
        centre.cli.run("model", "upload", files / model, "--site", "works", "--activate", "--for", subject)
    return centre


def test_from_frames_to_all_three_answers(works, files, data, vocfleet, pb):
    scada = works.client(works.new_token("scada", "works"))
    check_concentration(works, scada, files, vocfleet, pb)
    check_filter_verdict(works, scada, files, data, vocfleet)
    check_setpoints(scada, files, data, vocfleet, pb)


def check_concentration(centre, scada, files, vocfleet, pb):
    log = [files / "bus.log", "--dbc", files / "bus.dbc"]
    vocfleet.run("can", "decode", *log, "--wide", "-o", files / "wide.csv")
    expected = table(vocfleet.run("calibration", "apply", files / "calibration", files / "wide.csv"))
    second = pd.read_pickle(files / "second.pickle")
    assert list(seconds(expected.time)) == list(second.seconds)

    live = scada.call("LiveService.SubscribeReadings", subscription={"site_ids": ["works"]})
    live.initial_metadata()
    gateway = centre.cli.with_env(VOCFLEET_TOKEN=centre.new_token("gateway", "works"))
    for _ in range(2):
        gateway.run("gateway", "replay", *log, "--gateway", "duct")
    # The subscriber drops out part of the way, and resumes.
    received = [next(live) for _ in range(3000)]
    live.cancel()
    resumed = {"site_ids": ["works"], "resume_after": {"works": received[-1].cursor}}
    live = scada.call("LiveService.SubscribeReadings", subscription=resumed)
    received += [next(live) for _ in range(len(expected) - len(received))]
    live.cancel()

    readings = [response.reading for response in received]
    assert [reading.time.seconds for reading in readings] == list(second.seconds)
    for field in ["value", "low", "high"]:
        values = [getattr(reading, field) if reading.HasField(field) else math.nan for reading in readings]
        np.testing.assert_array_equal(values, expected[field])
    assert [pb.Quality.Name(reading.quality) for reading in readings] == list("QUALITY_" + expected.quality.str.upper())
    eventually(lambda: scada.records("Readings", "works") == readings)
    assert sum(len(run.scans) for run in scada.records("Scans", "works")) == len(second)

    errors = (expected.value.to_numpy() - second.ref.to_numpy())[second.ref.notna()]
    scored = errors[~np.isnan(errors)]
    rmse = math.sqrt(np.mean(scored**2))
    print(f"{len(readings)} scans; RMSE {rmse:.4f} ppm on {len(scored)} of {len(errors)} rows with a reference")
    assert rmse <= 0.08 and len(scored) >= 0.95 * len(errors)


def check_filter_verdict(centre, scada, files, data, vocfleet):
    path = data / "simulated/campaign-3.csv"
    campaign = table(path.read_text())
    campaign[["time", "outlet", "running"]].to_csv(files / "outlet.csv", index=False)
    expected = table(vocfleet.run("filter", "assess", files / "filter", files / "outlet.csv"))
    times = seconds(campaign.time)
    rows = list(zip(times, campaign.outlet, campaign.running, strict=True))
    asked = [{"time": {"seconds": time}, "outlet": outlet, "running": bool(running)} for time, outlet, running in rows]
    assessed = scada.call("FilterService.AssessCampaign", site_id="works", rows=asked).rows
    assert [(row.replace, row.remaining_hours) for row in assessed] == list(
        zip(expected["replace"], expected.remaining_hours, strict=True)
    )

    # The same rows as scans give the same verdict at the same moment.
    live = scada.call("LiveService.SubscribeFilterStatus", subscription={"site_ids": ["works"]})
    live.initial_metadata()
    scans = [{"time": {"seconds": time}, "values": [outlet, running]} for time, outlet, running in rows]
    for first in range(0, len(scans), 4000):
        run = {"gateway_id": "booth", "epoch": 1, "first_sequence": first, "channels": ["outlet", "running"]}
        centre.client().call(
            "IngestService.PushScans", site_id="works", run=run | {"scans": scans[first : first + 4000]}
        )

    verdict = next(response.status for response in live if response.status.replace)
    live.cancel()
    assert verdict.time.seconds == times[expected["replace"] == 1].iloc[0]
    spent = times[campaign.true_efficiency < 0.7].iloc[0]
    assert abs(verdict.time.seconds - spent) <= 0.2 * (spent - times.iloc[0])


def check_setpoints(scada, files, data, vocfleet, pb):
    path, plant = data / "simulated/rotor-cases.csv", data / "simulated/plant.toml"
    expected = table(vocfleet.run("optimize", files / "surrogate", path, "--plant", plant))
    cases = table(path.read_text()).to_dict("records")
    assert len(cases) == 7
    for case, row in zip(cases, expected.itertuples(), strict=True):
        advice = scada.call("OptimizerService.Optimize", site_id="works", state=case).advice
        assert dict(advice.setpoints) == {"rotor_speed": row.rotor_speed, "fan_speed": row.fan_speed}
        assert pb.Verdict.Name(advice.verdict) == f"VERDICT_{row.verdict.upper()}"

    live = scada.call("LiveService.SubscribeAdvice", subscription={"site_ids": ["works"]})
    live.initial_metadata()
    scada.call("IngestService.PushPlantState", site_id="works", states=[{"values": cases[0]}])
    assert next(live).advice.setpoints["fan_speed"] == expected.fan_speed[0]
    live.cancel()

    unreadable = cases[0] | {"inlet_voc": math.nan}
    for method, fields in [
        ("OptimizerService.Optimize", {"state": unreadable}),
        ("IngestService.PushPlantState", {"states": [{"values": unreadable}]}),
    ]:
        code, message = scada.refusal(method, site_id="works", **fields)
        assert code == StatusCode.INVALID_ARGUMENT and "inlet_voc" in message
