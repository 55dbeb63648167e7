"""Every feature, through each way of calling it, as the model, the table and the data grow."""

import gc
import io
import json
import multiprocessing
import pickle
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import chdir, redirect_stderr, redirect_stdout
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from common import parser, report
from scaling_inputs import TABLES, TEXTS, Tabular, tabular, textual
from threadpoolctl import threadpool_limits

import whycert
from whycert.cli.app import app

Times = dict[str, float]  # CPU seconds, by the way of calling
_FILES = ("model.pickle", "rows.csv", "--trust-pickle", "--data", "data.csv")


def seconds(call: Callable[[], object]) -> float:
    """The CPU time of a call. Under a limit on it, the process's own clock is coarse."""
    start = time.thread_time()
    call()
    return time.thread_time() - start


def command(*words: str) -> Times:
    """The time of a command, without that of starting Python and importing."""
    gc.set_threshold(200_000)  # as the command's own start does
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        return {"command": seconds(lambda: app(list(words), standalone_mode=False))}


def each_way(one: Callable[[Any], object], many: Callable[[Any], object], rows: Any) -> Times:
    """A row's time alone, and in a table."""
    singles = [rows[at : at + 1] for at in range(len(rows))]
    return {
        "one row": seconds(lambda: [one(row) for row in singles]) / len(rows),
        "table, a row": seconds(lambda: many(rows)) / len(rows),
    }


class TreeCase:
    """An input, with its explainer and its files."""

    def __init__(self, given: Tabular) -> None:
        self.model, self.data, self.rows = given.model, given.data, given.rows
        self.few = self.rows[: len(self.rows) // 6]  # for the slower questions
        self.number, *self.mutable = self.data.select_dtypes("number").columns[:5]
        self.label = self.model.predict(self.rows[:1]).item()
        self.built = seconds(lambda: self.explainer)

    @cached_property
    def explainer(self) -> whycert.TreeExplainer:
        """The explainer, which each feature gets before any other has used it."""
        return whycert.TreeExplainer(self.model, data=self.data)

    def write_files(self) -> None:
        """Save what the commands read."""
        Path("model.pickle").write_bytes(pickle.dumps(self.model))
        self.few.to_csv("rows.csv", index=False)
        self.data.to_csv("data.csv", index=False)

    def ask(self, one: str, many: str, *, few: bool = False, **options: Any) -> Times:
        """Time two of the explainer's methods, after a call with no budget has set them up."""
        single, table = (partial(getattr(self.explainer, name), **options) for name in (one, many))
        rows = self.few if few else self.rows
        return {"set-up": seconds(lambda: table(rows, budget=0))} | each_way(single, table, rows)

    def predict(self) -> Times:
        """The model's own."""
        self.model.predict(self.rows)
        times = each_way(self.model.predict, self.model.predict, self.rows)
        return times | {"all of `data`": seconds(lambda: self.model.predict(self.data))}

    def saved(self) -> Times:
        """Making, saving and loading an explainer."""
        kept: list[bytes] = []
        return {
            "make": self.built,
            "save": seconds(lambda: kept.append(pickle.dumps(self.explainer))),
            "load": seconds(lambda: pickle.loads(kept[0])),
        }

    def stored(self) -> Times:
        """Reasons to JSON and back, and to a frame."""
        found = self.explainer.reasons(self.few)
        there_and_back = seconds(lambda: found.from_dict(json.loads(json.dumps(found.to_dict()))))
        framed = seconds(found.to_frame)
        return {"JSON, a row": there_and_back / len(found), "frame, a row": framed / len(found)}

    def verify(self, method: str) -> Times:
        """Checking results again."""
        found = getattr(self.explainer, method)(self.few)
        return {"one row": seconds(lambda: list(map(self.explainer.verify, found))) / len(found)}

    def whole(self, method: str, /, *given: Any, **options: Any) -> Times:
        """A question about the whole model."""
        return {"call": seconds(lambda: getattr(self.explainer, method)(*given, **options))}


TREE_FEATURES: dict[str, Callable[[TreeCase], Times]] = {
    "predict": TreeCase.predict,
    "explainer": TreeCase.saved,
    "reasons": lambda c: c.ask("reason", "reasons"),
    "rules": lambda c: c.ask("reason", "reasons", few=True, widen=True),
    "dependence": lambda c: c.ask("dependence", "dependences", few=True, on=[c.number]),
    "factors": lambda c: c.ask("factors", "factors_table"),
    "short rules": lambda c: c.ask("short_rule", "short_rules", few=True),
    "counterfactuals": lambda c: c.ask("counterfactual", "counterfactuals"),
    "radius": lambda c: c.ask("radius", "radii", few=True),
    "advice": lambda c: c.ask("advice", "advice_table", few=True, mutable=c.mutable),
    "importance": lambda c: c.whole("importance", c.few),
    "influence check": lambda c: c.whole("check_influence", c.number),
    "monotone check": lambda c: c.whole("check_monotone", c.number, label=c.label),
    "verify a reason": lambda c: c.verify("reasons"),
    "verify a counterfactual": lambda c: c.verify("counterfactuals"),
    "stored reasons": TreeCase.stored,
    "whycert reasons": lambda c: command("reasons", *_FILES, "--out", "out.csv"),
    "whycert factors": lambda c: command("factors", *_FILES, "--out", "out.csv"),
    "whycert advice": lambda c: command(
        "advice", *_FILES, "--mutable", ",".join(c.mutable), "--out", "out.csv"
    ),
    "whycert reasons, a page": lambda c: command("reasons", *_FILES, "--out", "out.html"),
}


class TextCase:
    """A text classifier, and some texts."""

    def __init__(self, given: tuple[Any, list[str]]) -> None:
        self.model, self.texts = given

    def write_files(self) -> None:
        """Save what the command reads."""
        Path("model.pickle").write_bytes(pickle.dumps(self.model))

    def each(self, call: Callable[[Any], object], inputs: Sequence[Any] | None = None) -> Times:
        """The mean time of a call on each text, or on other inputs."""
        inputs = self.texts if inputs is None else inputs
        return {"one text": seconds(lambda: list(map(call, inputs))) / len(inputs)}

    def ensemble(self, **options: Any) -> Times:
        """Voting with an early stop, attributing, and certifying that."""
        ensemble, found = whycert.SubspaceEnsemble(self.model, **options), []
        calls = {
            "predict": lambda: ensemble.predict(self.texts[:1]),
            "explain": lambda: found.append(ensemble.explain(self.texts[0])),
            "certify": lambda: found[0].certify(edits=3),
        }
        return {way: seconds(call) for way, call in calls.items()}


TEXT_FEATURES: dict[str, Callable[[TextCase], Times]] = {
    "predict": lambda c: c.each(lambda text: c.model.predict([text])),
    "attribute": lambda c: c.each(partial(whycert.attribute, c.model), c.texts[:2]),
    "ensemble of words": lambda c: c.ensemble(),
    "ensemble of hashed words": lambda c: c.ensemble(
        features=whycert.HashedWords(groups=20), drop_rate=0.9
    ),
    "whycert attribute": lambda c: command(
        "attribute", "model.pickle", c.texts[0], "--trust-pickle", "--out", "out.html"
    ),
}


def apart(measure: Callable[[], Times], limit: int) -> dict[str, Any]:
    """Measure in a copy of this process, which stops at a limit of CPU seconds.

    The result also has how far the peak memory rose, in MB. It is empty if the copy was stopped.
    """
    ours, theirs = multiprocessing.Pipe()

    def work() -> None:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_CPU, (limit, limit))
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        times = measure()
        rise = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
        theirs.send(times | {"MB": rise / (1e6 if sys.platform == "darwin" else 1e3)})

    process = multiprocessing.get_context("fork").Process(target=work)
    process.start()
    process.join()
    if process.exitcode == 1:
        raise SystemExit("A feature failed.")
    return ours.recv() if ours.poll() else {}


