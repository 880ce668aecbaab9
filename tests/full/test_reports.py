"""Averages, reports and the hash chain, on simulated readings."""

import hashlib
import io
import json
import math
import re
import sqlite3
import struct
import time
from contextlib import closing
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from grpc import StatusCode
from support.centre import Distributed
from support.program import eventually
from support.stack import Stack, rows

ZONE = "Europe/Berlin"
LIMITS = "limit = [{ value = 20 }, { value = 60, unit = 'mgC/Nm3', period = 'day' }, { value = 45, period = 'minute' }]"
MG_PER_PPM, MG_CARBON_PER_PPM = 92.14 / 22.414, 7 * 12.011 / 22.414


def simulate(start, end):
    """A scan every four minutes of a booth that works in spells, day and night, with every kind of gap."""
    random = np.random.default_rng(8)
    time = np.arange(start.timestamp() - 7200, end.timestamp() + 7200, 240)

    def spells(on, off):
        lengths = random.geometric([1 / off, 1 / on], size=(len(time), 2)).ravel()
        return np.repeat(np.arange(len(lengths)) % 2 == 1, lengths)[: len(time)]

    running = spells(90, 60).astype(float)
    voc = random.lognormal(2.3, 0.4, len(time)) * np.where(spells(40, 600), 3, 1) * np.maximum(running, 0.05)
    voc[spells(6, 300)] = math.nan
    running[spells(6, 600)] = math.nan
    heard = ~spells(30, 900)
    heard[:40] = heard[-40:] = True
    return list(zip(time[heard], voc[heard], running[heard], strict=True))


def by_the_rules(exported, start, end):
    """The month's hours and days from `vocfleet export`, worked out with pandas alone."""
    readings = pd.read_csv(io.StringIO(exported), parse_dates=["time"]).set_index("time")
    readings = readings[(readings.index >= start) & (readings.index < end)]
    state, quarters = readings.state, pd.date_range(start, end, freq="15min", inclusive="left").tz_convert("UTC")
    marks = {"any": True, "valid": (state == "running") & readings.value.notna()}
    marks |= {name: state == name for name in ["running", "unknown", "start_up"]}
    counts = pd.DataFrame(marks).resample("15min").sum().reindex(quarters, fill_value=0)
    operating = (counts.running + counts.unknown > 0) | (counts["any"] == 0)
    cause = np.select([counts["any"] == 0, counts.running > 0], ["no_data", "bad_readings"], "unknown_state")
    first_cause = pd.Series(cause, quarters).where(operating & (counts.valid == 0)).resample("h").first()
    counted = readings.value[state.isin(["running", "unknown"])]
    hours = pd.DataFrame({"operating": operating.resample("h").max(), "mean": counted.resample("h").mean()})
    hours["status"] = first_cause.fillna("valid").where(hours.operating, "left_out")
    emitting = (counts.running + counts.unknown + counts.start_up) / counts["any"].clip(lower=1) / 4
    concentration = readings.value[state != "idle"].resample("h").mean()
    hours["kg"] = concentration * MG_PER_PPM * 12_000 * emitting.resample("h").sum() / 1e6
    hours["valid_mean"] = hours["mean"].where(hours.status == "valid")
    grouped = hours.tz_convert(ZONE).resample("D")
    days = pd.DataFrame({"mean": grouped.valid_mean.mean(), "hours": grouped.size()})
    days["availability"] = 100 * grouped.valid_mean.count() / grouped.operating.sum()
    return hours, days, counted.resample("min").mean()


class Report:
    def __init__(self, text):
        self.rows = rows(text)

    def series(self, section, item):
        found = [row for row in self.rows if (row["section"], row["item"]) == (section, item)]
        return pd.Series([float(row["value"] or "nan") for row in found], pd.to_datetime([r["time"] for r in found]))

    def value(self, section, item):
        return self.series(section, item).item()

    def note(self, section, item):
        return next(row["note"] for row in self.rows if (row["section"], row["item"]) == (section, item))


def stored(centre, site, period, *flags):
    return rows(centre.cli.run("report", "averages", "--site", site, "--period", period, *flags))


