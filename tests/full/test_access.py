"""Every call, found from the descriptors, refuses whoever may not make it."""

import urllib.error
import urllib.request

import grpc
import pytest
from grpc import StatusCode
from support.api import Client, generated
from support.plain_site import PlainSite
from support.program import eventually

METHODS = {f"{name}.{m.name}": m for name, service in generated().services.items() for m in service.methods}

# A call that is not plainly a read must be named here, or it must refuse a viewer.
READING_VERBS = ("Get", "List", "Subscribe", "Download")
OTHER_VIEWER_CALLS = {
    "AccessService.RotateToken",
    "HistorianService.VerifyRecords",
    "FilterService.AssessCampaign",
    "OptimizerService.Optimize",
    "SurrogateService.Predict",
}
ADMIN_READS = {"AccessService.ListTokens", "AccessService.ListAudit", "AlarmService.ListRecipients"}
SCADA_CALLS = {"IngestService.PushPlantState", "OptimizerService.ClaimAdvice", "OptimizerService.ReportAdvice"}
MACHINE_CALLS = {"scada": SCADA_CALLS, "gateway": SCADA_CALLS | {"IngestService.PushScans"}}

SECRET_SITE = 'id = "secret-site"\ngroup = "secret-group"\n[[gateway]]\nid = "box"\n[[point]]\nid = "stack"\n'


def is_for_viewers(method):
    is_read = method.split(".")[1].startswith(READING_VERBS) and method not in ADMIN_READS
    return is_read or method in OTHER_VIEWER_CALLS


def naming_the_secret_site(message, depth=0):
    """A request's fields, with every site that it can name set to the secret one."""
    fields = {}
    for field in message.fields:
        if field.name == "site_id":
            fields[field.name] = "secret-site"
        elif field.name == "site_ids":
            fields[field.name] = ["secret-site"]
        elif message.name == "ApplySiteRequest":
            fields["description"] = SECRET_SITE + "# taken over\n"
        elif field.message_type and not field.is_repeated and depth == 0:
            if inner := naming_the_secret_site(field.message_type, 1):
                fields[field.name] = inner
    return fields


def code_of(client, method):
    return client.refusal(method, **naming_the_secret_site(METHODS[method].input_type))[0]


def test_every_call_refuses_who_may_not_make_it(centre):
    centre.apply(SECRET_SITE)
    centre.apply('id = "other"')
    revoked = centre.client(centre.new_token("admin"))
    revoked.call("AccessService.RevokeToken", token_id=revoked.call("AccessService.GetCaller").token.token_id)
    stranger = centre.client(centre.new_token("admin", "other"))
    by_role = {role: centre.client(centre.new_token(role, "secret-site")) for role in ["viewer", "gateway", "scada"]}
    assert len(METHODS) > 25

    for method, descriptor in METHODS.items():
        for client in [Client(centre.url, None), centre.client("vf_guess"), revoked]:
            assert code_of(client, method) == StatusCode.UNAUTHENTICATED, method
        for role, client in by_role.items():
            if not is_for_viewers(method) and method not in MACHINE_CALLS.get(role, ()):
                assert code_of(client, method) == StatusCode.PERMISSION_DENIED, (method, role)
        if naming_the_secret_site(descriptor.input_type):
            assert code_of(stranger, method) == StatusCode.PERMISSION_DENIED, method
        else:
            try:
                answer = str(stranger.call(method))
            except grpc.RpcError as error:
                answer = error.details()
            assert "secret-site" not in answer and "secret-group" not in answer, method


