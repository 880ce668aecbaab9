"""Descriptions, names and uploads that are out of the ordinary."""

import io
import json
import re
import sqlite3
import time
import tomllib
import zipfile
from contextlib import closing
from pathlib import Path

import openpyxl
from grpc import StatusCode
from support.mailbox import Receiver, Smtp
from support.program import eventually
from support.stack import Stack, rows

CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
STEERING = "\x1b[2J\x9b2J\u202e"
SPELLED = r"\u001b[2J\u009b2J\u202e"


def store_name(whole, name):
    """Renames the only site as a release that took any text would have."""
    whole.stop()
    with closing(sqlite3.connect(whole.directory / "data/vocfleet.db")) as database, database:
        quoted = json.dumps(name, ensure_ascii=False)
        database.execute("UPDATE site_revisions SET description = replace(description, '\"unnamed\"', ?)", [quoted])
        database.execute("UPDATE sites SET name = ?", [name])
    whole.start()


def test_a_stored_name_that_would_now_be_refused_is_read_and_stays_text(whole, tmp_path):
    stack = Stack(whole, "north", "unnamed")
    store_name(whole, STEERING)
    stack.push([(time.time(), 12, 1)])
    eventually(lambda: rows(whole.cli.run("export", "--site", "north")))

    assert rows(whole.cli.run("site", "list"))[0]["name"] == SPELLED
    shown = whole.cli.run("site", "show", "north")
    assert tomllib.loads(shown)["name"] == STEERING and not CONTROLS.search(shown)
    for form in ["csv", "html"]:
        report = whole.cli.run("report", "get", "--site", "north", "--draft", "--format", form)
        assert "[2J" in report and not CONTROLS.search(report)

    path = tmp_path / f"{STEERING}.toml"
    path.write_text(shown)
    refusal = whole.cli.attempt("site", "apply", path).stderr
    assert SPELLED in refusal and "control character U+001B" in refusal and not CONTROLS.search(refusal)


def test_a_stored_name_adds_no_header_to_a_mail(whole):
    stack = Stack(whole, "north", "unnamed", "alarms.delay_minutes = 0", "limit = [{ value = 50, period = 'minute' }]")
    with closing(Receiver(Smtp)) as mail:
        settings = {"VOCFLEET_SMTP_URL": f"smtp://{mail.address}", "VOCFLEET_MAIL_FROM": "alarms@example.com"}
        whole.vocfleet = whole.vocfleet.with_env(**settings, VOCFLEET_DIGEST_SECONDS="5")
        store_name(whole, "Shop\r\nBcc: x@example.com")
        whole.cli.run("alarm", "recipient", "add", "kim@example.com")
        stack.push([(time.time() - 60 * minutes, 80 + minutes, 1) for minutes in range(4, -1, -1)])
        letter = eventually(lambda: mail.received)[0]
    assert (letter["to"], letter["bcc"]) == ("kim@example.com", None)
    assert "at Shop " in letter["subject"]


def test_the_refusal_of_a_huge_description_reaches_the_client(whole):
    points = "".join(f'[[point]]\nid = "{"가" * 800}{number}"\n' for number in range(100))
    for description, cause in [(points, "longer than 200"), (f"name = '{'가' * 80_000}", "line 2")]:
        code, message = whole.client().refusal("SiteService.ApplySite", description=f"id = 's'\n{description}")
        assert code == StatusCode.INVALID_ARGUMENT and cause in message


def workbook(part, old, new):
    """A small export, with `new` in place of `old` in the XML of one part."""
    book, plain, changed = openpyxl.Workbook(), io.BytesIO(), io.BytesIO()
    book.active.append(["time", "ppm", "note"])
    book.active.append([int(time.time()), 12, "remark"])
    book.save(plain)
    with zipfile.ZipFile(plain) as source, zipfile.ZipFile(changed, "w", zipfile.ZIP_DEFLATED) as target:
        assert old in source.read(part).decode()
        for name in source.namelist():
            content = source.read(name).decode()
            target.writestr(name, content.replace(old, new) if name == part else content)
    return changed.getvalue()


def test_no_upload_takes_much_of_the_centres_memory(whole):
    whole.apply("id = 'north'\n[[gateway]]\nid = 'box'\n[[point]]\nid = 'stack'")
    font = f'</cellXfs><fonts><font><name val="{"f" * 500_000}"/></font></fonts>'
    formats = "<cellXfs>" + '<xf fontId="1"/>' * 2000 + "</cellXfs>"
    for file, cause in [
        (workbook("xl/styles.xml", "</cellXfs>", font + formats), "80 MiB of memory; save the sheet as CSV"),
        (b"time,ppm\n" + b"1/2/26,1\n" * 3_500_000, "--date-order"),
        (b"time (s),ppm\n" + b"2,1\n" * 8_000_000, "over 2000000 rows"),
    ]:
        code, message = whole.client().refusal(
            "CalibrationService.Recalibrate", site_id="north", file=file, column="ppm"
        )
        assert code == StatusCode.INVALID_ARGUMENT and cause in message, message
    status = Path(f"/proc/{whole.processes['up'].pid}/status").read_text()
    assert int(re.search(r"VmHWM:\s+(\d+) kB", status)[1]) < 300 << 10
