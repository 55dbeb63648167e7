"""The options of advice, from the command line and a TOML file; and its summary by group."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from whycert.cli.inputs import column_names, label_named, open_explainer, read_column
from whycert.cli.options import AdviceOptions, ModelOptions, TableOptions
from whycert.cli.runs import Record
from whycert.display import counted, show
from whycert.errors import InputError
from whycert.trees.api.constraints import merged
from whycert.trees.explainer import TreeExplainer
from whycert.trees.queries.options import as_list, read_toml
from whycert.trees.results.advice import Advice
from whycert.trees.results.portfolio import AdviceOutcome, outcome_of, portfolio


@dataclass(frozen=True)
class AdviceRequest:
    """The advice that was asked for, with what a file says apart from limits taken out of those."""

    given: AdviceOptions
    limits: dict[str, Any]
    also: list[Path]
    derived: Any
    scale: Any

    @classmethod
    def of(cls, given: AdviceOptions, model: ModelOptions) -> Self:
        """Read the options and their file, and rule out the mistakes that take no work to find."""
        path, typed = given.constraints, _typed(given)
        stored = {} if path is None else read_toml("constraints", path)
        if twice := sorted(stored.keys() & typed.keys()):
            raise InputError(f"{twice[0]!r} is given both in {path} and beside it. Keep one.")
        if path and "also" in stored:
            if not all(isinstance(name, str) for name in as_list("also", stored["also"])):
                raise InputError(f"also in {path} must list model files.")
            stored["also"] = [path.parent / name for name in as_list("also", stored["also"])]
        limits = stored | typed
        also, derived = limits.pop("also", []), limits.pop("derived", None)
        scale = limits.pop("scale", "spread")
        if not {"mutable", "immutable"} & merged(limits, {}, f"{path}").keys():
            raise InputError(
                "Say which columns may change: give --mutable or --immutable, or one of those "
                "keys in the --constraints file."
            )
        if model.data is None:
            raise InputError(
                "Advice takes its steps and ranges from the training table. Pass --data."
            )
        return cls(given, limits, also, derived, scale)

    @property
    def files(self) -> dict[str, Path | None]:
        """Those that the advice depends on."""
        further = {f"further model {at}": path for at, path in enumerate(self.also, start=1)}
        return {"the constraints": self.given.constraints} | further

    def options(
        self, explainer: TreeExplainer, model: ModelOptions, reading: TableOptions
    ) -> dict[str, Any]:
        """The keywords of `advice_table`."""
        given, options = self.given, dict(self.limits)
        for key in ("mutable", "immutable", "either_way"):
            if (typed := getattr(given, key)) is not None:
                options[key] = column_names(typed, explainer.domain.names)
        if self.also:
            options["also"] = [open_explainer(replace(model, path=p), reading) for p in self.also]
        aim = {"plans": given.plans, "method": given.method, "scale": self.scale}
        return options | aim | {"target": label_named(given.target, explainer)}


def _typed(given: AdviceOptions) -> dict[str, Any]:
    keys = "mutable", "immutable", "either_way", "margin", "linear", "also", "scale"
    typed = {key: getattr(given, key) for key in keys} | {
        "plausible": given.plausible or None,
        "derived": given.derived and _pairs("--derived", "lti=loan/income", given.derived),
    }
    if given.up_to:
        typed["up_to"] = amounts = _pairs("--up-to", "income=20%", given.up_to)
        for name, text in amounts.items():
            with suppress(ValueError):  # A percentage stays text.
                amounts[name] = float(text)
    return {key: own for key, own in typed.items() if own is not None}


def _pairs(option: str, example: str, texts: Iterable[str]) -> dict[str, Any]:
    pairs: dict[str, Any] = {}
    for text in texts:
        name, _, value = (part.strip() for part in text.rpartition("="))
        if not name or name in pairs:
            raise InputError(f"Give {option} once for each column, as {example}; got {text!r}.")
        pairs[name] = value
    return pairs


class GroupSummary:
    """Counts the advice for a table's rows by the values of one of its columns."""

    def __init__(self, column: str, groups: list[str]) -> None:
        self._column, self._groups, self._outcomes = column, groups, list[AdviceOutcome]()

    @classmethod
    def of(cls, column: str, table: Path, explainer: TreeExplainer, reading: TableOptions) -> Self:
        """Read the column."""
        return cls(column, read_column(table, explainer, reading, column, "--by"))

    def add(self, record: Record) -> None:
        """Count the next row."""
        self._outcomes.append(outcome_of(Advice.from_dict(record)))

    def __str__(self) -> str:
        frame = portfolio(self._outcomes, self._groups, self._column)
        lines = [_line(str(group), own) for group, own in frame.to_dict("index").items()]
        return "\n".join(
            [f"Rows that need a change, by {show(self._column)}:", *(lines or ["  none"])]
        )


def _line(group: str, own: Mapping[Any, Any]) -> str:
    parts = [counted(own["rows"], "row"), f"{own['with_plan']:.0%} with a plan"]
    parts += [f"median distance {own['median_distance']:.3g}"] * bool(own["with_plan"])
    parts += (f"{own[key]:,} {key}" for key in ("narrow", "impossible", "unknown") if own[key])
    return f"  {show(group or None)}: {', '.join(parts)}"
