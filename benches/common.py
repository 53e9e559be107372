"""What the benchmarks share: a server to measure, Tracy programs, and the rows of the report."""

import http.client
import json
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

ROOT = Path(__file__).resolve().parent.parent
Json = Any
T = TypeVar("T")


@dataclass(frozen=True)
class Options:
    binary: Path
    #: Multiplies the amount of work. The targets hold for 1.
    scale: float
    tracy_capture: Path | None
    #: The folder of Perfetto's WebAssembly build.
    trace_processor: Path | None

    def scaled(self, amount: int) -> int:
        return max(1, round(amount * self.scale))


class Row(NamedTuple):
    work: str
    measured: str
    target: str
    #: None for a figure that has no target.
    met: bool | None
    peer: str = ""


class Usage(NamedTuple):
    cpu_s: float
    peak_mib: float


def finish(process: subprocess.Popen[bytes]) -> Usage:
    """Waits for a process to succeed, and gives what it used in all its life."""
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != 0:
        raise RuntimeError(f"{process.args!r} ended with {process.returncode}")
    return Usage(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def wait_for(what: str, probe: Callable[[], T | None], seconds: float = 600) -> T:
    deadline = time.monotonic() + seconds
    while (value := probe()) is None:
        if time.monotonic() > deadline:
            raise TimeoutError(what)
        time.sleep(0.1)
    return value


@cache
def tracy_program(name: str, folder: str = "tests/workloads") -> str:
    """A workload, built with optimisation against the client that tracy-capture 0.13.1 speaks to."""
    command = [ROOT / "scripts/tracy-client", Path("0.13.1"), ROOT / folder / name, Path("-O2")]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


@contextmanager
def database(kind: str = "sqlite") -> Iterator[str]:
    """The URL of an empty database with durability on."""
    if kind == "sqlite":
        # Not in /tmp, which may be memory.
        (ROOT / "target").mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(prefix="bench-", dir=ROOT / "target") as folder:
            yield f"sqlite://{folder}/bench.db"
        return
    with subprocess.Popen(
        [ROOT / "scripts/postgres"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as postgres:
        assert postgres.stdout is not None
        yield postgres.stdout.readline().strip() + "/postgres"


def disk_bytes(url: str) -> int:
    """Of a SQLite database with its log and every other file beside it."""
    return sum(file.stat().st_size for file in Path(url.removeprefix("sqlite://")).parent.iterdir())


class Server:
    """A running `tracedock serve`, for a `with` statement."""

    def __init__(self, options: Options, url: str, *flags: str, address_space: int | None = None) -> None:
        """`address_space` caps the bytes that it may map."""
        command = [str(options.binary), "serve", "--listen", "127.0.0.1:0", "--database", url, "--log", "warn", *flags]
        if address_space is not None:
            command = ["sh", "-c", f'ulimit -v {address_space // 1024} && exec "$@"', "sh", *command]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE)
        assert self.process.stdout is not None
        self.url = self.process.stdout.readline().decode().split()[-1]
        self.port = int(self.url.rsplit(":", 1)[1])
        self.headers: dict[str, str] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.terminate()
        self.process.wait()

    def usage(self) -> Usage:
        """Since it started."""
        folder = Path(f"/proc/{self.process.pid}")
        user, system = (folder / "stat").read_text().rsplit(")", 1)[1].split()[11:13]
        return Usage((int(user) + int(system)) / os.sysconf("SC_CLK_TCK"), self.status_mib("VmHWM"))

    def status_mib(self, name: str) -> float:
        """One of the sizes in /proc/PID/status."""
        return int(Path(f"/proc/{self.process.pid}/status").read_text().split(f"{name}:")[1].split()[0]) / 1024

    def exchange(self, method: str, path: str, body: bytes | Iterable[bytes] | None = None) -> tuple[int, bytes]:
        """The status and the body of the reply, whatever they are."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port)
        try:
            connection.request(method, path if path.startswith("/") else f"/api/v1/{path}", body, self.headers)
            reply = connection.getresponse()
            return reply.status, reply.read()
        finally:
            connection.close()

    def send(self, method: str, path: str, body: bytes | Iterable[bytes] | None = None) -> bytes:
        status, reply = self.exchange(method, path, body)
        if status >= 300:
            raise RuntimeError(f"{method} {path}: {status} {reply!r}")
        return reply

    def get(self, path: str) -> Json:
        return json.loads(self.send("GET", path))

    def post(self, path: str, body: Json) -> Json:
        return json.loads(self.send("POST", path, json.dumps(body).encode()))

    def post_all(self, requests: Iterable[tuple[str, Json]]) -> list[Json]:
        with ThreadPoolExecutor(64) as pool:
            return list(pool.map(lambda request: self.post(*request), requests))

    def metric(self, name: str) -> float:
        lines = self.send("GET", "/metrics").decode().splitlines()
        return next(float(line.split()[1]) for line in lines if line.startswith(f"{name} "))

    def time_ms(self, path: str, runs: int = 5) -> float:
        """The median time of a request, from connecting to its last byte."""
        times = []
        for _ in range(runs):
            started = time.perf_counter()
            self.send("GET", path)
            times.append((time.perf_counter() - started) * 1000)
        return sorted(times)[runs // 2]

    def ended(self, session: Json) -> Json:
        def probe() -> Json:
            now = self.get(f"sessions/{session['id']}")
            return None if now["state"] == "live" else now

        return wait_for("the session to end", probe)