def test_each_service_checks_tokens_itself(distributed):
    token = distributed.new_token("viewer")
    addresses = [f"http://127.0.0.1:{port}" for port in distributed.ports.values()]

    def refusal(address, token, path):
        client = Client(address, token)
        try:
            client.channel.unary_unary(path)(b"", metadata=client.metadata, timeout=60)
        except grpc.RpcError as error:
            return error.code()
        return None

    health = "/grpc.health.v1.Health/Check"
    for address in addresses:
        assert refusal(address, token, health) is None
        for path in [health, "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo"]:
            assert refusal(address, None, path) == StatusCode.UNAUTHENTICATED
        for method in METHODS:
            assert Client(address, None).refusal(method)[0] == StatusCode.UNAUTHENTICATED

    token_id = distributed.client(token).call("AccessService.GetCaller").token.token_id
    distributed.cli.run("token", "revoke", token_id)
    eventually(lambda: all(refusal(address, token, health) == StatusCode.UNAUTHENTICATED for address in addresses))
    assert token not in distributed.postgres.tool("pg_dump", distributed.database_url)
    for log in distributed.directory.glob("*.log"):
        assert token not in log.read_text() and distributed.token not in log.read_text()


def test_only_health_and_metrics_are_open_on_their_port(distributed):
    probes = f"http://127.0.0.1:{distributed.probe_ports['hub']}"
    distributed.apply(SECRET_SITE)
    pages = {
        path: urllib.request.urlopen(probes + path).read().decode() for path in ["/healthz", "/readyz", "/metrics"]
    }
    assert "vocfleet_rpc_duration_seconds" in pages["/metrics"] and "secret" not in pages["/metrics"]
    with pytest.raises(urllib.error.HTTPError, match="404"):
        urllib.request.urlopen(probes + "/")


def test_a_site_that_moves_leaves_its_old_customers_tokens_and_recipients(centre):
    north = PlainSite(centre, "north", group="old")
    PlainSite(centre, "north_2", group="old")
    people = [centre.client(centre.new_token(role, "north")) for role in ["viewer", "operator", "scada", "admin"]]
    both = centre.client(centre.new_token("viewer", "north", "north_2"))
    gateway = centre.client(centre.new_token("gateway", "north"))
    centre.cli.run("alarm", "recipient", "add", "http://127.0.0.1:1/old", "--site", "north")
    readings = both.call("LiveService.SubscribeReadings")
    readings.initial_metadata()

    moved = north.description.replace('"old"', '"new"')
    notes = centre.client().call("SiteService.ApplySite", description=moved).notes
    assert len(notes) == len(people) + 3 and sum("still works" in note for note in notes) == 1
    for client in people:
        assert client.refusal("SiteService.GetSite", site_id="north")[0] == StatusCode.UNAUTHENTICATED
    assert [site.site_id for site in both.call("SiteService.ListSites").sites] == ["north_2"]
    gateway.call("IngestService.PushScans", site_id="north")
    assert not centre.client().call("AlarmService.ListRecipients").recipients

    assert north.try_push()
    north.wait_for_readings()
    assert PlainSite(centre, "north_2", group="old").try_push()
    assert next(readings).site_id == "north_2"


def test_no_token_can_act_under_another_s_name(centre):
    site = PlainSite(centre, "north", group="shops")

    def token(issuer, holder, role="ROLE_OPERATOR"):
        made = issuer.call("AccessService.CreateToken", holder=holder, role=role, scope={"group_ids": ["shops"]})
        return centre.client(made.secret), made.token.token_id

    def name_of(client):
        return client.call("FilterService.RecordFilterChange", site_id="north").event.who

    kim, _ = token(site.client, "kim", "ROLE_ADMIN")
    assert (name_of(site.client), name_of(kim)) == ("admin", "kim")
    cyrillic = "\u0430dmin"
    by_the_fleet_s_admin = [(site.client, name) for name in ["Admin", "vocfleet", "admin (token 0123456789abcdef)"]]
    for issuer, holder in [(kim, "admin"), (kim, cyrillic), *by_the_fleet_s_admin]:
        client, token_id = token(issuer, holder)
        assert name_of(client) == f"{holder} (token {token_id})"
        successor = client.call("AccessService.RotateToken")
        assert name_of(centre.client(successor.secret)) == f"{holder} (token {successor.token.token_id})"
    assert name_of(site.client) == "admin"
