"""Sends three traces with OpenTelemetry's SDK, each span in a request of its own. OTEL_* variables say where."""

import importlib

sdk = importlib.import_module("opentelemetry.sdk.trace")
export = importlib.import_module("opentelemetry.sdk.trace.export")
otlp = importlib.import_module("opentelemetry.exporter.otlp.proto.http.trace_exporter")

provider = sdk.TracerProvider()
provider.add_span_processor(export.SimpleSpanProcessor(otlp.OTLPSpanExporter()))
tracer = provider.get_tracer("shop")
for order in range(3):
    with (
        tracer.start_as_current_span("request", attributes={"order": order}),
        tracer.start_as_current_span("query") as query,
    ):
        query.add_event("retry", {"attempt": 2})
provider.shutdown()