@pytest.mark.parametrize(("size", "month", "odd_day"), [("whole", "2026-03", 23), ("distributed", "2026-10", 25)])
def test_a_report_s_figures_equal_those_worked_out_from_the_exported_readings(request, size, month, odd_day):
    centre = request.getfixturevalue(size)
    start = pd.Timestamp(month, tz=ZONE)
    end = start + pd.offsets.MonthBegin()
    stack = Stack(
        centre, "north", site=f"timezone = '{ZONE}'", point=f"airflow = 12000\nstart_up_minutes = 9\n{LIMITS}"
    )
    scans = simulate(start, end)
    # Part of a day arrives after the rest, and lands among readings that are stored already.
    late = scans[3000:3200:2]
    stack.push(scans[:3000] + scans[3001:3200:2] + scans[3200:])
    # The month, and the days before and after it. No later reading ends the last, so it is stored by the clock.
    eventually(lambda: len(stored(centre, "north", "day")) == 33)
    stack.push(late)
    eventually(lambda: any(day["revision"] == "2" for day in stored(centre, "north", "day")))

    report = Report(centre.cli.run("report", "issue", "--site", "north", "--month", month))
    exported = eventually(
        lambda: (text := centre.cli.run("export", "--site", "north")).count("\n") > len(scans) and text
    )
    hours, days, minutes = by_the_rules(exported, start, end)
    assert odd_day in set(days.hours)
    assert set(hours.status) == {"valid", "left_out", "no_data", "bad_readings", "unknown_state"}

    def same(ours, theirs):
        ours, theirs = ours.dropna(), theirs.dropna()
        return list(ours.index) == list(theirs.index) and np.allclose(ours, theirs, rtol=0, atol=1e-8)

    assert same(report.series("hour", "mean"), hours["mean"])
    assert same(report.series("day", "mean"), days["mean"])
    assert same(report.series("day", "availability"), days.availability)
    valid, operating = (hours.status == "valid").sum(), hours.operating.sum()
    for item, expected in [
        ("mean", hours.valid_mean.mean()),
        ("highest_hour", hours.valid_mean.max()),
        ("emitted", hours.kg.sum()),
        ("valid_hours", valid),
        ("operating_hours", operating),
        ("availability", 100 * valid / operating),
    ]:
        assert report.value("month", item) == pytest.approx(expected, rel=1e-9), item
    for cause in ["no_data", "bad_readings", "unknown_state"]:
        assert report.value("downtime", cause) == (hours.status == cause).sum(), cause
    above = {"minute": minutes > 45, "hour": hours["mean"] > 20, "day": days["mean"] > 60 / MG_CARBON_PER_PPM}
    for period, exceeds in above.items():
        assert report.series(f"{period}_exceedance", "periods").sum() == exceeds.sum() > 0, period

    in_month = ["--from", start.isoformat(), "--to", end.isoformat(), "--unit", "mgC/Nm3"]
    means = [float(day["mean"] or "nan") for day in stored(centre, "north", "day", *in_month)]
    assert means == pytest.approx(list(days["mean"] * MG_CARBON_PER_PPM), nan_ok=True)
    for length, period, count in [(3600, "MINUTE", 15), (7 * 86400, "HOUR", None), (365 * 86400, "DAY", 32)]:
        span = {
            "start_time": {"seconds": int(start.timestamp())},
            "end_time": {"seconds": int(start.timestamp()) + length},
        }
        series = centre.client().call("HistorianService.GetSeries", site_id="north", **span)
        assert series.period == ["MINUTE", "HOUR", "DAY"].index(period) + 1
        assert len(series.averages) == count or count is None
    assert centre.cli.attempt("verify", "--site", "north", "--head", report.note("report", "head")).returncode == 0


MAY = int(pd.Timestamp("2026-05-04T10:00Z").timestamp())
# A reading on the next day ends the periods before it at once.
NEXT_DAY = [(MAY + 86400, 0, 0)]


def hours_at(first, *values):
    return [(MAY + (first + n) * 3600 + s, value, 1) for n, value in enumerate(values) for s in range(0, 3600, 600)]


