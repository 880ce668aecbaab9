"""Averages and alarms follow late scans, imports and corrections, on simulated readings."""

import contextlib
import itertools
import math
import random
import time
from datetime import UTC, datetime

import pytest
from support.program import eventually
from support.stack import Stack, rows

HOUR, DAY = 3600, 86_400
MARCH = int(datetime(2026, 3, 1, tzinfo=UTC).timestamp())
LIMIT = "airflow = 10000\nlimit = [{ value = 50 }]"


def hours(start, *values, step=300, offset=0):
    """A scan every `step` seconds for an hour at each value."""
    scans = [(start + second, values[second // HOUR]) for second in range(0, len(values) * HOUR, step)]
    return [(second + offset, value + second // step % 2 * 0.01, 1) for second, value in scans]


def averages(centre, site_id="north", period="HOUR", **more):
    call = centre.client().call
    return list(call("HistorianService.ListAverages", site_id=site_id, period=f"PERIOD_{period}", **more).averages)


def without_revisions(listed):
    for average in listed:
        average.ClearField("revision")
        average.ClearField("reason")
    return listed


def alarms(centre, kind="limit_exceeded", which="ALL"):
    listed = centre.client().call("AlarmService.ListAlarms", filter=f"ALARM_FILTER_{which}").alarms
    return sorted((alarm for alarm in listed if alarm.kind == kind), key=lambda alarm: alarm.alarm_id)


def correct(centre, kind, start, end, site_id="north"):
    span = {"start_time": {"seconds": start}, "end_time": {"seconds": end}}
    call = centre.client().call
    return call("CorrectionService.Correct", site_id=site_id, kind=f"CORRECTION_KIND_{kind}", reason="span gas", **span)


def hours_ago(count):
    return int(time.time()) // HOUR * HOUR - count * HOUR


def test_an_alarm_is_revised_withdrawn_and_found_again(centre):
    start = hours_ago(8)
    stack = Stack(centre, "north", point=LIMIT)
    stack.push(hours(start, 10, 80, 10, 52, 300, 90, 10, 10))
    eventually(lambda: [bool(alarm.clear_time.seconds) for alarm in alarms(centre)] == [True, True])
    assert "mean is 90.0" in alarms(centre)[1].message and "the worst was 300" in alarms(centre)[1].message

    correct(centre, "EXCLUDE", start + 4 * HOUR, start + 5 * HOUR)
    second = eventually(lambda: [alarm for alarm in alarms(centre) if alarm.earlier_revisions])[0]
    assert "the worst was 90.0" in second.message and "the worst was 300" in second.earlier_revisions[0].message

    event = correct(centre, "MAINTENANCE", start + HOUR, start + 2 * HOUR).event
    first = eventually(lambda: [alarm for alarm in alarms(centre) if alarm.withdrawn])[0]
    assert first.alarm_id == 1 and first.message.startswith("withdrawn (") and "span gas" in first.message
    assert [alarm.alarm_id for alarm in alarms(centre, which="UNACKNOWLEDGED")] == [2]
    listed = rows(centre.cli.run("report", "averages", "--site", "north", "--reasons"))
    revised = [row for row in listed if row["revision"] != "1"]
    assert [row["status"] for row in revised] == ["checks", "bad_readings"]
    assert all("span gas" in row["reason"] for row in revised)

    centre.client().call(
        "CorrectionService.UndoCorrection", site_id="north", event_id=event.event_id, reason="wrong day"
    )
    found = eventually(lambda: [alarm for alarm in alarms(centre) if alarm.alarm_id == 3])[0]
    assert (found.raise_time, found.clear_time, found.past) == (first.raise_time, first.clear_time, True)
    centre.cli.run("verify", "--site", "north")
    centre.sql("UPDATE alarm_revisions SET message = 'all was well'")
    assert "alarm_revisions" in "".join(
        centre.client().call("HistorianService.VerifyRecords", site_id="north").problems
    )


def test_an_open_alarm_is_withdrawn_and_a_late_breach_is_raised(whole):
    start = hours_ago(4)
    stack = Stack(whole, "north", point=LIMIT)
    stack.push(hours(start, 10) + hours(start + 2 * HOUR, 10, 80))
    eventually(lambda: alarms(whole, which="OPEN"))
    correct(whole, "EXCLUDE", start + 3 * HOUR, start + 4 * HOUR)
    eventually(lambda: alarms(whole)[0].withdrawn and not alarms(whole, which="OPEN"))

    stack.push(hours(start + HOUR, 70))
    late = eventually(lambda: alarms(whole)[1:])
    assert [("mean is 70.0" in alarm.message, alarm.clear_time.seconds) for alarm in late] == [(True, start + 3 * HOUR)]


def test_a_broken_transmitter_is_downtime_and_an_alarm_until_it_is_accounted_for(whole):
    start = hours_ago(4)
    Stack(whole, "north", point=LIMIT).push(hours(start, 10, -50, 10, 10))
    eventually(lambda: [alarm for alarm in alarms(whole, "sensor_failed") if alarm.clear_time.seconds])
    listed = eventually(lambda: rows(whole.cli.run("report", "averages", "--site", "north"))[2:])
    assert listed[0]["status"] == "valid"
    assert rows(whole.cli.run("report", "averages", "--site", "north"))[1]["status"] == "bad_readings"
    correct(whole, "MAINTENANCE", start + HOUR, start + 2 * HOUR)
    eventually(lambda: [alarm.withdrawn for alarm in alarms(whole, "sensor_failed")] == [True])


def test_imported_history_raises_no_flood(whole, tmp_path):
    Stack(whole, "north", point=LIMIT)
    start = hours_ago(60 * 24)
    scans = hours(start, *[80, 10] * 12 * 57, *[10] * 69, 80, 80, 80, step=600)
    lines = [f"{datetime.fromtimestamp(second, UTC).isoformat()},{value},1\n" for second, value, _ in scans]
    (tmp_path / "history.csv").write_text("time,voc,running\n" + "".join(lines))
    whole.cli.run("import", tmp_path / "history.csv", "--site", "north")
    eventually(lambda: len(averages(whole)) >= 60 * 24 - 1)
    assert [alarm.clear_time.seconds for alarm in eventually(lambda: alarms(whole))] == [0]

    assert not averages(whole, period="MINUTE")
    series = whole.client().call("HistorianService.GetSeries", site_id="north", start_time={"seconds": hours_ago(12)})
    assert {average.end_time.seconds - average.start_time.seconds for average in series.averages} == {HOUR}


@pytest.mark.parametrize("case", ["stamped early", "new zone"])
def test_hours_that_hold_more_than_is_restated_stay_whole(whole, case):
    """In both cases the hours of the averages are not those whose readings are withdrawn."""
    stacks = [Stack(whole, site_id, point="airflow = 10000") for site_id in ["north", "south"]]
    step, offset = (1800, -5) if case == "stamped early" else (300, 0)
    scans = hours(MARCH, *[10 + 5 * math.sin(hour) for hour in range(96)], step=step, offset=offset)
    late = [scan for scan in scans if MARCH + 30 * HOUR <= scan[0] < MARCH + 33 * HOUR]
    for stack in stacks:
        stack.push(scans[:12])
        if case == "new zone":
            eventually(lambda stack=stack: averages(whole, stack.id))
            whole.apply("timezone = 'Asia/Kolkata'\n" + stack.description)
    stacks[0].push(scans[12:])
    stacks[1].push([scan for scan in scans[12:] if scan not in late])
    eventually(lambda: all(len(averages(whole, stack.id, "DAY")) == 4 for stack in stacks))
    stacks[1].push(late)

    for period, count in [("HOUR", 96), ("DAY", 4)]:
        in_order = without_revisions(averages(whole, "north", period))
        assert len(in_order) == count and {average.status for average in in_order} == {1}
        eventually(lambda period=period, want=in_order: without_revisions(averages(whole, "south", period)) == want)


def test_the_permit_says_what_counts(whole):
    rules = {"usual": "", "lenient": "permit = { maintenance_is_downtime = false, start_up_counts = true }"}
    for site_id, permit in rules.items():
        stack = Stack(whole, site_id, site=permit, point="start_up_minutes = 60")
        stack.push([(second, value, int(second >= MARCH + HOUR)) for second, value, _ in hours(MARCH, 1, 20, 30, 40)])
        eventually(lambda site_id=site_id: averages(whole, site_id))
        correct(whole, "MAINTENANCE", MARCH + 2 * HOUR, MARCH + 3 * HOUR, site_id)

    def statuses(site_id):
        return [row["status"] for row in rows(whole.cli.run("report", "averages", "--site", site_id))]

    eventually(lambda: statuses("usual") == ["idle", "start_up", "checks", "valid"])
    eventually(lambda: statuses("lenient") == ["idle", "valid", "maintenance", "valid"])


def test_a_slow_source_is_stale_only_once_its_next_value_is_overdue(whole):
    now = int(time.time())
    for site_id, age in [("waiting", 20), ("overdue", 40)]:
        Stack(whole, site_id, point="period_seconds = 1800").push([(now - age * 60, 10.0, 1)])

    def status(site_id):
        return whole.client().call("LiveService.GetSiteStatus", site_id=site_id).status

    eventually(lambda: status("waiting").readings and status("overdue").readings)
    assert (status("waiting").stale_ids, status("overdue").stale_ids) == ([], ["stack"])


def test_a_slow_gateway_is_silent_only_once_its_next_scan_is_overdue(whole):
    for site_id, point in [("slow", "period_seconds = 1800"), ("fast", "")]:
        Stack(whole, site_id, site="alarms.silent_after_minutes = 0.05", point=point).push([(time.time(), 10.0, 1)])
    assert [alarm.site_id for alarm in eventually(lambda: alarms(whole, "site_silent"))] == ["fast"]


@pytest.mark.parametrize("seed", [1, 2])
def test_the_alarms_that_stand_are_the_same_in_any_order(whole, seed):
    chance = random.Random(seed)
    limits = "limit = [{ value = 90, period = 'minute' }, { value = 50 }, { value = 42, period = 'day' }]"
    north, south = (Stack(whole, site_id, point=f"period_seconds = 300\n{limits}") for site_id in ["north", "south"])
    scans = hours(hours_ago(150), *chance.choices([10, 30, 49, 60, 100], [3, 3, 1, 1, 1], k=120))
    north.push(scans)
    cuts = [0, *sorted(chance.sample(range(1, len(scans)), 5)), len(scans)]
    pieces = [scans[start:end] for start, end in itertools.pairwise(cuts)]
    chance.shuffle(pieces)
    for piece in pieces:
        south.push([(second, 77 + value, 1) for second, value, _ in piece[:30]] + piece[30:])
        time.sleep(chance.uniform(0, 2))
    for piece in pieces:
        south.push(piece[:30])

    def standing(site_id):
        own = [alarm for alarm in alarms(whole) if alarm.site_id == site_id and not alarm.withdrawn]
        return sorted((alarm.raise_time.seconds, alarm.clear_time.seconds, alarm.message) for alarm in own)

    eventually(lambda: len(averages(whole)) == 120)
    assert len(standing("north")) >= 3
    with contextlib.suppress(AssertionError):
        eventually(lambda: standing("south") == standing("north"), 30)
    assert standing("south") == standing("north")
