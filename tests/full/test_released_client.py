"""A client made from a release's protos works with the current centre."""

import contextlib

import grpc
import pytest
from support.gateway import SITE
from support.program import eventually
from support.released import RELEASES
from support.released.client import ReleasedClient

pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)


def test_every_released_method_is_still_served(release, centre):
    client = ReleasedClient(release, centre.url, centre.token)
    codes = {}
    for method in client.methods:
        call = client.start(method)
        if ".Subscribe" in method:
            call.initial_metadata()
            call.cancel()
        else:
            with contextlib.suppress(grpc.RpcError):
                list(call)
        codes[method] = call.code().name
    # An empty request may well be refused, but only for what it lacks.
    served = {"OK", "INVALID_ARGUMENT", "NOT_FOUND", "CANCELLED"}
    assert codes and {method: code for method, code in codes.items() if code not in served} == {}


def test_a_released_client_sets_up_a_site_and_follows_its_readings(release, centre):
    admin = ReleasedClient(release, centre.url, centre.token)
    admin.call("SiteService.ApplySite", description=SITE + '[[point]]\nid = "stack"\nanalyser = "voc"\n')
    made = admin.call("AccessService.CreateToken", holder="scada", role="ROLE_SCADA", scope={"site_ids": ["north"]})
    scada = ReleasedClient(release, centre.url, made["secret"])
    live = scada.start("LiveService.SubscribeReadings", subscription={"site_ids": ["north"]})
    live.initial_metadata()

    sent = {f"2026-06-01T00:0{minute}:00Z": 10.5 + minute for minute in range(5)}
    scans = [{"time": time, "values": [value]} for time, value in sent.items()]
    answer = admin.call(
        "IngestService.PushScans", site_id="north", run={"epoch": 1, "channels": ["voc"], "scans": scans}
    )
    assert answer["next"] == {"epoch": "1", "sequence": "5"}
    readings = [next(live)["reading"] for _ in sent]
    live.cancel()
    assert {reading["time"]: reading["value"] for reading in readings} == sent
    eventually(lambda: scada.call("RecordService.ListReadings", query={"site_id": "north"})["readings"] == readings)
