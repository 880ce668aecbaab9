"""Alarms, from simulated readings to a mock mail server and webhook."""

import math
import threading
import time
from contextlib import contextmanager

import pytest
from grpc import StatusCode
from support.mailbox import Receiver, Smtp, Webhook
from support.program import eventually
from support.stack import Stack, rows


@pytest.fixture(scope="module")
def smtp():
    server = Receiver(Smtp)
    yield server
    server.close()


@pytest.fixture(scope="module")
def vocfleet(vocfleet, smtp):
    mail = {"VOCFLEET_SMTP_URL": f"smtp://{smtp.address}", "VOCFLEET_MAIL_FROM": "vocfleet <alarms@example.com>"}
    return vocfleet.with_env(**mail, VOCFLEET_DIGEST_SECONDS="5", NO_PROXY="127.0.0.1")


@pytest.fixture
def mail(smtp):
    smtp.received.clear()
    return smtp


@pytest.fixture
def hook():
    server = Receiver(Webhook)
    yield server
    server.close()


def alarms(centre, *flags):
    return rows(centre.cli.run("alarm", "list", *flags))


def nothing_waits(centre):
    return all(row["waiting"] == "0" for row in rows(centre.cli.run("alarm", "recipient", "list")))


def minutes(start, *values):
    return [(start + 60 * n, value, 1) for n, value in enumerate(values)]


def test_an_alarm_is_delayed_sent_despite_refusals_acknowledged_and_cleared(centre, mail, hook):
    name = "=1+1 <script> Bcc: x@example.com"
    limit = "limit = [{ value = 50, period = 'minute' }]"
    stack = Stack(centre, "north", name, "group = 'shops'\nalarms.delay_minutes = 2", limit)
    Stack(centre, "south")
    add = ["alarm", "recipient", "add"]
    centre.cli.run(*add, "kim@example.com", "--group", "shops")
    centre.cli.run(*add, "kim@example.com", "--site", "north")
    centre.cli.run(*add, "lee@example.com", "--site", "south")
    centre.cli.run(*add, f"http://{hook.address}/secret-key")
    mail.refusals, hook.refusals = 1, 2

    start = time.time() // 60 * 60 - 11 * 60
    stack.push(minutes(start, 80, 10, 60, 60, 60, 49))
    eventually(lambda: mail.received and hook.received and nothing_waits(centre))
    (alarm,), (letter,), (call,) = alarms(centre), mail.received, hook.received
    assert (alarm["alarm"], alarm["kind"], alarm["past"]) == ("north/1", "limit_exceeded", "0")
    assert alarm["raised"] == time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(start + 5 * 60))
    assert (letter["to"], letter["bcc"], letter.get_content_type()) == ("kim@example.com", None, "text/plain")
    assert letter["subject"].startswith("[vocfleet] Limit exceeded at =1+1 <script> ")
    assert "60.0 ppm as toluene, above the limit of 50.0" in letter.get_content()
    assert call["alarms"][0]["site_name"] == name and "<script>" not in call["text"] and not call["past"]
    assert "secret-key" not in centre.cli.run("alarm", "recipient", "list") + centre.cli.run("token", "audit")

    operator = centre.cli.with_env(VOCFLEET_TOKEN=centre.new_token("operator", "north"))
    operator.run("alarm", "ack", "north/1", "--note", "=carbon ordered")
    centre.cli.run("alarm", "ack", "north/1")
    assert [(row["acknowledged_by"], row["note"]) for row in alarms(centre)] == [
        ("a test's operator", "'=carbon ordered")
    ]
    neighbour = centre.client(centre.new_token("viewer", "south"))
    assert not neighbour.call("AlarmService.ListAlarms").alarms

    # 49 lies within the hysteresis, so the delay starts with the first 10.
    stack.push(minutes(start + 6 * 60, 49, 10, 10, 10, 10))
    eventually(lambda: len(mail.received) == len(hook.received) == 2)
    assert "Cleared: Limit exceeded" in mail.received[1]["subject"] and not alarms(centre)
    assert alarms(centre, "--all")[0]["cleared"] == time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(start + 10 * 60))
    centre.cli.run("verify", "--site", "north")


def test_a_drained_backlog_is_one_digest_marked_as_past(distributed, mail):
    centre = distributed
    stack = Stack(centre, "north", point="limit = [{ value = 50 }]")
    centre.cli.run("alarm", "recipient", "add", "kim@example.com")
    start = time.time() // 3600 * 3600 - 3 * 86400
    hours = [80, 10] * 5 + [math.nan, 10, 80, 80]
    stack.push(minutes(start, *[value for value in hours for _ in range(60)]))
    eventually(lambda: mail.received and nothing_waits(centre))
    (digest,) = mail.received
    assert digest["subject"] == "[vocfleet] Past alarms at north: 7, of which 1 still open"
    assert digest.get_content().count("Limit exceeded") == 6 and "no signal from the analyser" in digest.get_content()
    assert [alarm["past"] for alarm in alarms(centre, "--all")] == ["1"] * 7

    client, token, paged = centre.client(), "", []
    while token or not paged:
        page = client.call("AlarmService.ListAlarms", filter="ALARM_FILTER_ALL", page_size=3, page_token=token)
        paged, token = paged + [alarm.alarm_id for alarm in page.alarms], page.next_page_token
    assert paged == [7, 6, 5, 4, 3, 2, 1]
    centre.apply("retired = true\n" + stack.description)
    eventually(lambda: not alarms(centre))


