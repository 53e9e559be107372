#!/usr/bin/env python3
"""Streams a program's own timings to the server that TRACEDOCK_URL names, with the standard library alone."""

import json
import os
import random
import time
import urllib.error
import urllib.request
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPException

URL = os.environ.get("TRACEDOCK_URL", "http://127.0.0.1:8470").rstrip("/")
TOKEN = os.environ.get("TRACEDOCK_TOKEN")
ATTEMPTS = 8


def send(method: str, path: str, body: dict[str, object]) -> None:
    """Every request here is harmless to repeat, so a failure that may pass is simply tried again."""
    request = urllib.request.Request(f"{URL}/api/v1/{path}", json.dumps(body).encode(), method=method)
    request.add_header("Content-Type", "application/json")
    if TOKEN:
        request.add_header("Authorization", f"Bearer {TOKEN}")
    for attempt in range(ATTEMPTS):
        pause = 0.1 * 2**attempt
        try:
            with urllib.request.urlopen(request, timeout=60):
                return
        except urllib.error.HTTPError as error:
            if error.code != 429 and error.code < 500:
                raise SystemExit(f"{method} {path}: {error.read().decode()}") from error
            asked = error.headers.get("Retry-After", "")
            pause = max(pause, int(asked) if asked.isdigit() else 0)
        except (OSError, HTTPException):
            pass
        time.sleep(pause)
    raise SystemExit(f"{URL} failed {ATTEMPTS} times; is the server running?")


class Stream:
    """A live session. Choosing its id here is what makes creating it safe to repeat."""

    def __init__(self, name: str, labels: dict[str, str]) -> None:
        self.id = str(uuid.uuid4())
        self.batches = 0
        self.spans: list[dict[str, object]] = []
        send("POST", "sessions", {"id": self.id, "name": name, "labels": labels})
        self.origin_ns = time.perf_counter_ns()

    @contextmanager
    def span(self, name: str) -> Iterator[None]:
        start_ns = time.perf_counter_ns()
        try:
            yield
        finally:
            times = {"start_ns": start_ns - self.origin_ns, "duration_ns": time.perf_counter_ns() - start_ns}
            self.spans.append({"name": name, "track": "main", **times})

    def flush(self) -> None:
        send("PUT", f"sessions/{self.id}/batches/{self.batches}", {"spans": self.spans})
        self.batches += 1
        self.spans = []

    def finish(self) -> None:
        self.flush()
        send("POST", f"sessions/{self.id}/finish", {"batches": self.batches})


def main() -> None:
    stream = Stream("sorting", {"example": "python"})
    for size in range(10_000, 110_000, 10_000):
        with stream.span("round"):
            numbers = [random.random() for _ in range(size)]
            with stream.span("sort"):
                numbers.sort()
        stream.flush()
    stream.finish()
    print(f"{URL}/sessions/{stream.id}")


if __name__ == "__main__":
    main()
