"""The command line on bank_loan and heart: several jobs, and longer tables."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import pandas as pd
import skops.io
from common import parser, read_set, report
from sklearn.ensemble import RandomForestClassifier

COMMAND = Path(sys.executable).with_name("whycert")


def fit(data: Path, name: str) -> tuple[RandomForestClassifier, pd.DataFrame]:
    """A forest of 100 trees of depth 6, and its rows."""
    X = read_set(data / "tabular", name)
    y = X.pop("label")
    return RandomForestClassifier(100, max_depth=6, random_state=0).fit(X, y), X


def run(folder: Path, *words: str) -> tuple[float, float]:
    """The seconds that `whycert reasons` takes from start to exit, and its peak megabytes."""
    start = time.perf_counter()
    command = [COMMAND, "reasons", "model.skops", *words, "--data", "5000.csv"]
    process = subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"This failed: {command}")
    return time.perf_counter() - start, usage.ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    ) / 1e6


def jobs(folder: Path, repeats: int) -> Iterator[list[str]]:
    """One job and two in turn, which must write the same file."""
    for title, options in (("Reasons", []), ("Rules (`--widen`)", ["--widen"])):
        rounds = [
            [run(folder, "5000.csv", *options, "--jobs", n, "--out", f"{n}.jsonl")[0] for n in "12"]
            for _ in range(repeats)
        ]
        if (folder / "1.jsonl").read_bytes() != (folder / "2.jsonl").read_bytes():
            raise SystemExit("Two jobs wrote other results than one.")
        one, two = map(median, zip(*rounds, strict=True))
        start_up, _ = run(folder, "1.csv", *options, "--out", "out.jsonl")
        ratios = one / two, (one - start_up) / (two - start_up)
        yield [title, f"{one:.1f}", f"{two:.1f}", *(f"{ratio:.2f}" for ratio in ratios)]


def growth(folder: Path) -> Iterator[list[str]]:
    """One job on a table, and on one ten times as long."""
    sizes = {rows: run(folder, f"{rows}.csv", "--out", "out.csv") for rows in (5000, 50_000)}
    for rows, (seconds, peak) in sizes.items():
        ratios = seconds / sizes[5000][0], peak / sizes[5000][1]
        yield [f"{rows:,}", f"{seconds:.1f}", f"{ratios[0]:.1f}", f"{peak:.0f}", f"{ratios[1]:.2f}"]


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--table", choices=["jobs", "growth"], default="jobs")
    arguments.add_argument("--repeats", type=int, default=3, help="runs of each number of jobs")
    given = arguments.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, (model, X) = Path(scratch), fit(given.data, "bank_loan")
        skops.io.dump(model, folder / "model.skops")
        X[:1].to_csv(folder / "1.csv", index=False)
        X.to_csv(folder / "5000.csv", index=False)
        pd.concat([X] * 10).to_csv(folder / "50000.csv", index=False)
        run(folder, "1.csv", "--widen", "--out", "out.csv")  # compiles the kernels
        if given.table == "jobs":
            header = ["Work", "One job, s", "Two jobs, s", "Ratio", "Ratio without start-up"]
            report(header, jobs(folder, given.repeats))
        else:
            report(["Rows", "Seconds", "Ratio", "Peak MB", "Ratio"], growth(folder))
