"""Saves one pyinstrument session in each form, and prints the self times that pyinstrument finds in each."""

import asyncio
import json
import time
from collections import Counter
from pathlib import Path

from pyinstrument import Profiler
from pyinstrument.renderers import HTMLRenderer, JSONRenderer
from pyinstrument.session import Session


def spin(seconds):
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        for _ in range(20000):
            pass


def descend(depth):
    return descend(depth - 1) if depth else spin(0.15)


async def main():
    with Profiler() as profiler:
        descend(140)
        await asyncio.sleep(0.1)
        spin(0.1)
    profiler.last_session.save("run.pyisession")


def self_times(root):
    times = Counter()
    frames = [root]
    while frames:
        frame = frames.pop()
        times[frame.function] += round(frame.total_self_time * 1e9)
        frames += [child for child in frame.children if not child.is_synthetic]
    return times


asyncio.run(main())
session = Session.load("run.pyisession")
found = {"session": self_times(session.root_frame())}
for form, renderer in [("json", JSONRenderer()), ("html", HTMLRenderer())]:
    Path(f"run.{form}").write_text(renderer.render(session), encoding="utf-8")
    # The page of version 5 has the tree as it was measured.
    found[form] = self_times(getattr(renderer, "preprocess", lambda root: root)(session.root_frame()))
print(json.dumps(found))
