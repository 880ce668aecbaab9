"""A SCADA client: pushes a plant's state, asks what the best setpoints would be, and follows a site's readings.

    pip install grpcio grpcio-tools
    python -m grpc_tools.protoc -Iproto --python_out=. --grpc_python_out=. proto/vocfleet/v1/*.proto
    PYTHONPATH=. python examples/scada.py SITE [NAME=VALUE for each setpoint, ambient and outcome]

It reads VOCFLEET_URL, VOCFLEET_TOKEN and, for a private authority, VOCFLEET_CA.
The answer of Optimize is for people to read. Write only advice that you have claimed: see docs/closed-loop.md.
"""

import os
import sys
import time
from pathlib import Path

import grpc
from vocfleet.v1 import (
    common_pb2,
    ingest_pb2,
    ingest_pb2_grpc,
    live_pb2,
    live_pb2_grpc,
    optimizer_pb2,
    optimizer_pb2_grpc,
)

TOKEN = [("authorization", f"Bearer {os.environ['VOCFLEET_TOKEN']}")]


def connect() -> grpc.Channel:
    scheme, address = os.environ.get("VOCFLEET_URL", "http://127.0.0.1:7400").split("://")
    if scheme == "http":
        return grpc.insecure_channel(address)
    authority = os.environ.get("VOCFLEET_CA")
    return grpc.secure_channel(
        address, grpc.ssl_channel_credentials(Path(authority).read_bytes() if authority else None)
    )


def advise(channel: grpc.Channel, site: str, state: dict[str, float]) -> None:
    pushed = ingest_pb2.PushPlantStateRequest(site_id=site, states=[ingest_pb2.PlantState(values=state)])
    ingest_pb2_grpc.IngestServiceStub(channel).PushPlantState(pushed, metadata=TOKEN, timeout=10)
    asked = optimizer_pb2.OptimizeRequest(site_id=site, state=state)
    advice = optimizer_pb2_grpc.OptimizerServiceStub(channel).Optimize(asked, metadata=TOKEN, timeout=10).advice
    print(optimizer_pb2.Verdict.Name(advice.verdict), dict(advice.setpoints), advice.reason, flush=True)


def follow(channel: grpc.Channel, site: str) -> None:
    subscription = live_pb2.Subscription(site_ids=[site])
    while True:
        try:
            asked = live_pb2.SubscribeReadingsRequest(subscription=subscription)
            for message in live_pb2_grpc.LiveServiceStub(channel).SubscribeReadings(asked, metadata=TOKEN):
                reading = message.reading
                value = f"{reading.value:.1f} {reading.unit}" if reading.HasField("value") else "no value"
                print(reading.time.ToJsonString(), value, common_pb2.Quality.Name(reading.quality), flush=True)
                # With the cursor, the next subscription goes on from exactly here.
                subscription.resume_after[site] = message.cursor
        except grpc.RpcError as error:
            if error.code() not in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.RESOURCE_EXHAUSTED):
                raise
            time.sleep(1)


if __name__ == "__main__":
    hub, site_id = connect(), sys.argv[1]
    if values := {name: float(value) for name, value in (pair.split("=") for pair in sys.argv[2:])}:
        advise(hub, site_id, values)
    follow(hub, site_id)
