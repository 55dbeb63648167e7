"""From a user's options to a metric, and from the search's costs back to distances."""

import math
from collections.abc import Collection, Mapping
from typing import Any, Literal, cast, get_args

from whycert.display import listing
from whycert.errors import InputError
from whycert.features.domain import Domain, Numeric
from whycert.trees.queries.options import by_feature, positive
from whycert.trees.recourse.columns import Columns
from whycert.trees.results.constraints import Constraint
from whycert.trees.results.metric import NORM_NAMES, Metric, Norm
from whycert.trees.search.nearest.candidates import ROUNDING

Spread = Literal["range", "spread", "iqr", "mad"]
Scale = Spread | Mapping[str, float] | None


def distance_bound(metric: Metric, cost: float) -> float:
    """A lower bound on the distance of every row whose cost in the search is `cost` or more."""
    if metric.norm == "linf" or cost == math.inf:
        return cost
    cost = cost * (1 - ROUNDING) if cost > 1e-300 else 0.0
    if metric.norm == "l0" and all(weight.is_integer() for weight in metric.weights):
        return float(math.ceil(cost))
    return math.sqrt(cost) if metric.norm == "l2" else cost


def read_metric(
    norm: Any,
    scale: Any,
    weights: Any,
    domain: Domain,
    columns: Columns,
    constraints: Collection[Constraint],
    usual: Spread = "range",
) -> Metric:
    """The metric that a user's options describe. A dict of scales leaves the rest `usual`."""
    if not isinstance(norm, str) or norm not in NORM_NAMES:
        raise InputError(f"Unknown norm {norm!r}. Use one of {listing(NORM_NAMES)}.")
    if isinstance(scale, str) and scale not in get_args(Spread):
        raise InputError(
            f"Unknown scale {scale!r}. Use {listing(get_args(Spread))}, None or a dict of scales."
        )
    kind = scale if isinstance(scale, str) else usual
    derived = {each.features[0]: 0.0 for each in constraints if each.kind == "derived"}
    fixed = {each.features[0] for each in constraints if each.kind == "immutable"} | set(derived)
    given = by_feature("scale", None if isinstance(scale, str) else scale, domain, numeric=True)
    weighed = by_feature("weights", weights, domain)
    has_data = any(column is not None for column in columns)
    scales: list[float | None] = []
    lacking = []
    for feature, column in zip(domain.features, columns, strict=True):
        if not isinstance(feature, Numeric):
            scales.append(None)
        elif feature.name in given:
            scales.append(positive(f"The scale of {feature.name!r}", given[feature.name]))
        else:
            scales.append(1.0 if scale is None or column is None else column.spread(kind))
            if scale is not None and norm != "l0" and not has_data and feature.name not in fixed:
                lacking.append(feature.name)
    if lacking:
        raise InputError(
            f"A distance needs a scale for {listing(lacking)}. Pass the training rows, as in "
            "TreeExplainer(model, data=X), or a dict of scales, or scale=None for raw units."
        )
    weighed = {name: positive(f"The weight of {name!r}", given) for name, given in weighed.items()}
    weighed |= derived  # Their sources bear the cost.
    return Metric(
        cast(Norm, norm), tuple(scales), tuple(weighed.get(name, 1.0) for name in domain.names)
    )
