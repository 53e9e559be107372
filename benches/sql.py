"""SQL over a large capture beside DuckDB on the same blocks, over many sessions, and beside streams."""

import asyncio
import http.client
import json
import sqlite3
import statistics
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from common import ROOT, Json, Options, Row, Server, database
from flood import capture
from streams import NAMES, batch, stream_all

RUNS = 5
SENDERS = 32
STREAM_SECONDS = 30

#: Each statement as it is for the server and for DuckDB, which has no names in the blocks.
QUESTIONS = {
    "Group by name": (
        "SELECT name, count(*), sum(duration_ns) FROM spans GROUP BY 1 ORDER BY 1",
        "SELECT name, count(*), sum(duration_ns) FROM blocks JOIN sites USING (site) GROUP BY 1 ORDER BY 1",
    ),
    "Join with sessions, p99 by name": (
        """SELECT s.labels['service_name'], name, count(*), approx_percentile_cont(duration_ns, 0.99)
           FROM spans JOIN sessions s ON s.id = session_id WHERE s.name = 'flood' GROUP BY 1, 2 ORDER BY 2""",
        """SELECT 'flood', name, count(*), approx_quantile(duration_ns, 0.99)
           FROM blocks JOIN sites USING (site) GROUP BY 1, 2 ORDER BY 2""",
    ),
    "The ten slowest": (
        "SELECT name, start_ns, duration_ns FROM spans ORDER BY duration_ns DESC, start_ns LIMIT 10",
        """SELECT name, start_ns, duration_ns FROM (FROM blocks ORDER BY duration_ns DESC, start_ns LIMIT 10)
           JOIN sites USING (site) ORDER BY duration_ns DESC, start_ns""",
    ),
}
#: The answers must be equal in so many columns. The two engines estimate a percentile in different ways.
EXACT_COLUMNS = 3

DUCKDB = """
import duckdb, json, sys, time
duckdb.sql("SET enable_progress_bar = false")
duckdb.sql("CREATE VIEW blocks AS FROM read_parquet('*.parquet', union_by_name = true)")
duckdb.sql('''CREATE TABLE sites AS
    SELECT (entry->>0)::INT AS site, arg_max(entry->1->'definition'->>'name', filename) AS name
    FROM (SELECT filename, unnest(sites) AS entry FROM read_json('*.json.zst', columns = {sites: 'JSON[]'}))
    GROUP BY 1''')
for statement in sys.stdin:
    started, cpu = time.perf_counter(), time.process_time()
    rows = duckdb.sql(statement).fetchall()
    print(json.dumps([time.perf_counter() - started, time.process_time() - cpu, rows]), flush=True)
"""


class Timed(NamedTuple):
    seconds: float
    cpu_s: float
    rows: list[list[Json]]


def ask(server: Server, statement: str) -> Timed:
    cpu_s = server.usage().cpu_s
    started = time.perf_counter()
    rows = json.loads(server.send("POST", "sql?format=rows", statement.encode()))
    return Timed(time.perf_counter() - started, server.usage().cpu_s - cpu_s, [list(row.values()) for row in rows])


def median(runs: list[Timed]) -> Timed:
    return Timed(
        statistics.median(run.seconds for run in runs), statistics.median(run.cpu_s for run in runs), runs[0].rows
    )


def ask_often(server: Server, statement: str) -> Timed:
    return median([ask(server, statement) for _ in range(RUNS)])


