"""What is said of the past follows the description of that time, whatever has been applied since."""

import time
from datetime import UTC, datetime

import pytest
from support.program import eventually
from support.stack import Stack, rows

HOUR, DAY = 3600, 86_400
MARCH = int(datetime(2026, 3, 1, tzinfo=UTC).timestamp())
#: One value for days on end would count as a frozen transmitter.
STEADY = "frozen_hours = 0"


def steady(start, end, value=10.0, step=300):
    return [(second, value, 1) for second in range(start, end, step)]


def revise(centre, stack, old, new):
    assert old in stack.description
    stack.description = stack.description.replace(old, new)
    centre.apply(stack.description)


def backdate(centre, days):
    """Has each revision of the site's description been applied on that day after 1 March."""
    for revision, day in enumerate(days, 1):
        centre.sql(f"UPDATE site_revisions SET applied = {(MARCH + day * DAY) * 10**6} WHERE revision = {revision}")


def averages(centre, *flags):
    return rows(centre.cli.run("report", "averages", "--site", "north", *flags))


def wait_for_hour(centre, start):
    eventually(lambda: averages(centre, "--from", datetime.fromtimestamp(start, UTC).isoformat()))


def march(centre, section):
    report = rows(centre.cli.run("report", "get", "--site", "north", "--month", "2026-03", "--draft"))
    return [row for row in report if row["section"] == section]


def figures(centre, section):
    return {row["item"]: (float(row["value"]), row["unit"]) for row in march(centre, section) if row["value"]}


@pytest.mark.parametrize("pause", [False, True], ids=["at once", "with the hour stored"])
@pytest.mark.parametrize("measure, value", [("unit = 'ppb'", 9000.0), ("solvent = 'acetone'", 21.0)])
def test_an_hour_in_which_the_measure_changes(whole, measure, value, pause):
    limit = "limit = [{ value = 70, unit = 'ppmC' }]"
    stack = Stack(whole, "north", point=f"{measure}\nairflow = 6000\n{limit}\n{STEADY}")
    stack.push(steady(MARCH, MARCH + 1830, value, step=10))
    if pause:
        wait_for_hour(whole, MARCH)
    revise(whole, stack, measure, "")
    stack.push(steady(MARCH + 1830, MARCH + DAY + HOUR, 9.0, step=10))
    eventually(lambda: [day for day in averages(whole, "--period", "day") if day["status"] == "valid"])

    for period in ["minute", "hour", "day"]:
        listed = averages(whole, "--period", period)
        assert [float(row["mean"]) for row in listed] == pytest.approx([9.0] * len(listed))
        assert {row["unit"] for row in listed} == {"ppm as toluene"}
    assert [float(hour["limit"]) for hour in averages(whole)[:2]] == pytest.approx([10.0, 10.0])
    assert not whole.client().call("AlarmService.ListAlarms", filter="ALARM_FILTER_ALL").alarms
    assert list(figures(whole, "limit")) == ["hour"]


@pytest.mark.parametrize("described", ["in time", "afterwards"])
def test_a_month_keeps_its_limits_and_its_solvent(whole, described):
    limits = "limit = [{ value = 50, period = 'day' }, { value = 50, period = 'minute' }]"
    stack = Stack(whole, "north", point=f"{limits}\n{STEADY}")
    stack.push(steady(MARCH, MARCH + 2 * DAY) + steady(MARCH + 3 * DAY, MARCH + 4 * DAY + 1))
    wait_for_hour(whole, MARCH + 4 * DAY - HOUR)
    revise(whole, stack, "value = 50", "value = 5")
    revise(whole, stack, "limit =", "solvent = 'acetone'\nlimit =")
    if described == "in time":
        backdate(whole, [0, 40, 41])

    assert figures(whole, "limit") == {"minute": (50, "ppm as toluene"), "day": (50, "ppm as toluene")}
    assert figures(whole, "month")["mean"] == (10, "ppm as toluene")


