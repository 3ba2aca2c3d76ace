"""Read a large CSV file as a run does, beside `pandas.read_csv`. The target is at most 1.5 times its time."""

import argparse
import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import header, python, row

# Each process times the reading alone, without its imports.
PANDAS = """
import sys, time, pandas
start = time.perf_counter()
pandas.read_csv(sys.argv[1] + "/train.csv")
print(time.perf_counter() - start)
"""
DRIVER = """
import pathlib, pickle, sys, time, pydantic
from oodsweep.generators.representations import Representation
folder = pathlib.Path(sys.argv[1])
start = time.perf_counter()
found = Representation.read({"train": "train.csv", "known": "test.csv", "unknown_labels": [9]}, "[data]", folder)
print(time.perf_counter() - start)
(folder / "sent").write_bytes(pickle.dumps(found))
"""
WORKER = """
import pathlib, pickle, sys, time
found = pickle.loads(pathlib.Path(sys.argv[1], "sent").read_bytes())
start = time.perf_counter()
found.split(None, 0)
print(time.perf_counter() - start)
"""
DRAWS = {
    "floats": lambda rng, count: rng.standard_normal((count, 512), np.float32),
    "pixels": lambda rng, count: rng.integers(256, size=(count, 784)),
}


def write_tables(folder, kind, size):
    """Write a test file, and a training file of `size` bytes. Its rows repeat, as writing them is slow."""
    rng = np.random.default_rng(0)

    def table():
        return pd.DataFrame(DRAWS[kind](rng, 1000)).add_prefix("f").assign(label=np.arange(1000) % 10)

    table().to_csv(folder / "test.csv", index=False)
    names, _, lines = table().to_csv(index=False).partition("\n")
    with (folder / "train.csv").open("w") as file:
        print(names, file=file)
        for _ in range(max(1, round(size / len(lines)))):
            file.write(lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=float, default=1000)
    parser.add_argument("--kind", choices=DRAWS, default="floats")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TMPDIR"] = folder  # so that the first reading finds no copy, and leaves none
        write_tables(Path(folder), options.kind, options.megabytes * 1e6)
        usages = {"`pandas.read_csv`": python("-c", PANDAS, folder)}
        usages["oodsweep, first time (`plan`)"] = python("-c", DRIVER, folder)
        usages["oodsweep, again (`run`)"] = python("-c", DRIVER, folder)
        with ThreadPoolExecutor() as pool:
            workers = list(pool.map(lambda _: python("-c", WORKER, folder), range(2)))
        usages["the slower of two workers"] = max(workers, key=lambda usage: float(usage.output))
    baseline = float(usages["`pandas.read_csv`"].output)
    header(f"{options.megabytes:g} MB of {options.kind}", "seconds", "of pandas' time", "peak memory")
    for name, usage in usages.items():
        seconds = float(usage.output)
        row(name, f"{seconds:.2f}", f"{seconds / baseline:.2f}", f"{usage.peak_bytes / 1e9:.2f} GB")


if __name__ == "__main__":
    sys.exit(main())
