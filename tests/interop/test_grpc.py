"""A client that knows nothing of the project finds its way by reflection."""

from pathlib import Path

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc


def test_health_and_reflection(vlactl):
    cluster = vlactl("up")
    token = [("authorization", "Bearer " + Path(cluster["token_file"]).read_text().strip())]
    with grpc.insecure_channel(cluster["address"], [("grpc.enable_http_proxy", 0)]) as channel:
        health = health_pb2_grpc.HealthStub(channel).Check(
            health_pb2.HealthCheckRequest(), metadata=token
        )
        [listed] = reflection_pb2_grpc.ServerReflectionStub(channel).ServerReflectionInfo(
            iter([reflection_pb2.ServerReflectionRequest(list_services="")]), metadata=token
        )
    assert health.status == health.SERVING
    assert "vla.v1.Coordinator" in [s.name for s in listed.list_services_response.service]
