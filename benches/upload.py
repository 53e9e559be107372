"""Loading a large Chrome JSON file, laid out as VizTracer writes it."""

import json
import random
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from common import ROOT, Options, Row, Server, Usage, database, finish

SPANS_PER_CHUNK = 10_000
SEND_BYTES = 1 << 20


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


@contextmanager
def trace_file(spans: int) -> Iterator[Path]:
    # Not in /tmp, which may be memory.
    (ROOT / "target").mkdir(exist_ok=True)
    with tempfile.NamedTemporaryFile(prefix="bench-", suffix=".json", dir=ROOT / "target") as file:
        file.writelines(events(spans))
        file.flush()
        yield Path(file.name)


def load(options: Options, trace: Path, spans: int) -> Usage:
    with database() as url, Server(options, url) as server, trace.open("rb") as file:
        session = json.loads(server.send("POST", "uploads", iter(lambda: file.read(SEND_BYTES), b"")))
        if (session["state"], session["counts"]["spans"]) != ("complete", spans):
            raise RuntimeError(f"wanted {spans} spans, got {session}")
        return server.usage()


def load_in_peer(folder: Path, trace: Path, spans: int) -> Usage:
    script = ROOT / "tests/outside/trace_processor.mjs"
    command = ["node", str(script), str(folder), str(trace), "SELECT CAST(count(*) AS TEXT) FROM slice"]
    with tempfile.TemporaryFile() as answer:
        used = finish(subprocess.Popen(command, stdout=answer, stderr=subprocess.DEVNULL))
        answer.seek(0)
        if (slices := int(answer.read())) != spans:
            raise RuntimeError(f"wanted {spans} slices from the trace processor, got {slices}")
    return used


def run(options: Options) -> list[Row]:
    spans = options.scaled(1_500_000)
    with trace_file(spans) as trace:
        size, used = trace.stat().st_size / 1e6, load(options, trace, spans)
        peer = load_in_peer(options.trace_processor, trace, spans) if options.trace_processor else None
    with trace_file(spans * 10) as trace:
        large_size, large = trace.stat().st_size / 1e6, load(options, trace, spans * 10)

    work, cpu = f"Load {size:.0f} MB of Chrome JSON, {spans:,} spans: CPU", f"{used.cpu_s:.2f} s"
    if peer:
        ratio = used.cpu_s / peer.cpu_s
        measured, column = f"{cpu}, {ratio:.2f} times the peer's", f"trace processor: {peer.cpu_s:.2f} s"
        cpu_row = Row(work, measured, "a third of the peer's", ratio <= 1 / 3, column)
    else:
        cpu_row = Row(work, cpu, "1.6 s", used.cpu_s <= 1.6)
    peer_memory = f"{peer.peak_mib:.0f} MiB" if peer else ""
    return [
        cpu_row,
        Row("Peak memory for it", f"{used.peak_mib:.0f} MiB", "150 MiB", used.peak_mib < 150, peer_memory),
        Row(
            f"The same at {large_size:,.0f} MB",
            f"{large.cpu_s:.1f} CPU s, {large.peak_mib:.0f} MiB",
            "150 MiB",
            large.peak_mib < 150,
        ),
    ]
