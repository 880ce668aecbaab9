"""One site goes to every stated limit and past it, while another's readings and mode switches go on."""

import json
import math
import random
import threading
import time

import grpc
import pytest
from grpc import StatusCode
from support.api import Client
from support.plain_site import PlainSite, plant_values
from support.program import eventually

END_OF_2999 = 32_503_680_000
DESCRIPTION_LIMITS = {"gateways": 16, "points": 100, "beds": 50, "plants": 16, "limits": 16, "name": 200}
DESCRIPTION_LIMITS |= {
    "setpoints": 16,
    "ambients": 32,
    "outcomes": 32,
    "airflow": 1e7,
    "cost": 1e12,
    "bytes": 256 << 10,
}
SCAN_LIMITS = {"scans": 4096, "channels": 1024, "channel_bytes": 256, "time": END_OF_2999 - 1, "status_bytes": 16_000}
EXTREMES = [0.0, -0.0, 5e-324, 1e9, -1e9, 1e30, 1.7e308, -1.7e308, math.inf, math.nan]
MOST_MIB = 1024


def tables(rows):
    cells = (", ".join(f"{key} = {value}" for key, value in row.items()) for row in rows)
    return "[" + ", ".join(f"{{{row}}}" for row in cells) + "]"


def description(size):
    """The first plant and the first point are the large ones, as all together would pass the file's limit."""
    text = json.dumps
    points = [{"id": text(f"p{n}"), "gateway": '"g0"', "analyser": '"c0"'} for n in range(size["points"])]
    points[0] |= {"airflow": size["airflow"], "limit": tables({"value": n + 1} for n in range(size["limits"]))}
    bed = {"outlet": '"p0"', "carbon_kg": 1200, "usual_inlet": 120, "airflow": 6000}
    plants = []
    for n in range(size["plants"]):
        count = {kind: size[kind] if n == 0 else 1 for kind in ["setpoints", "ambients", "outcomes"]}
        setpoints = tables({"name": text(f"s{k}"), "min": -1e12, "max": 1e12} for k in range(count["setpoints"]))
        ambients = tables({"name": text(f"a{k}")} for k in range(count["ambients"]))
        outcomes = tables({"name": text(f"o{k}"), "cost": size["cost"]} for k in range(count["outcomes"]))
        plants.append({"id": text(f"r{n}"), "setpoint": setpoints, "ambient": ambients, "outcome": outcomes})
    lines = ['id = "wild"', f"name = {text('n' * size['name'])}", f"point = {tables(points)}"]
    lines.append(f"gateway = {tables({'id': text(f'g{n}')} for n in range(size['gateways']))}")
    lines.append(f"bed = {tables({'id': text(f'b{n}')} | bed for n in range(size['beds']))}")
    lines.append(f"plant = {tables(plants)}")
    return ("\n".join(lines) + "\n#").ljust(size["bytes"], "#")


def scans_request(rng, size, epoch):
    channels = ["c0", "s0", "a0", "o0", *(f"c{n}" for n in range(1, 1100))][: size["channels"]]
    channels[-1] = channels[-1].ljust(size["channel_bytes"], "x")
    now = int(time.time())
    times = [now - 2 * (size["scans"] - n) for n in range(size["scans"])]
    for stray in [0, 400 * 86_400, size["time"]]:
        times[rng.randrange(len(times) - 1)] = stray
    times[-1] = size["time"]
    scans = []
    for second in times:
        values = [rng.choice(EXTREMES) if rng.random() < 0.05 else rng.uniform(0, 50) for _ in channels[:4]]
        scans.append({"time": {"seconds": second}, "values": values + [1.0] * (len(channels) - 4)})
    run = {"gateway_id": "g0", "epoch": epoch, "channels": channels, "scans": scans}
    return {"site_id": "wild", "run": run, "status": {"problems": ["\x00\x1b" + "p" * size["status_bytes"]]}}


def beyond(value):
    return value + 1 if isinstance(value, int) else value * 1.01


class Neighbour(threading.Thread):
    """Sends a scan, sees its reading and switches its plant, over and over."""

    def __init__(self, site):
        super().__init__()
        self.site, self.rounds, self.error, self.done = site, 0, None, threading.Event()
        self.start()

    def run(self):
        try:
            while not self.done.wait(0.2):
                self.site.push([int(time.time()) - 1000 + self.rounds], timeout=30)
                self.site.wait_for_readings()
                self.site.set_mode(["OFF", "ADVISE"][self.rounds % 2])
                self.rounds += 1
        except Exception as error:
            self.error = error

    def has_gone_on(self):
        rounds = self.rounds
        eventually(lambda: self.error or self.rounds > rounds)
        assert not self.error

    def end(self):
        self.done.set()
        self.join()


def send(client, method, **fields):
    """As a gateway does: again while the centre is behind."""
    while True:
        try:
            return client.call(method, **fields)
        except grpc.RpcError as error:
            if error.code() != StatusCode.RESOURCE_EXHAUSTED:
                raise


