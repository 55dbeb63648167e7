"""What the benchmarks share: the data folder, and the report."""

import argparse
import os
import platform
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from pathlib import Path

import pandas as pd


def parser(description: str | None) -> argparse.ArgumentParser:
    """A command line that takes the data folder."""
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("data", type=Path, help="a folder that holds tabular/ and text/")
    return arguments


def find_set(folder: Path, name: str) -> Path:
    """A data set's CSV file, gzipped or not."""
    for path in (folder / f"{name}.csv", folder / f"{name}.csv.gz"):
        if path.exists():
            return path
    raise SystemExit(f"{folder} holds neither {name}.csv nor {name}.csv.gz.")


def read_set(folder: Path, name: str) -> pd.DataFrame:
    """A data set's table."""
    return pd.read_csv(find_set(folder, name))


def report(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print the machine, then a Markdown table, a row at a time."""
    packages = ", ".join(
        f"{name} {version(name)}" for name in ("scikit-learn", "numba", "z3-solver")
    )
    machine = f"{platform.machine()}, {os.cpu_count()} cores"
    print(f"{machine}, Python {platform.python_version()}, {packages}\n")
    print(f"| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
