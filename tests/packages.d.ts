// Packages that a test installs for itself, which are therefore absent when types are checked.

declare module "@opentelemetry/sdk-trace-base";
declare module "@pyroscope/nodejs";
