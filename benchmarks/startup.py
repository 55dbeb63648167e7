"""How long a new process takes to give its first reason, from its start to its exit."""

import os
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import skops.io
from common import parser, read_set, report
from sklearn.ensemble import RandomForestClassifier

RUNS = 9
LOAD = "import pickle; model, row = pickle.load(open('model.pickle', 'rb')); "
PROGRAMS = {
    "Load the model and `predict`, without whycert": [
        sys.executable, "-c", LOAD + "model.predict(row)",
    ],
    "Load the model and get a reason": [
        sys.executable, "-c", LOAD + "import whycert; whycert.TreeExplainer(model).reason(row)",
    ],
    "`whycert reasons` on one row": [
        str(Path(sys.executable).with_name("whycert")), "reasons", "model.skops", "row.csv",
    ],
}  # fmt: skip


def seconds(command: list[str], folder: Path) -> float:
    """The wall time of a command that keeps its compiled kernels in the folder."""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder)}
    start = time.perf_counter()
    subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
    return time.perf_counter() - start


def lines(data: Path, folder: Path) -> Iterator[list[str]]:
    """Time the programs in turn, so that they share any change in the machine's load."""
    X = read_set(data / "tabular", "heart")
    y = X.pop("label")
    model = RandomForestClassifier(100, max_depth=6, random_state=0).fit(X, y)
    (folder / "model.pickle").write_bytes(pickle.dumps((model, X[:1])))
    skops.io.dump(model, folder / "model.skops")
    X[:1].to_csv(folder / "row.csv", index=False)

    first = seconds(PROGRAMS["Load the model and get a reason"], folder)
    rounds = [[seconds(command, folder) for command in PROGRAMS.values()] for _ in range(RUNS)]
    medians = [median(times) for times in zip(*rounds, strict=True)]
    for name, took in [*zip(PROGRAMS, medians, strict=True), ("The first run, compiling", first)]:
        yield [name, f"{took:.1f}", f"{took / medians[0]:.1f}"]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        report(
            ["Program", "Seconds", "Ratio"], lines(parser(__doc__).parse_args().data, Path(scratch))
        )
