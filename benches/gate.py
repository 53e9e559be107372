"""How often `tracedock check` catches a 20% slowdown of one zone, and how often it cries wolf, on a loaded machine."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from common import Json, Options, Row, Server, database, tracy_program

BASELINES = 10
#: Each neighbour computes and copies memory in bursts, as the other jobs on a shared runner do.
NEIGHBOUR = """
import random, time
memory = bytearray(16 << 20)
while True:
    until = time.monotonic() + random.uniform(0.05, 0.5)
    while time.monotonic() < until:
        sum(range(100_000))
        bytes(memory)
    time.sleep(random.uniform(0, 0.1))
"""


@contextmanager
def loaded_machine() -> Iterator[None]:
    """Two busy processes for each core."""
    neighbours = [subprocess.Popen([sys.executable, "-c", NEIGHBOUR]) for _ in range(2 * len(os.sched_getaffinity(0)))]
    try:
        yield
    finally:
        for neighbour in neighbours:
            neighbour.kill()
            neighbour.wait()


def run(options: Options) -> list[Row]:
    """As in CI, each unchanged run joins the baseline once it has been checked."""
    program, runs = tracy_program("frames.cpp"), options.scaled(20)
    with database() as url, Server(options, url) as server, tempfile.TemporaryDirectory() as spool, loaded_machine():
        settings = {**os.environ, "TRACEDOCK_URL": server.url, "TRACEDOCK_SPOOL": spool}

        def capture(branch: str, percent: int, seed: int) -> str:
            command = [
                str(options.binary),
                "run",
                "--label",
                f"branch={branch}",
                "--",
                program,
                str(percent),
                str(seed),
            ]
            subprocess.run(command, env=settings, check=True, capture_output=True)
            return str(server.get("sessions?limit=1")["items"][0]["id"])

        def check(session: str) -> tuple[int, dict[str, Json]]:
            command = [str(options.binary), "check", session, "--baseline", '{branch="main"}', "--json"]
            result = subprocess.run(command, env=settings, check=False, stdout=subprocess.PIPE)
            return result.returncode, {item["name"]: item for item in json.loads(result.stdout)["items"]}

        for seed in range(BASELINES):
            capture("main", 0, seed)
        caught, alarms, changes = 0, 0, []
        for seed in range(BASELINES, BASELINES + 2 * runs, 2):
            status, zones = check(capture("topic", 20, seed))
            caught += status == 1 and zones["physics"]["verdict"] == "regressed"
            changes.append(zones["physics"]["change"])
            alarms += check(capture("main", 0, seed + 1))[0] != 0

    seen = f"{caught} of {runs}, as {min(changes):+.0%} to {max(changes):+.0%}"
    return [
        Row(
            "The gate catches a 20% slowdown of one zone, on a loaded machine",
            seen,
            "19 of 20",
            20 * caught >= 19 * runs,
        ),
        Row("Its false alarms", f"{alarms} in {runs}", "1 in 20", 20 * alarms <= runs),
    ]
