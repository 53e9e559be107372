"""The requests that ask for the most memory, all at once, against default settings and 4 GB of address space."""

import gzip
import json
import re
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from common import Json, Options, Row, Server, database
from streams import SPANS, batch, field, varint

ADDRESS_SPACE = 4 * 10**9
MAX_PEAK_MIB = 2048
NAMES_PER_BATCH = 100_000
LONG_NAME = b"x" * 60_000
T = TypeVar("T")


def require(condition: bool, what: object) -> None:
    if not condition:
        raise RuntimeError(str(what)[:1000])


def require_refusal(reply: tuple[int, bytes], flag: str) -> None:
    status, body = reply
    require(status == 413 and flag.encode() in body, reply)


def at_once(threads: int, work: Callable[[], T]) -> list[T]:
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(lambda _: work(), range(threads)))


def create(server: Server) -> str:
    return f"sessions/{server.post('sessions', {})['id']}"


def retried(server: Server, method: str, path: str, body: bytes) -> tuple[int, bytes]:
    """Sends it again after each 429, as the streaming protocol asks."""
    while (reply := server.exchange(method, path, body))[0] == 429:
        time.sleep(1)
    return reply


def finish(server: Server, session: str, batches: int) -> Json:
    status, body = retried(server, "POST", f"{session}/finish", json.dumps({"batches": batches}).encode())
    require(status == 200, body)
    return json.loads(body)


def record_many_names(server: Server, names: int) -> str:
    """One span of each name, which lasts as many nanoseconds as the name's number."""
    session = create(server)
    starts = range(0, names, NAMES_PER_BATCH)
    for number, first in enumerate(starts):
        spans = [
            {"name": f"engine::system_{index}::update", "start_ns": index * names, "duration_ns": index}
            for index in range(first, min(first + NAMES_PER_BATCH, names))
        ]
        reply = retried(server, "PUT", f"{session}/batches/{number}", json.dumps({"spans": spans}).encode())
        require(reply[0] == 201, reply)
    require(finish(server, session, len(starts))["counts"]["spans"] == names, "spans are lost")
    return session


def ask_for_statistics(server: Server, session: str, names: int) -> float:
    """Gives how long the last of 16 requests took."""
    started = time.monotonic()
    for answer in at_once(16, lambda: server.get(f"{session}/stats")):
        require(answer["items"][0]["total_ns"] == names - 1, answer)
    return time.monotonic() - started


def page_through_long_stacks(server: Server) -> None:
    """A tiny batch of 100 messages, each with a stack of 1,000 frames of one 64 KB name, lists as 6.4 GB."""
    session = create(server)
    messages = (field(9, field(3, b"%d" % number) + field(7, bytes(1000))) for number in range(100))
    server.send("PUT", f"{session}/batches/0", gzip.compress(field(3, field(2, b"x" * 64_000)) + b"".join(messages)))
    texts: list[bytes] = []
    query = ""
    while True:
        page = server.send("GET", f"{session}/messages{query}")
        texts += re.findall(rb'"text":"(\d+)"', page)
        cursor = json.loads(page[page.rindex(b":") + 1 : -1])
        if cursor is None:
            break
        query = f"?cursor={cursor}"
    require(texts == [b"%d" % number for number in range(100)], texts)


def send_long_names(server: Server) -> None:
    """Offers 32,000 names of 60 KB, first as batches and then as a file, and lists what was kept."""
    session = create(server)
    for number in range(64):
        ids = range(number * 500, (number + 1) * 500)
        sites = (field(3, b"\x08" + varint(site) + field(2, b"%d" % site + LONG_NAME)) for site in ids)
        spans = (field(7, b"\x10" + varint(site)) for site in ids)
        reply = retried(server, "PUT", f"{session}/batches/{number}", b"".join([*sites, *spans]))
        if reply[0] != 201:
            break
    require_refusal(reply, "--max-session-names")
    require(finish(server, session, number)["counts"]["spans"] == number * 500, "acknowledged spans are lost")
    require(server.get(f"{session}/stats?limit=10000")["next_cursor"] is not None, "the page has no cursor")

    # Members of a gzip file are read one after another, so the long part is compressed only once.
    rest = gzip.compress(LONG_NAME + b" 1\n")
    file = b"".join(gzip.compress(b"%d" % number) + rest for number in range(32_000))
    status, body = retried(server, "POST", "uploads?format=folded", file)
    require(status == 201 and b"--max-session-names" in body, body)
    upload = json.loads(body)
    require(server.get(f"sessions/{upload['id']}/top")["total"] == upload["counts"]["samples"], upload)


