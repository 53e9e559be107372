"""Serves a slow request and a quick one under Pyroscope's and OpenTelemetry's SDKs, and then waits to be killed.

The argument is the server's URL.
"""

import importlib
import sys
import time

pyroscope = importlib.import_module("pyroscope")
linking = importlib.import_module("pyroscope.otel")
resources = importlib.import_module("opentelemetry.sdk.resources")
sdk = importlib.import_module("opentelemetry.sdk.trace")
export = importlib.import_module("opentelemetry.sdk.trace.export")
otlp = importlib.import_module("opentelemetry.exporter.otlp.proto.http.trace_exporter")


def burn(seconds: float) -> None:
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum([index * index for index in range(10_000)])


def price_basket() -> None:
    burn(1.5)


def check_health() -> None:
    burn(0.3)


def clean_up() -> None:
    burn(0.3)


pyroscope.configure(application_name="shop", server_address=sys.argv[1], upload_interval=1, tags={"k8s.pod": "a"})
provider = sdk.TracerProvider(resource=resources.Resource.create({"service.name": "shop"}))
provider.add_span_processor(linking.PyroscopeSpanProcessor())
provider.add_span_processor(export.SimpleSpanProcessor(otlp.OTLPSpanExporter(f"{sys.argv[1]}/v1/traces")))
tracer = provider.get_tracer("shop")
with tracer.start_as_current_span("checkout"), tracer.start_as_current_span("pricing"):
    price_basket()
    time.sleep(0.1)
time.sleep(0.1)
with tracer.start_as_current_span("health"):
    check_health()
clean_up()
time.sleep(600)
