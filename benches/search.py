"""Finding sessions among many in a hundred projects, and a trend over some of them."""

import http.client
import json
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

from common import Json, Options, Row, Server, database
from streams import batch

SENDERS = 32
PROJECTS = 100
ADMIN = "the-benchmark-s-admin"
SELECTORS = [
    "{}",
    '{branch="main"}',
    '{branch="main",host=~"ci-1.*"}',
    '{branch=~"topic-49[0-2]"}',
    '{branch="main",host="ci-1"}',
]


def bearer(token: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {token}"}


def add_sessions(port: int, numbers: range, sessions: int) -> None:
    """One session in a hundred has spans, and is in the trend. The others only have to be searched past."""
    connection, spans = http.client.HTTPConnection("127.0.0.1", port), batch(0)

    def send(method: str, path: str, body: bytes) -> Json:
        connection.request(method, f"/api/v1/{path}", body, bearer(ADMIN))
        reply = connection.getresponse()
        if reply.status >= 300:
            raise RuntimeError(f"{method} {path}: {reply.status} {reply.read()!r}")
        return json.loads(reply.read())

    for number in numbers:
        labels = {"branch": "main" if number % 2 == 0 else f"topic-{number % 499}", "host": f"ci-{number % 40}"}
        # Each project's sessions are of one age, so that a search from the newest finds those of the first project last.
        project = f"team-{number * PROJECTS // sessions}"
        new = {"name": f"service-{number % 100}", "labels": labels, "project": project}
        session = send("POST", "sessions", json.dumps(new).encode())
        if number % 100 == 0:
            send("PUT", f"sessions/{session['id']}/batches/0", spans)
        send("POST", f"sessions/{session['id']}/finish", b"{}")
    connection.close()


def token_of(server: Server, projects: int) -> str:
    """A token that reads the oldest projects, which it makes if need be."""
    names = [f"team-{number}" for number in range(projects)]
    return str(server.post("tokens", {"name": "reader", "scopes": ["read"], "projects": names})["secret"])


def measure(options: Options, kind: str) -> list[Row]:
    sessions = options.scaled(100_000)
    rows = []
    with database(kind) as url, Server(options, url, "--admin-token", ADMIN) as server:
        server.headers = bearer(ADMIN)
        readers = {
            f"{count} of {PROJECTS} projects": token_of(server, count) for count in (1, 10, PROJECTS // 2, PROJECTS)
        }
        with ThreadPoolExecutor(SENDERS) as pool:
            shares = [range(first, sessions, SENDERS) for first in range(SENDERS)]
            list(pool.map(lambda numbers: add_sessions(server.port, numbers, sessions), shares))
        for reach, token in (readers | {"every project": ADMIN}).items():
            server.headers = bearer(token)
            list_ms = max(server.time_ms(f"sessions?selector={quote(selector)}") for selector in SELECTORS)
            listing = f"{kind}: the slowest of five lists among {sessions:,} sessions, for a token of {reach}"
            rows.append(Row(listing, f"{list_ms:.1f} ms", "20 ms", list_ms < 20))
        trend = "trend?name=step_7&stat=p50&selector=" + quote('{service_name="service-0"}')
        points = len(server.get(trend)["items"])
        trend_ms = server.time_ms(trend)
    return [*rows, Row(f"{kind}: a trend over {points:,} of them", f"{trend_ms:.0f} ms", "100 ms", trend_ms < 100)]


def run(options: Options) -> list[Row]:
    return [row for kind in ("sqlite", "postgres") for row in measure(options, kind)]
