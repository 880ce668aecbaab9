"""One release's life, step by step, while simulated sites send. test_cluster.py runs this inside the cluster."""

import csv
import json
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import pytest
from support.api import Client
from support.centre import SERVICES
from support.cluster import CHART, WAIT, Release, helm, kubectl
from support.program import ROOT, Program, eventually
from support.shops import Shops, stack

SITES = 12
#: Where tests/rigs/images.sh leaves the last release's source and program.
RIG = Path(os.environ["RIG"])


class Fleet:
    """Each site makes a scan a second and, like a gateway, sends it until it is acknowledged."""

    def __init__(self, release, cli, shops):
        self.release, self.cli, self.shops = release, cli, shops
        self.client = Client(release.url, release.token, release.authority)
        self.stopping, self.refused = threading.Event(), []
        self.sending = ThreadPoolExecutor(1).submit(self.send, int(time.time()))

    def send(self, start):
        while not self.stopping.wait(1):
            for site_id, sent in self.shops.sent.items():
                due = list(range(start + len(sent), int(time.time())))
                try:
                    self.shops.push(self.client, site_id, due[:30], timeout=30)
                except grpc.RpcError as error:
                    self.refused.append(error.details())

    def wait_until_flowing(self):
        now = time.time()

        def flowing():
            assert not self.sending.done(), self.sending.exception()
            try:
                sites = self.client.call("LiveService.ListSiteStatus").sites
            except grpc.RpcError:
                return False
            return sum(reading.time.seconds > now for site in sites for reading in site.readings) == SITES

        eventually(flowing, 180)


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    yield Release(tmp_path_factory.mktemp("release"), RIG / "released", "released")
    print(kubectl.run("get", "pods"), kubectl.run("logs", "-l", "app.kubernetes.io/name=vocfleet", "--prefix"))


@pytest.fixture(scope="module")
def fleet(release, vocfleet, data):
    # The sites and their models date from before the upgrade, so the last release's program makes them.
    shops = Shops(release.cli(Program(RIG / "released-vocfleet")), data, release.directory, SITES)
    fleet = Fleet(release, release.cli(vocfleet), shops)
    yield fleet
    fleet.stopping.set()


def wait_for_tag(release, tag):
    def tags():
        return [pod["spec"]["containers"][0]["image"].split(":")[1] for pod in release.service_pods()]

    eventually(lambda: tags() == [tag] * len(SERVICES))


def test_a_rolling_upgrade_from_the_last_release_and_a_rollback(release, fleet):
    """It ends with a second upgrade, so the tests after it are of this tree."""

    def lasting_secrets():
        """The servers' own certificates are issued anew. What clients and gateways hold must stay."""
        return [{key: secret[key] for key in secret.keys() - {"tls.crt", "tls.key"}} for secret in release.secrets()]

    def check_running(tag):
        wait_for_tag(release, tag)
        fleet.wait_until_flowing()
        assert lasting_secrets() == before

    before = lasting_secrets()
    check_running("released")
    release.upgrade("image.tag=dev")
    check_running("dev")
    helm.run("rollback", "vocfleet", *WAIT)
    check_running("released")
    release.upgrade("image.tag=dev")
    check_running("dev")
    print(f"calls that had to be sent again so far: {fleet.refused}")


def test_grpcurl_reads_all_three_answers_through_the_hub_over_tls(release, fleet):
    fleet.wait_until_flowing()
    grpcurl, token = Program(Path("grpcurl")), ["-H", f"authorization: Bearer {release.token}"]
    call = ["-d", '{"site_id": "shop-0"}', release.address, "vocfleet.v1.LiveService/GetSiteStatus"]

    def answers():
        status = json.loads(grpcurl.run("-cacert", release.authority, *token, *call))["status"]
        return status if {"readings", "filters", "advice"} <= set(status) else None

    status = eventually(answers)
    assert 1 < status["readings"][0]["value"] < 23 and status["filters"][0]["remainingHours"] > 0
    assert set(status["advice"][0]["setpoints"]) == {"rotor_speed", "fan_speed"}
    assert "Unauthenticated" in grpcurl.attempt("-cacert", release.authority, *call).stderr
    assert "unknown authority" in grpcurl.attempt(*token, *call).stderr


def test_only_the_surrogate_predictor_has_libtorch_and_it_trains(fleet, data, pb):
    for service in ["surrogate-predictor", "optimizer"]:
        loaded = kubectl.run("exec", f"deployment/vocfleet-{service}", "--", "cat", "/proc/1/maps")
        assert ("libtorch" in loaded) == (service == "surrogate-predictor")
    names, *rows = csv.reader((data / "simulated/rotor-records.csv").read_text().splitlines())
    records = {"names": names, "values": [float(value) for row in rows for value in row]}
    job = fleet.client.call("SurrogateService.StartPlantTraining", site_id="shop-1", records=records, activate=True).job

    def ended():
        now = fleet.client.call("SurrogateService.GetPlantTraining", site_id="shop-1", job_id=job.job_id).job
        return now if now.state >= pb.PLANT_TRAINING_STATE_DONE else None

    assert eventually(ended, 600).activated, ended().message


