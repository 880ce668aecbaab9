"""Mail to a server on loopback that wants TLS and a password."""

import pytest
from support.centre import Whole
from support.certificates import make_certificates
from support.mailbox import SecureSmtp, SmtpOverTls, TlsReceiver

WAYS = {
    "smtps": (SmtpOverTls, "smtps://{}"),
    "starttls": (SecureSmtp, "smtp://{}?tls=required"),
}


@pytest.fixture(params=WAYS)
def send(request, vocfleet, tmp_path):
    """Sends a test message, and gives the command's result and the server."""
    handler, url = WAYS[request.param]
    authority, certificate, key = make_certificates(tmp_path)
    server = TlsReceiver(handler, certificate, key)

    def send(password="p%40ss%2Fword", trusted=True, path=""):
        env = {"VOCFLEET_SMTP_URL": url.format(f"kim:{password}@{server.address}{path}")}
        env["VOCFLEET_MAIL_FROM"] = "vocfleet <alarms@plant.example>"
        if trusted:
            env["SSL_CERT_FILE"] = str(authority)
        centre = Whole(vocfleet.with_env(**env), tmp_path / "centre")
        try:
            recipient = centre.cli.run("alarm", "recipient", "add", "lee@example.com").strip()
            return centre.cli.attempt("alarm", "recipient", "test", recipient), server
        finally:
            centre.stop()

    yield send
    server.close()


def test_mail_is_sent_with_tls_a_password_and_the_senders_domain(send):
    result, server = send()
    assert result.returncode == 0, result.stderr
    (letter,) = server.received
    assert (letter["to"], letter["subject"]) == ("lee@example.com", "[vocfleet] Test message")
    assert set(server.greetings) == {"plant.example"}


def test_the_urls_path_is_another_greeting(send):
    _, server = send(path="/hub.example")
    assert set(server.greetings) == {"hub.example"} and server.received


def test_a_wrong_password_is_told_but_not_shown(send):
    result, server = send(password="not-this-one")
    assert result.returncode == 1 and "535" in result.stderr and "not-this-one" not in result.stderr
    assert not server.received


def test_an_untrusted_server_gets_no_password(send):
    result, server = send(trusted=False)
    assert result.returncode == 1 and "UnknownIssuer" in result.stderr
    assert not server.logins and not server.received
