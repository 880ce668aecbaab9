"""What becomes of reports when the past is revised or corrected, or a site is reorganised. Readings are simulated."""

import re
import time

import pandas as pd
from grpc import StatusCode
from support.program import eventually
from support.stack import Stack, rows
from test_reports import MAY, NEXT_DAY, Report, edit_database, hours_at, stored

NORTH = ["--site", "north"]
IN_MAY = ["--month", "2026-05"]
JUNE = 30 * 24


def marks(centre, *scope):
    listed = rows(centre.cli.run("report", "list", *scope))
    assert all(row["status"] == ("superseded" if row["cause"] else "current") for row in listed)
    return [(row["revision"], row["cause"]) for row in listed]


def push_and_wait(centre, stack, scans):
    """Until the last of these scans' hours is stored."""
    stack.push(scans)
    last = pd.Timestamp(scans[-1][0] // 3600 * 3600, unit="s").strftime("%Y-%m-%dT%H:%M:%SZ")
    eventually(lambda: any(hour["time"] == last for hour in stored(centre, stack.id, "hour")))


def test_a_report_is_superseded_by_newer_records_of_its_month_and_by_a_later_revision(centre):
    stack = Stack(centre, "north", site="group = 'shops'")
    push_and_wait(centre, stack, hours_at(0, 10) + hours_at(3, 10) + NEXT_DAY)
    first = centre.cli.run("report", "issue", *NORTH, *IN_MAY)
    centre.cli.run("report", "issue", "--group", "shops", *IN_MAY)

    push_and_wait(centre, stack, hours_at(JUNE, 50))
    assert marks(centre, *NORTH) == [("1", "")]
    assert centre.cli.attempt("report", "get", *NORTH, *IN_MAY).stderr == ""

    push_and_wait(centre, stack, hours_at(1, 40))
    assert marks(centre, *NORTH) == marks(centre, "--group", "shops") == [("1", "newer_records")]
    fetched = centre.cli.attempt("report", "get", *NORTH, *IN_MAY)
    assert fetched.stdout == first and "superseded: the month's records have changed" in fetched.stderr
    # Issuing another month does not settle this one.
    centre.cli.run("report", "issue", *NORTH, "--month", "2026-06")
    assert marks(centre, *NORTH) == [("1", ""), ("1", "newer_records")]

    second = Report(centre.cli.run("report", "issue", *NORTH, *IN_MAY))
    assert second.series("reason", "hours").sum() >= 1 and second.note("reason", "hours")
    assert marks(centre, *NORTH) == [("1", ""), ("2", ""), ("1", "later_revision")]
    fetched = centre.cli.attempt("report", "get", *NORTH, *IN_MAY, "--revision", 1)
    assert fetched.stdout == first and "a later revision has been issued" in fetched.stderr

    # Release 0.1.0 kept no note of what a report was made from.
    edit_database(centre, "DELETE FROM report_bases")
    assert marks(centre, *NORTH) == [("1", ""), ("2", ""), ("1", "later_revision")]
    assert marks(centre, "--group", "shops") == [("1", "newer_records")]


def test_a_reissue_that_finds_no_changed_figure_ends_the_mark(whole):
    stack = Stack(whole, "north")
    push_and_wait(whole, stack, hours_at(0, 10) + NEXT_DAY)
    whole.cli.run("report", "issue", *NORTH, *IN_MAY)
    stack.push([(MAY + 1, 10, 1)])
    eventually(lambda: marks(whole, *NORTH) == [("1", "newer_records")])
    assert "nothing has changed" in whole.cli.attempt("report", "issue", *NORTH, *IN_MAY).stderr
    assert marks(whole, *NORTH) == [("1", "")]


def test_a_filter_change_of_the_month_supersedes_its_report_and_so_does_taking_it_back(whole):
    Stack(whole, "north", point="[[bed]]\nid = 'carbon'\noutlet = 'stack'")
    whole.cli.run("report", "issue", *NORTH, *IN_MAY)
    whole.cli.run("filter", "change", *NORTH, "--time", "2026-04-30")
    assert marks(whole, *NORTH) == [("1", "")]
    for revision, command in [("1", ["change", "--time", "2026-05-02"]), ("2", ["undo", "--reason", "wrong shop"])]:
        whole.cli.run("filter", *command, *NORTH)
        assert marks(whole, *NORTH)[0] == (revision, "newer_records")
        issued = whole.cli.run("report", "issue", *NORTH, *IN_MAY)
    assert marks(whole, *NORTH)[0] == ("3", "")
    (change,) = [row for row in rows(issued) if row["section"] == "filter"]
    assert change["note"].endswith("(withdrawn by admin: wrong shop)")


def test_a_later_description_changes_no_figure_of_the_month(whole):
    limits = "limit = [{ value = 50, period = 'day' }, { value = 40, period = 'rolling_2h' }]"
    stack = Stack(whole, "north", site="[permit]\nleast_availability = 0", point=limits)
    push_and_wait(whole, stack, hours_at(0, 10, 30) + hours_at(48, 10) + hours_at(JUNE, 10))
    whole.cli.run("report", "issue", *NORTH, *IN_MAY)
    for old, new in [
        ("value = 50", "value = 5"),
        ("value = 40, period = 'rolling_2h'", "value = 1, period = 'year'"),
        ("least_availability = 0", "least_availability = 99"),
        ("'stack'", "'chimney'"),
        ("[permit]", "group = 'new'\ntimezone = 'Asia/Kolkata'\n[permit]"),
    ]:
        stack.description = stack.description.replace(old, new)
        whole.apply(stack.description)
        assert marks(whole, *NORTH) == [("1", "")], new
        assert "nothing has changed" in whole.cli.attempt("report", "issue", *NORTH, *IN_MAY).stderr, new


def sites_in(text):
    return [row["site"] for row in rows(text) if (row["section"], row["item"]) == ("site", "name")]


def test_a_month_stays_with_the_group_that_had_the_site(centre):
    stacks = {site: Stack(centre, site, site="group = 'old'") for site in ["east", "west"]}
    for stack in stacks.values():
        push_and_wait(centre, stack, hours_at(0, 10) + NEXT_DAY)
    old, new = ["--group", "old"], ["--group", "new"]
    issued = centre.cli.run("report", "issue", *old, *IN_MAY)
    token = centre.cli.run("token", "create", "Old customer", "--role", "operator", *old).strip()
    customer = centre.cli.with_env(VOCFLEET_TOKEN=token)

    centre.apply(stacks["west"].description.replace("'old'", "'new'").replace('name = ""', "name = 'Secret works'"))
    draft = centre.cli.run("report", "get", *old, *IN_MAY, "--draft")
    assert sites_in(draft) == ["east", "west"] and "Secret" not in draft
    # The historian learns of a new description within seconds.
    eventually(lambda: "had no site in May 2026" in centre.cli.attempt("report", "get", *new, *IN_MAY).stderr)
    this_month = ["--month", time.strftime("%Y-%m", time.gmtime())]
    assert sites_in(centre.cli.run("report", "get", *old, *this_month)) == ["east"]
    assert sites_in(centre.cli.run("report", "get", *new, *this_month)) == ["west"]

    # The old customer keeps what was issued, and gets nothing more of the site.
    assert customer.run("report", "get", *old, *IN_MAY) == issued
    draft = customer.run("report", "get", *old, *IN_MAY, "--draft")
    assert "west" not in draft and "1 of the month's sites" in Report(draft).note("report", "incomplete")
    refused = customer.attempt("report", "issue", *old, *IN_MAY)
    assert refused.returncode == 1 and "needs a token that covers them" in refused.stderr

    centre.apply(stacks["east"].description.replace("'old'", "'new'"))
    assert customer.run("report", "get", *old, *IN_MAY) == issued and marks(centre, *old) == [("1", "")]
    assert "nothing has changed" in centre.cli.attempt("report", "issue", *old, *IN_MAY).stderr
    assert centre.client(token).call("HistorianService.ListReportGroups").group_ids == ["old"]
    one_site = centre.client(centre.new_token("admin", "west"))
    assert one_site.call("HistorianService.ListReportGroups").group_ids == []
    assert (
        one_site.refusal("HistorianService.ListReports", scope={"group_id": "old"})[0] == StatusCode.PERMISSION_DENIED
    )


def test_a_renamed_point_s_averages_are_listed_under_its_old_id(whole):
    stack = Stack(whole, "north")
    push_and_wait(whole, stack, hours_at(0, 10, 30))
    whole.apply(stack.description.replace("'stack'", "'chimney'"))
    assert [hour["mean"] for hour in stored(whole, "north", "hour", "--point", "stack")] == ["10.0", "30.0"]
    assert stored(whole, "north", "hour") == []
    assert 'no point "duct"' in whole.cli.attempt("report", "averages", *NORTH, "--point", "duct").stderr


def test_an_exclusion_is_previewed_reported_and_taken_back(centre):
    stack = Stack(centre, "north", site="group = 'shops'\ntimezone = 'Europe/Berlin'", point="limit = [{ value = 20 }]")
    push_and_wait(centre, stack, hours_at(0, 10, 100, 10) + NEXT_DAY)
    first = centre.cli.run("report", "issue", *NORTH, *IN_MAY)
    centre.cli.run("report", "issue", "--group", "shops", *IN_MAY)
    exclude = ["exclude", *NORTH, "--from", "2026-05-04T11:00Z", "--to", "2026-05-04T12:00Z"]

    preview = centre.cli.attempt(*exclude, "--dry-run")
    figures = {row["figure"]: (row["before"], row["after"]) for row in rows(preview.stdout)}
    assert figures["mean"] == ("100.0", "") and figures["hours_above_limit"] == ("1.0", "0.0")
    assert "from 2026-05-04 13:00:00 +02:00 up to 2026-05-04 14:00:00 +02:00 (Europe/Berlin)" in preview.stderr
    assert re.findall("supersede revision 1 of the report of (.*) for 2026-05", preview.stderr) == [
        "site north",
        "group shops",
    ]
    assert rows(centre.cli.run("correction", "list", *NORTH)) == []

    done = centre.cli.attempt(*exclude, "--reason", "=span gas <left on>")
    event = done.stdout.strip()
    assert f"vocfleet correction undo {event} --site north" in done.stderr
    second = Report(centre.cli.run("report", "issue", *NORTH, *IN_MAY))
    assert (second.value("before:month", "mean"), second.value("month", "mean")) == (40, 10)
    assert second.note("correction", f"event {event}").endswith(": =span gas <left on>")
    assert "=span gas <left on>" in second.note("reason", "hours")
    assert "=span gas &lt;left on&gt;" in centre.cli.run("report", "get", *NORTH, *IN_MAY, "--format", "html")
    assert centre.cli.run("report", "get", *NORTH, *IN_MAY, "--revision", 1) == first

    undo = ["correction", "undo", event, *NORTH]
    assert rows(centre.cli.run(*undo, "--dry-run"))[0]["after"] == "100.0"
    centre.cli.run(*undo, "--reason", "it was real")
    (listed,) = rows(centre.cli.run("correction", "list", *NORTH))
    assert (listed["event"], listed["kind"], listed["undone_reason"]) == (event, "exclude", "it was real")
    third = Report(centre.cli.run("report", "issue", *NORTH, *IN_MAY))
    assert third.value("month", "mean") == 40
    assert re.search(r"\(withdrawn by .*: it was real\)", third.note("correction", f"event {event}"))
    # They were recorded in the running month, and are no part of its report.
    running = centre.cli.run("report", "get", *NORTH, "--month", pd.Timestamp.now("Europe/Berlin").strftime("%Y-%m"))
    assert "span gas" not in running and "undid" not in running


def test_maintenance_is_recorded_afterwards_and_a_span_restated(whole):
    stack = Stack(whole, "north", point="limit = [{ value = 5, period = 'rolling_2h' }]")
    push_and_wait(whole, stack, hours_at(0, 10, 100, 10) + NEXT_DAY)
    hour = ["--from", "2026-05-04T11:00Z", "--to", "2026-05-04T12:00Z"]
    whole.cli.run("calibration", "maintenance", "record", *NORTH, *hour, "--reason", "cleaned the probe")
    report = Report(whole.cli.run("report", "issue", *NORTH, *IN_MAY))
    assert (report.value("month", "mean"), report.value("limit", "rolling_2h")) == (10, 5)

    whole.apply(stack.description.replace("value = 5", "value = 50"))
    may = ["--from", "2026-05-01", "--to", "2026-06-01"]
    whole.cli.run("restate", *NORTH, *may, "--current-description", "--reason", "the limit was mistyped")
    assert Report(whole.cli.run("report", "issue", *NORTH, *IN_MAY)).value("limit", "rolling_2h") == 50

    for arguments, cause in [
        (["exclude", *hour], "--reason"),
        (["exclude", *hour[:2], "--reason", "why"], "--to"),
        (["calibration", "maintenance", "begin", *hour], "maintenance record"),
        (["calibration", "maintenance", "record", *hour, "--for", "1h", "--dry-run"], "not --for"),
    ]:
        refused = whole.cli.attempt(*arguments, *NORTH)
        assert refused.returncode == 2 and cause in refused.stderr, arguments
