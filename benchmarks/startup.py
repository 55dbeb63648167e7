"""How long a new install takes to answer, against a plain script that loads the model and predicts.

It installs this checkout with pip into a new environment, since other packages slow that script.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import venv
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from common import parser, read_set, report

ROOT = Path(__file__).resolve().parents[1]
FIT = """
import pandas, skops.io
from sklearn.ensemble import RandomForestClassifier
X = pandas.read_csv("labelled.csv")
y = X.pop("label")
skops.io.dump(RandomForestClassifier(100, max_depth=6, random_state=0).fit(X, y), "model.skops")
X.to_csv("train.csv", index=False)
X[:1].to_csv("row.csv", index=False)
"""
LOAD = """
import pandas, skops.io
model = skops.io.load("model.skops", trusted=["sklearn.tree._tree.Tree"])
row = pandas.read_csv("row.csv")
"""
PLAIN = ["python", "-c", LOAD + "print(model.predict(row))"]
IN_PYTHON = [
    "python",
    "-c",
    LOAD + "import whycert; print(whycert.TreeExplainer(model).reason(row))",
]
REASON = ["whycert", "reasons", "model.skops", "row.csv"]
ADVISED = [*REASON, "--data", "train.csv", "--immutable", "age,sex"]
LATER = {
    "Later commands: a reason": REASON,
    "Later commands: a reason and advice": ADVISED,
    "The plain script, with a reason in place of `predict`": IN_PYTHON,
    "`whycert --help`": ["whycert", "--help"],
}


@dataclass(frozen=True)
class Start:
    """The CPU time of a whole process, and its ratio to that of the plain script."""

    program: str
    seconds: float
    ratio: float


def measure_starts(data: Path, environment: Path | None = None, runs: int = 5) -> list[Start]:
    """Time each program on heart, with 100 trees of depth 6. This takes some minutes.

    An `environment` that is given must hold whycert from a wheel, and is not changed.
    """
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        programs = (environment or folder / "env").resolve() / "bin"

        def run(command: list[str], *, may_compile: bool = False, **settings: str) -> float:
            return _seconds(
                [str(programs / command[0]), *command[1:]], folder, may_compile, settings
            )

        times = {}
        if environment is None:
            venv.create(folder / "env", with_pip=True, symlinks=True)
            times["`pip install .`, with its dependencies"] = run(["pip", "install", str(ROOT)])
        read_set(data / "tabular", "heart").to_csv(folder / "labelled.csv", index=False)
        run(["python", "-c", FIT])
        first = run(ADVISED)
        # The programs take turns, so that they share any change in the machine's load.
        rounds = [[run(command) for command in (PLAIN, *LATER.values())] for _ in range(runs)]
        plain, *later = map(median, zip(*rounds, strict=True))

        (package,) = programs.parent.glob("lib/*/site-packages/whycert")
        shutil.copytree(package, folder / "bare/whycert", ignore=shutil.ignore_patterns("compiled"))
        bare = run(ADVISED, may_compile=True, PYTHONPATH=str(folder / "bare"))
    times = {
        "The plain script: load the skops file and `predict`": plain,
        "First command from a wheel: a reason and advice": first,
        **dict(zip(LATER, later, strict=True)),
        "First command with no compiled code: a reason and advice": bare,
        **times,
    }
    return [Start(program, seconds, seconds / plain) for program, seconds in times.items()]


def _seconds(
    command: list[str], folder: Path, may_compile: bool, settings: dict[str, str]
) -> float:
    kept = {
        name: text for name, text in os.environ.items() if not name.startswith(("NUMBA", "PYTHON"))
    }
    own = {
        "NUMBA_CACHE_DIR": str(folder / "cache"),
        "OMP_NUM_THREADS": "1",
        "OPENBLAS_NUM_THREADS": "1",
    }
    before = os.times()
    done = subprocess.run(
        command, cwd=folder, env=kept | own | settings, capture_output=True, text=True
    )
    after = os.times()
    if done.returncode or ("whycert: compiling" in done.stderr) != may_compile:
        sys.exit(f"{command} failed, or was wrong about compiling:\n{done.stderr}")
    return (
        after.children_user + after.children_system - before.children_user - before.children_system
    )


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--environment", type=Path, help="one that has whycert from a wheel")
    given = arguments.parse_args()
    starts = measure_starts(given.data, given.environment)
    report(
        ["Program", "CPU seconds", "Ratio"],
        ([start.program, f"{start.seconds:.1f}", f"{start.ratio:.2f}"] for start in starts),
    )
