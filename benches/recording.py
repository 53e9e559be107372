"""A flight recorder on a program that never pauses, against a plain capture of the same program."""

import os
import time
from typing import NamedTuple

from common import Json, Options, Row, Server, Usage, database, disk_bytes, free_port, wait_for
from flood import start_flood

KEEP_SECONDS = 10
SAMPLE_SECONDS = 0.2
#: With less work in a zone the program outruns its own profiler thread on two cores, and queues gigabytes. A window holds
#: what arrives in its time, so it is flat only at a steady rate.
WORK = 96


class Sample(NamedTuple):
    memory_mib: float
    disk_mb: float


class Measured(NamedTuple):
    usage: Usage
    samples: list[Sample]
    sessions: list[Json]


def measure(options: Options, zones: int, fields: Json) -> Measured:
    port = free_port()
    samples: list[Sample] = []
    #: Each part is noted while it exists, since the recorder deletes it.
    sessions: dict[str, Json] = {}
    with database() as url, Server(options, url) as server:

        def have_ended() -> bool | None:
            sessions.update((session["id"], session) for session in server.get("sessions")["items"])
            return all(session["state"] != "live" for session in sessions.values()) or None

        server.post("tracy/captures", {"address": f"127.0.0.1:{port}", "wait_seconds": 300, **fields})
        flood = start_flood(port, zones, threads=1, wait=True, work=WORK)
        while flood.poll() is None:
            samples.append(Sample(server.status_mib("VmRSS"), disk_bytes(url) / 1e6))
            if len(samples) % 10 == 0:
                have_ended()
            time.sleep(SAMPLE_SECONDS)
        wait_for("the capture to end", have_ended)
        usage = server.usage()
    counted = sum(session["counts"]["spans"] for session in sessions.values())
    states = {session["state"] for session in sessions.values()}
    if (flood.returncode, states, counted) != (os.EX_OK, {"complete"}, zones):
        raise RuntimeError(f"wanted {zones} zones, got {counted} in sessions that are {states}")
    return Measured(usage, samples, list(sessions.values()))


def run(options: Options) -> list[Row]:
    zones = options.scaled(1_000_000_000)
    plain = measure(options, zones, {})
    kept = measure(options, zones, {"keep_seconds": KEEP_SECONDS})
    # The window fills during the first third.
    third = len(kept.samples) // 3
    middle, last = (
        Sample(*map(max, zip(*part, strict=True))) for part in (kept.samples[third:-third], kept.samples[-third:])
    )
    ratio = kept.usage.cpu_s / plain.usage.cpu_s
    return [
        Row(
            f"Record {zones:,} zones in {len(kept.sessions)} parts, keeping {KEEP_SECONDS} s: CPU",
            f"{kept.usage.cpu_s:.1f} s, {ratio:.2f} times a plain capture's",
            "1.1 times",
            ratio <= 1.1,
        ),
        Row(
            "Peak memory for it; in its middle third, and its last",
            f"{kept.usage.peak_mib:.0f} MiB; {middle.memory_mib:.0f}, {last.memory_mib:.0f}",
            "100 MiB",
            kept.usage.peak_mib < 100,
            f"plain: {plain.usage.peak_mib:.0f} MiB",
        ),
        Row(
            "Peak disk in its middle third, and its last",
            f"{middle.disk_mb:.0f} MB, {last.disk_mb:.0f} MB",
            "flat within a fifth",
            last.disk_mb <= 1.2 * middle.disk_mb,
            f"plain: {plain.samples[-1].disk_mb:.0f} MB",
        ),
    ]
