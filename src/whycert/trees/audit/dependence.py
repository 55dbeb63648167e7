"""Checks whether a decision depends on some features, and on values that the data holds."""

import numpy as np

from whycert.features.domain import Categorical
from whycert.trees.audit.errors import RefutedError, require
from whycert.trees.audit.reasons import check_reason, require_same_question
from whycert.trees.audit.regions import Options
from whycert.trees.audit.verifier import Verifier
from whycert.trees.model.arrays import Floats
from whycert.trees.results.dependence import Dependence
from whycert.trees.results.factors import Factors
from whycert.trees.results.metric import differs


def check_dependence(found: Dependence, verifier: Verifier) -> str:
    """Check a dependence, and say what that confirms."""
    row, names = verifier.row(found), verifier.domain.names
    require(set(found.features) <= set(names), "it asks about an unknown feature.")
    if found.reason is not None:
        require_same_question(found.reason, found)
        require(not set(found.reason.features) & set(found.features), "its reason uses them.")
        require(not (found.flip or found.within_data), "it is both dependent and independent.")
        check_reason(found.reason, verifier)
        return "the row has a reason that uses none of those features."
    if not found.flip:
        require(found.within_data is None, "it has no witness, and no reason.")
        return "the row gets its label, and nothing else is claimed."
    witness = check_witness(found, verifier)
    with verifier.claim("which values occur in the data"):
        outside = outside_data(found, witness, verifier, verifier.data())
        require(set(outside) == set(found.outside_data), "it misstates which values the data has.")
        require(
            bool(found.within_data) != bool(outside), "its within_data does not fit its witness."
        )
        if found.within_data is not None and outside:
            seen = {n: _seen(names.index(n), verifier, verifier.data()) for n in found.features}
            region = [
                Options.exactly([code, *seen.get(name, ())])
                for name, code in zip(names, row.tolist(), strict=True)
            ]
            other = verifier.other_label("no seen value changes it", region, found.prediction)
            if other is not None:
                raise RefutedError(
                    f"values from the data do change it: {verifier.decision(other)}."
                )
    return "those features alone change the label."


def check_witness(found: Dependence | Factors, verifier: Verifier) -> Floats:
    """Check a witness that may change only a result's `features`, and return it."""
    changed = [name for name, _ in found.flip]
    require(set(changed) <= set(found.features), "its witness changes other features.")
    require(found.witness_prediction != found.prediction, "its witness has the row's own label.")
    cells = dict(zip(verifier.domain.names, found.values, strict=True)) | dict(found.flip)
    witness = verifier.checked(cells, "the witness")
    verifier.require_labels([("the witness", witness, found.witness_prediction)])
    return witness


def outside_data(
    found: Dependence | Factors, witness: Floats, verifier: Verifier, data: Floats
) -> list[str]:
    """The features that a witness changes to a value that the data lacks."""
    places = {name: verifier.domain.names.index(name) for name, _ in found.flip}
    return [n for n, at in places.items() if differs(witness[at], _seen(at, verifier, data)).all()]


def _seen(at: int, verifier: Verifier, data: Floats) -> Floats:
    values, feature = np.unique(data[:, at]), verifier.domain.features[at]
    # An unseen label has no name, so a witness cannot take it.
    return values[values != len(feature.categories)] if isinstance(feature, Categorical) else values