def test_time_out_of_service_is_no_downtime(whole):
    stack = Stack(whole, "north", site="retired = false", point=STEADY)
    stack.push(steady(MARCH, MARCH + 3 * DAY) + steady(MARCH + 10 * DAY, MARCH + 12 * DAY))
    for retired in ["true", "false", "true"]:
        revise(whole, stack, stack.description.splitlines()[2], f"retired = {retired}")
    revise(whole, stack, 'name = ""', 'name = "Closed"')
    revise(whole, stack, "retired = true", "retired = false")
    backdate(whole, [0, 3, 10, 13, 20, 40])
    wait_for_hour(whole, MARCH + 12 * DAY - HOUR)

    month = figures(whole, "month")
    # The one silent day in service is the thirteenth.
    assert (month["operating_hours"][0], month["valid_hours"][0]) == (6 * 24, 5 * 24)
    assert len({row["time"] for row in march(whole, "day")}) == 6


def test_a_filter_change_that_was_taken_back_is_marked_in_its_month(whole):
    Stack(whole, "north", point="[[bed]]\nid = 'carbon'\noutlet = 'stack'")
    for day in ["2026-03-05", "2026-03-20"]:
        whole.cli.run("filter", "change", "--site", "north", "--time", day)
    whole.cli.run("filter", "undo", "--site", "north")
    listed = [(row["time"], row["note"].endswith("(withdrawn by admin)")) for row in march(whole, "filter")]
    assert listed == [("2026-03-05T00:00:00Z", False), ("2026-03-20T00:00:00Z", True)]


def test_a_listing_s_date_is_the_site_s_day(whole):
    stack = Stack(whole, "north", site="timezone = 'Europe/Berlin'")
    stack.push(steady(MARCH - DAY, MARCH + DAY))
    wait_for_hour(whole, MARCH + HOUR)
    for given, first in [("2026-03-01", "2026-02-28T23:00:00Z"), ("2026-03-01T00:00", "2026-03-01T00:00:00Z")]:
        assert averages(whole, "--from", given)[0]["time"] == first
        assert rows(whole.cli.run("export", "--site", "north", "--from", given))[0]["time"] == first


def test_the_latest_reading_is_neither_a_backlog_s_nor_one_dated_ahead(whole):
    now = int(time.time())
    stack, only_ahead = Stack(whole, "north"), Stack(whole, "south")
    only_ahead.push([(now + 365 * DAY, 99.0, 1)])
    stack.push([(now, 10.0, 1), (now + 365 * DAY, 99.0, 1), *steady(now - 8 * DAY, now - 7 * DAY, 99.0)])

    def status(site_id):
        return whole.client().call("LiveService.GetSiteStatus", site_id=site_id).status

    eventually(lambda: len(whole.client().records("Readings", "north")) == stack.sent - 1)
    for _ in ["as they came", "from the archive"]:
        eventually(lambda: status("north").readings)
        assert (status("north").readings[0].value, status("north").stale_ids) == (10.0, [])
        assert not status("south").readings
        whole.stop()
        whole.start()


@pytest.mark.parametrize("zone", ["America/New_York", "Asia/Seoul"])
def test_a_new_zone_leaves_each_hour_in_one_month_s_report(whole, zone):
    stack = Stack(whole, "north", site="timezone = 'UTC'", point=STEADY)
    stack.push(steady(MARCH - DAY, MARCH + DAY + 1))
    wait_for_hour(whole, MARCH + DAY - HOUR)
    revise(whole, stack, "'UTC'", f"'{zone}'")
    backdate(whole, [-5, 10])
    hours = []
    for month in ["2026-02", "2026-03"]:
        report = rows(whole.cli.run("report", "get", "--site", "north", "--month", month))
        hours += [row["time"] for row in report if row["section"] == "hour" and row["note"] == "valid"]
    assert len(hours) == len(set(hours)) == 48


def test_a_report_states_the_rules_of_its_permit(whole):
    Stack(whole, "east")
    Stack(whole, "west", site="[permit]\nvalid_hour = 'share'\nleast_readings = 50")
    page = whole.cli.run("report", "get", "--group", "default", "--format", "html")
    assert page.count("in each quarter") == page.count("rules of its own. An hour is valid with 50% of the") == 1
