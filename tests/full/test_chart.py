"""What the chart renders and what Compose reads, without a cluster. test_cluster.py installs the chart."""

import base64
import json
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml
from support.centre import SERVICES
from support.chart import CHART, PRODUCTION, flags, helm, pod, render
from support.program import ROOT, Program

openssl, promtool = Program(Path("openssl")), Program(Path("promtool"))


def settings(objects, service):
    return {entry["name"]: entry.get("value") for entry in pod(objects, service)["spec"]["containers"][0]["env"]}


@pytest.fixture(scope="module")
def trial():
    return render(*flags("hub.hostnames={hub.example.com,192.0.2.7}", "monitoring.grafana.enabled=true"))


@pytest.mark.parametrize("arguments", [[], ["-f", PRODUCTION]])
def test_the_chart_lints(arguments):
    helm.run("lint", "--strict", CHART, *arguments)


def test_the_chart_has_the_programs_version(vocfleet):
    assert vocfleet.run("--version").split()[1] == yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"]


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("services.hub.replicas=-1", "replicas"),
        ("services.hub.replica=2", "replica"),
        ("services.gateway.replicas=2", "gateway"),
        ("shards=0", "shards"),
        ("hub.hostnames={https://hub.example.com}", "hostnames"),
        ("hub.hostnames={hub.example.com:443}", "hostnames"),
        ("hub.ingress.enabled=true", "needs a DNS name"),
        ("tls.authorities={first,first}", "authorities"),
        ("defaults.autoscaling.enabled=true,services.hub.replicas=5", "from 1 to maxReplicas"),
    ],
)
def test_wrong_values_are_refused_by_name(setting, cause):
    result = helm.attempt("template", CHART, "--set", setting)
    assert result.returncode != 0 and cause in result.stderr, result.stderr


def test_every_pod_is_restricted_and_has_resources(trial):
    pods = [found["spec"]["template"]["spec"] for found in trial.values() if "template" in found.get("spec", {})]
    assert len(pods) == len(SERVICES) + 3
    for spec in pods:
        assert spec["securityContext"]["runAsNonRoot"] and not spec["automountServiceAccountToken"]
        for container in spec["containers"] + spec.get("initContainers", []):
            assert container["securityContext"]["capabilities"] == {"drop": ["ALL"]}
            assert container["securityContext"]["readOnlyRootFilesystem"] and container["resources"]["limits"]["memory"]


def test_secrets_are_random_and_only_in_secrets(trial):
    own, others = (objects["Secret", "vocfleet-secrets"]["data"].values() for objects in (trial, render()))
    assert len({*own, *others}) == 8
    public = json.dumps([found for (kind, _), found in trial.items() if kind != "Secret"])
    assert not any(base64.b64decode(secret).decode() in public for secret in own)
    assert "vocfleet-authorities" not in public
    assert [service for service in SERVICES if "VOCFLEET_ADMIN_TOKEN" in settings(trial, service)] == ["hub"]


def test_each_certificate_is_good_for_its_own_names_only(trial, tmp_path):
    def is_good(secret, *name):
        for file in ["ca.crt", "tls.crt"]:
            (tmp_path / file).write_bytes(base64.b64decode(trial["Secret", secret]["data"][file]))
        return openssl.attempt("verify", "-CAfile", tmp_path / "ca.crt", *name, tmp_path / "tls.crt").returncode == 0

    assert is_good("vocfleet-hub-tls", "-verify_hostname", "hub.example.com")
    assert is_good("vocfleet-hub-tls", "-verify_ip", "192.0.2.7")
    assert is_good("vocfleet-tls", "-verify_hostname", "vocfleet-postgresql.fleet.svc")
    assert not is_good("vocfleet-tls", "-verify_hostname", "hub.example.com")
    assert (tmp_path / "ca.crt").read_text().count("BEGIN CERTIFICATE") == 2