def test_a_report_is_not_issued_before_the_scans_that_have_come_are_in_it(whole):
    Stack(whole, "north").push(hours_at(0, 10, 30) + NEXT_DAY)
    assert (
        Report(whole.cli.run("report", "issue", "--site", "north", "--month", "2026-05")).value("month", "mean") == 20
    )


def test_a_point_that_is_removed_keeps_its_last_hour(whole):
    stack, hour = Stack(whole, "north"), int(time.time()) // 3600 * 3600
    stack.push([(hour, 7, 1)])
    whole.apply(stack.description.split("[[point]]")[0])
    whole.apply(stack.description.replace("'stack'", "'new'"))
    with closing(sqlite3.connect(whole.directory / "data/vocfleet.db")) as database:
        assert eventually(lambda: database.execute("SELECT mean FROM hour_averages").fetchall()) == [(7,)]


def test_an_issued_report_is_frozen_and_a_reissue_lists_what_changed(distributed):
    centre = distributed
    stack = Stack(centre, "north", point="limit = [{ value = 20 }]")
    stack.push(hours_at(0, 10, 10) + hours_at(3, 10))
    eventually(lambda: stored(centre, "north", "day"))
    flags = ["--site", "north", "--month", "2026-05"]
    assert Report(centre.cli.run("report", "get", *flags)).note("report", "revision") == "draft"
    first = centre.cli.run("report", "issue", *flags)
    assert centre.cli.run("report", "issue", *flags) == first

    # The limit that was in force still judges the revised hour.
    centre.apply(stack.description.replace("value = 20", "value = 99"))
    stack.push([(time + 1, value, running) for time, value, running in hours_at(1, 50)])
    eventually(lambda: stored(centre, "north", "day")[0]["revision"] == "2")
    hour = [
        (row["mean"], row["revision"], row["exceeds"]) for row in stored(centre, "north", "hour", "--all-revisions")
    ]
    assert hour[1:3] == [("10.0", "1", "0"), ("30.0", "2", "1")]
    assert centre.cli.run("report", "get", *flags) == first

    second = Report(centre.cli.run("report", "issue", *flags))
    assert (second.value("before:hour", "mean"), second.value("after:hour", "mean")) == (10, 30)
    assert second.value("after:hour_exceedance", "limit") == 20
    assert "Changes since revision 1" in centre.cli.run("report", "get", *flags, "--format", "html")
    assert centre.cli.run("report", "get", *flags, "--revision", 1) == first
    assert [row["revision"] for row in rows(centre.cli.run("report", "list", "--site", "north"))] == ["2", "1"]

    client, scope = centre.client(), {"site_id": "north"}
    for method, fields, code, cause in [
        ("IssueReport", {"scope": scope, "month": "2999-01"}, StatusCode.INVALID_ARGUMENT, "has not begun"),
        ("IssueReport", {"scope": scope, "month": "May"}, StatusCode.INVALID_ARGUMENT, "not a month"),
        ("IssueReport", {}, StatusCode.INVALID_ARGUMENT, "a site or a group"),
        ("ListReports", {"scope": {"group_id": "west"}}, StatusCode.NOT_FOUND, "west"),
        ("DownloadReport", {"scope": scope, "month": "2026-05", "revision": 3}, StatusCode.NOT_FOUND, "revision 3"),
        ("ListAverages", scope | {"unit": "kg"}, StatusCode.INVALID_ARGUMENT, "ppmC"),
        ("GetSeries", scope | {"point_id": "duct"}, StatusCode.NOT_FOUND, "duct"),
        ("VerifyRecords", scope | {"head": "7:abc"}, StatusCode.INVALID_ARGUMENT, "64 hexadecimal"),
    ]:
        found, message = client.refusal(f"HistorianService.{method}", **fields)
        assert found == code and cause in message, (method, found, message)
    one_site = centre.client(centre.new_token("operator", "north"))
    denied = one_site.refusal("HistorianService.DownloadReport", scope={"group_id": "default"})
    assert denied[0] == StatusCode.PERMISSION_DENIED


def edit_database(centre, statement):
    if isinstance(centre, Distributed):
        centre.sql(statement)
        return
    with closing(sqlite3.connect(next((centre.directory / "data").glob("*.db")), timeout=60)) as database:
        database.executescript(statement)


