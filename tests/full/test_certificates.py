"""The certificates that the chart, Compose and the manual make: accepted, renewed, and trusted by the Grafana job."""

import base64
import json
import re
import shutil
import ssl
import subprocess
import time
import urllib.request
from pathlib import Path

import pytest
from support.centre import Whole
from support.certificates import make_certificates
from support.chart import PRODUCTION, ApiServer, pod, render
from support.program import ROOT, Program, eventually
from support.servers import Postgres, free_port

DAY = 86400
SECRETS = ["vocfleet-tls", "vocfleet-hub-tls"]
ISSUED_IN = "vocfleet/issued-in"
openssl = Program(Path("openssl"))


def assert_apple_accepts(certificate):
    text = openssl.run("x509", "-in", certificate, "-noout", "-dates", "-ext", "extendedKeyUsage,subjectAltName")
    start, end = (ssl.cert_time_to_seconds(date) for date in re.findall(r"not\w+=(.*)", text))
    assert 800 * DAY < end - start < 825 * DAY
    assert "TLS Web Server Authentication" in text and "DNS:" in text


def test_the_charts_certificates_are_accepted_and_renewed_by_the_first_upgrade_of_a_year(tmp_path):
    installed = render()
    for name in SECRETS:
        (tmp_path / "tls.crt").write_bytes(base64.b64decode(installed["Secret", name]["data"]["tls.crt"]))
        assert_apple_accepts(tmp_path / "tls.crt")
    this_year = installed["Secret", "vocfleet-tls"]["metadata"]["annotations"][ISSUED_IN]
    assert this_year == time.strftime("%Y", time.gmtime())
    # The bundled servers restart with each renewal, and the services need not.
    for server in [installed["StatefulSet", "vocfleet-postgresql"], installed["Deployment", "vocfleet-redis"]]:
        assert server["spec"]["template"]["metadata"]["annotations"][ISSUED_IN] == this_year
    assert ISSUED_IN not in pod(installed, "hub")["metadata"]["annotations"]

    with ApiServer(installed, tmp_path) as cluster:

        def changed_by_an_upgrade(name):
            before, after = (objects["Secret", name]["data"] for objects in (installed, cluster.render()))
            return {file for file in before if before[file] != after[file]}

        for name in SECRETS:
            annotations = installed["Secret", name]["metadata"]["annotations"]
            assert not changed_by_an_upgrade(name)
            annotations[ISSUED_IN] = str(int(this_year) - 1)
            assert changed_by_an_upgrade(name) == {"tls.crt", "tls.key"}
            # As the ten-year certificates of the first release are.
            del annotations[ISSUED_IN]
            assert changed_by_an_upgrade(name) == {"tls.crt", "tls.key"}


def test_composes_certificate_is_accepted_and_renewed_for_the_same_names(tmp_path):
    prepare = Program(Path(shutil.copy(ROOT / "docker/prepare.sh", tmp_path)))
    certificate = tmp_path / "secrets/tls/tls.crt"
    prepare.run("hub.example.com", "192.0.2.7", "2001:db8::7")
    first = shutil.copy(certificate, tmp_path / "first.crt")
    prepare.run()
    assert certificate.read_text() != first.read_text()
    assert_apple_accepts(certificate)
    before, after = (
        openssl.run("x509", "-in", file, "-noout", "-ext", "subjectAltName") for file in (first, certificate)
    )
    assert before == after and "hub.example.com" in after


def test_the_manuals_trial_certificate_is_accepted(vocfleet, tmp_path):
    (command,) = re.findall(r"```sh\n(openssl req .*?)```", (ROOT / "docs/operations.md").read_text(), re.DOTALL)
    subprocess.run(["sh", "-c", command.replace("hub.example", "localhost")], cwd=tmp_path, check=True)
    certificate = tmp_path / "cert.pem"
    assert_apple_accepts(certificate)
    secured = vocfleet.with_env(VOCFLEET_TLS_CERT=str(certificate), VOCFLEET_TLS_KEY=str(tmp_path / "key.pem"))
    centre = Whole(secured, tmp_path / "centre")
    centre.url = centre.url.replace("127.0.0.1", "localhost")
    try:
        centre.cli.run("site", "list", "--ca", certificate)
    finally:
        centre.stop()
    assert "two weeks" not in (centre.directory / "up.log").read_text()


