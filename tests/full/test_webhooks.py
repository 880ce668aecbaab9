"""Alarms to an HTTPS webhook on loopback, in each format."""

import html
import json
import re
import time

import pytest
from grpc import StatusCode
from support.certificates import make_certificates
from support.mailbox import HttpsWebhook, TlsReceiver
from support.program import eventually
from support.stack import Stack, rows

FORMATS = ["json", "slack", "teams", "google-chat"]
NAME = "<!channel> <users/all> <at>A</at> *b* [c](https://x.example) {{DATE(0)}} &amp;"
ZERO_WIDTH_SPACE = "\u200b"


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    return make_certificates(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="module")
def vocfleet(vocfleet, certificates):
    return vocfleet.with_env(SSL_CERT_FILE=str(certificates[0]), VOCFLEET_DIGEST_SECONDS="3", NO_PROXY="127.0.0.1")


@pytest.fixture
def hook(certificates):
    server = TlsReceiver(HttpsWebhook, *certificates[1:])
    yield server
    server.close()


def add(centre, hook, path, *flags):
    return centre.cli.run("alarm", "recipient", "add", f"https://{hook.address}/{path}", *flags).strip()


def recipients(centre):
    return rows(centre.cli.run("alarm", "recipient", "list"))


def slack_text(payload):
    assert set(payload) == {"text", "mrkdwn", "blocks"} and payload["mrkdwn"] is False
    assert len(payload["blocks"]) <= 50 and not re.search("[<>]", json.dumps(payload))
    for block in payload["blocks"]:
        assert (block["type"], block["text"]["type"]) == ("section", "plain_text")
        assert 0 < len(block["text"]["text"]) <= 3000
    return html.unescape("\n".join(block["text"]["text"] for block in payload["blocks"]))


def teams_text(payload):
    (attachment,) = payload["attachments"]
    assert (payload["type"], attachment["contentType"]) == ("message", "application/vnd.microsoft.card.adaptive")
    assert len(json.dumps(payload, ensure_ascii=False).encode("utf-16")) < 28_000
    card = attachment["content"]
    # Without `msteams` it mentions nobody, and only a TextBlock reads Markdown.
    assert set(card) == {"$schema", "type", "version", "body"} and card["type"] == "AdaptiveCard"
    runs = [run for block in card["body"] for run in block["inlines"]]
    assert {element["type"] for element in card["body"] + runs} == {"RichTextBlock", "TextRun"}
    return "\n".join(run["text"] for run in runs)


def google_chat_text(payload):
    texts = [widget["textParagraph"]["text"] for widget in payload["cardsV2"][0]["card"]["sections"][0]["widgets"]]
    card = {"sections": [{"widgets": [{"textParagraph": {"text": text}} for text in texts]}]}
    # Google Chat refuses any field that it does not know.
    assert payload == {"fallbackText": payload["fallbackText"], "cardsV2": [{"cardId": "alarms", "card": card}]}
    assert len(texts) <= 100 and len(json.dumps(payload)) < 32_000
    untagged = re.sub("</?b>|<br>", "\n", "\n".join(texts))
    assert not re.search("[<>]", untagged + payload["fallbackText"])
    return html.unescape(untagged)


READERS = {"slack": slack_text, "teams": teams_text, "google-chat": google_chat_text}


def deliver(centre, hook, start, values):
    """Sends a scan a minute to a site with a recipient in each format, and gives each recipient's payloads."""
    stack = Stack(centre, "north", NAME, "alarms.delay_minutes = 0", "limit = [{ value = 50, period = 'minute' }]")
    for name in FORMATS:
        add(centre, hook, name, "--format", name)
    stack.push([(start + 60 * minute, value, 1) for minute, value in enumerate(values)])
    eventually(lambda: len(hook.received) >= len(FORMATS) and all(row["waiting"] == "0" for row in recipients(centre)))
    payloads = {name: [] for name in FORMATS}
    for payload in hook.received:
        payloads[payload.pop("path").removeprefix("/")].append(payload)
    return payloads


def test_an_alarm_arrives_in_each_format_and_a_sites_name_stays_text(centre, hook):
    payloads = deliver(centre, hook, time.time() // 60 * 60 - 5 * 60, [80, 80, 80, 80])
    assert payloads["json"][0]["alarms"][0]["site_name"] == NAME
    for name, read in READERS.items():
        (payload,) = payloads[name]
        text = read(payload)
        assert "://" not in text and "{{" not in text
        assert f"Limit exceeded at {NAME}" in text.replace(ZERO_WIDTH_SPACE, "")
        assert "80.0 ppm as toluene, above the limit of 50.0" in text and "Alarm north/1" in text


def test_a_long_digest_is_cut_and_says_how_many_are_left_out(whole, hook):
    count = 150
    payloads = deliver(whole, hook, time.time() // 60 * 60 - 86400, [80, 10] * count + [10, 10])
    assert sum(len(payload["alarms"]) for payload in payloads["json"]) == count
    for name, read in READERS.items():
        text = "\n".join(map(read, payloads[name]))
        left_out = sum(map(int, re.findall(r"and (\d+) more", text)))
        assert 0 < left_out < count and text.count("Alarm north/") + left_out == count


def test_a_format_is_listed_changed_and_only_for_webhooks(whole, hook):
    recipient = add(whole, hook, "secret", "--format", "google-chat")
    assert recipients(whole)[0]["format"] == "google_chat"
    whole.cli.run("alarm", "recipient", "test", recipient)
    assert add(whole, hook, "secret") == recipient
    assert recipients(whole)[0]["format"] == "json"
    whole.cli.run("alarm", "recipient", "test", recipient)
    assert ["cardsV2" in payload for payload in hook.received] == [True, False]

    for address, wrong in [("kim@example.com", "WEBHOOK_FORMAT_SLACK"), (f"https://{hook.address}", 99)]:
        code, message = whole.client().refusal("AlarmService.AddRecipient", address=address, format=wrong)
        assert code == StatusCode.INVALID_ARGUMENT and "format" in message


def test_a_refusal_that_teams_sends_as_a_success_is_a_failure(whole, hook):
    recipient = add(whole, hook, "throttled", "--format", "teams")
    result = whole.cli.attempt("alarm", "recipient", "test", recipient)
    assert result.returncode == 1 and "Teams refused" in result.stderr


def test_a_webhook_with_an_untrusted_certificate_gets_nothing(whole, tmp_path):
    stranger = TlsReceiver(HttpsWebhook, *make_certificates(tmp_path)[1:])
    result = whole.cli.attempt("alarm", "recipient", "test", add(whole, stranger, "secret-part"))
    stranger.close()
    assert result.returncode == 1 and "certificate" in result.stderr and "secret-part" not in result.stderr
    assert not stranger.received
