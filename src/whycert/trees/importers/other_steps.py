"""Steps from category_encoders, feature-engine and optbinning, known by name and never imported.

They choose their columns by name. A class's entry says what it does with each of those: which
labels it looks up, or where it cuts a number. The values come from its own `transform`.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from whycert.errors import ModelError
from whycert.trees.importers.kinds import require_fitted, require_unchanged
from whycert.trees.importers.lineage import Lineage, Trace, Traces


class Use(NamedTuple):
    """What a step does with one of its columns. By default it only fills in missing values."""

    name: Any
    labels: Sequence[Any] | None = None  # that it looks up
    edges: Sequence[float] | None = None  # of its bins, or of its `added` flags if it clips
    clips: bool = False
    added: Sequence[Any] = ()  # the names of new columns made from it, each constant by cell
    partial: bool = False  # training had more labels than these, which it treats as unseen
    curves: bool = False  # it applies a function that rises, to the numbers above any `floor`
    floor: float | None = None


@dataclass(frozen=True)
class _Kind:
    uses: Callable[[Any], Iterator[Use]]
    fitted: str = "n_features_in_"
    outputs: Callable[[Any], Sequence[Any]] = lambda step: step.get_feature_names_out()
    wraps: bool = False  # one of scikit-learn's steps


def kind_of(step: Any) -> type | None:
    """The known class that a step is an instance of, if any."""
    return next((one for one in type(step).__mro__ if _key(one) in _KINDS), None)


def is_known(path: str) -> bool:
    """Whether a class's dotted name is that of a known step."""
    return (path.partition(".")[0], path.rpartition(".")[2]) in _KINDS


def input_names(step: Any) -> Any:
    """The names of the columns that any step takes, if it has them."""
    is_binning = (kind := kind_of(step)) is not None and kind.__name__ == "BinningProcess"
    return getattr(step, "variable_names" if is_binning else "feature_names_in_", None)


def follow(
    step: Any,
    kind: type,
    traces: Traces,
    lineage: Lineage,
    through: Callable[[Any, Traces, Lineage], Traces],
) -> Traces:
    """The traces that leave a step of a known kind. `through` follows a step that it wraps."""
    entry = _KINDS[_key(kind)]
    require_unchanged(step, kind)
    require_fitted(step, entry.fitted)
    names, uses = list(input_names(step)), list(entry.uses(step))
    given: dict[Any, Trace] = dict(zip(names, traces, strict=True))
    made = given.copy()
    lineage.visit(id(step), traces)
    lineage.visit((id(step), "used"), (given[use.name] for use in uses))
    for use in uses:
        trace = given[use.name]
        lineage.read.add(trace.source)
        if use.labels is not None:
            lineage.look_up(trace, use.labels, partial=use.partial)
        elif use.curves:
            (made[use.name],) = lineage.curve(step, [trace], use.floor, names.index(use.name))
        elif use.clips or use.edges is not None:
            (made[use.name],) = lineage.compute([trace])
        if use.labels is not None or (use.edges is not None and not use.clips):
            made[use.name] = trace.constant
        made |= dict.fromkeys(use.added, trace.constant)
    if entry.wraps:
        inner, taken = step.transformer_, list(step.variables_)
        own = through(inner, [given[name] for name in taken], lineage)
        renames = hasattr(inner, "get_support") or type(inner).__name__ == "OneHotEncoder"
        made.update(zip(inner.get_feature_names_out(taken) if renames else taken, own, strict=True))
    edges = {use.name: use.edges for use in uses if use.edges is not None}
    lineage.bend(step, traces, [edges.get(name, ()) for name in names])
    return [made[name] for name in entry.outputs(step)]


def _key(kind: type) -> tuple[str, str]:
    return kind.__module__.partition(".")[0], kind.__name__


def _finite(values: Any) -> list[float]:
    return [float(value) for value in values if np.isfinite(value)]


def _encoded(step: Any) -> Iterator[Use]:
    """Any encoder of category_encoders."""
    refused = [name for name in ("composite_cols", "hierarchy") if getattr(step, name, None)]
    refused += [n for n in ("handle_unknown", "handle_missing") if callable(getattr(step, n, None))]
    if refused:
        raise ModelError(
            f"This {type(step).__name__} has {refused[0]}, so a column's code is not just a table "
            "of its labels. Fit it without that option."
        )
    tables = _by_column(getattr(step, "ordinal_encoder", step).mapping)
    own = _by_column(step.mapping) if isinstance(step.mapping, list) else {}
    for name in step.cols:
        table = tables[name]
        by_column = getattr(step, "_min_group_categories", getattr(step, "min_group_lumping_", {}))
        lumped = by_column.get(name, {})
        labels = table if isinstance(table, dict) else table.index
        # A group's own name is read as its members are, so it is no unseen label. It comes last.
        groups = dict.fromkeys(lumped.values())
        labels = [*(label for label in labels if label not in groups), *lumped, *groups]
        yield Use(name, labels, added=list(getattr(own.get(name), "columns", ())))


def _by_column(mapping: Any) -> dict[Any, Any]:
    return mapping if isinstance(mapping, dict) else {one["col"]: one["mapping"] for one in mapping}


def _mapped(step: Any) -> Iterator[Use]:
    return (Use(name, list(table)) for name, table in step.encoder_dict_.items())