def send_deep_stack(server: Server) -> None:
    """One stack of 30 million frames."""
    body = field(10, field(3, bytes(30_000_000)))
    require_refusal(retried(server, "PUT", f"{create(server)}/batches/0", body), "--max-depth")


def upload_huge_lines(server: Server) -> None:
    """Eight uploads at once of a 63 MiB line: first of a valid stack, then of too many frames, then of one name."""
    size = 63 << 20

    def upload_eight(stack: bytes) -> list[tuple[int, bytes]]:
        line = stack + b" 1\n"
        return at_once(8, lambda: retried(server, "POST", "uploads?format=folded", line))

    for status, body in upload_eight((b"f" * 1023 + b";") * (size // 1024)):
        require(status == 201 and json.loads(body)["state"] == "complete", body)
    for stack, flag in [(b"f;" * (size // 2), "--max-depth"), (b"f" * size, "--max-name-length")]:
        for reply in upload_eight(stack):
            require_refusal(reply, flag)


def stream_beside(server: Server, done: threading.Event) -> tuple[int, float, float]:
    """Sends ten batches a second and asks for statistics after each. Gives its spans and its two slowest answers."""
    session = create(server)
    batches = 0
    slowest_batch_s = 0.0
    slowest_query_s = 0.0
    while not done.wait(0.1):
        body = batch(batches)
        started = time.monotonic()
        server.send("PUT", f"{session}/batches/{batches}", body)
        acknowledged = time.monotonic()
        batches += 1
        counted = sum(item["count"] for item in server.get(f"{session}/stats?limit=1000")["items"])
        require(counted == batches * SPANS, f"{counted} spans after {batches} batches")
        slowest_batch_s = max(slowest_batch_s, acknowledged - started)
        slowest_query_s = max(slowest_query_s, time.monotonic() - acknowledged)
    ended = finish(server, session, batches)
    require((ended["state"], ended["counts"]["spans"]) == ("complete", batches * SPANS), ended)
    return batches * SPANS, slowest_batch_s, slowest_query_s


def run(options: Options) -> list[Row]:
    names = options.scaled(1_000_000)
    statistics_done = threading.Event()
    all_done = threading.Event()
    with database() as url, Server(options, url, address_space=ADDRESS_SPACE) as server, ThreadPoolExecutor(6) as pool:

        def repeat(case: Callable[[Server], None]) -> None:
            """A case goes on for as long as the statistics do, so that all the cases overlap."""
            case(server)
            while not statistics_done.wait(10):
                case(server)

        stream = pool.submit(stream_beside, server, all_done)
        try:
            session = record_many_names(server, names)
            cases = [page_through_long_stacks, send_long_names, send_deep_stack, upload_huge_lines]
            running = [pool.submit(repeat, case) for case in cases]
            statistics_s = ask_for_statistics(server, session, names)
            statistics_done.set()
            for case in running:
                case.result()
        finally:
            statistics_done.set()
            all_done.set()
        spans, batch_s, query_s = stream.result()
        peak_mib = server.usage().peak_mib
        peak = f"{peak_mib:,.0f} MiB, in {server.status_mib('VmPeak'):,.0f} MiB of address space"
    beside = f"all {spans:,} spans; slowest acknowledgement {batch_s:.1f} s, slowest statistics {query_s:.1f} s"
    return [
        Row("Peak memory with all the memory cases at once", peak, f"{MAX_PEAK_MIB:,} MiB", peak_mib < MAX_PEAK_MIB),
        Row(f"16 statistics of {names:,} names among them", f"all answered in {statistics_s:.0f} s", "", None),
        Row("A stream beside them", beside, "nothing lost", True),
    ]