@contextmanager
def repeating(action):
    stop = threading.Event()

    def repeat():
        while not stop.wait(0.3):
            action()

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def test_a_dead_uplink_is_one_alarm_and_so_is_a_central_outage(distributed, hook):
    centre = distributed
    stacks = [Stack(centre, f"s{n}", site="alarms.silent_after_minutes = 0.15") for n in range(6)]
    centre.cli.run("alarm", "recipient", "add", f"http://{hook.address}/")
    sending, reporting = list(stacks), []

    def send():
        for stack in list(sending):
            stack.push([(time.time(), 1, 1)])
        for stack in list(reporting):
            stack.client.call("IngestService.PushScans", site_id=stack.id, status={"problems": ["can0 is down"]})

    def open_alarms():
        return sorted((alarm["alarm"], alarm["kind"]) for alarm in alarms(centre))

    send()
    with repeating(send):
        sending, reporting = stacks[2:], [stacks[1]]
        silent = [("s0/1", "site_silent"), ("s1/1", "site_silent")]
        eventually(lambda: open_alarms() == silent)
        assert "can0 is down" in alarms(centre, "--site", "s1")[0]["message"]
        sending, reporting = [], []
        eventually(lambda: open_alarms() == [("/1", "central_outage"), *silent])
        sending = stacks
        eventually(lambda: not open_alarms() and nothing_waits(centre))
    assert len(alarms(centre, "--all")) == 3
    assert {alarm["site_id"] for call in hook.received for alarm in call["alarms"]} == {"", "s0", "s1"}


def test_recipients_are_checked_and_can_be_tried(whole, mail, hook):
    Stack(whole, "north")
    client, local_admin = whole.client(), whole.client(whole.new_token("admin", "north"))
    url = f"http://{hook.address}"
    for who, fields, code in [
        (client, {"address": "kim"}, StatusCode.INVALID_ARGUMENT),
        (client, {"address": "kim@example.com\r\nBcc: lee@example.com"}, StatusCode.INVALID_ARGUMENT),
        (client, {"address": "kim@example.com", "group_id": "west"}, StatusCode.NOT_FOUND),
        (local_admin, {"address": "kim@example.com"}, StatusCode.PERMISSION_DENIED),
        (local_admin, {"address": url, "site_id": "north"}, StatusCode.PERMISSION_DENIED),
    ]:
        assert who.refusal("AlarmService.AddRecipient", **fields)[0] == code, fields

    moved = whole.cli.run("alarm", "recipient", "add", f"{url}/moved").strip()
    assert "307" in whole.cli.attempt("alarm", "recipient", "test", moved).stderr and not hook.received
    assert local_admin.refusal("AlarmService.RemoveRecipient", recipient_id=moved)[0] == StatusCode.PERMISSION_DENIED
    own = local_admin.call("AlarmService.AddRecipient", site_id="north", address="kim@example.com").recipient
    local_admin.call("AlarmService.TestRecipient", recipient_id=own.recipient_id)
    assert mail.received[0]["subject"] == "[vocfleet] Test message"
    assert list(local_admin.call("AlarmService.ListRecipients").recipients) == [own]
    whole.cli.run("alarm", "recipient", "remove", moved)
    assert list(client.call("AlarmService.ListRecipients").recipients) == [own]


def test_spent_carbon_and_lost_scans_become_alarms(whole):
    bed = "airflow = 9000\n[[bed]]\nid = 'main'\noutlet = 'stack'\ncarbon_kg = 100\nusual_inlet = 90"
    stack = Stack(whole, "north", point=bed)
    stack.push(minutes(time.time() - 48 * 3600, *[min(80, 1 + minute / 20) for minute in range(48 * 60)]))
    run = {"epoch": 1, "first_sequence": stack.sent + 10}
    stack.client.call("IngestService.PushScans", site_id="north", run=run, earlier_scans_lost=True)
    stack.sent += 10

    def open_alarms():
        return {(alarm["kind"], alarm["subject"], alarm["severity"]) for alarm in alarms(whole)}

    lost = ("scans_lost", "box", "warning")
    eventually(lambda: open_alarms() >= {("replace_carbon", "main", "critical"), lost})
    whole.cli.run("filter", "change", "--site", "north")
    stack.push(minutes(time.time() + 1, 1))
    eventually(lambda: not any(kind == "replace_carbon" for kind, *_ in open_alarms()))
    assert lost in open_alarms()