def _grouped(step: Any) -> Iterator[Use]:
    return (Use(name, labels, partial=True) for name, labels in step.encoder_dict_.items())


def _one_hot(step: Any) -> Iterator[Use]:
    partial = bool(step.top_categories or step.drop_last or step.drop_last_binary)
    for name, labels in step.encoder_dict_.items():
        yield Use(name, labels, added=[f"{name}_{label}" for label in labels], partial=partial)


def _imputed(step: Any) -> Iterator[Use]:
    return map(Use, step.variables_)


def _flagged(step: Any) -> Iterator[Use]:
    return (Use(name, added=[f"{name}_na"]) for name in step.variables_)


def _capped(step: Any) -> Iterator[Use]:
    tails = (step.left_tail_caps_, step.right_tail_caps_)
    for name in step.variables_:
        caps = _finite(tail[name] for tail in tails if name in tail)
        yield Use(
            name,
            edges=caps,
            clips=True,
            added=[f"{name}_left", f"{name}_right"] * getattr(step, "add_indicators", 0),
        )


def _discretised(step: Any) -> Iterator[Use]:
    return (Use(name, edges=_finite(edges)) for name, edges in step.binner_dict_.items())


def _split_by_trees(step: Any) -> Iterator[Use]:
    for name, own in step.binner_dict_.items():
        tree = own.best_estimator_.tree_ if step.bin_output == "prediction" else None
        yield Use(name, edges=_finite(own if tree is None else tree.threshold[tree.feature >= 0]))


def _logged(step: Any) -> Iterator[Use]:
    """A logarithm or a Box-Cox power, maybe of the number plus a constant."""
    added = getattr(step, "C_", 0)
    for name in step.variables_:
        floor = -float(added[name] if isinstance(added, dict) else added)
        yield Use(name, curves=True, floor=floor + 0.0)


def _powered(step: Any) -> Iterator[Use]:
    return (Use(name, curves=True) for name in step.variables_)


def _unchanged(step: Any) -> Iterator[Use]:
    return iter(())


def _binned(step: Any) -> Iterator[Use]:
    """Optbinning's BinningProcess."""
    for name in step.get_support(names=True):
        binning = step.get_binned_variable(name)
        if not _key(type(binning))[1].endswith("OptimalBinning"):
            raise ModelError(
                f"This BinningProcess fits {name!r} with {type(binning).__name__}, which is not "
                "constant within a bin. Use OptimalBinning for it."
            )
        codes = binning.special_codes or []
        groups = codes.values() if isinstance(codes, dict) else codes
        special = [code for group in groups for code in np.ravel(group).tolist()]
        if getattr(binning, "dtype", "numerical") == "numerical":
            yield Use(name, edges=_finite([*binning.splits, *special]))
        else:
            yield Use(name, [*(label for own in binning.splits for label in own), *special])


_FEATURE_ENGINE: dict[Callable[[Any], Iterator[Use]], tuple[str, ...]] = {
    _mapped: ("WoEEncoder", "MeanEncoder", "OrdinalEncoder", "CountFrequencyEncoder"),
    _grouped: ("RareLabelEncoder",),
    _one_hot: ("OneHotEncoder",),
    _imputed: (
        "MeanMedianImputer",
        "ArbitraryNumberImputer",
        "EndTailImputer",
        "CategoricalImputer",
    ),
    _flagged: ("AddMissingIndicator",),
    _capped: ("Winsorizer", "ArbitraryOutlierCapper"),
    _discretised: tuple(
        f"{way}Discretiser"
        for way in ("EqualFrequency", "EqualWidth", "GeometricWidth", "Arbitrary")
    ),
    _split_by_trees: ("DecisionTreeDiscretiser",),
    _logged: ("LogTransformer", "LogCpTransformer", "BoxCoxTransformer"),
    _powered: ("YeoJohnsonTransformer",),
    _unchanged: (
        *(f"Drop{way}Features" for way in ("", "Constant", "Correlated", "Duplicate", "HighPSI")),
        *(f"SelectBy{way}" for way in ("InformationValue", "Shuffling")),
        *(f"SelectBy{way}Performance" for way in ("SingleFeature", "TargetMean")),
        *(f"RecursiveFeature{way}" for way in ("Addition", "Elimination")),
        *("SmartCorrelatedSelection", "ProbeFeatureSelection", "MRMR"),
    ),
}
_CATEGORY_ENCODERS = (
    *("WOE", "Target", "MEstimate", "JamesStein", "CatBoost", "LeaveOneOut"),
    *("Ordinal", "Count", "OneHot", "BaseN", "Quantile", "GLMM"),
    *("Helmert", "Sum", "Polynomial", "BackwardDifference"),
)
# By package and class.
_KINDS = {
    **{("category_encoders", f"{name}Encoder"): _Kind(_encoded) for name in _CATEGORY_ENCODERS},
    **{
        ("feature_engine", n): _Kind(uses) for uses, names in _FEATURE_ENGINE.items() for n in names
    },
    ("feature_engine", "SklearnTransformerWrapper"): _Kind(_imputed, wraps=True),
    ("optbinning", "BinningProcess"): _Kind(
        _binned, "_support", lambda step: step.get_support(names=True)
    ),
}
