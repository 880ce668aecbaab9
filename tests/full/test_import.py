"""`vocfleet import`, and the call behind it."""

import json
import math
import os
import pty
import random
import subprocess
import time
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import openpyxl
import pytest
from grpc import StatusCode
from support.plain_site import PlainSite, plant_values
from support.program import eventually
from support.stack import Stack

START = int(datetime(2024, 3, 4, tzinfo=UTC).timestamp())
BERLIN = "timezone = 'Europe/Berlin'"


def stamp(second):
    return f"{datetime.fromtimestamp(second, UTC):%Y-%m-%dT%H:%M:%SZ}"


def table(header, rows):
    return "\n".join([header, *(",".join(map(str, row)) for row in rows)]) + "\n"


def attempt(centre, text, *flags):
    path = centre.directory / "history.csv"
    path.write_text(text)
    return centre.cli.attempt("import", path, "--json", *flags)


def imported(centre, text, *flags):
    """The numbers of scans added, replaced and unchanged."""
    result = attempt(centre, text, *flags)
    assert result.returncode == 0, result.stderr
    summary = json.loads(result.stdout)
    return summary["added"], summary["replaced"], summary["unchanged"]


def refusal(centre, text, *flags):
    result = attempt(centre, text, *flags)
    assert result.returncode in (1, 2), result.stdout
    return result.stderr


def scans(centre, site_id, **query):
    """The values that stand at each second."""
    found = {}
    for run in centre.client().records("Scans", site_id, **query):
        for scan in run.scans:
            pairs = zip(run.channels, scan.values, strict=True)
            found[scan.time.seconds] = {name: value for name, value in pairs if not math.isnan(value)}
    return found


def import_events(centre, site_id):
    events = centre.client().call("SiteService.ListEvents", site_id=site_id).events
    return [event for event in events if event.HasField("scans_imported")]


def test_importing_again_changes_nothing_and_corrected_rows_replace(centre):
    Stack(centre, "north")
    rows = [(stamp(START + 600 * step), 10 + step % 7, 1) for step in range(300)]
    text = table("time,voc,running", rows)

    assert imported(centre, text, "--site", "north", "--dry-run") == (300, 0, 0)
    assert not scans(centre, "north") and not import_events(centre, "north")
    assert imported(centre, text, "--site", "north") == (300, 0, 0)
    stored = centre.client().records("Scans", "north")
    assert all(run.imported for run in stored)
    assert imported(centre, text, "--site", "north") == (0, 0, 300)
    assert centre.client().records("Scans", "north") == stored

    corrections = table("time,voc", [(rows[5][0], 99), (rows[6][0], ""), rows[7][:2], (stamp(START - 600), 3)])
    assert imported(centre, corrections, "--site", "north") == (1, 2, 1)
    after = scans(centre, "north")
    expected = [{"voc": 3}, {"voc": 99, "running": 1}, {"running": 1}, {"voc": 10, "running": 1}]
    assert [after[START + 600 * step] for step in (-1, 5, 6, 7)] == expected
    events = import_events(centre, "north")
    assert [(event.who, event.scans_imported.added, event.scans_imported.replaced) for event in events] == [
        ("admin", 1, 2),
        ("admin", 300, 0),
    ]


