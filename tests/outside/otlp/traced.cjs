// Sends three spans with OpenTelemetry's exporter for the transport in the first argument. OTEL_* variables say where.
const { OTLPTraceExporter } = require(`@opentelemetry/exporter-trace-otlp-${process.argv[2]}`);
const { BasicTracerProvider, BatchSpanProcessor } = require("@opentelemetry/sdk-trace-base");

const provider = new BasicTracerProvider({ spanProcessors: [new BatchSpanProcessor(new OTLPTraceExporter())] });
const tracer = provider.getTracer("shop");
for (const amount of [7, 1.5e-7, 1e15]) {
  tracer.startSpan("request", { attributes: { amount, tags: ["a", null] } }).end();
}
provider.shutdown();
