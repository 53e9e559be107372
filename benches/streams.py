"""Many senders that each stream one protobuf batch a second."""

import asyncio
import random
import time
from collections.abc import Iterable

from common import Options, Row, Server, database

SPANS, NAMES, SECONDS = 1000, 200, 60


def varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + varint(value >> 7)


def field(number: int, payload: bytes) -> bytes:
    return varint(number << 3 | 2) + varint(len(payload)) + payload


def packed(number: int, values: Iterable[int]) -> bytes:
    return field(number, b"".join(map(varint, values)))


def batch(number: int) -> bytes:
    """A tracedock.v1.Batch of spans that fill one second. The first batch defines the names."""
    generator = random.Random(number)
    # Starts are zigzag deltas, and these are all positive.
    starts = [2 * number * 10**9] + [2 * generator.randrange(900_000, 1_000_000) for _ in range(SPANS - 1)]
    columns = packed(1, [0] * SPANS) + packed(2, (generator.randrange(NAMES) for _ in range(SPANS))) + packed(3, starts)
    columns += packed(4, (min(int(generator.lognormvariate(10, 1)), 900_000) for _ in range(SPANS)))
    sites = b"".join(field(3, b"\x08" + varint(site) + field(2, f"step_{site}".encode())) for site in range(NAMES))
    return (field(2, field(2, b"main")) + sites if number == 0 else b"") + field(6, columns)


async def stream(port: int, path: str, batches: list[bytes], start: float, waits: list[float]) -> None:
    """A wait counts from when the batch was due, so a slow answer is not hidden by delaying the next."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    for number, body in enumerate(batches):
        await asyncio.sleep(start + number - time.monotonic())
        head = f"PUT /api/v1/{path}/batches/{number} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
        writer.write(head.encode() + body)
        reply = await reader.readuntil(b"}")
        if not reply.startswith(b"HTTP/1.1 201"):
            raise RuntimeError(reply)
        waits.append(time.monotonic() - start - number)
    writer.close()


async def stream_all(port: int, paths: list[str], batches: list[bytes]) -> list[float]:
    start, waits = time.monotonic() + 1, list[float]()
    await asyncio.gather(
        *(stream(port, path, batches, start + index / len(paths), waits) for index, path in enumerate(paths))
    )
    return sorted(waits)


def measure(options: Options, kind: str) -> Row:
    streams, batches = options.scaled(1000), [batch(number) for number in range(SECONDS)]
    with database(kind) as url, Server(options, url) as server:
        paths = [f"sessions/{session['id']}" for session in server.post_all([("sessions", {})] * streams)]
        waits = asyncio.run(stream_all(server.port, paths, batches))
        behind = server.metric("tracedock_ingested_events_total") - server.metric("tracedock_compacted_events_total")
        for session in server.post_all([(f"{path}/finish", {"batches": SECONDS}) for path in paths]):
            if (session["state"], session["counts"]["spans"]) != ("complete", SPANS * SECONDS):
                raise RuntimeError(f"spans are lost: {session}")
        peak_mib = server.usage().peak_mib
    p99_ms, behind_s = waits[len(waits) * 99 // 100] * 1000, behind / streams / SPANS
    measured = f"nothing lost, p99 {p99_ms:.0f} ms, {peak_mib:.0f} MiB, compaction {behind_s:.0f} s behind"
    work = f"{streams:,} streams of {SPANS:,} spans a second for {SECONDS} s, {kind}"
    return Row(work, measured, "250 ms, 512 MiB, 40 s behind", p99_ms < 250 and peak_mib < 512 and behind_s <= 40)


def run(options: Options) -> list[Row]:
    return [measure(options, kind) for kind in ("sqlite", "postgres")]
