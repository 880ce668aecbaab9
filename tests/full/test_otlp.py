"""Traces and metrics to a collector that speaks TLS."""

import grpc
import pytest
from support.centre import Whole
from support.certificates import make_certificates
from support.monitoring import Collector
from support.program import eventually
from support.servers import free_port

QUICK = {"OTEL_METRIC_EXPORT_INTERVAL": "100", "OTEL_BSP_SCHEDULE_DELAY": "100"}


@pytest.fixture
def files(tmp_path):
    return dict(zip(["authority", "certificate", "key"], make_certificates(tmp_path), strict=True))


@pytest.fixture
def export(vocfleet, files, tmp_path):
    """Starts a collector, and a centre that exports to it with these settings."""
    running = []

    def start(settings, asks_for_certificate=False):
        pair = (files["key"].read_bytes(), files["certificate"].read_bytes())
        clients = files["authority"].read_bytes() if asks_for_certificate else None
        collector = Collector(grpc.ssl_server_credentials([pair], clients, asks_for_certificate))
        env = {name: str(files[file]) for name, file in settings.items()}
        centre = Whole(vocfleet.with_env(**QUICK, **env, OTEL_EXPORTER_OTLP_ENDPOINT=collector.url), tmp_path / "up")
        running.append((collector, centre))
        centre.apply("id = 'north'")
        return collector, centre

    yield start
    for collector, centre in running:
        centre.stop()
        collector.server.stop(None)


@pytest.mark.parametrize(
    "variables",
    [
        ["SSL_CERT_FILE"],
        ["OTEL_EXPORTER_OTLP_CERTIFICATE"],
        ["OTEL_EXPORTER_OTLP_TRACES_CERTIFICATE", "OTEL_EXPORTER_OTLP_METRICS_CERTIFICATE"],
    ],
)
def test_a_trusted_collector_gets_traces_and_metrics(export, variables):
    collector, _ = export(dict.fromkeys(variables, "authority"))
    eventually(lambda: collector.spans and "vocfleet.rpc.duration" in collector.metrics, 20)


def test_a_collector_that_asks_is_shown_a_certificate(export):
    settings = {"CERTIFICATE": "authority", "CLIENT_CERTIFICATE": "certificate", "CLIENT_KEY": "key"}
    collector, _ = export({f"OTEL_EXPORTER_OTLP_{name}": file for name, file in settings.items()}, True)
    eventually(lambda: collector.spans and collector.metrics, 20)


def test_an_untrusted_collector_gets_nothing_and_each_signal_is_logged_once(export):
    collector, centre = export({})
    log = centre.directory / "up.log"

    def warnings():
        return [line for line in log.read_text().splitlines() if "not reaching the OTLP collector" in line]

    eventually(lambda: len(warnings()) >= 2, 20)
    # Stopping exports both once more.
    centre.apply("id = 'south'")
    centre.stop()
    assert len(warnings()) == 2 and all("UnknownIssuer" in line for line in warnings()), warnings()
    assert not collector.spans and not collector.metrics


@pytest.mark.parametrize(("file", "cause"), [("missing.pem", "cannot read"), ("key.pem", "the file holds no")])
def test_a_wrong_file_of_authorities_is_refused_at_the_start(vocfleet, files, tmp_path, file, cause):
    settings = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"https://localhost:{free_port()}"}
    settings["OTEL_EXPORTER_OTLP_CERTIFICATE"] = str(tmp_path / file)
    result = vocfleet.with_env(**settings).attempt("up", "--data", tmp_path / "data", "--listen", "127.0.0.1:0")
    assert result.returncode == 1 and f"OTEL_EXPORTER_OTLP_CERTIFICATE: {cause}" in result.stderr
