"""Sends 1000 traces and a metric with OpenTelemetry's gRPC exporters, and prints the time of the spans.

OTEL_* variables say where. Every other setting is the default.
"""

import importlib

sdk = importlib.import_module("opentelemetry.sdk.trace")
export = importlib.import_module("opentelemetry.sdk.trace.export")
otlp = importlib.import_module("opentelemetry.exporter.otlp.proto.grpc.trace_exporter")
metrics = importlib.import_module("opentelemetry.sdk.metrics")
metrics_export = importlib.import_module("opentelemetry.sdk.metrics.export")
metrics_otlp = importlib.import_module("opentelemetry.exporter.otlp.proto.grpc.metric_exporter")

provider = sdk.TracerProvider()
provider.add_span_processor(export.BatchSpanProcessor(otlp.OTLPSpanExporter()))
tracer = provider.get_tracer("shop")
total_ns = 0
for order in range(1000):
    with tracer.start_as_current_span("request", attributes={"order": order}) as request:
        tracer.start_span("query").end()
    total_ns += request.end_time - request.start_time
provider.shutdown()

meters = metrics.MeterProvider([metrics_export.PeriodicExportingMetricReader(metrics_otlp.OTLPMetricExporter())])
meters.get_meter("shop").create_counter("orders").add(1)
meters.shutdown()
print(total_ns)