def go_to_the_limits(centre, seed):
    rng = random.Random(seed)
    client = centre.client()
    neighbour = Neighbour(PlainSite(centre, "hale"))
    try:
        for name, limit in rng.sample(sorted(DESCRIPTION_LIMITS.items()), k=len(DESCRIPTION_LIMITS)):
            size = {other: rng.choice([1, most]) for other, most in DESCRIPTION_LIMITS.items()} | {"bytes": 0}
            refused = client.refusal("SiteService.ApplySite", description=description(size | {name: beyond(limit)}))
            assert refused[0] == StatusCode.INVALID_ARGUMENT, name
            centre.apply(description(size | {name: limit}))
        neighbour.has_gone_on()

        # A time counts once, and strays not at all.
        times = set()
        for epoch, (name, limit) in enumerate(rng.sample(sorted(SCAN_LIMITS.items()), k=len(SCAN_LIMITS)), 1):
            # Every scan meets every point, so the two limits are met in turn, and together only in the long run.
            parts = {"points": 4, "beds": 2} if name == "scans" and seed == 1 else {}
            centre.apply(description(DESCRIPTION_LIMITS | parts))
            size = {"scans": 40, "channels": 5, "channel_bytes": 2, "time": int(time.time()), "status_bytes": 0}
            too_much = size | {name: beyond(limit) + 400 * (name == "status_bytes")}
            refused = client.refusal("IngestService.PushScans", **scans_request(rng, too_much, epoch))
            assert refused[0] == StatusCode.INVALID_ARGUMENT, name
            size |= {name: limit}
            request = scans_request(rng, size, epoch)
            answer = send(client, "IngestService.PushScans", **request)
            assert answer.next.sequence == size["scans"]
            seconds = [scan["time"]["seconds"] for scan in request["run"]["scans"]]
            times |= {second for second in seconds if abs(second - time.time()) < 86_400}
            neighbour.has_gone_on()
        too_large = {"scans": 600, "channels": 1024, "channel_bytes": 2, "time": 1, "status_bytes": 0}
        assert (
            client.refusal("IngestService.PushScans", **scans_request(rng, too_large, 9))[0] == StatusCode.OUT_OF_RANGE
        )

        finite = [value for value in EXTREMES if math.isfinite(value)]
        states = [
            {"plant_id": "r1", "values": {n: rng.choice(finite) for n in ["s0", "a0", "o0"]}} for _ in range(4097)
        ]
        assert (
            client.refusal("IngestService.PushPlantState", site_id="wild", states=states)[0]
            == StatusCode.INVALID_ARGUMENT
        )
        send(client, "IngestService.PushPlantState", site_id="wild", states=states[1:])
        neighbour.has_gone_on()
        eventually(
            lambda: [one.time.seconds for one in client.records("Readings", "wild", subject_id="p0")] == sorted(times)
        )
        client.call("HistorianService.IssueReport", scope={"site_id": "wild"})
        neighbour.has_gone_on()
    finally:
        neighbour.end()
    assert centre.peak_mib() < MOST_MIB
    centre.stop()
    centre.restart()
    assert not client.call("HistorianService.VerifyRecords", site_id="wild").problems
    assert not centre.sql("SELECT cause FROM set_aside")


def test_every_limit(centre):
    go_to_the_limits(centre, seed=1)


@pytest.mark.soak
@pytest.mark.parametrize("seed", [2, 3])
def test_every_limit_with_all_points(centre, seed):
    go_to_the_limits(centre, seed)


def test_subscribers_that_stop_reading_cost_little_memory(whole):
    site = PlainSite(whole, "north")
    whole.apply(site.description.split("bed = ")[0])
    small_window = [("grpc.use_local_subchannel_pool", 1), ("grpc.http2.bdp_probe", 0)]
    streams = []
    for _ in range(30):
        client = Client(whole.url, whole.token)
        client.channel = grpc.insecure_channel(whole.url.removeprefix("http://"), small_window)
        streams.append(client.call("LiveService.SubscribeReadings"))
        streams[-1].initial_metadata()
    start = int(time.time()) - 4 * 86_400
    for first in range(start, start + 320_000, 8000):
        site.push(range(first, first + 8000, 2))
    status = lambda: site.call("LiveService.GetSiteStatus").status  # noqa: E731
    eventually(lambda: [reading for reading in status().readings if reading.time.seconds == site.sent[-1]])
    assert whole.peak_mib() < 300
    with pytest.raises(grpc.RpcError, match="fell behind"):
        list(streams[0])


def test_large_requests_of_one_token_leave_room_for_others(distributed):
    site = PlainSite(distributed, "north")
    greedy = distributed.client(distributed.new_token("operator", "north"))
    upload = greedy.channel.unary_unary("/vocfleet.v1.ModelService/UploadModel")
    # A field for the site, and then 30 MiB for the file.
    request = b"\x0a\x05north\x12\x80\x80\x80\x0f" + bytes(30 << 20)
    calls = [upload.future(request, metadata=greedy.metadata, timeout=120) for _ in range(24)]
    assert site.try_push()
    assert {call.code() for call in calls} <= {StatusCode.RESOURCE_EXHAUSTED, StatusCode.INVALID_ARGUMENT}
    assert distributed.peak_mib() < MOST_MIB
    assert upload.future(request, metadata=greedy.metadata, timeout=120).code() == StatusCode.INVALID_ARGUMENT


def test_a_backlog_is_taken_while_calibration_is_stopped(distributed):
    site = PlainSite(distributed, "north")
    start = int(time.time()) - 86_400
    site.push(range(start, start + 100))
    site.wait_for_readings()
    distributed.stop("calibration")
    for first in range(start + 100, start + 40_100, 4000):
        site.push(range(first, first + 4000))
    site.call("IngestService.PushPlantState", states=[{"values": plant_values(5, 10)}] * 100)
    distributed.start("calibration")
    site.wait_for_readings()
