"""The OTLP/HTTP endpoint: encodings, partial success and the format of errors."""

import json
import zlib

from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from serving import serving
from test_import_traces import calls, request, span, tool

PROTOBUF = "application/x-protobuf"


def encode_protobuf_request(trace_id, span_ids):
    message = ExportTraceServiceRequest()
    spans = message.resource_spans.add().scope_spans.add().spans
    for span_id in span_ids:
        added = spans.add(trace_id=trace_id, span_id=span_id, name="execute_tool f")
        added.start_time_unix_nano = added.end_time_unix_nano = 10**18
    return message.SerializeToString()


def test_receiver_follows_the_otlp_specification(project):
    with serving(project, "--no-worker") as server:

        def send(body, **headers):
            headers = {"Authorization": f"Bearer {server.token}"} | headers
            return server.send("/v1/traces", body, **headers)

        def get_trace(trace_id):
            return server.ok("get_trace", {"name": trace_id})

        body = zlib.compress(encode_protobuf_request(b"\1" * 16, [b"\1" * 8]))
        reply = send(body, Content_Type=PROTOBUF, Content_Encoding="deflate")
        assert (reply.status, reply.body) == (200, b"")
        assert calls(get_trace("01" * 16)) == [("f", "unknown")]

        reply = send(encode_protobuf_request(b"\2" * 16, [b"\1" * 8, b""]), Content_Type=PROTOBUF)
        partial_success = ExportTraceServiceResponse.FromString(reply.body).partial_success
        assert (reply.status, partial_success.rejected_spans) == (200, 1)
        assert "no valid id" in partial_success.error_message
        assert get_trace("02" * 16)["sight"]["incomplete"]

        first, second = (span(n, tool(f"f{n}"), traceId="03" * 16) for n in (1, 2))
        invalid_spans = [second | {"startTimeUnixNano": "soon"}, span(3, tool("g"), traceId=7), 5]
        reply = send(request(first, *invalid_spans))
        assert (reply.status, reply.json()["partialSuccess"]["rejectedSpans"]) == (200, "3")
        assert get_trace("03" * 16)["sight"]["incomplete"]
        assert send(request(second)).json() == {}
        trace = get_trace("03" * 16)
        assert len(calls(trace)) == 2 and "incomplete" not in trace["sight"]

        for data, headers, status, message in [
            (b"\n\x20\x12\x05ab", {}, 400, "is not OTLP traces"),
            (body[:-5], {"Content_Encoding": "deflate"}, 400, "truncated"),
            (b"plain", {"Content_Encoding": "deflate"}, 400, "not valid deflate"),
            (body, {"Content_Encoding": "zstd"}, 415, "Use gzip or deflate"),
            (body, {"Authorization": "Bearer wrong"}, 401, "send a token"),
        ]:
            reply = send(data, Content_Type=PROTOBUF, **headers)
            assert (reply.status, reply.headers["Content-Type"]) == (status, PROTOBUF)
            assert message in Status.FromString(reply.body).message
        assert "not valid JSON" in json.loads(send(b"{broken").body)["message"]
