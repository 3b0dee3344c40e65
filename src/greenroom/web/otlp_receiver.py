"""The OTLP/HTTP endpoint for traces. Each response has the content type of its request."""

import zlib

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response

from greenroom.services.traces.span_import import MAX_REQUEST_BYTES, RejectedSpans, receive_spans
from greenroom.spec.errors import GreenroomError, UsageError
from greenroom.web.gate import Gate, Refusal, body_of, json_response, status_of

_PROTOBUF_TYPE = "application/x-protobuf"


async def receive_traces(gate: Gate, request: Request) -> Response:
    is_protobuf = "protobuf" in request.headers.get("content-type", "").lower()
    try:
        workspace = await gate.enter(request)
        workspace.caller.require("propose", "sending traces")
        encoding = request.headers.get("content-encoding", "").strip().lower()
        body = await run_in_threadpool(_decode_body, await body_of(request), encoding)
        rejected = await run_in_threadpool(receive_spans, workspace, body)
    except GreenroomError as error:
        return _build_error_response(gate.told(error), status_of(error), is_protobuf)
    return _build_export_response(rejected, is_protobuf)


def _decode_body(body: bytes, encoding: str) -> bytes:
    if encoding in ("", "identity", "gzip", "x-gzip"):  # `receive_spans` decompresses gzip
        return body
    if encoding != "deflate":
        raise Refusal(415, f"Content-Encoding '{encoding}' is not supported. Use gzip or deflate.")
    decompressor = zlib.decompressobj()
    try:
        data = decompressor.decompress(body, MAX_REQUEST_BYTES + 1)
    except zlib.error as error:
        raise UsageError(f"the request is not valid deflate data: {error}.") from None
    if len(data) > MAX_REQUEST_BYTES:
        raise Refusal(413, f"the request decompresses to over {MAX_REQUEST_BYTES // 2**20} MB.")
    if body and not decompressor.eof:
        raise UsageError("the request's deflate data is truncated.")
    return data


def _build_export_response(rejected: RejectedSpans | None, is_protobuf: bool) -> Response:
    from google.protobuf.json_format import MessageToDict
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

    response = ExportTraceServiceResponse()
    if rejected:
        response.partial_success.rejected_spans = rejected.span_count
        response.partial_success.error_message = rejected.message
    if is_protobuf:
        return Response(response.SerializeToString(), media_type=_PROTOBUF_TYPE)
    return json_response(MessageToDict(response))


def _build_error_response(message: str, status: int, is_protobuf: bool) -> Response:
    """Return a `google.rpc.Status`. Its JSON also has `error`, like the server's other errors."""
    if not is_protobuf:
        return json_response({"message": message, "error": message}, status)
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTracePartialSuccess

    # Both types have the text in field 2, and `Status` would need another dependency.
    body = ExportTracePartialSuccess(error_message=message).SerializeToString()
    return Response(body, status, media_type=_PROTOBUF_TYPE)
