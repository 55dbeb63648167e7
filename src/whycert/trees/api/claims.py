"""The options of a check, as a checked claim."""

import math
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from whycert.display import listing, native
from whycert.errors import InputError
from whycert.features.domain import Categorical, Domain, Feature, Numeric, is_ignored
from whycert.features.rows import is_missing
from whycert.trees.claims.comparison import AlignedClaim
from whycert.trees.claims.scope import narrowed, shared_domain
from whycert.trees.importers.prepared import PreparedModel, PreparedModels
from whycert.trees.queries.options import as_list, by_feature, feature_names, flag, number
from whycert.trees.results.claims import Claim, ClaimKind
from whycert.trees.results.rules import Condition


@dataclass(frozen=True, eq=False)
class Asked:
    """A claim, the models that it is about, and the first one's domain."""

    claim: Claim
    model: PreparedModel
    domain: Domain
    other: PreparedModel | None


def read_claim(
    models: PreparedModels,
    kind: ClaimKind,
    where: Any = None,
    label: Any = None,
    *,
    features: Any = None,
    at_most: Any = None,
    increasing: Any = True,
    order: Any = None,
    other: Any = None,
) -> Asked:
    """Check the options. A claim that no row or pair of rows could break is an error."""
    model = models.reference
    rival = other_model(other) if kind == "agreement" else None
    domain, accepted = model.schema.free, model.schema.accepted

    def shared(own: Domain) -> Domain:
        return shared_domain(own, accepted, rival.schema.accepted)[0] if rival else own

    given, known = by_feature("where", where, domain), shared(domain)
    conditions = tuple(
        _condition(known.features[known.names.index(name)], own) for name, own in given.items()
    )
    # A condition that names missing values brings them in, as a row that has one does.
    named = {condition.feature for condition in conditions if condition.missing}
    pairs = zip(domain.features, accepted.features, strict=True)
    domain = Domain(
        tuple(replace(f, missing=a.missing) if f.name in named else f for f, a in pairs)
    )
    region, _ = narrowed(shared(domain), conditions)

    names = tuple(feature_names("features" if kind == "influence" else "feature", features, domain))
    if kind == "influence" and not names:
        raise InputError(f"features is empty. Name some of {listing(domain.names, most=30)}.")
    if at_most is not None and (
        isinstance(at_most, bool) or not 0 <= (at_most := number("at_most", at_most)) < math.inf
    ):
        raise InputError(f"at_most must be finite and at least 0; got {at_most!r}.")
    claim = Claim(kind, conditions, names, _label(model, kind, label, at_most), at_most)
    if kind == "monotone":
        feature = domain.features[domain.names.index(names[0])]
        claim = replace(
            claim,
            conditions=_within_sentinels(conditions, model, feature),
            increasing=flag("increasing", increasing),
            order=_order(feature, order),
        )
    _require_two_values(claim, region)
    if rival:  # A policy's mistakes are all to show before any claim is run.
        AlignedClaim(claim, model.imported, domain, rival.imported)
    return Asked(claim, model, domain, rival)


def other_model(other: Any) -> PreparedModel:
    """The model of the option `other`."""
    if not isinstance(models := getattr(other, "_models", None), PreparedModels):
        raise InputError(
            f"other must be a TreeExplainer; got a {type(other).__name__}. Pass "
            "TreeExplainer(model, data=X)."
        )
    return models.reference


def _label(model: PreparedModel, kind: ClaimKind, label: Any, at_most: float | None) -> Any:
    imported, labels = model.imported, [native(own) for own in model.imported.labels]
    if at_most is None and kind not in ("monotone", "range"):
        imported.require_labels()
    if kind != "rule" and (imported.regresses or imported.forest.has_bands):
        return None if label is None else imported.require_own_scores()
    if len(labels) < 2 and kind != "rule":
        raise InputError("The model knows only one label, so it has no score or decision to check.")
    if label is None and kind != "rule" and (len(labels) == 2 or kind not in ("monotone", "range")):
        return None
    if not isinstance(label, Hashable) or is_missing(label) or label not in labels:
        fault = (
            "A label is needed"
            if label is None
            else f"The model has no label {native(label)!r:.80}"
        )
        raise InputError(f"{fault}. Set label to one of {listing(labels, most=30)}.")
    return labels[labels.index(label)]