def test_a_service_overrides_the_defaults_also_with_nothing():
    overrides = ["services.optimizer.autoscaling.enabled=false", "services.optimizer.replicas=0"]
    objects = render(*flags("defaults.autoscaling.enabled=true", *overrides))
    assert objects["Deployment", "vocfleet-optimizer"]["spec"]["replicas"] == 0
    assert ("HorizontalPodAutoscaler", "vocfleet-optimizer") not in objects
    # An upgrade would undo the autoscaler's choice.
    assert "replicas" not in objects["Deployment", "vocfleet-hub"]["spec"]
    assert objects["HorizontalPodAutoscaler", "vocfleet-hub"]["spec"]["minReplicas"] == 1


def test_large_numbers_reach_a_service_as_written(tmp_path):
    (tmp_path / "values.yaml").write_text("defaults: {env: {VOCFLEET_RATE_LIMIT: 1000000}}")
    assert settings(render("-f", tmp_path / "values.yaml"), "hub")["VOCFLEET_RATE_LIMIT"] == "1000000"


def test_with_the_operators_own_servers_and_secrets_nothing_is_bundled_or_generated():
    objects = render("-f", PRODUCTION, *flags("secrets.existingSecret=mine", "tls.existingSecret=my-tls"))
    assert not [key for key in objects if key[0] in ("Secret", "StatefulSet") or "redis" in key[1]]
    assert pod(objects, "hub")["spec"]["volumes"][0]["secret"]["secretName"] == "my-tls"


def test_azure_is_told_to_probe_a_load_balancer_with_tcp(trial):
    def annotations(*settings):
        return render("-f", PRODUCTION, *flags(*settings))["Service", "vocfleet-hub"]["metadata"]["annotations"]

    probe = "service.beta.kubernetes.io/port_443_health-probe_protocol"
    assert annotations("hub.service.annotations.own=kept") == {probe: "tcp", "own": "kept"}
    escaped = probe.replace(".", r"\.")
    assert annotations(f"hub.service.annotations.{escaped}=https") == {probe: "https"}
    assert "annotations" not in trial["Service", "vocfleet-hub"]["metadata"]


def test_long_release_names_fit():
    assert max(len(name) for _, name in render("-f", PRODUCTION, release="x" * 53)) <= 63


def test_the_releases_rules_watch_its_own_job(tmp_path):
    objects = render("-f", PRODUCTION)
    relabelled = objects["ServiceMonitor", "vocfleet-metrics"]["spec"]["endpoints"][0]["relabelings"][0]
    rules = objects["PrometheusRule", "vocfleet-alerts"]["spec"]
    assert relabelled["replacement"] == "fleet/vocfleet"
    for rule in rules["groups"][0]["rules"]:
        assert rule["expr"].count("{") == rule["expr"].count('{job="fleet/vocfleet"') > 0, rule["alert"]
    (tmp_path / "rules.yaml").write_text(yaml.dump(rules))
    promtool.run("check", "rules", tmp_path / "rules.yaml")


def test_compose_needs_its_secrets_prepared_and_mounts_what_exists(tmp_path):
    docker = shutil.copytree(ROOT / "docker", tmp_path / "docker", ignore=shutil.ignore_patterns(".env", "secrets"))
    (tmp_path / "helm").symlink_to(ROOT / "helm")
    compose, read = Program(Path("docker-compose")), ["-f", docker / "compose.yaml", "config", "--format", "json"]
    assert "run docker/prepare.sh" in compose.attempt(*read).stderr

    subprocess.run([docker / "prepare.sh"], check=True)
    kept = [(docker / name).read_text() for name in (".env", "secrets/ca.crt")]
    subprocess.run([docker / "prepare.sh", "hub.example.com", "192.0.2.7"], check=True)
    assert kept == [(docker / name).read_text() for name in (".env", "secrets/ca.crt")]
    assert (docker / "secrets").stat().st_mode & 0o077 == (docker / ".env").stat().st_mode & 0o077 == 0
    names = ["-verify_hostname", "hub.example.com", "-verify_ip", "192.0.2.7"]
    openssl.run("verify", "-CAfile", docker / "secrets/tls/ca.crt", *names, docker / "secrets/tls/tls.crt")

    services = json.loads(compose.run(*read))["services"]
    assert set(SERVICES) < set(services)
    for service in services.values():
        assert all(Path(mount["source"]).exists() for mount in service["volumes"] if mount["type"] == "bind")
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", []))
    promtool.run("check", "config", "--syntax-only", docker / "prometheus.yaml")
