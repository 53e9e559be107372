"""Sends a profile to the address in the first argument, with the generated messages and client of OpenTelemetry."""

import importlib
import sys

grpc = importlib.import_module("grpc")
service = importlib.import_module("opentelemetry.proto.collector.profiles.v1development.profiles_service_pb2")
client = importlib.import_module("opentelemetry.proto.collector.profiles.v1development.profiles_service_pb2_grpc")

profile = {
    "sample_type": {"type_strindex": 1, "unit_strindex": 2},
    "period_type": {"type_strindex": 3, "unit_strindex": 4},
    "period": 1000,
    "samples": [{"stack_index": 1, "link_index": 1, "values": [3]}, {"stack_index": 1, "values": [4]}],
}
request = service.ExportProfilesServiceRequest(
    resource_profiles=[{"scope_profiles": [{"profiles": [profile, {"samples": [{"values": [1]}]}]}]}],
    dictionary={
        "string_table": ["", "samples", "count", "cpu", "nanoseconds", "main", "work"],
        "function_table": [{}, {"name_strindex": 5}, {"name_strindex": 6}],
        "location_table": [{}, {"lines": [{"function_index": 1}]}, {"lines": [{"function_index": 2}]}],
        "stack_table": [{}, {"location_indices": [2, 1]}],
        "link_table": [{}, {"trace_id": b"\xcd" * 16, "span_id": b"\xab" * 8}],
    },
)
with grpc.insecure_channel(sys.argv[1]) as channel:
    print(client.ProfilesServiceStub(channel).Export(request).partial_success.rejected_profiles)
