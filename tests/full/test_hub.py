"""Sites, ingest and history, through a client in another language."""

import math

from grpc import StatusCode
from support.program import eventually

SITE = 'id = "north"\n[[gateway]]\nid = "box"\n'


def run(epoch, first, count):
    scans = [{"time": {"seconds": 1_700_000_000 + n}, "values": [n, math.nan]} for n in range(first, first + count)]
    return {"epoch": epoch, "first_sequence": first, "channels": ["a", "b"], "scans": scans}


def stored(client, **query):
    return [scan.values[0] for run in client.records("Scans", "north", **query) for scan in run.scans]


def test_scans_are_stored_once_and_outlive_a_restart(centre):
    centre.apply(SITE)
    client = centre.client()
    for first, count, wanted in [(0, 20, 20), (10, 20, 30), (50, 5, 30), (30, 600, 630)]:
        answer = client.call("IngestService.PushScans", site_id="north", run=run(7, first, count))
        assert (answer.next.epoch, answer.next.sequence) == (7, wanted)
    assert stored(client) == list(range(630))

    names = list(centre.processes)
    centre.stop()
    for name in names:
        centre.start() if name == "up" else centre.start(name)
    client = centre.client()
    client.call("IngestService.PushScans", site_id="north", run=run(7, 620, 20))
    eventually(lambda: stored(client) == list(range(640)))
    span = {"start_time": {"seconds": 1_700_000_100}, "end_time": {"seconds": 1_700_000_103}}
    assert stored(client, **span) == [100, 101, 102]
    exported = centre.cli.run("export", "scans", "--site", "north").splitlines()
    assert exported[0] == "time,a,b,gateway" and len(exported) == 641


def test_bad_requests_name_their_cause(centre):
    centre.apply(SITE)
    client = centre.client()
    short = run(7, 0, 1) | {"channels": ["a"]}
    for method, fields, code, cause in [
        ("SiteService.GetSite", {"site_id": "south"}, StatusCode.NOT_FOUND, '"south"'),
        ("SiteService.GetSite", {"site_id": "a\0b"}, StatusCode.NOT_FOUND, "no site"),
        ("SiteService.ApplySite", {"description": "id = 'x'\ncolour = 1"}, StatusCode.INVALID_ARGUMENT, "colour"),
        ("IngestService.PushScans", {"site_id": "north", "run": short}, StatusCode.INVALID_ARGUMENT, "2 values"),
        ("IngestService.PushScans", {"site_id": "north", "run": run(7, 0, 5000)}, StatusCode.INVALID_ARGUMENT, "4096"),
        ("IngestService.PushScans", {"site_id": "north", "run": {"gateway_id": "x"}}, StatusCode.NOT_FOUND, "box"),
        ("ModelService.UploadModel", {"site_id": "north", "file": b"{"}, StatusCode.INVALID_ARGUMENT, "damaged"),
        ("ModelService.ActivateModel", {"site_id": "north", "model_id": "f00"}, StatusCode.NOT_FOUND, "f00"),
        ("RecordService.ListScans", {"query": {"site_id": "south"}}, StatusCode.NOT_FOUND, '"south"'),
    ]:
        found, message = client.refusal(method, **fields)
        assert found == code and cause in message, (method, found, message)


def test_a_rotated_token_works_until_its_successor_is_used(centre):
    centre.apply(SITE)
    old = centre.client(centre.new_token("gateway", "north"))
    lost = centre.client(old.call("AccessService.RotateToken").secret)
    new = centre.client(old.call("AccessService.RotateToken").secret)
    assert lost.refusal("AccessService.GetCaller")[0] == StatusCode.UNAUTHENTICATED
    first = old.call("AccessService.GetCaller").token
    assert new.call("AccessService.GetCaller").token.scope.site_ids == ["north"]
    assert old.refusal("AccessService.GetCaller")[0] == StatusCode.UNAUTHENTICATED

    centre.cli.run("token", "revoke", first.token_id)
    assert new.refusal("AccessService.GetCaller") == (StatusCode.UNAUTHENTICATED, "the token was revoked")
    audit = centre.cli.run("token", "audit")
    assert "revoked a token" in audit and "applied revision 1" in audit


def test_a_groups_admin_stays_within_the_group(whole):
    whole.apply(SITE)
    secret = whole.cli.run("token", "create", "west's admin", "--role", "admin", "--group", "west").strip()
    admin = whole.client(secret)
    admin.call("SiteService.ApplySite", description='id = "own"\ngroup = "west"')
    for method, fields in [
        ("SiteService.ApplySite", {"description": 'id = "north"\ngroup = "west"'}),
        ("SiteService.ApplySite", {"description": 'id = "own"\ngroup = "east"'}),
        ("AccessService.CreateToken", {"holder": "x", "role": "ROLE_VIEWER"}),
        ("AccessService.CreateToken", {"holder": "x", "role": "ROLE_VIEWER", "scope": {"site_ids": ["north"]}}),
        ("AccessService.ListAudit", {}),
    ]:
        assert admin.refusal(method, **fields)[0] == StatusCode.PERMISSION_DENIED, method
    assert [site.site_id for site in admin.call("SiteService.ListSites").sites] == ["own"]
    assert [token.holder for token in admin.call("AccessService.ListTokens").tokens] == ["west's admin"]
    first = admin.call("AccessService.ListTokens", page_size=1)
    assert first.next_page_token == first.tokens[0].token_id


def test_the_audit_log_and_ended_tokens_expire(distributed):
    distributed.cli.run("token", "create", "long gone", "--role", "viewer")
    distributed.cli.run("token", "create", "former admin", "--role", "admin")
    distributed.stop("hub")
    distributed.sql("""UPDATE tokens SET revoked = 1 WHERE holder IN ('long gone', 'former admin');
                       UPDATE audit SET time = 1; DELETE FROM counters WHERE name LIKE 'turn: %'""")
    distributed.start("hub")
    eventually(lambda: not distributed.sql("SELECT 1 FROM tokens WHERE holder = 'long gone'"))
    assert distributed.sql("SELECT count(*) FROM audit WHERE time = 1")[0][0] in ("0", "1")
    assert distributed.sql("SELECT 1 FROM tokens WHERE holder = 'former admin'")
