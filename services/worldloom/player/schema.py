"""The API's messages as a table, from which the page's codec works. So the page never lags behind protos/."""

from typing import Any

from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.descriptor_pb2 import FieldDescriptorProto

from worldloom.v1 import session_service_pb2


def schema() -> dict[str, Any]:
    messages: dict[str, list[dict[str, Any]]] = {}

    def add(message: Descriptor) -> str:
        name = message.full_name.removeprefix("worldloom.v1.")
        if name not in messages:
            messages[name] = []
            messages[name] += map(describe, message.fields)
        return name

    def describe(field: FieldDescriptor) -> dict[str, Any]:
        kind = FieldDescriptorProto.Type.Name(FieldDescriptorProto.Type.ValueType(field.type))
        described = {"name": field.json_name, "number": field.number, "type": kind.removeprefix("TYPE_").lower()}
        if field.message_type:
            described["message"] = add(field.message_type)
        if field.enum_type:
            described["values"] = {value.name: value.number for value in field.enum_type.values}
        if field.message_type and field.message_type.GetOptions().map_entry:
            return described | {"shape": "map"}
        return described | {"shape": "repeated" if field.is_repeated else "optional" if field.has_presence else "plain"}

    methods = session_service_pb2.DESCRIPTOR.services_by_name["SessionService"].methods
    calls = {method.name: [add(method.input_type), add(method.output_type)] for method in methods}
    return {"messages": messages, "methods": calls}
