"""Loading a large Java Flight Recorder file, beside the JDK's own `jfr print`."""

import json
import re
import subprocess
from pathlib import Path

from common import ROOT, Options, Row, Server, Usage, database, finish

SEND_BYTES = 1 << 20
ALLOCATIONS = ("jdk.ObjectAllocationInNewTLAB", "jdk.ObjectAllocationOutsideTLAB")


def recording(size: int) -> Path:
    """One chunk of at least `size` bytes, which is kept for the next run. Small TLABs make its events come quickly."""
    # Not in /tmp, which may be memory.
    path = ROOT / f"target/bench-{size}.jfr"
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        unfinished = path.with_suffix(".unfinished.jfr")
        events = ",".join(f"{event}#enabled=true" for event in ALLOCATIONS)
        command = [
            "java",
            "-XX:TLABSize=2k",
            "-XX:-ResizeTLAB",
            "-XX:FlightRecorderOptions:maxchunksize=2g,memorysize=128m",
            f"-XX:StartFlightRecording:filename={unfinished},maxsize=0,settings=profile,{events}",
            str(ROOT / "benches/programs/Orders.java"),
            str(size),
        ]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        unfinished.rename(path)
    return path


def count_allocations(path: Path) -> int:
    summary = subprocess.run(["jfr", "summary", str(path)], check=True, stdout=subprocess.PIPE, text=True).stdout
    return sum(int(count) for event, count in re.findall(r"(jdk\.\w+) +(\d+)", summary) if event in ALLOCATIONS)


def load(options: Options, path: Path) -> tuple[Usage, int]:
    """Also gives the number of allocation events, all of which must have been stored."""
    allocations = count_allocations(path)
    with database() as url, Server(options, url) as server, path.open("rb") as file:
        session = json.loads(server.send("POST", "uploads", iter(lambda: file.read(SEND_BYTES), b"")))
        if session["state"] != "complete" or session["counts"]["samples"] < allocations:
            raise RuntimeError(f"wanted {allocations} samples or more, got {session}")
        return server.usage(), allocations


def run(options: Options) -> list[Row]:
    subprocess.run([ROOT / "scripts/tool", "apt", "default-jdk-headless"], check=True)
    path = recording(options.scaled(200_000_000))
    used, allocations = load(options, path)
    peer = finish(subprocess.Popen(["jfr", "print", str(path)], stdout=subprocess.DEVNULL))
    return [
        Row(
            f"Load {path.stat().st_size / 1e6:.0f} MB of JFR in one chunk, {allocations:,} allocations: CPU",
            f"{used.cpu_s:.1f} s, {used.cpu_s / peer.cpu_s:.2f} times the peer's",
            "less than the peer's",
            used.cpu_s < peer.cpu_s,
            f"jfr print: {peer.cpu_s:.1f} s",
        ),
        Row(
            "Peak memory for it", f"{used.peak_mib:.0f} MiB", "256 MiB", used.peak_mib < 256, f"{peer.peak_mib:.0f} MiB"
        ),
    ]