def start_duckdb(url: str) -> subprocess.Popen[str]:
    """Copies the database's blocks and names to files beside it, and starts a DuckDB that reads statements."""
    file = Path(url.removeprefix("sqlite://"))
    with closing(sqlite3.connect(file)) as stored:
        blocks = (
            "SELECT seq, data FROM blobs JOIN blocks USING (session, seq) WHERE kind = 'spans' AND expires_ms IS NULL"
        )
        for seq, data in stored.execute(blocks):
            file.with_name(f"{seq:06}.parquet").write_bytes(data)
        for revision, data in stored.execute("SELECT revision, data FROM catalogs"):
            # A version and a checksum come before the compressed JSON.
            file.with_name(f"{revision:06}.json.zst").write_bytes(data[5:])
    tools = subprocess.run([ROOT / "scripts/tool", "python", "duckdb"], check=True, stdout=subprocess.PIPE, text=True)
    command = [f"{tools.stdout.strip()}/bin/python", "-c", DUCKDB]
    return subprocess.Popen(command, cwd=file.parent, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def ask_duckdb(duckdb: subprocess.Popen[str], statement: str) -> Timed:
    assert duckdb.stdin is not None and duckdb.stdout is not None
    print(*statement.split(), file=duckdb.stdin, flush=True)
    return Timed(*json.loads(duckdb.stdout.readline()))


def beside_duckdb(options: Options, url: str, zones: int) -> list[Row]:
    rows = []
    with Server(options, url) as server, start_duckdb(url) as duckdb:
        for work, (statement, peer_statement) in QUESTIONS.items():
            turns = [(ask(server, statement), ask_duckdb(duckdb, peer_statement)) for _ in range(RUNS)]
            ours, peer = (median(list(runs)) for runs in zip(*turns, strict=True))
            if [row[:EXACT_COLUMNS] for row in ours.rows] != [row[:EXACT_COLUMNS] for row in peer.rows]:
                raise RuntimeError(f"{work}: the server gave {ours.rows}, and DuckDB {peer.rows}")
            ratio = ours.seconds / peer.seconds
            measured = f"{ours.seconds:.2f} s, {ours.cpu_s:.2f} CPU s: {ratio:.2f} times the peer's time"
            peer_column = f"DuckDB: {peer.seconds:.2f} s, {peer.cpu_s:.2f} CPU s"
            rows.append(Row(f"{work}, {zones:,} zones", measured, "1.5 times", ratio <= 1.5, peer_column))
        peak_mib = server.usage().peak_mib
        rows.append(Row("Peak memory for those", f"{peak_mib:.0f} MiB", "512 MiB", peak_mib < 512))
        callers = ask(server, "SELECT parent, name, count(*) FROM spans GROUP BY 1, 2")
        return [*rows, Row("Group by parent and name", f"{callers.seconds:.2f} s", "", None)]


def beside_streams(options: Options, url: str) -> Row:
    streams = options.scaled(100)
    with Server(options, url) as server, ThreadPoolExecutor(1) as pool:
        paths = [f"sessions/{session['id']}" for session in server.post_all([("sessions", {})] * streams)]
        done = threading.Event()

        def scan() -> None:
            while not done.is_set():
                ask(server, "SELECT name, track, sum(self_ns) FROM spans GROUP BY 1, 2")

        scanning = pool.submit(scan)
        try:
            waits = asyncio.run(stream_all(server.port, paths, [batch(number) for number in range(STREAM_SECONDS)]))
        finally:
            done.set()
        scanning.result()
    p99_ms = waits[len(waits) * 99 // 100] * 1000
    return Row(
        f"Acknowledgements of {streams} streams beside such scans", f"p99 {p99_ms:.0f} ms", "250 ms", p99_ms < 250
    )


def add_sessions(port: int, numbers: range) -> None:
    spans = batch(0)
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:

        def send(method: str, path: str, body: bytes) -> Json:
            connection.request(method, f"/api/v1/{path}", body)
            return json.loads(connection.getresponse().read())

        for number in numbers:
            session = send("POST", "sessions", json.dumps({"labels": {"commit": f"c{number}"}}).encode())
            send("PUT", f"sessions/{session['id']}/batches/0", spans)
            send("POST", f"sessions/{session['id']}/finish", b"{}")


def many_sessions(options: Options) -> list[Row]:
    sessions = options.scaled(10_000)
    with database() as url, Server(options, url) as server:
        with ThreadPoolExecutor(SENDERS) as pool:
            list(pool.map(lambda first: add_sessions(server.port, range(first, sessions, SENDERS)), range(SENDERS)))
        every = ask_often(server, "SELECT name, sum(count), avg(p99_ns) FROM span_stats GROUP BY 1")
        one = ask(server, "SELECT id FROM sessions WHERE labels['commit'] = 'c0'").rows[0][0]
        by_id = ask_often(server, f"SELECT * FROM span_stats WHERE session_id = '{one}'")
        by_label = ask_often(
            server,
            "SELECT name, p99_ns FROM span_stats JOIN sessions s ON s.id = session_id WHERE s.labels['commit'] = 'c0'",
        )
    if sum(row[1] for row in every.rows) != sessions * 1000 or len(by_id.rows) != len(by_label.rows):
        raise RuntimeError(f"spans are missing from {every.rows}")
    one_ms = max(by_id.seconds, by_label.seconds) * 1000
    return [
        Row(
            f"`span_stats` of {sessions:,} sessions of {NAMES} names",
            f"{every.seconds:.2f} s",
            "1 s",
            every.seconds < 1,
        ),
        Row("Of one among them, by id or by label", f"{one_ms:.0f} ms", "100 ms", one_ms < 100),
    ]


def run(options: Options) -> list[Row]:
    rows = []
    for zones, has_streams in ((options.scaled(20_000_000), False), (options.scaled(200_000_000), True)):
        with database() as url:
            with Server(options, url) as server:
                capture(server, zones)
            rows += beside_duckdb(options, url, zones)
            if has_streams:
                rows.append(beside_streams(options, url))
    return rows + many_sessions(options)
