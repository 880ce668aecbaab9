"""What comes late, early or wrong leaves the record that it would have left on time."""

import time

import numpy as np
import pandas as pd
import pytest
from support.centre import Whole
from support.clock import Clock
from support.program import eventually
from support.stack import Stack, rows
from test_calibration_service import HOUR as SCANS_AN_HOUR
from test_calibration_service import SITE, Duct, rmse

HOUR, DAY = 3600, 86_400
MARCH = int(pd.Timestamp("2026-03-02", tz="UTC").timestamp())
MG_PER_PPM = 92.14 / 22.414
BED = "airflow = 6000\n[[bed]]\nid = 'main'\noutlet = 'stack'\ncarbon_kg = 1200\nusual_inlet = 160\n"


def iso(seconds):
    return pd.Timestamp(seconds, unit="s", tz="UTC").isoformat()


def varying(start, end, level=10.0, step=60):
    return [(second, level * (1 + 0.01 * np.sin(second)), 1) for second in range(start, end, step)]


def readings(centre, **query):
    return centre.client().records("Readings", "north", **query)


def settle(centre):
    eventually(lambda: not centre.client().call("CorrectionService.ListCorrections", site_id="north").pending)


def alarms(centre, kind):
    found = centre.client().call("AlarmService.ListAlarms", filter="ALARM_FILTER_ALL").alarms
    return sorted((alarm for alarm in found if alarm.kind == kind), key=lambda alarm: alarm.alarm_id)


def filter_status(centre, holds, site_id="north"):
    def listed():
        filters = centre.client().call("FilterService.ListFilters").filters
        return next((one.status for one in filters if one.site_id == site_id and holds(one.status)), None)

    return eventually(listed)


def test_a_first_model_gives_the_stored_scans_readings_and_the_old_ones_stay_listed(centre):
    duct = Duct(centre)
    day = duct.run(8 * SCANS_AN_HOUR)
    duct.visit(day)
    restated = eventually(lambda: (found := readings(centre))[-1].HasField("value") and found)
    assert rmse(day.assign(reading=pd.Series(restated, dtype=object))) < 1

    history = readings(centre, all_revisions=True)
    assert [one.reason for one in history if one.superseded] == ["not calibrated yet"] * len(day)
    assert [one for one in history if not one.superseded] == restated
    centre.cli.run("verify", "--site", "north")


