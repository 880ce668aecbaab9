"""Limits on half hours, rolling periods and the year, on simulated readings."""

import io

import numpy as np
import pandas as pd
import pytest
from support.program import eventually
from support.stack import Stack, rows
from test_reports import MG_PER_PPM, NEXT_DAY, Report, hours_at, simulate, stored

ZONE = "Europe/Berlin"
LIMITS = """airflow = 12000
limit = [
    { value = 30, period = 'half_hour' },
    { value = 25, period = 'rolling_3h' },
    { value = 12.5, period = 'rolling_7d' },
    { value = 5, period = 'year' },
    { value = 300, unit = 'kg', period = 'year' },
]"""


def listed(centre, period, *flags):
    text = centre.cli.run("report", "averages", "--site", "north", "--period", period, *flags)
    return pd.read_csv(io.StringIO(text), parse_dates=["time"]).set_index("time")


def test_the_means_equal_those_that_pandas_works_out(centre):
    start, march, end = (pd.Timestamp(day, tz=ZONE) for day in ["2026-02-20", "2026-03-01", "2026-04-01"])
    stack = Stack(centre, "north", site=f"timezone = '{ZONE}'", point=LIMITS)
    scans = simulate(start, end)
    stack.push(scans)
    eventually(lambda: len(stored(centre, "north", "day")) == 42)
    exported = eventually(
        lambda: (text := centre.cli.run("export", "--site", "north")).count("\n") > len(scans) and text
    )
    readings = pd.read_csv(io.StringIO(exported), parse_dates=["time"]).set_index("time")
    hours = listed(centre, "hour")
    valid = hours["mean"][hours.status == "valid"]
    days = valid.groupby(valid.index.tz_convert(ZONE).normalize()).agg(["sum", "count"]).rolling(7).sum()
    expected = {
        "half_hour": readings.value[readings.state.isin(["running", "unknown"])].resample("30min").mean().dropna(),
        "rolling_3h": valid.rolling(3).mean().dropna(),
        "rolling_7d": (days["sum"] / days["count"]).dropna().tz_convert("UTC"),
    }

    report = Report(centre.cli.run("report", "issue", "--site", "north", "--month", "2026-03"))
    for (period, means), limit in zip(expected.items(), [30, 25, 12.5], strict=True):
        ours = listed(centre, period)
        ours = ours["mean"][ours.status != "too_few_hours"].dropna()
        assert list(ours.index) == list(means.index) and np.allclose(ours, means, rtol=0, atol=1e-8), period
        in_march = means[(means.index >= march) & (means.index < end)]
        part = listed(centre, period, "--from", "2026-03-01", "--to", "2026-04-01")["mean"].dropna()
        assert part.equals(ours[in_march.index]), period
        assert report.value("limit", period) == limit
        assert 0 < report.series(f"{period}_exceedance", "periods").sum() == (in_march > limit).sum() < len(in_march)

    assert report.value("year", "mean") == pytest.approx(valid[valid.index < end].mean(), rel=1e-12)
    emitted = hours.emitted_kg[hours.index < end].sum()
    assert report.value("year_emitted_exceedance", "emitted") == pytest.approx(emitted, rel=1e-12)
    assert report.note("year_exceedance", "highest") == "not_valid"
    assert list(listed(centre, "year")["mean"]) == pytest.approx([valid.mean()], rel=1e-12)
    page = centre.cli.run("report", "get", "--site", "north", "--month", "2026-03", "--format", "html")
    assert all(text in page for text in ["The year so far", "3-hour rolling period", "not ended, so not counted"])


