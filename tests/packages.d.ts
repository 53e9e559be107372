// Packages that a test installs for itself, which are therefore absent when types are checked.

declare module "@pyroscope/nodejs";
