"""The API as a Python user gets it: generated from proto/ by grpcio-tools."""

import functools
import importlib
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import grpc
import grpc_tools.protoc

from support.program import ROOT


@functools.cache
def generated() -> SimpleNamespace:
    """Every message, enum value and stub by its name, and the services' descriptors as `services`."""
    protos = sorted((ROOT / "proto/vocfleet/v1").glob("*.proto"))
    well_known = Path(grpc_tools.protoc.__file__).parent / "_proto"
    names: dict[str, Any] = {}
    services: dict[str, Any] = {}
    with tempfile.TemporaryDirectory() as out:
        options = [f"-I{ROOT / 'proto'}", f"-I{well_known}", f"--python_out={out}", f"--grpc_python_out={out}"]
        assert grpc_tools.protoc.main(["protoc", *options, *map(str, protos)]) == 0
        sys.path.insert(0, out)
        for proto in protos:
            messages = importlib.import_module(f"vocfleet.v1.{proto.stem}_pb2")
            names |= vars(messages) | vars(importlib.import_module(f"vocfleet.v1.{proto.stem}_pb2_grpc"))
            services |= dict(messages.DESCRIPTOR.services_by_name)
        sys.path.remove(out)
    return SimpleNamespace(**names, services=services)


class Client:
    """`client.call("SiteService.GetSite", site_id="north")`"""

    def __init__(self, url: str, token: str | None, authority: Path | None = None) -> None:
        scheme, address = url.split("://")
        options = [("grpc.max_receive_message_length", 64 << 20), ("grpc.max_reconnect_backoff_ms", 1000)]
        if scheme == "https":
            trusted = grpc.ssl_channel_credentials(authority.read_bytes() if authority else None)
            self.channel = grpc.secure_channel(address, trusted, options)
        else:
            self.channel = grpc.insecure_channel(address, options)
        self.metadata = [("authorization", f"Bearer {token}")] if token else []

    def call(self, method: str, /, timeout: float = 120, **fields: Any) -> Any:
        service, name = method.split(".")
        pb = generated()
        request = getattr(pb, pb.services[service].methods_by_name[name].input_type.name)(**fields)
        stub = getattr(pb, f"{service}Stub")(self.channel)
        return getattr(stub, name)(request, metadata=self.metadata, timeout=timeout)

    def refusal(self, method: str, /, **fields: Any) -> tuple[grpc.StatusCode, str]:
        """The code and message of a call that must fail."""
        try:
            answer = self.call(method, **fields)
            if isinstance(answer, Iterator):
                next(answer)
        except grpc.RpcError as error:
            return error.code(), error.details()
        raise AssertionError(f"{method} was not refused")

    def records(self, kind: str, site_id: str, **query: Any) -> list[Any]:
        """All of a site's stored `Scans`, `Readings`, `FilterStatus`, `Advice` or `PlantStates`."""
        records, token = [], ""
        while True:
            page = self.call(f"RecordService.List{kind}", query={"site_id": site_id, "page_token": token, **query})
            records += list(getattr(page, page.DESCRIPTOR.fields[0].name))
            if not (token := page.next_page_token):
                return records
