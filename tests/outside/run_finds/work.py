"""Spends a third of a second, and allocates on two threads."""

import threading
import time


def spin():
    end = time.process_time() + 0.3
    while time.process_time() < end:
        sum(range(20000))


def hoard():
    return [bytearray(10000 + size) for size in range(500)]


spin()
kept = hoard()
worker = threading.Thread(target=hoard)
worker.start()
worker.join()
