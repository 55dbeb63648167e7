"""Checks reasons: each one's witnesses and proof, and that none is smaller or left out."""

import math
from collections.abc import Sequence

import numpy as np

from whycert.display import counted, listing
from whycert.trees.audit.errors import RefutedError, UnsettledError, require
from whycert.trees.audit.rules import check_rule
from whycert.trees.audit.verifier import Verifier
from whycert.trees.audit.witnesses import Witnesses
from whycert.trees.model.arrays import Floats
from whycert.trees.results.base import RowResult
from whycert.trees.results.metric import differs
from whycert.trees.results.reasons import Alternatives, Reason

_SET_WORK = 30  # visits to nodes that take as long as an operation on a set


def check_reason(reason: Reason, verifier: Verifier) -> str:
    """Check a reason, and say what that confirms."""
    row = _check_one(reason, verifier)
    said = ["enough", "minimal" if reason.minimal else _shown_needed(reason)]
    if reason.smallest:
        with verifier.claim("that no reason is smaller"):
            if (other := _another_reason([reason], row, verifier, smaller=True)) is not None:
                raise RefutedError(f"it is not smallest: {listing(other) or 'nothing'} is enough.")
        said.append("smallest")
    said += ["widest"] * bool(reason.widened and reason.widened.widest)
    what = "the reason" if reason.widened is None else "the rule"
    return f"{what} is {', '.join(said[:-1])}, and {said[-1]}."


def check_alternatives(found: Alternatives, verifier: Verifier) -> str:
    """Check a list of reasons, and say what that confirms."""
    for reason in found:
        require_same_question(reason, found[0])
        check_reason(reason, verifier)
    distinct = {frozenset(reason.features) for reason in found}
    require(len(distinct) == len(found), "it lists a reason twice.")
    if found.complete or found.settled:
        with verifier.claim("whether the row has other reasons"):
            other = _another_reason(found, verifier.row(found[0]), verifier, smaller=False)
            if other is not None and found.complete:
                raise RefutedError(f"it is not complete: {listing(other)} is enough too.")
            require(other is not None or found.complete, "the row has no more reasons.")
            require(all(each.minimal for each in found), "it is settled, but a reason is not.")
    return f"{counted(len(found), 'reason')}{', and the row has no other' * found.complete}."


def require_same_question(part: RowResult, whole: RowResult) -> None:
    """Refute a result unless a part of it is about the same row, domain and model."""
    for name in ("values", "prediction", "domain", "model_fingerprint"):
        require(getattr(part, name) == getattr(whole, name), f"its parts differ in their {name}.")


def _shown_needed(reason: Reason) -> str:
    return f"has {counted(len(reason.flips), 'feature')} shown needed"


def _check_one(reason: Reason, verifier: Verifier) -> Floats:
    names = reason.domain.names
    cells = dict(zip(names, reason.values, strict=True))
    claims = [("the row", row := verifier.checked(cells, "the row"), reason.prediction)]
    for flip in reason.flips:
        what = f"the witness for {flip.feature!r}"
        moved = {name for name, _ in flip.changes} & set(reason.features)
        require(moved == {flip.feature}, f"{what} does not differ in just that held feature.")
        require(flip.prediction != reason.prediction, f"{what} has the row's own label.")
        claims.append((what, verifier.changed(row, flip.changes, what), flip.prediction))
    verifier.require_labels(claims)
    if reason.widened is not None:
        check_rule(reason, reason.widened, row, verifier)
    else:
        with verifier.claim("that the reason is enough"):
            region = verifier.holding(row, np.isin(names, reason.features))
            verifier.require_sufficient(region, reason.prediction, "the reason")
    return row


def _another_reason(
    listed: Sequence[Reason], row: Floats, verifier: Verifier, *, smaller: bool
) -> list[str] | None:
    """Features that are proved enough and hold no listed reason; if `smaller`, that rank first.

    Any features that are enough include one of the changes of every witness. So this tries each way
    to do that, and adds a witness whenever one way turns out not to be enough.
    """
    first, names = listed[0], verifier.domain.names
    known = [frozenset(map(names.index, reason.features)) for reason in listed]
    costs = [1 + (len(names) + 1) * (name in first.avoid) for name in names]
    ceiling = sum(costs[at] for at in known[0]) if smaller else math.inf
    changes = [
        frozenset(names.index(name) for name, _ in flip.changes)
        for reason in listed
        for flip in reason.flips
    ]
    witnesses, prover = Witnesses(verifier, first, row), verifier.prover
    fixed, free = (verifier.holding(row, [own] * len(row)) for own in (True, False))
    waiting = [(frozenset[int](), frozenset[int]())]  # the features held, and those ruled out
    while waiting:
        held, barred = waiting.pop()
        prover.budget.charge(_SET_WORK * (len(changes) + len(known) + 20))
        prover.require_budget()
        missed = sorted((own - barred for own in changes if held.isdisjoint(own)), key=len)
        cost, taken = sum(costs[at] for at in held), set[int]()
        for own in missed:  # Changes that share no feature need one each.
            if taken.isdisjoint(own):
                cost += min((costs[at] for at in own), default=0)
                taken |= own
        if cost >= ceiling or any(reason <= held for reason in known):
            continue
        if missed:
            ways = sorted(missed[0])
            waiting += [(held | {at}, barred.union(ways[:n])) for n, at in enumerate(ways)]
            continue
        region = [(fixed if at in held else free)[at] for at in range(len(row))]
        if (witness := witnesses.find(region)) is None:
            if verifier.other_label("another reason", region, first.prediction) is not None:
                raise UnsettledError("the search contradicts the checker.")
            return [names[at] for at in sorted(held)]
        changes.append(frozenset(np.flatnonzero(differs(row, witness)).tolist()))
        waiting.append((held, barred))
    witnesses.replay()
    return None
