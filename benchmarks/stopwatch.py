"""How every benchmark here takes a time, and prints a table."""

import itertools
import statistics
import time

BATCHES = 5


def once(action, wait):
    """The seconds from an idle device until `action` has ended on it."""
    wait()
    start = time.perf_counter()
    action()
    wait()
    return time.perf_counter() - start


def per_call(action, wait, calls):
    """The median seconds a call over several batches, after one that warms up."""

    def batch():
        for _ in range(calls):
            action()

    batch()
    return statistics.median(once(batch, wait) for _ in range(BATCHES)) / calls


def duration(seconds):
    unit, scale = ("µs", 1e6) if seconds < 1e-4 else ("ms", 1e3) if seconds < 1 else ("s", 1)
    return f"{seconds * scale:.3g} {unit}"


def print_table(header, rows):
    for row in itertools.chain([header, ["---"] + ["---:"] * (len(header) - 1)], rows):
        print("|", " | ".join(map(str, row)), "|", flush=True)
    print(flush=True)
