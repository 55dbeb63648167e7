"""whycert and its peers, on the same models and rows.

Each peer is installed in a virtual environment of its own, and each run has its own process and
one thread. It writes results.json as it goes, and then results.md, details.md and results.png.
"""

import argparse
import signal
import time
from pathlib import Path

from common import parser
from peers.cases import MODELS, SETS, fitted
from peers.environments import python_for
from peers.measuring import Job, Limits
from peers.page import details, page
from peers.plot import draw
from peers.records import Results, Run, this_machine
from peers.schedule import planned, run_all
from peers.tools import TOOLS
from threadpoolctl import threadpool_limits


def positive(text: str) -> float:
    """A number above zero."""
    if not 0 < float(text) < float("inf"):
        raise ValueError(text)
    return float(text)


def count(text: str) -> int:
    """A whole number above zero."""
    return int(positive(str(int(text))))


def options() -> argparse.Namespace:
    """The command line."""
    arguments = parser(__doc__)
    add = arguments.add_argument
    add("--work", type=Path, default=Path("build/peers"), help="for environments and models")
    add("--out", type=Path, help="for the results and logs; default: the --work folder")
    add("--sets", nargs="+", choices=SETS, default=SETS)
    add("--models", nargs="+", choices=MODELS, default=list(MODELS))
    add("--tools", nargs="+", choices=TOOLS, default=list(TOOLS))
    add("--rows", type=count, default=20, help="test rows for each case")
    add("--no-large", action="store_true", help="leave out 1,000 trees and 10,000 rows")
    add("--limit", type=positive, default=10.0, help="seconds for a row")
    add("--setup-limit", type=positive, default=60.0, help="seconds for set-up, and for warm-up")
    add("--minutes", type=positive, default=14.0, help="for the peers; slow ones get fewer rows")
    add("--jobs", type=count, default=1, help="runs at a time; at most one for each core")
    mode = arguments.add_mutually_exclusive_group().add_argument
    mode("--update", action="store_true", help="keep the saved runs that are not made again")
    mode("--prepare", action="store_true", help="only install the peers and fit the models")
    mode("--render", action="store_true", help="only write the tables and plot of saved results")
    given = arguments.parse_args()
    given.work = given.work.resolve()
    given.out = given.out or given.work
    return given


def jobs(given: argparse.Namespace) -> list[Job]:
    """The chosen runs, with their models fitted and their peers installed."""
    return [
        Job(
            run,
            fitted(run.case, given.data, given.work / "models"),
            python_for(TOOLS[run.tool].package, given.work / "environments"),
            given.out / "logs" / f"{run.tool}, {run.case}, {run.drawn_rows or given.rows} rows.txt",
        )
        for run in planned(given.sets, given.models, given.tools, not given.no_large)
    ]


def saved(path: Path) -> Results:
    """The results of an earlier command."""
    if not path.exists():
        raise SystemExit(f"There is no {path}. Run the benchmark first, or give its --out folder.")
    return Results.load(path)


def measured(given: argparse.Namespace, path: Path) -> Results:
    """Make the runs, and save the results after each."""
    results = Results(this_machine(), given.limit)
    if given.update:
        earlier = saved(path)
        if (earlier.machine, earlier.limit) != (results.machine, results.limit):
            raise SystemExit(f"{path} is for another machine, other versions or another --limit.")
        results.runs, results.sittings = earlier.runs, earlier.sittings + 1

    def keep(run: Run) -> None:
        results.add(run)
        results.save(path)

    limits, chosen = Limits(given.rows, given.limit, given.setup_limit), jobs(given)
    start = time.monotonic()
    with threadpool_limits(1):
        run_all(chosen, limits, given.jobs, 60 * given.minutes, keep)
    print(f"The runs took {(time.monotonic() - start) / 60:.1f} minutes.\n")
    return results


def main() -> None:
    """Prepare, measure and render, or one of them."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the workers are ended too
    given = options()
    if given.prepare:
        jobs(given)
        return
    path = given.out / "results.json"
    results = saved(path) if given.render else measured(given, path)
    path.with_suffix(".md").write_text(report := page(results))
    path.with_name("details.md").write_text(details(results))
    draw(results, path.with_suffix(".png"))
    print(report, end="")


if __name__ == "__main__":
    main()
