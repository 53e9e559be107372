"""Finding sessions among many, and a trend over some of them."""

import http.client
import json
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

from common import Json, Options, Row, Server, database
from streams import batch

SENDERS = 32
SELECTORS = [
    '{branch="main"}',
    '{branch="main",host=~"ci-1.*"}',
    '{branch=~"topic-49[0-2]"}',
    '{branch="main",host="ci-1"}',
]


def add_sessions(port: int, numbers: range) -> None:
    """One session in a hundred has spans, and is in the trend. The others only have to be searched past."""
    connection, spans = http.client.HTTPConnection("127.0.0.1", port), batch(0)

    def send(method: str, path: str, body: bytes) -> Json:
        connection.request(method, f"/api/v1/{path}", body)
        reply = connection.getresponse()
        if reply.status >= 300:
            raise RuntimeError(f"{method} {path}: {reply.status} {reply.read()!r}")
        return json.loads(reply.read())

    for number in numbers:
        labels = {"branch": "main" if number % 2 == 0 else f"topic-{number % 499}", "host": f"ci-{number % 40}"}
        session = send("POST", "sessions", json.dumps({"name": f"service-{number % 100}", "labels": labels}).encode())
        if number % 100 == 0:
            send("PUT", f"sessions/{session['id']}/batches/0", spans)
        send("POST", f"sessions/{session['id']}/finish", b"{}")
    connection.close()


def run(options: Options) -> list[Row]:
    sessions = options.scaled(100_000)
    with database() as url, Server(options, url) as server:
        with ThreadPoolExecutor(SENDERS) as pool:
            list(pool.map(lambda first: add_sessions(server.port, range(first, sessions, SENDERS)), range(SENDERS)))
        list_ms = max(server.time_ms(f"sessions?selector={quote(selector)}") for selector in SELECTORS)
        trend = "trend?name=step_7&stat=p50&selector=" + quote('{service_name="service-0"}')
        points, trend_ms = len(server.get(trend)["items"]), server.time_ms(trend)
    listing = f"List by selector among {sessions:,} sessions, the slowest of four"
    return [
        Row(listing, f"{list_ms:.1f} ms", "20 ms", list_ms < 20),
        Row(f"A trend over {points:,} of them", f"{trend_ms:.0f} ms", "100 ms", trend_ms < 100),
    ]