def test_verify_finds_a_changed_removed_or_added_record(centre):
    # So slow a source has minute averages only for a limit on them.
    stack = Stack(centre, "north", point="limit = [{ value = 20 }, { value = 99, period = 'minute' }]")
    stack.push(hours_at(0, 10, 30, 10))
    eventually(lambda: stored(centre, "north", "day") and rows(centre.cli.run("alarm", "list", "--all")))
    # Stopping files the scans and readings in their chunks.
    names = [name for name in centre.processes if name in ("up", "historian")]
    centre.stop(*names)
    centre.start() if names == ["up"] else centre.start("historian")
    page = eventually(
        lambda: (
            centre.cli.attempt("report", "issue", "--site", "north", "--month", "2026-05", "--format", "html").stdout
        )
    )
    head = re.search(r"--head (\d+:[0-9a-f]{64})", page)[1]

    def problems():
        result = centre.cli.attempt("verify", "--site", "north", "--head", head, "--json")
        found = json.loads(result.stdout)["problems"]
        assert result.returncode == (1 if found else 0)
        return "\n".join(found)

    assert problems() == ""
    for table, statement, finding in [
        ("hour_averages", "UPDATE {} SET mean = 19 WHERE mean > 20", "record 2, written"),
        ("hour_averages", "DELETE FROM {} WHERE mean > 20", "record 2 was removed"),
        ("hour_averages", "DELETE FROM {} WHERE sequence = 3", "record 3 was removed"),
        ("minute_averages", "DELETE FROM {} WHERE sequence < 4", "records 1 to 3 were removed"),
        ("day_averages", "UPDATE {} SET limit_value = 1", "was changed"),
        ("readings_chunks", "UPDATE {} SET records = (SELECT records FROM scans_chunks LIMIT 1)", "was changed"),
        ("scans_chunks", "DELETE FROM {}", "removed"),
        ("alarms", "DELETE FROM {}", "alarm 1 of north was removed"),
        ("alarms", "UPDATE {} SET acknowledged_by = 'Kim'", "alarm 1 of north was changed"),
        ("events", "UPDATE {} SET who = 'Kim'", "was changed"),
        (
            "events",
            "INSERT INTO {} SELECT 99, site_id, '', who, 0, 0, summary, message FROM kept",
            "99 of north was added",
        ),
        ("site_revisions", "UPDATE {} SET description = description || ' '", "description 1 of north was changed"),
        ("reports", "UPDATE {} SET html = csv", "report 1 of north was changed"),
        ("ledger", "DELETE FROM {} WHERE kind = 'alarm'", "removed"),
    ]:
        edit_database(centre, f"CREATE TABLE kept AS SELECT * FROM {table}; {statement.format(table)}")
        found = problems()
        assert found.startswith(table) and finding in found, (statement, found)
        edit_database(centre, f"DELETE FROM {table}; INSERT INTO {table} SELECT * FROM kept; DROP TABLE kept")
    assert problems() == ""