def test_history_behind_live_scans_gives_results_and_a_correction_restates_them(centre):
    north = Stack(centre, "north", point="limit = [{ value = 25, period = 'hour' }]")
    north.push([(time.time(), 5, 1)])
    values = {START + 600 * step: 10.0 + step // 6 for step in range(6 * 48)}

    def has_results():
        end = {"end_time": {"seconds": START + 48 * 3600}}
        readings = north.client.records("Readings", "north", **end)
        hours = north.client.call("HistorianService.ListAverages", site_id="north", **end).averages
        means = [sum(values[START + 3600 * hour + 600 * step] for step in range(6)) / 6 for hour in range(48)]
        has_readings = [(reading.time.seconds, reading.value) for reading in readings] == list(values.items())
        return has_readings and [hour.mean for hour in hours] == pytest.approx(means)

    def import_values():
        rows = [(stamp(second), value, 1) for second, value in values.items()]
        return imported(centre, table("time,voc,running", rows), "--site", "north")

    assert import_values() == (288, 0, 0)
    eventually(has_results)
    values[START + 7200] = 72.0
    assert import_values() == (0, 1, 287)
    eventually(has_results)
    assert not north.client.call("AlarmService.ListAlarms", filter="ALARM_FILTER_ALL").alarms
    centre.cli.run("verify", "--site", "north")


def test_a_file_of_several_calls_is_compared_row_by_row(whole):
    Stack(whole, "north")
    header = "time,voc," + ",".join(f"spare_{number}" for number in range(99))

    def text(changed_steps):
        rows = [(stamp(START + step), 50 if step in changed_steps else 5, *[step % 9] * 99) for step in range(5000)]
        return table(header, rows)

    assert imported(whole, text([]), "--site", "north") == (5000, 0, 0)
    assert len(import_events(whole, "north")) == 2
    assert imported(whole, text([0, 4095, 4096, 4999]), "--site", "north") == (0, 4, 4996)
    found = scans(whole, "north")
    assert [second - START for second in sorted(found) if found[second]["voc"] == 50] == [0, 4095, 4096, 4999]


def test_rows_from_before_what_retention_has_left_are_kept_and_told_of(whole):
    Stack(whole, "north")
    for day in range(2):
        text = table("time,voc", [(stamp(START + 86_400 * day), 1)])
        assert json.loads(attempt(whole, text, "--site", "north").stdout)["without_readings"] == 0
        # The archive files what it has when it stops.
        eventually(lambda day=day: len(whole.client().records("Readings", "north")) > day)
        whole.stop()
        whole.restart()
    whole.sql("DELETE FROM scans_chunks WHERE sequence = 1")

    result = attempt(whole, table("time,voc", [(stamp(START - 600), 4)]), "--site", "north")
    assert "1 of the scans give no readings" in result.stderr
    assert scans(whole, "north")[START - 600] == {"voc": 4}


def test_many_sites_in_any_order_are_each_on_their_own_clock(whole):
    Stack(whole, "north", name="North Works", site=BERLIN)
    Stack(whole, "south", site="timezone = 'Asia/Kolkata'")
    names = {"North Works": "Europe/Berlin", "south": "Asia/Kolkata"}
    rows = [
        (f"{datetime.fromtimestamp(START + 600 * step, ZoneInfo(zone)):%Y-%m-%d %H:%M}", name, step)
        for name, zone in names.items()
        for step in range(50)
    ]
    random.Random(1).shuffle(rows)
    text = table("Date,Plant,VOC (ppm)", rows)
    expected = {START + 600 * step: {"voc": step} for step in range(50)}

    assert imported(whole, text, "--site", "south") == (50, 0, 0)
    assert not scans(whole, "north")
    assert "site's own clock" in attempt(whole, text).stderr
    assert scans(whole, "north") == scans(whole, "south") == expected
    in_utc = json.loads(attempt(whole, text, "--site", "north", "--timezone", "UTC", "--dry-run").stdout)
    assert in_utc["first_time"] == stamp(START + 3600)


def test_the_repeated_hour_is_told_by_order_or_refused(whole):
    Stack(whole, "north", site=BERLIN)
    night = int(datetime(2024, 10, 26, 22, tzinfo=UTC).timestamp())
    seconds = range(night, night + 6 * 3600, 1200)
    rows = [(f"{datetime.fromtimestamp(at, ZoneInfo('Europe/Berlin')):%F %R}", at - night) for at in seconds]

    assert "the hour that repeats" in refusal(whole, table("time,voc", sorted(rows)), "--site", "north")
    assert imported(whole, table("time,voc", reversed(rows)), "--site", "north") == (18, 0, 0)
    assert scans(whole, "north") == {at: {"voc": at - night} for at in seconds}
    assert imported(whole, table("time,voc", rows), "--site", "north") == (0, 0, 18)


def test_a_long_table_with_units_and_quality(whole):
    Stack(whole, "north")
    rows = [("FID.PV", stamp(START + 600 * step), 1000 * step, "ppb", "Good") for step in range(4)]
    rows[2] = ("FID.PV", stamp(START + 1200), 0, "ppb", "Bad_CommFailure")
    rows += [("running", stamp(START + 600 * step), "on", "", "Good") for step in range(4)]
    text = table("Tagname,TimeStamp,Value,Unit,DataQuality", rows)
    flags = ["--site", "north", "--column", "voc=FID.PV"]

    assert imported(whole, text, *flags) == (4, 0, 0)
    assert [scan.get("voc") for scan in scans(whole, "north").values()] == [0, pytest.approx(1), None, pytest.approx(3)]
    assert all(scan["running"] == 1 for scan in scans(whole, "north").values())
    coded = text.replace("Good", "1").replace("Bad_CommFailure", "0")
    assert "--good" in refusal(whole, coded, *flags)
    assert imported(whole, coded, *flags, "--good", "1") == (0, 0, 4)


def test_a_stated_unit_is_converted_or_refused(whole):
    Stack(whole, "north", point="unit = 'mg/m3'")
    for step, text in enumerate(
        ["time,VOC (µg/m³)\n{},2000", "time,voc\n,g/m3\n{},0.002", "time,voc,unit\n{},2000,ug/m3"]
    ):
        assert imported(whole, text.format(stamp(START + step)), "--site", "north") == (1, 0, 0)
    assert list(scans(whole, "north").values()) == [{"voc": pytest.approx(2)}] * 3
    for text in ["time,VOC (%LEL)\n{},3", "time,voc\n,mA\n{},12"]:
        assert "cannot be converted" in refusal(whole, text.format(stamp(START)), "--site", "north")


def test_tags_that_were_not_logged_together(whole):
    Stack(whole, "north")
    seconds = range(START, START + 6000, 600)
    concentrations = [("voc", stamp(at), 7) for at in seconds]
    apart = table("tag,time,value", concentrations + [("running", stamp(at + 2), 1) for at in seconds])
    assert "--round" in refusal(whole, apart, "--site", "north")
    assert imported(whole, apart, "--site", "north", "--round", "1m") == (10, 0, 0)
    assert scans(whole, "north") == {at: {"voc": 7, "running": 1} for at in seconds}

    changes = [("running", stamp(START - 5), 1), ("running", stamp(START + 3100), 0)]
    flags = ["--site", "north", "--hold", "2h"]
    assert imported(whole, table("tag,time,value", concentrations + changes), *flags) == (0, 4, 6)
    assert [scans(whole, "north")[at]["running"] for at in seconds] == [1] * 6 + [0] * 4
    sparse = [(at, value, "") for _, at, value in concentrations] + [(at, "", value) for _, at, value in changes]
    assert imported(whole, table("time,voc,running", sparse), *flags) == (0, 0, 10)


def test_a_workbook_and_an_export_of_two_gateways(whole):
    site = "gateway = [{ id = 'a' }, { id = 'b' }]\npoint = [{ id = 'stack', gateway = 'a', analyser = 'voc' }]"
    whole.apply(f"id = 'north'\n{site}")
    whole.apply(f"id = 'copy'\n{site}")
    book = openpyxl.Workbook()
    for row in [["Stack report"], [], ["Time", "VOC", "Remark"]]:
        book.active.append(row)
    for step in range(5):
        book.active.append([datetime(2024, 3, 4) + timedelta(minutes=10 * step), step + 0.1, "checked"])
    path = whole.directory / "history.xlsx"
    book.save(path)

    assert "--gateway" in whole.cli.attempt("import", path, "--site", "north").stderr
    whole.cli.run("import", path, "--site", "north", "--gateway", "a")
    assert scans(whole, "north") == {START + 600 * step: {"voc": step + 0.1} for step in range(5)}
    assert imported(whole, table("time,damper", [(stamp(START), 4)]), "--site", "north", "--gateway", "b") == (1, 0, 0)

    export = whole.cli.run("export", "scans", "--site", "north")
    assert imported(whole, export, "--site", "north") == (0, 0, 6)
    assert imported(whole, export, "--site", "copy") == (6, 0, 0)
    for gateway in "ab":
        assert scans(whole, "copy", subject_id=gateway) == scans(whole, "north", subject_id=gateway)


def test_a_doubtful_file_stores_nothing_and_the_message_names_the_cause(whole):
    Stack(whole, "north", site=BERLIN)
    good = [(stamp(START + 600 * step), "north", 10 + step) for step in range(30)]
    later = stamp(START + 86_400)
    for rows, expected in [
        ([(later, "nroth", 1)], 'no site "nroth"'),
        ([(later, "", 1)], "line 32: the row names no site"),
        ([(stamp(time.time() + 86_400), "north", 1)], "dated in the future"),
        ([(stamp(600), "north", 1)], "dated in 1970"),
        ([("2024-03-31 02:30", "north", 1)], "does not exist in Europe/Berlin"),
        ([(later, "north", -9999)], "--missing -9999"),
        ([(later, "north", "I/O Timeout"), (later, "north", "Shutdown")], '--missing "Shutdown"'),
        ([(at, site, value + 1) for at, site, value in good], "repeat a time with other values"),
    ]:
        assert expected in refusal(whole, table("time,site,voc", good + rows)), rows
    assert '--column "voc=thc"' in refusal(whole, table("time,site,thc", good))
    assert 'no column or tag "fid"' in refusal(whole, table("time,site,voc", good), "--column", "voc=fid")
    assert "--date-order" in refusal(whole, "time,voc\n01/02/2024 08:00,1\n01/02/2024 08:10,2\n", "--site", "north")
    assert "pass --site" in refusal(whole, table("time,voc", [(later, 1)]))
    assert not scans(whole, "north") and not import_events(whole, "north")

    doubtful = [(later, "nroth", 1), (stamp(time.time() + 86_400), "north", 1)]
    assert imported(whole, table("time,site,voc", good + doubtful), "--force") == (30, 0, 0)


def test_the_call_checks_its_rows_and_takes_an_operator(whole):
    Stack(whole, "north")
    operator = whole.client(whole.new_token("operator", "north"))
    first, second = START * 10**6, (START + 60) * 10**6

    def rows(times, *channels):
        return {"site_id": "north", "unix_micros": times, "channels": [{"name": "voc", **own} for own in channels]}

    for request in [
        rows([second, first], {"values": [1, 2]}),
        rows([first, first], {"values": [1, 2]}),
        rows([first, 2**62], {"values": [1, 2]}),
        rows([first, second], {"values": [1]}),
        rows([first, second], {"values": [1, 2], "absent": [True]}),
        rows([first], {"values": [math.inf]}),
        rows([first], {"values": [1]}, {"values": [2]}),
        rows([first]),
    ]:
        assert operator.refusal("IngestService.ImportScans", **request)[0] == StatusCode.INVALID_ARGUMENT, request
    assert not scans(whole, "north")
    assert operator.call("IngestService.ImportScans", **rows([first], {"values": [1]})).added == 1


def test_history_is_no_sign_of_life_and_no_state_of_the_plant(whole):
    site = PlainSite(whole, "north")
    whole.apply("alarms.silent_after_minutes = 0.05\n" + site.description)
    site.train()
    site.set_mode("ADVISE")
    site.push([int(time.time()) - 3600])
    silence = eventually(lambda: whole.open_alarms("site_silent"))[0]
    advice = site.client.records("Advice", "north")

    state = plant_values(9, 17)
    text = table(f"time,voc,{','.join(state)}", [(stamp(time.time() - 1), 20, *state.values())])
    assert imported(whole, text, "--site", "north") == (1, 0, 0)
    # Stages work in order, so the answer to this state comes after any that the import got.
    site.call("IngestService.PushPlantState", states=[{"values": plant_values(8, 12)}])
    news = eventually(lambda: site.client.records("Advice", "north")[len(advice) :])
    assert [new.assumed_state["air"] for new in news] == [12]
    whole.cli.run("verify", "--site", "north")
    assert whole.open_alarms("site_silent") == [silence]


def test_a_terminal_shows_progress(whole):
    Stack(whole, "north")
    path = whole.directory / "history.csv"
    path.write_text(table("time,voc", [(stamp(START), 1)]))
    screen, terminal = pty.openpty()
    command = [whole.vocfleet.path, "import", path, "--site", "north"]
    subprocess.run(command, env=os.environ | whole.cli.env | {"TERM": "xterm"}, stderr=terminal, check=True)
    shown = b""
    while b"scans added" not in shown:
        shown += os.read(screen, 4096)
    os.close(terminal)
    os.close(screen)
    assert b"reading" in shown and b"storing" in shown and b"%" in shown
    assert "%" not in whole.cli.attempt("import", path, "--site", "north").stderr
