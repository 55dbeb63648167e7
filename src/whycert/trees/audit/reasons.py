"""Checks a stored reason: its witnesses, and that it and its rule are enough."""

import math

import numpy as np

from whycert.display import counted
from whycert.features.domain import Numeric
from whycert.trees.audit.cp_sat import Choices
from whycert.trees.audit.errors import require
from whycert.trees.audit.verifier import Verifier
from whycert.trees.results.reasons import Reason
from whycert.trees.results.rules import Condition
from whycert.trees.results.verdicts import Verdict


def check_reason(reason: Reason, verifier: Verifier) -> Verdict:
    """Confirm a reason, or raise."""
    names, caveats = reason.domain.names, verifier.assumptions()
    cells = dict(zip(names, reason.values, strict=True))
    row, held = verifier.checked(cells, "the row"), np.isin(names, reason.features)
    claims = [("the row", row, reason.prediction)]
    for flip in reason.flips:
        what = f"the witness for {flip.feature!r}"
        moved = {name for name, _ in flip.changes} & set(reason.features)
        require(moved == {flip.feature}, f"{what} does not differ in just that held feature.")
        require(flip.prediction != reason.prediction, f"{what} has the row's own label.")
        claims.append((what, verifier.checked(cells | dict(flip.changes), what), flip.prediction))
    verifier.require_labels(claims)

    if (rule := reason.widened) is None:
        region = [
            verifier.only(at, row[at]) if held[at] else verifier.free(at) for at in range(len(row))
        ]
    else:
        # A rule that takes the row, and binds only held features, covers all that the reason does.
        conditions = {condition.feature: condition for condition in rule.conditions}
        for condition in rule.conditions:
            name = condition.feature
            fits = (
                conditions[name] is condition
                and name in reason.features
                and condition.allows(cells[name])
            )
            require(fits, f"the rule's condition on {name!r} does not fit the reason.")
        region = [
            _allowed(conditions[name], at, verifier) if name in conditions else verifier.free(at)
            for at, name in enumerate(names)
        ]
        caveats += ["Not checked: how wide the rule could be, and how many rows it covers."]
    what = "the reason" if rule is None else "the rule"
    verifier.require_sufficient(region, reason.prediction, what)
    caveats += ["Not checked: that no reason is smaller."] * bool(reason.smallest)
    needed = (
        "and minimal"
        if reason.minimal
        else f"with {counted(len(reason.flips), 'feature')} shown needed"
    )
    return Verdict("confirmed", f"{what} is enough, {needed}.", tuple(caveats))


def _allowed(condition: Condition, at: int, verifier: Verifier) -> Choices:
    feature = verifier.domain.features[at]
    require(
        feature.missing or not condition.missing,
        f"the rule lets {feature.name!r} be missing, and its domain does not.",
    )
    if isinstance(feature, Numeric):
        return verifier.choices(
            at, [condition.bounds] if condition.bounds else [], condition.missing
        )
    listed = sorted(
        verifier.code(at, label) for label in (*condition.categories, *condition.excluded)
    )
    complete = condition.bounds is None and listed == list(range(len(feature.categories)))
    require(complete, f"the rule's condition on {feature.name!r} does not list its categories.")
    codes = [verifier.code(at, label) for label in (*condition.categories, condition.unseen)]
    return verifier.choices(at, [(c, c) for c in codes if not math.isnan(c)], condition.missing)