def _condition(feature: Feature, given: Any) -> Condition:
    what = f"where[{feature.name!r}]"
    if is_ignored(feature):
        raise InputError(f"The model never reads {feature.name!r}. Leave it out of where.")
    if isinstance(given, Mapping):
        return _range_condition(feature, given, what)
    is_single = isinstance(given, str) or not isinstance(given, Iterable)
    values = [given] if is_single else list(given)
    if isinstance(feature, Categorical):
        codes = _codes(feature, [value for value in values if not is_missing(value)], what)
        return Condition.of_categories(feature, codes, missing=len(codes) < len(values))
    if not values or (len(values) == 1 and is_missing(values[0])):
        return Condition(feature.name, missing=bool(values))
    if len(values) > 2 or (len(values) == 2 and isinstance(given, set | frozenset)):
        raise InputError(
            f"{what} must be a range (low, high) or one number; got {given!r:.80}. If its numbers "
            "are codes, declare the column with categorical=, or --categorical."
        )
    return _range_condition(feature, {"min": values[0], "max": values[-1]}, what)


def _range_condition(feature: Feature, given: Mapping[str, Any], what: str) -> Condition:
    if not given or not given.keys() <= {"min", "max", "missing"}:
        raise InputError(f"{what} takes min, max and missing; got {dict(given)!r:.80}.")
    missing = flag(f"{what}'s missing", given.get("missing", False))
    if missing and len(given) == 1:  # TOML has no None.
        return _condition(feature, None)
    if isinstance(feature, Categorical):
        raise InputError(f"{what} must list some of {listing(feature.categories, most=30)}.")
    low, high = (
        default if given.get(end) is None else number(f"Each end of {what}", given[end])
        for end, default in (("min", -math.inf), ("max", math.inf))
    )
    if low > high:
        raise InputError(f"{what} runs from {low} down to {high}, so the region is empty.")
    return Condition(feature.name, (low, high), missing=missing)


def _within_sentinels(
    conditions: tuple[Condition, ...], model: PreparedModel, feature: Feature
) -> tuple[Condition, ...]:
    """Missing values have no place in an order, and nor have the numbers taken for them."""
    grid, at = model.imported.forest.grid, model.schema.free.names.index(feature.name)
    named = {condition.feature: condition for condition in conditions}
    for cell in (cell for own, cell in grid.sentinel_cells if own == at):
        given = named.get(feature.name, Condition(feature.name, (-math.inf, math.inf)))
        (low, high), (lows, highs) = given.bounds or (math.inf, -math.inf), grid.edges(at)
        bounds = (low, min(high, highs[-2].item())) if cell else (max(low, lows[1].item()), high)
        if bounds[0] < bounds[1]:
            named[feature.name] = replace(given, bounds=bounds)
    return tuple(named.values())


def _codes(feature: Categorical, labels: list[Any], what: str) -> list[int]:
    if unknown := [c for c in labels if not isinstance(c, Hashable) or c not in feature.codes]:
        raise InputError(
            f"{what} names categories that the model does not know: {listing(unknown)}. "
            f"It knows {listing(feature.categories, most=30)}."
        )
    return [feature.codes[label] for label in labels]


def _order(feature: Feature, order: Any) -> tuple[Any, ...]:
    if not isinstance(feature, Categorical):
        if order is not None:
            raise InputError(f"order is for categories, and {feature.name!r} is a number.")
        return ()
    if is_ignored(feature):
        raise InputError(f"The model never reads {feature.name!r}, so it knows no order of it.")
    if order is None:
        are_numbers = all(isinstance(label, Real | np.bool_) for label in feature.categories)
        return tuple(sorted(feature.categories)) if are_numbers else feature.categories
    codes = _codes(feature, as_list("order", order), "order")
    if len(set(codes)) < len(codes) or isinstance(order, set | frozenset):
        raise InputError(f"order must list each category once, least first; got {order!r:.80}.")
    return tuple(feature.categories[code] for code in codes)


def _require_two_values(claim: Claim, region: Domain) -> None:
    """Refuse a claim about pairs whose region holds no pair, since it would hold for no reason."""
    conditions = {condition.feature: condition for condition in claim.conditions}

    def choices(name: str) -> int:
        own, feature = conditions.get(name), region.features[region.names.index(name)]
        if claim.order:
            return sum(own is None or own.allows(label) for label in claim.order)
        if own is None:
            return 2
        missing = own.missing and claim.kind != "monotone"
        if isinstance(feature, Numeric) and own.bounds:
            return missing + 1 + (own.bounds[0] < own.bounds[1] and feature.low < feature.high)
        return missing + len(own.categories)

    if claim.features and max(map(choices, claim.features)) < 2:
        raise InputError(
            f"The region leaves {listing(claim.features)} no two values to compare, so it holds no "
            "pair of rows. Widen where."
        )
