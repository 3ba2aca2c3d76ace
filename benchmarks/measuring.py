"""Time commands and functions, and print the rows of Markdown tables."""

import subprocess
import sys
import threading
import time
from contextlib import suppress
from typing import NamedTuple

import psutil


class Usage(NamedTuple):
    seconds: float
    peak_bytes: int
    """The resident memory of its largest process, sampled ten times a second."""
    output: str


def python(*arguments):
    """Run Python to its end."""
    start, peaks = time.perf_counter(), [0]
    command = [sys.executable, *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)

    def watch():
        while process.returncode is None:
            with suppress(psutil.Error):
                parent = psutil.Process(process.pid)
                peaks.extend(each.memory_info().rss for each in [parent, *parent.children(recursive=True)])
            time.sleep(0.1)

    threading.Thread(target=watch, daemon=True).start()
    output, _ = process.communicate()
    if process.returncode:
        sys.exit(output)
    return Usage(time.perf_counter() - start, max(peaks), output)


def oodsweep(*arguments):
    return python("-m", "oodsweep", *arguments)


def best_time(function, budget=1.0):
    """Return the least time of as many calls as fit in `budget` seconds. A first short one may have compiled loops."""
    times = []
    while sum(times) < budget or (len(times) == 1 and times[0] < 5):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*names):
    print()
    row(*names)
    row(*["---"] * len(names))
