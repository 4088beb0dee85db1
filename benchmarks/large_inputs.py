"""Time and peak memory on large inputs, which are generated in a temporary folder.

Usage: python benchmarks/large_inputs.py log ROWS       reads a CSV of 20 channels
       python benchmarks/large_inputs.py monitor ROWS   monitors it, from 10,000 training rows
       python benchmarks/large_inputs.py clips PAIRS    scores clips of 32 frames at 64 x 64
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow
from figures import timed
from pyarrow import csv

BLOCK = 100_000


def write_log(path: Path, rows: int) -> None:
    rng = np.random.default_rng(0)
    with path.open("wb") as file:
        for start in range(0, rows, BLOCK):
            times = np.datetime64("2024-01-01T00:00:00") + np.arange(start, min(start + BLOCK, rows))
            channels = {f"sensor{i}": rng.normal(50, 10, len(times)).round(5) for i in range(20)}
            options = csv.WriteOptions(include_header=not start)
            csv.write_csv(pyarrow.table({"time": times} | channels), file, options)


def write_clips(folder: Path, pairs: int) -> None:
    rng = np.random.default_rng(0)
    for side, speed in ("generated", 2), ("reference", 3):
        (folder / side).mkdir()
        for pair in range(pairs):
            scene = rng.integers(0, 256, (8, 8, 3), np.uint8).repeat(8, 0).repeat(8, 1)
            np.save(folder / side / f"{pair}.npy", [np.roll(scene, speed * t, 1) for t in range(32)])


def main(case: str, size: int, folder: Path) -> None:
    out = ["--out", str(folder / "out"), "--json"]
    if case == "clips":
        write_clips(folder, size)
        command = ["-m", "wmplan", "video", str(folder / "generated"), str(folder / "reference"), *out]
    else:
        write_log(log := folder / "log.csv", size)
        command = {
            "log": ["-c", "import sys; from wmplan.data.logs.log import read_log; read_log(sys.argv[1])"],
            "monitor": ["-m", "wmplan", "monitor", "--train-rows", "10000", *out],
        }[case] + [str(log)]
    timed(f"{case} {size:,}", command)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1], int(float(sys.argv[2])), Path(scratch))
