"""The dashboards, the alert rules and the traces, against a centre with simulated sites."""

import json
import re
import secrets
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
from support.centre import Distributed
from support.monitoring import FILES, Collector, Prometheus, filled
from support.program import Program, eventually
from support.servers import Redis
from support.shops import Shops

DASHBOARDS = {path.stem: json.loads(path.read_text()) for path in sorted(FILES.glob("dashboards/*.json"))}


class Webhook(BaseHTTPRequestHandler):
    """Fails once, so that both a failure and a delivery are counted."""

    statuses = iter([500])

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(next(self.statuses, 204))
        self.end_headers()


@pytest.fixture(scope="module")
def fleet(vocfleet, data, postgres, tmp_path_factory):
    """Two days of history, and then a scan a second from each shop."""
    directory, redis, collector = tmp_path_factory.mktemp("monitoring"), Redis(), Collector()
    webhook, done = HTTPServer(("127.0.0.1", 0), Webhook), threading.Event()
    threading.Thread(target=webhook.serve_forever, daemon=True).start()
    settings = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, "OTEL_METRIC_EXPORT_INTERVAL": "2000"}
    settings |= {"OTEL_BSP_SCHEDULE_DELAY": "200", "VOCFLEET_DIGEST_SECONDS": "1"}
    # As in the chart at its lowest ratio: only what a caller asks for is traced.
    settings |= {"OTEL_TRACES_SAMPLER": "parentbased_traceidratio", "OTEL_TRACES_SAMPLER_ARG": "0"}
    centre = Distributed(vocfleet.with_env(**settings), directory, postgres, redis)
    prometheus = Prometheus(directory, centre.probe_ports)
    try:
        centre.sql("CREATE ROLE vocfleet_grafana LOGIN")
        centre.sql((FILES / "grafana-grants.sql").read_text())
        client, shops, now = centre.client(), Shops(centre.cli, data, directory, 2), int(time.time())
        client.call("AlarmService.AddRecipient", address=f"http://127.0.0.1:{webhook.server_port}/secret")
        client.refusal("SiteService.GetSite", site_id="nowhere")
        for site_id in shops.ids:
            shops.push(client, site_id, list(range(now - 2 * 86400 - 3600, now - 1, 300)))

        def keep_sending():
            while not done.wait(1):
                shops.push(client, shops.ids[0], [int(time.time())])

        sender = threading.Thread(target=keep_sending, daemon=True)
        sender.start()
        grafana_url = centre.database_url.replace("//vocfleet@", "//vocfleet_grafana@")
        yield SimpleNamespace(
            centre=centre, shops=shops, prometheus=prometheus, collector=collector, grafana_url=grafana_url
        )
        done.set()
        sender.join()
    finally:
        prometheus.stop()
        centre.stop()
        redis.stop()
        webhook.shutdown()
        collector.server.stop(None)


@pytest.mark.parametrize("name", DASHBOARDS)
def test_every_query_of_a_dashboard_returns_data(fleet, postgres, name):
    dashboard, now = DASHBOARDS[name], time.time()
    count, unit = re.fullmatch(r"now-(\d+)([hd])", dashboard["time"]["from"]).groups()
    span = [now - int(count) * {"h": 3600, "d": 86400}[unit], now + 600]
    variables = {"__from": [f"{span[0]:.0f}000"], "__to": [f"{span[1]:.0f}000"]}
    variables |= {"__interval_ms": ["120000"], "__rate_interval": ["1m"]}

    def rows(query):
        return postgres.sql(fleet.grafana_url, filled(query, variables))

    def choices(query):
        if labels := re.fullmatch(r"label_values\((\w+), (\w+)\)", query):
            return fleet.prometheus.get(f"label/{labels[2]}/values", {"match[]": labels[1]})
        return [row[-1] for row in rows(query)]

    def has_data(target):
        if "expr" in target:
            return fleet.prometheus.numbers(filled(target["expr"], variables))
        # A row of a series with nothing but its time and its name is no data.
        return [row for row in rows(target["rawSql"]) if any(row[-1:] if len(row) <= 3 else row[1:])]

    for variable in dashboard["templating"]["list"]:
        if variable["type"] == "query":
            found = eventually(lambda variable=variable: choices(variable["query"]))
            variables[variable["name"]] = found if variable.get("multi") else found[:1]
    empty = {f"{panel['title']} {query['refId']}": query for panel in dashboard["panels"] for query in panel["targets"]}
    deadline = time.monotonic() + 120
    while empty := {title: target for title, target in empty.items() if not has_data(target)}:
        assert time.monotonic() < deadline, f"no data in {list(empty)}"
        time.sleep(1)


