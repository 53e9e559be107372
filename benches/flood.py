"""Capturing Tracy programs that emit zones as fast as they can, and querying the result."""

import os
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from common import Json, Options, Row, Server, Usage, database, disk_bytes, finish, free_port, tracy_program, wait_for
from streams import batch

#: What a database may still take once its one large session is gone.
EMPTIED_BYTES = 48 << 20


def start_flood(
    port: int, zones: int, threads: int, seed: int = 1, wait: bool = False, recursive: bool = False, work: int = 32
) -> subprocess.Popen[bytes]:
    switches = {"TRACY_NO_EXIT": True, "FLOOD_WAIT": wait, "FLOOD_RECURSIVE": recursive}
    settings = {**os.environ, "TRACY_PORT": str(port), **{name: "1" for name, is_on in switches.items() if is_on}}
    command = [tracy_program("flood.cpp"), str(zones), str(threads), str(seed), str(work)]
    return subprocess.Popen(command, env=settings, stdout=subprocess.DEVNULL)


def check_whole(session: Json, zones: int) -> None:
    if (session["state"], session["counts"]["spans"]) != ("complete", zones):
        raise RuntimeError(f"wanted {zones} zones, got {session}")


def capture(server: Server, zones: int, recursive: bool = False, threads: int = 2) -> tuple[Json, Usage]:
    """The ended session, and what flood itself used."""
    port = free_port()
    session = server.post("tracy/captures", {"address": f"127.0.0.1:{port}", "name": "flood", "wait_seconds": 300})
    flood = finish(start_flood(port, zones, threads, wait=True, recursive=recursive))
    session = server.ended(session)
    check_whole(session, zones)
    return session, flood


def measure_peer(tracy_capture: Path, zones: int) -> tuple[dict[str, str], float, float | None]:
    """The peer's column, its CPU time, and tracy-csvexport's milliseconds if that lies beside it."""
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "flood.tracy")
        flood = start_flood(port, zones, threads=2, wait=True)
        command = [str(tracy_capture), "-a", "127.0.0.1", "-p", str(port), "-o", str(file)]
        peer = finish(subprocess.Popen(command, stdout=subprocess.DEVNULL))
        column = {
            "cpu": f"tracy-capture: {peer.cpu_s:.2f} s, {peer.cpu_s / finish(flood).cpu_s:.2f} times flood's",
            "memory": f"{peer.peak_mib:.0f} MiB",
            "disk": f"{file.stat().st_size / zones:.2f}",
        }
        csvexport = tracy_capture.with_name("tracy-csvexport")
        if not csvexport.exists():
            return column, peer.cpu_s, None
        started = time.perf_counter()
        usage = finish(subprocess.Popen([csvexport, file], stdout=subprocess.DEVNULL))
        export_ms = (time.perf_counter() - started) * 1000
        column["stats"] = f"tracy-csvexport: {export_ms:.0f} ms, {usage.peak_mib:.0f} MiB"
        return column, peer.cpu_s, export_ms


def run(options: Options) -> list[Row]:
    zones = options.scaled(20_000_000)
    peer, peer_cpu_s, peer_stats_ms = (
        measure_peer(options.tracy_capture, zones) if options.tracy_capture else ({}, None, None)
    )
    with database() as url:
        with Server(options, url) as server:
            session, flood = capture(server, zones)
            used = server.usage()
        per_zone = disk_bytes(url) / zones
        with Server(options, url) as server:
            path, first, last = f"sessions/{session['id']}", session["first_ns"], session["last_ns"]
            stats_ms = server.time_ms(f"{path}/stats?limit=1000", runs=1)
            at = [first + round((last - first) * part) for part in (0.21, 0.71, 0.7101)]
            half_ms = server.time_ms(f"{path}/stats?limit=1000&from_ns={at[0]}&to_ns={at[1]}")
            timeline_ms = server.time_ms(f"{path}/timeline?width=2000")
            tile_ms = server.time_ms(f"{path}/timeline?width=2000&from_ns={at[1]}&to_ns={at[2]}")

    ratio = used.cpu_s / flood.cpu_s
    cpu = f"{used.cpu_s:.2f} s, {ratio:.2f} times flood's" + (
        f", {used.cpu_s / peer_cpu_s:.2f} times the peer's" if peer_cpu_s else ""
    )
    work, stats = "Its statistics, first request after a restart", f"{stats_ms:.1f} ms"
    if peer_stats_ms:
        times = peer_stats_ms / stats_ms
        stats_row = Row(work, f"{stats}, {times:.0f} times faster", "100 times", times >= 100, peer["stats"])
    else:
        stats_row = Row(work, stats, "18 ms", stats_ms <= 18)
    return [
        Row(f"Capture {zones:,} zones: CPU", cpu, "0.6 times flood's", ratio <= 0.6, peer.get("cpu", "")),
        Row("Peak memory for it", f"{used.peak_mib:.0f} MiB", "100 MiB", used.peak_mib < 100, peer.get("memory", "")),
        Row("Disk for it, bytes a zone", f"{per_zone:.2f}", "3.3", per_zone <= 3.3, peer.get("disk", "")),
        stats_row,
        Row("Statistics of half its time", f"{half_ms:.0f} ms", "300 ms", half_ms < 300),
        Row("Its whole timeline", f"{timeline_ms:.0f} ms", "300 ms", timeline_ms < 300),
        Row("A tile of 1/10,000 of it", f"{tile_ms:.0f} ms", "30 ms", tile_ms < 30),
    ]