def column(case: Any, features: dict[str, Any], limit: int) -> dict[str, dict[str, Any]]:
    """Each feature's measurements on one input."""
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        if any(name.startswith("whycert") for name in features):
            case.write_files()
        measured = {}
        for name, measure in features.items():
            measured[name] = own = apart(partial(measure, case), limit)
            shown = (f"{way} {_number(t if way == 'MB' else 1000 * t)}" for way, t in own.items())
            print(f"{name}: {'; '.join(shown) or 'stopped'}", file=sys.stderr, flush=True)
        return measured


def warm_up(case: Any, features: dict[str, Any]) -> None:
    """Import in this process all that the features need, so that no cell pays for it."""
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        case.write_files()
        for measure in features.values():
            measure(case)


def _number(value: float) -> str:
    return f"{float(f'{value:.2g}'):,g}" if value < 1e5 else f"{value:,.0f}"


def lines(columns: list[dict[str, dict[str, Any]]], limit: int) -> Iterator[list[str]]:
    """Milliseconds; and in brackets, as a multiple of the model's `predict` on one row."""
    units = [next(v for k, v in own["predict"].items() if k.startswith("one ")) for own in columns]
    for feature in columns[0]:
        ways = dict.fromkeys(way for own in columns for way in own[feature] if way != "MB")
        for way in ways or ["call"]:
            times = (own[feature].get(way) for own in columns)
            cells = (
                f"over {limit} s" if t is None else f"{_number(1000 * t)} ({_number(t / unit)})"
                for t, unit in zip(times, units, strict=True)
            )
            yield [feature, way, *cells]
    peaks = (max(own, key=lambda name: own[name].get("MB", 0)) for own in columns)
    cells = (f"{own[name]['MB']:,.0f}, {name}" for own, name in zip(columns, peaks, strict=True))
    yield ["Greatest rise in memory", "MB", *cells]


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--inputs", nargs="+", choices=[*TABLES, *TEXTS], metavar="NAME")
    arguments.add_argument(
        "--features", nargs="+", choices=[*TREE_FEATURES, *TEXT_FEATURES], metavar="NAME"
    )
    arguments.add_argument("--limit", type=int, default=20, help="CPU seconds for each cell")
    arguments.add_argument("--cache", type=Path, default=Path("build/scaling"), help="for models")
    given = arguments.parse_args()
    threadpool_limits(1)
    whycert.compile_kernels(n_jobs=1)  # or just loads them
    folder, cache = given.data.resolve(), given.cache.resolve()
    families: list[Any] = [
        (TABLES, "tiny", TREE_FEATURES, lambda name: TreeCase(tabular(name, folder, cache))),
        (TEXTS, TEXTS[0], TEXT_FEATURES, lambda name: TextCase(textual(name, folder))),
    ]
    for every, least, known, make in families:
        names = [name for name in every if name in (given.inputs or every)]
        wanted = {*(given.features or known), "predict"}
        features = {name: measure for name, measure in known.items() if name in wanted}
        if names and len(features) > 1:
            warm_up(make(least), features)
            measured = [column(make(name), features, given.limit) for name in names]
            report(["Feature", "Way", *names], lines(measured, given.limit))
            print()