def test_the_site_picker_tells_apart_sites_of_one_name(postgres):
    (picker,) = (variable for variable in DASHBOARDS["site"]["templating"]["list"] if variable["name"] == "site")
    twins = "VALUES ('north', 'Paint shop', false, false), ('south', 'Paint shop', false, false)"
    query = f"WITH sites (site_id, name, simulated, retired) AS ({twins}) {picker['query']}"
    # Of choices with the same text, Grafana keeps only the first.
    assert postgres.sql(postgres.url(), query) == [["Paint shop (north)", "north"], ["Paint shop (south)", "south"]]


def test_the_dashboards_quote_every_variable_that_reaches_sql():
    for dashboard in DASHBOARDS.values():
        queries = [target.get("rawSql", "") for panel in dashboard["panels"] for target in panel["targets"]]
        queries += [variable["query"] for variable in dashboard["templating"]["list"]]
        assert not re.findall(r"\$(?!\{?__|\{\w+:sqlstring\}).{20}", " ".join(queries))


def test_the_dashboards_role_reads_no_secret_and_writes_nothing(fleet, postgres):
    psql = Program(postgres.programs / "psql")
    secret = [f"SELECT 1 FROM {table}" for table in ("tokens", "audit", "recipients", "site_revisions")]
    for statement in [*secret, "DELETE FROM alarms", "UPDATE sites SET name = ''", "CREATE TABLE mine (a TEXT)"]:
        assert "permission denied" in psql.attempt(fleet.grafana_url, "-Xc", statement).stderr, statement


def test_promtool_passes_a_test_of_every_rule():
    tests = Path(__file__).with_name("alerts.test.yaml")
    Program(Path("promtool")).run("test", "rules", tests)
    for alert in re.findall(r"- alert: (\w+)", (FILES / "alerts.yaml").read_text()):
        assert f'alertname="{alert}"' in tests.read_text()


def test_the_rules_name_series_that_the_services_have(fleet):
    selectors = set(re.findall(r"\w+\{job=[^}]*\}", (FILES / "alerts.yaml").read_text()))
    # This centre has no certificate. test_certificates.py looks for that series.
    selectors.remove('vocfleet_certificate_remaining_seconds{job="vocfleet"}')
    # Which codes have been answered is up to the callers.
    for selector in {re.sub(r', code=~"[^"]*"', ', code="Ok"', selector) for selector in selectors}:
        eventually(lambda selector=selector: fleet.prometheus.numbers(selector))


def test_a_trace_follows_a_scan_through_hub_calibration_and_historian(fleet):
    trace_id, caller_span = secrets.token_bytes(16), secrets.token_bytes(8)
    client = fleet.centre.client()
    client.metadata.append(("traceparent", f"00-{trace_id.hex()}-{caller_span.hex()}-01"))
    fleet.shops.push(client, fleet.shops.ids[1], [int(time.time())])

    def way_to_the_average():
        spans = {span.span_id: (service, span) for service, span in fleet.collector.spans if span.trace_id == trace_id}
        way, at = [], next((span_id for span_id, (_, span) in spans.items() if span.name == "averages"), None)
        while at in spans:
            way.insert(0, (spans[at][0], spans[at][1].name))
            at = spans[at][1].parent_span_id
        return way if at == caller_span else None

    assert eventually(way_to_the_average) == [
        ("vocfleet-hub", "/vocfleet.v1.IngestService/PushScans"),
        ("vocfleet-hub", "ingest"),
        ("vocfleet-calibration", "calibration"),
        ("vocfleet-historian", "averages"),
    ]
    eventually(lambda: {"vocfleet.scans.stored", "vocfleet.stage.delay"} <= fleet.collector.metrics)


def test_losing_redis_raises_its_alert(fleet):
    pending = 'ALERTS{alertname="VocfleetRedisDown"}'
    assert not fleet.prometheus.numbers(pending)
    fleet.centre.redis.stop()
    eventually(lambda: fleet.prometheus.numbers(pending))
