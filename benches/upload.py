"""Loading a large Chrome JSON file, laid out as VizTracer writes it."""

import json
import random
from collections.abc import Iterator

from common import Options, Row, Server, database

SPANS_PER_CHUNK = 10_000


def events(spans: int) -> Iterator[bytes]:
    """Calls nest and are written as they return, with fractional microseconds and a file in each name."""
    generator = random.Random(1)
    names = [f"function_{number} (/srv/demo/app/module_{number % 17}.py:{number * 7})" for number in range(300)]
    now_ns, starts, lines = 1_790_000_000_000, list[int](), list[str]()
    yield b'{"traceEvents":[{"ph":"M","pid":4242,"tid":4242,"name":"thread_name","args":{"name":"MainThread"}}'
    while spans > 0:
        now_ns += 50 + generator.getrandbits(9)
        if len(starts) < spans and (not starts or (len(starts) < 24 and generator.getrandbits(1))):
            starts.append(now_ns)
            continue
        start_ns, name = starts.pop(), names[generator.getrandbits(4) * generator.getrandbits(4) + len(starts)]
        times = f'"ts":{start_ns / 1000:.3f},"ph":"X","cat":"fee","dur":{(now_ns - start_ns) / 1000:.3f}'
        lines.append(f',{{"pid":4242,"tid":4242,{times},"name":"{name}"}}')
        spans -= 1
        if len(lines) == SPANS_PER_CHUNK or spans == 0:
            yield "".join(lines).encode()
            lines.clear()
    yield b'],"viztracer_metadata":{"version":"1.1.1"}}'


def load(options: Options, spans: int) -> tuple[float, float, float]:
    """The size in MB, the server's CPU time and its peak memory."""
    size = 0

    def counted() -> Iterator[bytes]:
        nonlocal size
        for chunk in events(spans):
            size += len(chunk)
            yield chunk

    with database() as url, Server(options, url) as server:
        session = json.loads(server.send("POST", "uploads", counted()))
        if (session["state"], session["counts"]["spans"]) != ("complete", spans):
            raise RuntimeError(f"wanted {spans} spans, got {session}")
        used = server.usage()
    return size / 1e6, used.cpu_s, used.peak_mib


def run(options: Options) -> list[Row]:
    spans = options.scaled(1_500_000)
    size, cpu_s, peak_mib = load(options, spans)
    large_size, large_cpu_s, large_peak_mib = load(options, spans * 10)
    return [
        Row(
            f"Load {size:.0f} MB of Chrome JSON, {spans:,} spans",
            f"{cpu_s:.2f} CPU s, {peak_mib:.0f} MiB",
            "1.6 CPU s, 150 MiB",
            cpu_s <= 1.6 and peak_mib < 150,
        ),
        Row(
            f"The same at {large_size:,.0f} MB",
            f"{large_cpu_s:.1f} CPU s, {large_peak_mib:.0f} MiB",
            "150 MiB",
            large_peak_mib < 150,
        ),
    ]
