"""How smoothly the web page's timeline pans and zooms over a very large capture."""

import json
import os
import statistics
import subprocess

from common import ROOT, Options, Row, Server, database
from flood import capture

TARGET_MS = 33
#: So many threads of eight levels each fill the window.
THREADS = 8


def tool(*arguments: str) -> str:
    return subprocess.run([ROOT / "scripts/tool", *arguments], check=True, stdout=subprocess.PIPE, text=True).stdout


def run(options: Options) -> list[Row]:
    zones = options.scaled(200_000_000)
    tool("apt", "chromium", "fonts-dejavu-core")
    settings = {**os.environ, "NODE_PATH": f"{tool('node', 'web').strip()}/node_modules"}
    with database() as url, Server(options, url) as server:
        session, _ = capture(server, zones, threads=THREADS)
        command = ["node", str(ROOT / "benches/programs/pan_and_zoom.mjs"), f"{server.url}/sessions/{session['id']}"]
        times = json.loads(subprocess.run(command, env=settings, check=True, stdout=subprocess.PIPE).stdout)
    frames_ms, waits_ms = times["frames_ms"], times["waits_ms"]
    share = sum(frame_ms < TARGET_MS for frame_ms in frames_ms) / len(frames_ms)
    smoothness = f"{share:.1%} of {len(frames_ms):,} frames; the slowest took {max(frames_ms):.0f} ms"
    waits = f"{statistics.median(waits_ms):.0f} ms; {max(waits_ms):.0f} ms"
    return [
        Row(
            f"Frames under {TARGET_MS} ms while {zones:,} zones are panned and zoomed", smoothness, "95%", share >= 0.95
        ),
        Row("The wait for the last tile after a gesture: the median; the longest", waits, "", None),
    ]
