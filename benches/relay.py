"""Relaying a Tracy program through `tracedock run`, with the server up, with it away, and with no spool."""

import json
import subprocess
import tempfile
import time
from pathlib import Path

from common import Options, Row, Server, database, free_port, tracy_program
from flood import check_whole

SPOOLED = 5


def relay(options: Options, url: str, spool: str, zones: int) -> tuple[int, float, bytes]:
    """The exit status, the client's own peak in MiB, and the last line of its output.

    The peak that wait4 gives would be the larger of the client's and flood's, so it is read from /proc until the exit.
    """
    command = [str(options.binary), "run", "--json", "--url", url, "--spool", spool]
    command += ["--", tracy_program("flood.cpp"), str(zones), "2"]
    peak_kib = 0
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as client:
        while client.poll() is None:
            _, found, rest = Path(f"/proc/{client.pid}/status").read_text().partition("VmHWM:")
            if found:
                peak_kib = int(rest.split()[0])
            time.sleep(0.02)
        assert client.stdout is not None
        return client.returncode, peak_kib / 1024, client.stdout.read().splitlines()[-1]


def run(options: Options) -> list[Row]:
    zones = options.scaled(20_000_000)
    with database() as url, Server(options, url) as server, tempfile.TemporaryDirectory() as spool:
        _, peak_mib, session = relay(options, server.url, spool, zones)
        check_whole(json.loads(session), zones)

        _, direct_mib, session = relay(options, server.url, "/dev/null/spool", zones)
        check_whole(json.loads(session), zones)

        status, offline_mib, _ = relay(options, f"http://127.0.0.1:{free_port()}", spool, zones)
        if status != SPOOLED:
            raise RuntimeError(f"a run with no server ended with {status}")
        per_zone = sum(file.stat().st_size for file in Path(spool).glob("*/*")) / zones
        flush = [str(options.binary), "flush", "--json", "--any-server", "--url", server.url, "--spool", spool]
        check_whole(json.loads(subprocess.run(flush, check=True, capture_output=True).stdout)["items"][0], zones)
    offline = f"{offline_mib:.0f} MiB, {per_zone:.1f} bytes a zone in the spool"
    return [
        Row(f"Relay {zones:,} zones: the client's peak memory", f"{peak_mib:.0f} MiB", "150 MiB", peak_mib < 150),
        Row("The same with the server away", offline, "150 MiB", offline_mib < 150),
        Row("The same with no spool", f"every zone, {direct_mib:.0f} MiB", "150 MiB", direct_mib < 150),
    ]
