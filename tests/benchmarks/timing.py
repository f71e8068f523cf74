"""Timing and reporting, shared by the benchmarks."""

import time
import tracemalloc
import warnings

from threadpoolctl import threadpool_limits


def seconds(function, budget=2.0):
    """The best time on one BLAS thread, over as many runs as `budget` seconds allow (at least one)."""
    times = []
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        while not times or (sum(times) < budget and len(times) < 30):
            start = time.perf_counter()
            function()
            times.append(time.perf_counter() - start)
    return min(times)


def duration(value):
    return f"{value * 1e3:.3g} ms" if value < 0.9995 else f"{value:.3g} s"


def header(*names):
    """Start a Markdown table."""
    print()
    row(*names)
    row(*["---"] * len(names))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def ratio_header():
    header("work", "scrrr", "peer", "peer's time", "ratio", "target")


def ratio_row(work, ours, peer, theirs, target):
    verdict = f"{target:g}x" + ("" if theirs / ours >= target else ", missed")
    row(work, duration(ours), peer, duration(theirs), f"{theirs / ours:.1f}x", verdict)


def limit_header():
    header("work", "time", "against", "its time", "ratio", "target: at most")


def limit_row(work, ours, other, theirs, limit):
    verdict = f"{limit:g}x" + ("" if ours / theirs <= limit else ", missed")
    row(work, duration(ours), other, duration(theirs), f"{ours / theirs:.1f}x", verdict)


def peak_bytes(function):
    """The most memory that Python and NumPy hold at once during a call, beyond what they held before."""
    tracemalloc.start()
    try:
        with warnings.catch_warnings(action="ignore"):
            function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def size(n_bytes):
    return f"{n_bytes / 2**20:.3g} MiB" if n_bytes < 999.5 * 2**20 else f"{n_bytes / 2**30:.3g} GiB"