def run_recursive(options: Options) -> list[Row]:
    """The worst case for inclusive time and for flame graphs: every name recurses, and stacks seldom repeat."""
    rows = []
    for zones in (options.scaled(2_000_000), options.scaled(20_000_000)):
        with database() as url, Server(options, url) as server:
            path = f"sessions/{capture(server, zones, recursive=True)[0]['id']}"
            first_ms, again_ms = (server.time_ms(f"{path}/stats", runs=1) for _ in range(2))
            flame_s = server.time_ms(f"{path}/flamegraph", runs=1) / 1000
            peak_mib = server.usage().peak_mib
        rows += [
            Row(f"Statistics of {zones:,} recursive zones; again", f"{first_ms:.0f} ms; {again_ms:.0f} ms", "", None),
            Row("Their flame graph, and the peak memory", f"{flame_s:.1f} s, {peak_mib:.0f} MiB", "", None),
        ]
    return rows


def delete_under_ingest(server: Server, url: str, session: Json) -> Row:
    stream, body, waits = server.post("sessions", {}), batch(0), list[float]()
    size_mb, began = disk_bytes(url) / 1e6, time.monotonic()
    server.send("DELETE", f"sessions/{session['id']}")

    def send_until_emptied() -> bool | None:
        started = time.monotonic()
        server.send("PUT", f"sessions/{stream['id']}/batches/{len(waits)}", body)
        waits.append(time.monotonic() - started)
        return disk_bytes(url) < EMPTIED_BYTES or None

    wait_for("the file to shrink", send_until_emptied)
    slowest_ms, seconds = max(waits) * 1000, time.monotonic() - began
    measured = f"{slowest_ms:.0f} ms; the space is back in {seconds:.0f} s"
    return Row(f"Slowest acknowledgement while its {size_mb:.0f} MB are deleted", measured, "250 ms", slowest_ms < 250)


def run_long(options: Options) -> list[Row]:
    zones = options.scaled(200_000_000)
    with database() as url, Server(options, url) as server:
        session, _ = capture(server, zones)
        peak_mib = server.usage().peak_mib
        deletion = delete_under_ingest(server, url, session)
    return [Row(f"Peak memory for {zones:,} zones", f"{peak_mib:.0f} MiB", "100 MiB", peak_mib < 100), deletion]


def run_many(options: Options) -> list[Row]:
    """Every capture is dialling before the programs start, since Tracy clients spin and leave the server little CPU."""
    clients, zones = options.scaled(200), 100_000
    ports: set[int] = set()
    while len(ports) < clients:
        # Below the ports that the kernel gives to outgoing connections.
        ports.add(10_000 + free_port() % 10_000)
    with database() as url, Server(options, url) as server, ExitStack() as cleanup:
        sessions = server.post_all(
            [("tracy/captures", {"address": f"127.0.0.1:{port}", "wait_seconds": 300}) for port in ports]
        )
        floods = [start_flood(port, zones, threads=1, seed=port, wait=True) for port in ports]
        for flood in floods:
            # One that is never captured would wait for ever.
            cleanup.callback(flood.kill)
        for flood, session in zip(floods, sessions, strict=True):
            finish(flood)
            check_whole(server.ended(session), zones)
        used = server.usage()
    measured = f"every zone, {used.peak_mib:.0f} MiB, {used.cpu_s:.1f} CPU s"
    return [
        Row(
            f"{clients} Tracy clients at once, {zones:,} zones each",
            measured,
            "every zone, 512 MiB",
            used.peak_mib < 512,
        )
    ]