class Elements(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(page)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


def test_a_site_s_name_stays_text_in_pages_and_spreadsheets(whole):
    names = {"east": "<script>alert(1)</script>", "west": "=1+1"}
    for site, name in names.items():
        Stack(whole, site, name, "group = 'shops'\nsimulated = true").push(hours_at(0, 10) + NEXT_DAY)
    eventually(lambda: all(stored(whole, site, "day") for site in names))
    for scope in [("--site", "east"), ("--group", "shops")]:
        page = Elements(whole.cli.run("report", "issue", *scope, "--month", "2026-05", "--format", "html"))
        assert "script" not in page.tags and names["east"] in page.text and "simulated data" in page.text
    sheet = rows(whole.cli.run("report", "get", "--group", "shops", "--month", "2026-05"))
    assert [row["note"] for row in sheet if row["item"] == "name"] == [names["east"], "'=1+1"]
    assert not any(cell.startswith(("=", "+", "@")) for row in sheet for cell in row.values())
    for row in [row for row in sheet if row["item"] == "head"]:
        whole.cli.run("verify", "--site", row["site"], "--head", row["note"])


def test_a_report_names_filter_changes_the_calibration_and_the_energy_saved(whole, tmp_path):
    visit = "".join(f"{MAY + 60 * n},{n % 40},{100 + 10 * (n % 40) + n % 3}\n" for n in range(600))
    (tmp_path / "visit.csv").write_text("time,fid,voc\n" + visit)
    model = tmp_path / "stack.model"
    whole.cli.run("calibration", "train", tmp_path / "visit.csv", "--reference=fid", "--array=pid=voc", "-o", model)
    stack = Stack(
        whole,
        "north",
        point="airflow = 9000\n[[bed]]\nid = 'main'\noutlet = 'stack'\ncarbon_kg = 200\nusual_inlet = 90",
    )
    whole.apply(stack.description.replace("analyser = 'voc'", ""))
    model_id = whole.cli.run("model", "upload", model, "--site", "north", "--activate").strip()
    stack.push(hours_at(0, 200, 300) + NEXT_DAY)
    whole.cli.run("filter", "change", "--site", "north", "--time", "2026-05-04T11:00Z", "--by", "Kim")
    for hour, saved in [(-4 * 24, 99), (0, 1.5), (1, 2.5)]:
        row = f"'north', 'rotor', {(MAY + 3600 * hour) * 10**6}, 1, 20, {saved}, 1, 3, 'kWh'"
        edit_database(whole, f"INSERT INTO plant_savings VALUES ({row})")
    eventually(lambda: stored(whole, "north", "day"))

    report = Report(whole.cli.run("report", "issue", "--site", "north", "--month", "2026-05"))
    (change,) = [row for row in report.rows if row["section"] == "filter"]
    assert (change["subject"], change["time"]) == ("main", "2026-05-04T11:00:00Z") and "Kim" in change["note"]
    assert report.note("calibration", f"model {model_id}")
    assert [report.value("energy", item) for item in ["saved", "low", "high", "baseline"]] == [4, 2, 6, 40]
    page = whole.cli.run("report", "get", "--site", "north", "--month", "2026-05", "--format", "html")
    assert all(text in page for text in ["Kim", model_id, "2.00 to 6.00"])


def chained(previous, values):
    """A row's hash, as docs/records.md defines it."""
    forms = {int: struct.Struct(">q").pack, bool: struct.Struct("?").pack, str: str.encode, bytes: bytes}
    cells = [None if value is None else forms[type(value)](value) for value in values]
    text = b"".join(b"\0" if cell is None else b"\1" + struct.pack(">q", len(cell)) + cell for cell in cells)
    return forms[int](values[2]) + hashlib.sha256(previous + text).digest()[8:]


def test_retention_drops_a_partition_and_leaves_an_anchor(distributed):
    stack = Stack(distributed, "north")
    # An hour that was written in January 1970.
    row = ["north", 1, 5, "stack", 0, 1, 1, "", "idle", "ppm", "toluene", "", None, 0, 0, False, *[None] * 3, 0]
    row += [None] * 5
    link = f"'\\x{chained(bytes(32), [*row, b'']).hex()}'"
    values = ", ".join("NULL" if value is None else repr(value) for value in row)
    distributed.sql(f"""
        CREATE TABLE hour_averages_0 PARTITION OF hour_averages FOR VALUES FROM (0) TO (10);
        INSERT INTO hour_averages VALUES ({values}, '', {link});
        INSERT INTO chain_heads VALUES ('hour_averages', 'north', 1, {link})""")
    stack.push(hours_at(0, 10) + NEXT_DAY)
    eventually(lambda: stored(distributed, "north", "day"))
    head = distributed.cli.run("verify", "--site", "north").strip()

    distributed.stop("historian")
    distributed.sql("DELETE FROM counters WHERE name LIKE 'expired: %' OR name = 'turn: retention'")
    distributed.start("historian")
    eventually(lambda: distributed.sql("SELECT to_regclass('hour_averages_0') IS NULL") == [["t"]])
    found = json.loads(
        eventually(lambda: distributed.cli.attempt("verify", "--site=north", "--head", head, "--json").stdout)
    )
    assert found["problems"] == [] and found["anchors"][0].startswith("hour_averages: retention removed the first 1,")