def test_the_year_s_mass_decides_the_verdict_and_follows_late_readings(whole):
    stack = Stack(whole, "north", point="airflow = 10000\nlimit = [{ value = 5, unit = 'kg', period = 'year' }]")
    stack.push(hours_at(0, 50, 50) + NEXT_DAY)
    eventually(lambda: len(stored(whole, "north", "day")) == 2)
    flags = ["--site", "north", "--month", "2026-05"]
    report = Report(whole.cli.run("report", "issue", *flags))
    assert report.value("year", "emitted") == pytest.approx(MG_PER_PPM) and report.value("limit", "year_emitted") == 5
    assert "exceedance" not in whole.cli.run("report", "get", *flags, "--format", "html")

    stack.push(hours_at(-60 * 24, 50))
    eventually(lambda: rows(whole.cli.run("report", "list", "--site", "north"))[0]["cause"] == "newer_records")
    assert "1 exceedance" in whole.cli.run("report", "issue", *flags, "--format", "html")

    # A tighter limit is not that of the time.
    whole.apply(stack.description.replace("value = 5", "value = 1"))
    assert Report(whole.cli.run("report", "get", *flags, "--draft")).value("limit", "year_emitted") == 5
    refused = whole.cli.attempt("report", "averages", "--site", "north", "--period", "3h")
    assert refused.returncode == 2 and "rolling_2h" in refused.stderr


def alarms(centre, kind):
    listed = rows(centre.cli.run("alarm", "list", "--all", "--site", "north"))
    return [alarm for alarm in listed if alarm["kind"] == f"{kind}_limit_exceeded"]


def times(centre, kind):
    return sorted((alarm["raised"][5:16], alarm["cleared"][5:16]) for alarm in alarms(centre, kind))


def test_alarms_follow_these_limits_and_an_exclusion(centre):
    limits = "{ value = 50, period = 'half_hour' }, { value = 35, period = 'rolling_3h' }"
    limits += ", { value = 9, unit = 'kg', period = 'year' }"
    stack = Stack(centre, "north", point=f"airflow = 10000\nlimit = [{limits}]")
    stack.push(hours_at(0, 10, 10, 10, 120, 70, 10, 10, 10, 10) + NEXT_DAY)
    expected = {
        "half_hour": [("05-04T13:30", "05-04T15:30")],
        "rolling": [("05-04T14:00", "05-04T17:00")],
        "annual": [("05-05T00:00", "")],
    }
    eventually(lambda: {kind: times(centre, kind) for kind in expected} == expected)
    message = alarms(centre, "half_hour")[0]["message"]
    assert "is 70.0 ppm as toluene, above the limit of 50.0; the worst was 120 ppm" in message
    assert "10.7 kg" in alarms(centre, "annual")[0]["message"]

    # The restated hours are judged by the limits of their time.
    centre.apply(stack.description.replace("value = 50", "value = 5"))
    span = ["--site", "north", "--from", "2026-05-04T13:00Z", "--to", "2026-05-04T14:00Z"]
    event = centre.cli.run("exclude", *span, "--reason", "span gas").strip()
    eventually(lambda: times(centre, "half_hour") == [("05-04T14:30", "05-04T15:30")])
    for kind in ["rolling", "annual"]:
        (alarm,) = alarms(centre, kind)
        assert alarm["message"].startswith("withdrawn") and "span gas" in alarm["message"]

    centre.cli.run("correction", "undo", event, "--site", "north", "--reason", "it was real")
    eventually(lambda: all(expected[kind][0] in times(centre, kind)[:2] for kind in expected))
    centre.apply(stack.description.split("limit =")[0])
    eventually(lambda: all(alarm["cleared"] for alarm in alarms(centre, "annual")))


def test_the_year_s_mean_is_judged_at_its_end_and_rolling_days_once_there_are_enough(whole):
    limits = "frozen_hours = 0\nlimit = [{ value = 20, period = 'year' }, { value = 30, period = 'rolling_2d' }]"
    stack = Stack(whole, "north", point=limits)
    first = int(pd.Timestamp("2025-12-29T00:00Z").timestamp())
    for day, value in enumerate([60, 10, 10, 10, 10]):
        stack.push([(first + day * 86400 + second, value, 1) for second in range(0, 86400, 600)])
    eventually(lambda: times(whole, "annual") == [("01-01T00:00", "01-02T00:00")])
    assert times(whole, "rolling") == [("12-31T00:00", "01-01T00:00")]
    assert "is 26.7 ppm" in alarms(whole, "annual")[0]["message"]