def test_the_gateways_image_enrols(release):
    settings = {"VOCFLEET_URL": "https://vocfleet-hub:7400", "VOCFLEET_TOKEN": release.token}
    container = {
        "name": "gateway",
        "image": "localhost/vocfleet-gateway:dev",
        "args": ["enrol", "--site", "shop-0", "--ca", "/trust/ca.crt"],
        "env": [{"name": name, "value": value} for name, value in settings.items()],
        "volumeMounts": [{"name": "trust", "mountPath": "/trust"}],
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }
    spec = {
        "restartPolicy": "Never",
        "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [container],
        "volumes": [{"name": "trust", "secret": {"secretName": "vocfleet-tls"}}],
    }
    release.create({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "gateway"}, "spec": spec})
    phase = eventually(lambda: {release.get("pod/gateway")["status"]["phase"]} & {"Succeeded", "Failed"})
    assert phase == {"Succeeded"}, kubectl.run("logs", "gateway")


def test_grafanas_role_reads_sites_and_no_tokens(release):
    password = release.secret("secrets")["grafana-password"]
    url = f"postgres://vocfleet_grafana:{password}@vocfleet-postgresql/vocfleet?sslmode="
    psql, tls = (
        ["exec", "vocfleet-postgresql-0", "--", "psql", "-XAt"],
        "verify-full&sslrootcert=/etc/vocfleet/tls/ca.crt",
    )
    assert int(kubectl.run(*psql, url + tls, "-c", "SELECT count(*) FROM sites")) == SITES
    assert "permission denied" in kubectl.attempt(*psql, url + tls, "-c", "SELECT 1 FROM tokens").stderr
    assert "no encryption" in kubectl.attempt(*psql, url + "disable", "-c", "SELECT 1").stderr


@pytest.mark.parametrize("replicas", [3, 1])
def test_calibration_scales(release, fleet, replicas):
    before = release.secrets()
    release.upgrade(f"services.calibration.replicas={replicas}")
    holders = """SELECT count(DISTINCT member), count(*) FROM stage_shards JOIN stage_members USING (stage, member)
                 WHERE stage = 'calibration' AND expires > extract(epoch FROM now()) * 1e6"""
    eventually(lambda: release.psql(holders) == f"{replicas}|8")
    fleet.wait_until_flowing()
    assert release.secrets() == before


def test_a_site_that_knows_only_the_first_ca_file_survives_a_change_of_authority(release, fleet):
    unknown = helm.attempt("upgrade", "vocfleet", CHART, "--reset-then-reuse-values", "--set", "tls.authorities={new}")
    assert 'no gateway trusts "new" yet' in unknown.stderr
    first = release.secret("authorities")["first.crt"]
    release.upgrade("tls.authorities={second,third}")
    wait_for_tag(release, "dev")
    assert first not in release.secret("tls")["ca.crt"]
    fleet.wait_until_flowing()

    (release.directory / "first.pem").write_text(first)
    assert fleet.cli.attempt("status").returncode == 0
    assert "UnknownIssuer" in fleet.cli.attempt("status", "--ca", release.directory / "first.pem").stderr


def test_nothing_was_lost_or_doubled(release, fleet):
    fleet.stopping.set()
    fleet.sending.result()
    client, by_second = fleet.client, {}
    for site_id, sent in fleet.shops.sent.items():
        scans = [scan for run in client.records("Scans", site_id) for scan in run.scans]
        assert [(scan.time.seconds, scan.values[:3]) for scan in scans] == [(at, stack(at)[1]) for at in sent]
        eventually(lambda site_id=site_id, sent=sent: len(client.records("Readings", site_id)) >= len(sent))
        readings = client.records("Readings", site_id)
        assert [reading.time.seconds for reading in readings] == sent
        # Every site got the same scans, whichever replicas its shard passed through.
        assert all(by_second.setdefault(reading.time.seconds, reading.value) == reading.value for reading in readings)

        # The last minute is still open.
        closed = sum(reading.HasField("value") and reading.time.seconds < sent[-1] // 60 * 60 for reading in readings)
        averaged = f"""SELECT sum(band_count) FROM current_minute_averages
                       WHERE site_id = '{site_id}' AND end_time <= {sent[-1]} * 1e6"""
        eventually(lambda averaged=averaged, closed=closed: release.psql(averaged) == str(closed))
        fleet.cli.run("verify", "--site", site_id)
    print(f"{sum(map(len, fleet.shops.sent.values()))} scans; {len(fleet.refused)} calls had to be sent again")


def test_the_data_and_its_secrets_outlive_an_uninstall(release):
    kept = [release.secret("secrets"), release.secret("authorities")]
    helm.run("uninstall", "vocfleet", *WAIT)
    release.install(ROOT, "tls.authorities={second,third}")
    assert [release.secret("secrets"), release.secret("authorities")] == kept
    assert int(release.psql("SELECT count(*) FROM sites")) == SITES


def test_the_chart_also_installs_from_nothing(release, vocfleet, tmp_path):
    release.purge()
    cli = Release(tmp_path, ROOT, "dev").cli(vocfleet)
    cli.run("site", "apply", ROOT / "examples/site.toml")
    assert [site.split(",")[0] for site in cli.run("site", "list").splitlines()[1:]] == ["north"]


def test_the_api_server_accepts_the_production_example(release):
    settings = "monitoring.prometheus.enabled=false,hub.ingress.enabled=true,networkPolicy.egress[0].ports[0].port=5432"
    manifests = release.directory / "production.yaml"
    example = ROOT / "helm/production.example.yaml"
    manifests.write_text(helm.run("template", "production", CHART, "-f", example, "--set", settings))
    created = kubectl.run("create", "--dry-run=server", "--validate=strict", "-f", manifests)
    assert "horizontalpodautoscaler" in created and "ingress" in created
