"""TLS everywhere, and each server that the streams can run on."""

import shutil
import subprocess

import pytest
from support.api import Client
from support.centre import Distributed, Whole
from support.certificates import make_certificates
from support.program import ROOT, eventually
from support.servers import Redis


@pytest.mark.parametrize("program", ["redis-server", "valkey-server"])
def test_services_and_streams_run_over_tls_with_a_password(vocfleet, postgres, tmp_path, program):
    authority, certificate, key = map(str, make_certificates(tmp_path))
    redis = Redis(program)
    redis.stop()
    redis.options = ["--port", "0", "--tls-port", str(redis.port), "--tls-auth-clients", "no"]
    redis.options += ["--tls-cert-file", certificate, "--tls-key-file", key, "--requirepass", "open-sesame"]
    redis.url = f"rediss://:open-sesame@localhost:{redis.port}"
    redis.start()
    secured = vocfleet.with_env(
        VOCFLEET_TLS_CERT=certificate, VOCFLEET_TLS_KEY=key, VOCFLEET_CA=authority, SSL_CERT_FILE=authority
    )
    centre = Distributed(secured, tmp_path / "centre", postgres, redis)
    try:
        client = Client(centre.url, centre.token, tmp_path / "ca.pem")
        client.call("SiteService.ApplySite", description='id = "north"')
        assert centre.cli.run("export", "--site", "north").startswith("time,value")
        streams = ["--tls", "--cacert", authority, "-a", "open-sesame", "--no-auth-warning", "KEYS", "*"]
        eventually(lambda: all(f"vocfleet:{topic}:" in redis.command(*streams) for topic in ["scans", "verdicts"]))

        untrusting = vocfleet.with_env(VOCFLEET_URL=centre.url, VOCFLEET_TOKEN=centre.token).attempt("site", "list")
        assert untrusting.returncode == 1 and "certificate" in untrusting.stderr
        assert all("open-sesame" not in log.read_text() for log in centre.directory.glob("*.log"))
    finally:
        centre.stop()
        redis.stop()


def test_a_renewed_certificate_is_served_without_a_restart(vocfleet, tmp_path):
    authority, certificate, key = make_certificates(tmp_path)
    old_authority = shutil.copy(authority, tmp_path / "old.pem")
    centre = Whole(
        vocfleet.with_env(VOCFLEET_TLS_CERT=str(certificate), VOCFLEET_TLS_KEY=str(key)), tmp_path / "centre"
    )
    try:
        centre.cli.run("site", "list", "--ca", old_authority)
        make_certificates(tmp_path)
        eventually(lambda: centre.cli.attempt("site", "list", "--ca", authority).returncode == 0)
        assert centre.cli.attempt("site", "list", "--ca", old_authority).returncode == 1
    finally:
        centre.stop()


def test_the_protos_pass_buf_lint():
    result = subprocess.run(["buf", "lint", ROOT / "proto"], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
