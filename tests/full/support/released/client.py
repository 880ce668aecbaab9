"""A client that knows only a release's protos. Requests and answers are in their JSON form."""

from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory

from support.api import Client

PACKAGE = "vocfleet.v1"
TIMEOUT_SECONDS = 120


class ReleasedClient:
    """`client.call("SiteService.GetSite", site_id="north")["description"]`"""

    def __init__(self, release: Path, url: str, token: str) -> None:
        self.connection = Client(url, token)
        self.pool = descriptor_pool.DescriptorPool()
        #: Every method of the release, as SERVICE.METHOD.
        self.methods: list[str] = []
        for file in descriptor_pb2.FileDescriptorSet.FromString((release / "api.binpb").read_bytes()).file:
            self.pool.Add(file)
            for service in file.service:
                self.methods += [f"{service.name}.{method.name}" for method in service.method]

    def start(self, method: str, /, **fields: Any) -> Any:
        """The call's answers as a stream, which on the wire is also what a single answer is."""
        described = self.pool.FindMethodByName(f"{PACKAGE}.{method}")
        request_type = message_factory.GetMessageClass(described.input_type)
        answer_type = message_factory.GetMessageClass(described.output_type)
        stub = self.connection.channel.unary_stream(
            f"/{described.containing_service.full_name}/{described.name}",
            request_serializer=request_type.SerializeToString,
            response_deserializer=lambda encoded: as_json(answer_type.FromString(encoded)),
        )
        request = json_format.ParseDict(fields, request_type())
        return stub(request, metadata=self.connection.metadata, timeout=TIMEOUT_SECONDS)

    def call(self, method: str, /, **fields: Any) -> Any:
        (answer,) = self.start(method, **fields)
        return answer


def as_json(message: Any) -> Any:
    return json_format.MessageToDict(
        message, preserving_proto_field_name=True, always_print_fields_with_no_presence=True
    )
