"""Checks the options of a counterfactual, a radius or advice."""

from collections.abc import Mapping, Sized
from functools import partial
from typing import Any, Literal, NamedTuple

from whycert.display import listing, native
from whycert.errors import InputError, require_count
from whycert.trees.api.constraints import (
    read_constraints,
    read_margin,
    trending,
)
from whycert.trees.api.relations import check_derived, check_links
from whycert.trees.api.requirements import OtherModels, keyed, read_requirements
from whycert.trees.importers.imported import Imported
from whycert.trees.importers.prepared import Rows
from whycert.trees.queries.cache import cached
from whycert.trees.queries.options import label_position
from whycert.trees.recourse.action_set import ActionSet
from whycert.trees.recourse.columns import columns_of
from whycert.trees.recourse.counterfactuals import (
    METHODS,
)
from whycert.trees.recourse.metric import Spread, read_metric
from whycert.trees.recourse.options import RecourseOptions
from whycert.trees.recourse.other_models import OtherHasLabel
from whycert.trees.results.constraints import Constraint

_EXACT_ONLY = (
    *("allowed", "max_changes", "order", "probability", "fill"),
    *("margin", "linear", "implies", "also", "plausible"),
)


class RecourseCall(NamedTuple):
    """A call's options as the user gave them, apart from its budget and workers."""

    kind: Literal["counterfactual", "radius", "advice"]
    limits: Mapping[str, Any]
    target: Any
    method: Any
    norm: Any
    scale: Any
    weights: Any
    seed: Any
    missing: bool = False


def read_options(rows: Rows, given: RecourseCall, further: OtherModels) -> RecourseOptions:
    """Check the options. That costs more than a small search, so each set is checked once."""
    rows.model.imported.require_labels()
    limits = given.limits
    others = further.copies(limits["also"], rows) if "also" in limits else []
    key = (repr(rows.schema.free.names), *given._replace(limits=keyed(limits, others)))
    options = cached(rows.model, key, partial(_checked, rows, given, others))
    if options.actions.links:
        check_links(rows, options.actions.constraints)
    check_derived(rows, options.derived)
    for each in options.requirements:
        if isinstance(each.wanted, OtherHasLabel) and each.label == 0:
            each.wanted.translation.check(rows.checked.values)
    return options


def _checked(rows: Rows, given: RecourseCall, others: list[Imported]) -> RecourseOptions:
    model, domain, columns = rows.model, rows.schema.free, columns_of(rows.model)
    limits, for_advice = given.limits, given.kind == "advice"
    seed, derived = require_count("seed", given.seed, least=0), model.derived
    if given.kind == "radius":  # Neither the data's ranges, whole numbers nor formulas limit it.
        names, derived = () if given.missing else domain.names, ()
        constraints = tuple(Constraint("stays_missing", (name,)) for name in names)
    else:
        constraints = read_constraints(limits, domain, columns, derived, for_advice=for_advice)
    _check_method(given, has_data=model.data is not None, has_derived=bool(derived))
    norm = ("l1" if given.method == "exact" else "l2") if given.norm is None else given.norm
    usual: Spread = "spread" if for_advice else "range"
    metric = read_metric(norm, given.scale, given.weights, domain, columns, constraints, usual)
    labels = [native(label) for label in model.imported.labels]
    if "probability" in limits and model.imported.regresses:
        raise InputError("A regressor has no probability. Use margin.")
    if "probability" in limits and len(labels) != 2:
        raise InputError(
            f"probability needs a model with two labels, and this has {len(labels)}. Use margin."
        )
    has_own = for_advice and given.method == "exact" and "probability" not in limits
    if (
        margin := read_margin(limits.get("margin"), by_default=has_own)
    ) is None and model.data is None:
        raise InputError("margin=True is taken from the training rows. Pass data=X, or a number.")
    target = label_position(labels, given.target)
    requirements = read_requirements(
        rows, constraints, others, limits.get("plausible", False), seed
    )
    constraints = (*dict.fromkeys([*constraints, *(each.constraint for each in requirements)]),)
    return RecourseOptions(
        target,
        given.method,
        metric,
        ActionSet(model.forests.accepted.grid, domain, columns, constraints, given.missing),
        seed,
        requirements,
        derived,
        tuple(trending(limits, domain, constraints)) if for_advice else (),
        margin,
    )


def _check_method(given: RecourseCall, *, has_data: bool, has_derived: bool) -> None:
    """Refuse a method that would have to ignore the norm or a constraint."""
    name, norm, limits = given.method, given.norm, given.limits
    if not isinstance(name, str) or name not in METHODS:
        raise InputError(f"Unknown method {name!r}. Use one of {listing(METHODS)}.")
    if name == "exact":
        return
    if norm not in (None, "l2"):
        raise InputError(
            f"method={name!r} minimises 'l2', not {norm!r}. Leave out norm, or use method='exact'."
        )
    empty = {key for key, own in limits.items() if isinstance(own, Sized) and not len(own)}
    empty |= {key for key in ("margin", "plausible") if limits.get(key) in (False,)}
    refused = [key for key in _EXACT_ONLY if key in limits and key not in empty]
    if refused := refused + ["derived"] * has_derived:
        raise InputError(f"method={name!r} cannot obey {listing(refused)}. Use method='exact'.")
    if name == "opt" and not has_data:
        raise InputError(
            "method='opt' starts from training rows. Pass them: TreeExplainer(model, data=X)."
        )