def test_span_gas_leaves_its_hour_once_the_check_is_recorded(whole):
    duct = Duct(whole, site=SITE + "limit = [{ value = 20 }]")
    duct.visit(duct.run(8 * SCANS_AN_HOUR))
    duct.run((-duct.now % HOUR) // 30 + 3 * SCANS_AN_HOUR, ppm=10)
    hour = duct.now
    duct.run(40, ppm=10)
    span = ["--from", iso(duct.now), "--to", iso(duct.now + 600)]
    duct.run(20, ppm=100)
    duct.run(3 * SCANS_AN_HOUR, ppm=10)

    def mean():
        listed = rows(whole.cli.run("report", "averages", "--site", "north", "--from", iso(hour)))
        return float(listed[0]["mean"]) if listed else 0

    def alarm():
        return next((one for one in alarms(whole, "limit_exceeded") if one.raise_time.seconds >= hour), None)

    eventually(lambda: mean() == pytest.approx(25, abs=1) and alarm())
    assert duct.command("check", "--gas", 100, *span).returncode == 0
    eventually(lambda: mean() == pytest.approx(10, abs=1) and alarm().withdrawn)


@pytest.mark.parametrize("key, factor", [("unit = 'mg/Nm3'", MG_PER_PPM), ("solvent = 'acetone'", 7 / 3)])
def test_a_calibration_follows_a_change_of_unit_or_solvent(whole, key, factor):
    duct = Duct(whole)
    duct.visit(duct.run(8 * SCANS_AN_HOUR))
    whole.apply(SITE + key)
    assert np.mean([one.value for one in duct.run(40, ppm=50).reading]) == pytest.approx(50 * factor, rel=0.02)
    assert "100% of their gain" in duct.check(80, stated=80 * factor).stderr
    assert duct.visit(duct.run(8 * SCANS_AN_HOUR).assign(truth=lambda table: table.truth * factor))["visits"] == 2


@pytest.mark.parametrize("has_model", [False, True])
def test_a_bed_follows_a_change_of_its_outlet_s_unit(whole, data, tmp_path, has_model):
    campaigns = [data / f"simulated/campaign-{number}.csv" for number in (1, 2, 3)]
    table = pd.read_csv(campaigns[2], parse_dates=["time"])[:2400]
    scans = [(row.time.timestamp(), row.outlet, row.running) for row in table.itertuples()]
    north, south = Stack(whole, "north", point=BED), Stack(whole, "south", site="group = 'other'", point=BED)
    if has_model:
        whole.cli.run("filter", "train", *campaigns[:2], "-o", tmp_path / "model")
        for site in (north, south):
            whole.cli.run("model", "upload", tmp_path / "model", "--site", site.id, "--activate")
    north.push(scans)
    south.push(scans[:1500])
    whole.apply(south.description.replace("airflow", "unit = 'ppb'\nairflow").replace("160", "160000"))
    south.push([(second, 1000 * outlet, running) for second, outlet, running in scans[1500:]])
    kept, changed = (filter_status(whole, lambda s: s.time.seconds == scans[-1][0], one.id) for one in (north, south))
    assert changed.remaining_hours == pytest.approx(kept.remaining_hours, rel=1e-6) and kept.remaining_hours > 0
    assert changed.efficiency == pytest.approx(kept.efficiency, rel=1e-6)


def test_a_scan_from_the_future_waits_for_its_time_and_strays_enter_no_result(vocfleet, tmp_path):
    clock = Clock(tmp_path / "clock", MARCH)
    centre = Whole(clock.attach(vocfleet), tmp_path / "centre")
    try:
        stack = Stack(centre, "north")
        # A box without a battery starts in 1970, or at the date of its firmware.
        stack.push([(1000, 90, 1), (MARCH - 900 * DAY, 91, 1), (MARCH - 900 * DAY + 2, 92, 1)])
        stack.push([(MARCH - 20, 1, 1), (MARCH + DAY, 3, 1), (MARCH - 10, 2, 1)])
        eventually(lambda: [one.value for one in readings(centre)] == [1, 2] and alarms(centre, "clock_wrong"))
        eventually(lambda: len(rows(centre.cli.run("report", "averages", "--site", "north"))) <= 1)
        assert len(rows(centre.cli.run("export", "scans", "--site", "north"))) == 6

        clock.set(MARCH + DAY + 5)
        stack.push([(MARCH + DAY + 2, 4, 1)])
        eventually(lambda: [one.value for one in readings(centre)] == [1, 2, 3, 4])
    finally:
        centre.stop()


def test_scans_that_come_again_count_once_and_the_last_stand(whole):
    stack = Stack(whole, "north")
    scans = varying(MARCH, MARCH + 5 * HOUR)
    stack.push(scans)
    stack.push(scans)
    eventually(lambda: len(readings(whole)) == len(scans))
    time.sleep(2)
    settle(whole)
    assert len(readings(whole, all_revisions=True)) == len(scans)

    stack.push([(MARCH + HOUR, 77, 1)])
    eventually(lambda: readings(whole)[60].value == 77)
    assert len(readings(whole)) == len(scans)
    assert [one.time.seconds for one in readings(whole, all_revisions=True) if one.superseded][0] == MARCH + HOUR


def test_two_boxes_on_one_bus_give_each_reading_once(whole):
    stack = Stack(whole, "north")
    scans = varying(MARCH, MARCH + 600, step=2)
    for part in range(0, len(scans), 100):
        for epoch, nanos in [(1, 40_000_000), (2, 0), (3, 300_000_000)]:
            dated = [{"time": {"seconds": at, "nanos": nanos}, "values": values} for at, *values in scans[part:][:100]]
            run = {"epoch": epoch, "first_sequence": part, "channels": ["voc", "running"], "scans": dated}
            stack.client.call("IngestService.PushScans", site_id="north", run=run)
    expected = [(second, 0, value) for second, value, _ in scans]
    eventually(lambda: [(one.time.seconds, one.time.nanos, one.value) for one in readings(whole)] == expected)


def test_a_transmitter_is_watched_for_frozen_and_impossible_values(whole, pb):
    stack = Stack(whole, "north", point="range = [0, 200]")
    values = [0.0] * 480 + [12.5] * 480 + [-1, -50, 200, 230, float("nan"), 12]
    stack.push([(MARCH + 60 * minute, value, 1) for minute, value in enumerate(values)])
    found = eventually(lambda: len(listed := readings(whole)) == len(values) and listed)
    assert {one.quality for one in found[:840]} == {pb.QUALITY_GOOD}
    assert {one.reason for one in found[840:960]} == {"the analyser is frozen at one value"}
    good, uncertain, bad = pb.QUALITY_GOOD, pb.QUALITY_UNCERTAIN, pb.QUALITY_BAD
    assert [one.quality for one in found[960:]] == [good, bad, uncertain, bad, bad, good]


def test_an_exclusion_takes_back_the_verdict_that_wrong_values_caused(whole):
    stack = Stack(whole, "north", point=BED)
    whole.cli.run("filter", "change", "--site", "north", "--time", iso(MARCH))
    stack.push(varying(MARCH, MARCH + DAY, 4) + varying(MARCH + DAY, MARCH + 3 * DAY, 120))
    stack.push(varying(MARCH + 3 * DAY, MARCH + 4 * DAY, 4))
    wrong = filter_status(whole, lambda status: status.replace and status.time.seconds > MARCH + 4 * DAY - HOUR / 10)
    eventually(lambda: whole.open_alarms("replace_carbon"))

    span = ["--from", iso(MARCH + DAY), "--to", iso(MARCH + 3 * DAY)]
    event = whole.cli.run("exclude", "--site", "north", *span, "--reason", "it sampled the inlet").strip()
    filter_status(whole, lambda status: not status.replace)
    eventually(lambda: not whole.open_alarms("replace_carbon"))
    assert whole.sql("SELECT COUNT(*) FROM filter_hours WHERE must_replace") == [["0"]]

    whole.cli.run("correction", "undo", event, "--site", "north", "--reason", "it did not")
    filter_status(whole, lambda status: status == wrong)


def test_no_status_rests_on_a_backlog_that_is_yet_to_be_worked_in(whole):
    scans = varying(MARCH, MARCH + 9 * DAY, 8, step=300)
    in_order, mixed = Stack(whole, "south", site="group = 'other'", point=BED), Stack(whole, "north", point=BED)
    in_order.push(scans)
    mixed.push(scans[:500] + scans[2000:2001] + scans[500:2000] + scans[2001:])
    right, first = (filter_status(whole, lambda s: s.time.seconds == scans[-1][0], one.id) for one in (in_order, mixed))
    assert first == right


def test_each_filling_has_its_own_order_with_today_s_date(whole):
    start = int(time.time()) // HOUR * HOUR - 6 * DAY
    stack = Stack(whole, "north", point=BED + "lead_days = 300")
    whole.cli.run("filter", "change", "--site", "north", "--time", iso(start))
    (first,) = eventually(lambda: whole.open_alarms("order_carbon"))
    stack.push(varying(start, start + 5 * DAY, 15))
    status = filter_status(whole, lambda status: status.time.seconds > start + 5 * DAY - HOUR / 10)
    due = f"about {status.due_time.ToDatetime():%Y-%m-%d}"
    assert due not in first.message
    eventually(
        lambda: (
            [(one.alarm_id, due in one.message) for one in alarms(whole, "order_carbon")] == [(first.alarm_id, True)]
        )
    )

    whole.client().call("AlarmService.AcknowledgeAlarm", site_id="north", alarm_id=first.alarm_id)
    whole.cli.run("filter", "change", "--site", "north")
    old, new = eventually(lambda: len(found := alarms(whole, "order_carbon")) == 2 and found)
    assert old.HasField("clear_time") and not new.HasField("clear_time") and not new.acknowledged_by


def test_corrected_history_keeps_the_description_under_which_it_first_came(whole, tmp_path):
    stack = Stack(whole, "north", point="airflow = 6000\nlimit = [{ value = 5 }]")

    def attempt_import(level, header="voc"):
        lines = [f"{iso(second)},{value},1" for second, value, _ in varying(MARCH, MARCH + DAY, level, step=600)]
        (tmp_path / "file.csv").write_text("\n".join([f"time,{header},running", *lines]))
        return whole.cli.attempt("import", tmp_path / "file.csv", "--site", "north")

    def figures():
        draft = rows(whole.cli.run("report", "get", "--site", "north", "--month", "2026-03"))
        return [(row["item"], float(row["value"] or 0)) for row in draft if row["section"] in ("month", "limit")]

    assert attempt_import(10).returncode == 0
    eventually(lambda: len(rows(whole.cli.run("report", "averages", "--site", "north"))) == 24)
    before = figures()
    whole.apply(stack.description.replace("6000", "12000\nunit = 'mg/m3'").replace("value = 5", "value = 500"))
    assert "was in ppm as toluene" in attempt_import(10, header="voc (ppm)").stderr
    assert attempt_import(10.001).returncode == 0
    after = figures()
    assert after != before and after == [(item, pytest.approx(value, rel=1e-3)) for item, value in before]