def test_a_certificate_near_its_end_is_told_of(vocfleet, tmp_path):
    _, certificate, key = map(str, make_certificates(tmp_path))
    probes = f"127.0.0.1:{free_port()}"
    secured = vocfleet.with_env(VOCFLEET_TLS_CERT=certificate, VOCFLEET_TLS_KEY=key, VOCFLEET_PROBES_LISTEN=probes)
    centre = Whole(secured, tmp_path / "centre")

    def remaining():
        with urllib.request.urlopen(f"http://{probes}/metrics") as answer:
            return re.findall(r"\nvocfleet_certificate_remaining_seconds (\S+)", answer.read().decode())

    try:
        (seconds,) = eventually(remaining, 20)
        assert DAY < float(seconds) <= 2 * DAY
        eventually(lambda: "less than two weeks left" in (centre.directory / "up.log").read_text(), 20)
    finally:
        centre.stop()


@pytest.fixture(scope="module")
def secured_postgres():
    """A server with TLS, and its authority."""
    server = Postgres()
    authority, certificate, key = make_certificates(server.directory)
    if server.user:
        shutil.chown(key, server.user)
    for setting in [f"ssl_cert_file = '{certificate}'", f"ssl_key_file = '{key}'", "ssl = on"]:
        server.sql(server.url(), f"ALTER SYSTEM SET {setting}")
    server.stop()
    server.start()
    server.sql(server.url(), "CREATE ROLE vocfleet_grafana")
    yield server, authority
    server.close()


@pytest.mark.parametrize(
    ("mode", "authority_in", "is_granted"),
    [
        ("verify-full", "etc/ssl/certs/ca-certificates.crt", True),
        ("verify-full", "etc/vocfleet/trust/extra.crt", True),
        ("verify-full", "elsewhere.crt", False),
        ("require", "elsewhere.crt", True),
    ],
)
def test_the_grafana_job_trusts_what_the_services_do(secured_postgres, tmp_path, mode, authority_in, is_granted):
    server, authority = secured_postgres
    job = render("-f", PRODUCTION)["Job", "vocfleet-grafana-grants"]["spec"]["template"]["spec"]
    url = server.new_database()
    tables = re.search(r"GRANT SELECT ON(.*)TO", job["containers"][0]["args"][0], re.DOTALL)[1].split(",")
    server.sql(url, ";".join(f"CREATE TABLE {table} ()" for table in tables))

    # The job's commands run here, with tmp_path in place of the pod's root.
    stranger, _, _ = make_certificates(tmp_path)
    for directory in ["etc/ssl/certs", "etc/vocfleet/trust", "authorities"]:
        (tmp_path / directory).mkdir(parents=True)
    for file in ["etc/ssl/certs/ca-certificates.crt", "etc/vocfleet/trust/ca.crt"]:
        (tmp_path / file).write_text(stranger.read_text().strip())
    shutil.copy(authority, tmp_path / authority_in)
    job = json.loads(re.sub(r"(?<=[ \"])/(?=etc/|authorities)", f"{tmp_path}/", json.dumps(job)))
    for container in job["initContainers"] + job["containers"]:
        env = {entry["name"]: entry.get("value") for entry in container.get("env", [])}
        env["VOCFLEET_DATABASE_URL"] = f"{url}?sslmode={mode}"
        program, *arguments = container["command"] + container.get("args", [])
        result = Program(Path(program), env).attempt(*arguments)

    granted = server.sql(url, "SELECT has_table_privilege('vocfleet_grafana', 'sites', 'SELECT')") == [["t"]]
    assert granted == is_granted == (result.returncode == 0), result.stderr
    assert is_granted or "certificate verify failed" in result.stderr
