"""How often `tracedock check` catches a change, how often it cries wolf, and whether trends find a step, on a loaded machine."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from typing import NamedTuple

from common import ROOT, Json, Options, Row, Server, database, tracy_program

COLLECT = ["--collect", "profile.txt", "--"]
PROGRAMS = "benches/programs"
SERIES_RUNS = 60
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


class Program(NamedTuple):
    name: str
    #: What follows the flags of `tracedock run`.
    command: list[str]
    #: Each change as a variable with its value, and the name that is its cause.
    changes: dict[str, str]


class Team:
    """Runs programs as a team's CI does."""

    def __init__(self, options: Options, server: Server, folder: str) -> None:
        self.binary = str(options.binary)
        self.server = server
        self.folder = folder
        self.seeds = count()

    def run(self, program: Program, branch: str, settings: str = "", check: bool = False) -> tuple[int, Json]:
        """The exit status, and the gate's answer or else the session."""
        variables = {"TRACEDOCK_URL": self.server.url, "TRACEDOCK_SPOOL": self.folder, "SEED": str(next(self.seeds))}
        variables |= dict(setting.split("=") for setting in settings.split())
        flags = ["--json", "--name", program.name, "--label", f"branch={branch}"]
        flags += ["--baseline", '{branch="main"}'] if check else []
        command = [self.binary, "run", *flags, *program.command]
        result = subprocess.run(command, env=os.environ | variables, cwd=self.folder, check=False, capture_output=True)
        if result.returncode not in ((0, 1, 2) if check else (0,)):
            raise RuntimeError(f"{command}: {result.stderr.decode()}")
        return result.returncode, json.loads(result.stdout.splitlines()[-1])


@contextmanager
def team_on_a_loaded_machine(options: Options) -> Iterator[Team]:
    with database() as url, Server(options, url) as server, tempfile.TemporaryDirectory() as folder, loaded_machine():
        yield Team(options, server, folder)


def judge(options: Options, program: Program) -> list[Row]:
    """Every flag has its default. As in CI, each unchanged run joins the baseline once it has been checked."""
    runs = options.scaled(20)
    causes: dict[str, list[str]] = {change: [] for change in program.changes}
    alarms = []
    with team_on_a_loaded_machine(options) as team:
        for _ in range(BASELINES):
            team.run(program, "main")
        for _ in range(runs):
            for change in program.changes:
                status, gate = team.run(program, "topic", change, check=True)
                if status == 1:
                    causes[change].append(gate["cause"]["name"])
            status, gate = team.run(program, "main", check=True)
            if status != 0:
                alarms.append(gate["cause"]["name"] if status == 1 else gate["reason"])

    rows = []
    for change, named in causes.items():
        seen = f"{len(named)} of {runs}; {named.count(program.changes[change])} with the right cause"
        rows.append(Row(f"{program.name}: the gate catches {change}", seen, "19 of 20", 20 * len(named) >= 19 * runs))
    seen = f"{len(alarms)} in {runs} {alarms or ''}"
    return [*rows, Row(f"{program.name}: false alarms", seen.strip(), "1 in 20", 20 * len(alarms) <= runs)]


def game() -> Program:
    changes = {
        "NEW_ZONE=8000": "telemetry",
        "SLEEP_US=18000": "Frame",
        "HITCH_EVERY=10": "ai",
        "STRAY_DRAWS=400": "draw",
        "PHYSICS=375": "physics",
    }
    return Program("game", ["--", tracy_program("game.cpp")], changes)


def request_loop() -> Program:
    changes = {
        "AUDIT=100000": "audit",
        "WAIT_US=500": "request",
        "COMPACT_EVERY=10": "store",
        "LOOKUPS=60": "lookup",
        "QUERY=125": "query",
        "LEAK_EVERY=20": "memory.default",
    }
    return Program("server", ["--", tracy_program("server.cpp", PROGRAMS)], changes)


def particles() -> Program:
    changes = {
        "BLUR=20": "blur",
        "WAIT_US=18000": "Frame",
        "SAVE_EVERY=10": "autosave",
        "BATCH=10": "splat",
        "SUBSTEPS=10": "integrate",
    }
    return Program("particles", ["--", tracy_program("particles.cpp", PROGRAMS)], changes)


def run(options: Options) -> list[Row]:
    return [row for program in (game(), request_loop(), particles()) for row in judge(options, program)]


def run_perf(options: Options) -> list[Row]:
    """perf samples the time on a processor, which load changes little."""
    subprocess.run([ROOT / "scripts/tool", "apt", "linux-perf"], check=True)
    with tempfile.TemporaryDirectory() as folder:
        binary = f"{folder}/index"
        source = ROOT / PROGRAMS / "index.cpp"
        subprocess.run(["g++", "-O2", "-fno-omit-frame-pointer", "-o", binary, source], check=True)
        record = f"perf record --no-buildid-cache -e cpu-clock -F 2000 -g -o perf.data {binary}"
        script = f"{record} && perf script -i perf.data > profile.txt"
        return judge(options, Program("index", [*COLLECT, "sh", "-c", script], {"HASH=125": "Hash"}))


def report(rounds: int) -> Program:
    """py-spy samples by the clock, so it also counts the time that the program waits for a processor."""
    tools = subprocess.run([ROOT / "scripts/tool", "python", "py-spy"], check=True, stdout=subprocess.PIPE, text=True)
    py_spy = [f"{tools.stdout.strip()}/bin/py-spy", "record", "--format", "raw", "--output", "profile.txt"]
    command = [*COLLECT, *py_spy, "--", sys.executable, str(ROOT / PROGRAMS / "report.py"), str(rounds)]
    return Program(f"report of {rounds} rounds", command, {"TOKENIZE=125": "tokenize"})


def run_py_spy(options: Options) -> list[Row]:
    """A short and a long run, because the waits even out only with time."""
    return [row for rounds in (150, 450) for row in judge(options, report(rounds))]


def run_shifts(options: Options) -> list[Row]:
    """The series are of short runs of the game, so that each point is noisy."""
    program = game()
    flat_series = options.scaled(20)
    step_series = options.scaled(5)
    with team_on_a_loaded_machine(options) as team:

        def shifts(branch: str, step_at: int) -> list[int]:
            settings = (f"FRAMES=20 PHYSICS={300 if run < step_at else 330}" for run in range(SERIES_RUNS))
            ids = [team.run(program, branch, setting)[1]["id"] for setting in settings]
            trend = team.server.get(f"trend?name=physics&selector=branch=%22{branch}%22")
            return [ids.index(shift["session"]) for shift in trend["shifts"]]

        steps = [15 + 7 * series % 30 for series in range(step_series)]
        found = [(step_at, shifts(f"step-{series}", step_at)) for series, step_at in enumerate(steps)]
        quiet = sum(not shifts(f"flat-{series}", SERIES_RUNS) for series in range(flat_series))
    placed = sum(any(abs(place - step_at) <= 1 for place in places) for step_at, places in found)
    # The machine's own speed drifts, which is a true shift in any series.
    seen = f"{placed} of {step_series}; {sum(len(places) > 1 for _, places in found)} with a further shift"
    return [
        Row("A step of 10% in 60 runs is placed within one run", seen, "all", placed == step_series),
        Row(
            "A flat series of 60 runs has no shift",
            f"{quiet} of {flat_series}",
            "19 of 20",
            20 * quiet >= 19 * flat_series,
        ),
    ]
