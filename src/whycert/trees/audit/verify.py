"""Opens a stored result, finds the copy of the model that it is about, and checks it."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from whycert.display import listing
from whycert.errors import InputError
from whycert.features.domain import Domain, Feature, Numeric
from whycert.features.forms import FLOAT64, Form
from whycert.stored import FORMAT_VERSION
from whycert.trees.audit.checks import check_claim, check_range
from whycert.trees.audit.counts import check_factors, check_short_rule
from whycert.trees.audit.dependence import check_dependence
from whycert.trees.audit.errors import RefutedError, UnsettledError, require
from whycert.trees.audit.intervals import in_bands
from whycert.trees.audit.proofs import Prover
from whycert.trees.audit.reasons import check_alternatives, check_reason
from whycert.trees.audit.recourse import check_advice, check_counterfactual, check_radius
from whycert.trees.audit.verifier import Given, Verifier
from whycert.trees.importers.prepared import PreparedModel, PreparedModels
from whycert.trees.queries.options import read_budget
from whycert.trees.queries.query import marker_caveats
from whycert.trees.results.advice import Advice
from whycert.trees.results.base import RowResult
from whycert.trees.results.checks import Check, ScoreRange
from whycert.trees.results.counterfactuals import Counterfactual, Radius
from whycert.trees.results.dependence import Dependence
from whycert.trees.results.factors import Factors
from whycert.trees.results.reasons import Alternatives, Reason
from whycert.trees.results.short_rules import ShortRule
from whycert.verdicts import Verdict

DEFAULT_WORK = 5_000_000_000  # ten times a search's, since a proof takes longer than an answer


class Kind(NamedTuple):
    """How one kind of result is checked."""

    result: Any  # its class
    check: Callable[[Any, Verifier], str]  # raises, or says what was confirmed
    keys: str  # the stored ones that `check` accounts for. With any other, it is not settled.
    about: Callable[[Any], Any] = lambda result: result  # its part with a domain and a fingerprint


_COMMON = "kind format_version domain model_fingerprint caveats prediction interval"
_QUESTION = "target method original metric constraints status"
_REASON = "features minimal unproved row witnesses witness_predictions rule smallest avoid"
KINDS = {
    "reason": Kind(Reason, check_reason, f"{_REASON} strongest_first has_data"),
    "alternatives": Kind(
        Alternatives, check_alternatives, "reasons complete settled", lambda found: found[0]
    ),
    "dependence": Kind(
        Dependence,
        check_dependence,
        "status features reason row witness witness_prediction outside_data within_data",
    ),
    "counterfactual": Kind(
        Counterfactual, check_counterfactual, f"{_QUESTION} row new_prediction distance lower_bound"
    ),
    "radius": Kind(
        Radius, check_radius, "radius exact missing nearest", lambda radius: radius.nearest
    ),
    "advice": Kind(Advice, check_advice, f"{_QUESTION} plans obstacles obstacles_proved"),
    "factors": Kind(
        Factors,
        check_factors,
        "principal scores alone without status reversible score score_label reference codes top "
        "row witness witness_prediction outside_data member_weights before_link",
    ),
    "short_rule": Kind(
        ShortRule,
        check_short_rule,
        "conditions status target held_out covered agreeing proved one_hot row",
    ),
    "check": Kind(
        Check,
        check_claim,
        "claim count scale examples status worst bound curve other_fingerprint left_out",
    ),
    "score_range": Kind(
        ScoreRange,
        check_range,
        "claim count scale examples status least greatest lower_bound upper_bound",
    ),
}
_SMALL_INTEGERS = {
    (np.iinfo(name).min, np.iinfo(name).max): name for name in ("i1", "u1", "i2", "u2")
} | {(0, 1): "?"}


def verify(
    models: PreparedModels,
    result: Any,
    work: Any,
    timeout: Any,
    proofs: Any,
    given: Given,
) -> Verdict:
    """See `TreeExplainer.verify`."""
    budget = read_budget(work, timeout, DEFAULT_WORK)
    if not isinstance(proofs, str | os.PathLike | None):
        raise InputError(f"proofs must be a folder's path; got {proofs!r:.80}.")
    saved = result.to_dict() if hasattr(result, "to_dict") else result
    kind = saved.get("kind") if isinstance(saved, Mapping) else None
    if not isinstance(kind, str) or kind not in KINDS:
        raise InputError(
            f"Only these kinds of result can be verified: {listing(KINDS, most=len(KINDS))}; got "
            f"{kind!r:.80}."
        )
    if isinstance(version := saved.get("format_version"), int) and version > FORMAT_VERSION:
        KINDS[kind].result.from_dict(saved)  # which says to upgrade
    try:
        return _check(
            models, saved, Prover(budget, None if proofs is None else Path(proofs)), given
        )
    except RefutedError as fault:
        return Verdict("refuted", str(fault))
    except UnsettledError as doubt:
        return Verdict("not settled", str(doubt))
    except OSError as error:
        raise InputError(f"Cannot keep proofs in {proofs}: {error.strerror}.") from None


def _check(
    models: PreparedModels, saved: Mapping[str, Any], prover: Prover, given: Given
) -> Verdict:
    kind = KINDS[saved["kind"]]
    try:
        result = kind.result.from_dict(saved)
        restored = result.to_dict()
        differing = [key for key, own in restored.items() if _differs(saved.get(key, own), own)]
        require(
            not differing, f"its {listing(differing)} and the rest of it contradict each other."
        )
        about = kind.about(result)
        verifier = Verifier(
            _model_of(models, about.domain, about.model_fingerprint), about.domain, prover, given
        )
        if prover.folder is not None:
            prover.name = hashlib.sha256(json.dumps(restored).encode()).hexdigest()[:16]
        if isinstance(about, RowResult):
            result, verifier = in_bands(result, about.interval, verifier)
        assumptions, detail = verifier.assumptions(), kind.check(result, verifier)
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise RefutedError(f"it is not a well-formed result ({error!s:.200}).") from error
    doubts, assumptions = verifier.doubts, assumptions + verifier.caveats
    # The stored caveats are not relied on, since one may have been deleted.
    assumptions += map(str, marker_caveats(verifier.model, verifier.cited))
    if unknown := sorted(restored.keys() - {*_COMMON.split(), *kind.keys.split()}):
        doubts.append(f"its {listing(unknown)}: the checker is not given that.")
    if doubts:
        return Verdict("not settled", " Nor ".join(dict.fromkeys(doubts)), tuple(assumptions))
    return Verdict("confirmed", detail, tuple(assumptions), tuple(prover.kept))


def _differs(saved: Any, restored: Any) -> bool:
    """Whether a stored value says other than the result that it opens as. Old ones lack keys."""
    if isinstance(restored, dict) and "format_version" in restored:
        return any(_differs(saved.get(key, own), own) for key, own in restored.items())
    if isinstance(restored, list) and isinstance(saved, list) and len(saved) == len(restored):
        return any(map(_differs, saved, restored))
    return bool(saved != restored)


def _model_of(models: PreparedModels, domain: Domain, fingerprint: str) -> PreparedModel:
    model = models.with_fingerprint(fingerprint, _forms(models, domain))
    if model is None:
        raise RefutedError(
            "it was made for another model, or with another threshold, labels, categories or "
            "marker of missing values."
        )
    return model


def _forms(models: PreparedModels, domain: Domain) -> Iterator[Form]:
    """The forms of rows that a domain may have been made for."""
    inputs = models.reference.imported.original.layout.inputs
    widths = {feature.bits for feature in domain.features if isinstance(feature, Numeric)}
    options: list[tuple[np.dtype[Any], ...]] = [()]
    if len(domain.features) == len(models.reference.schema.free.features):
        for others in {FLOAT64, np.dtype(f"float{min(widths, default=64)}")}:
            options.append(tuple(_dtype(domain.features[one.feature], others) for one in inputs))
    for dtypes in options:
        yield from (Form(sparse, dtypes) for sparse in (False, True))
        yield from (Form(False, dtypes, library) for library in ("polars", "pyarrow") if dtypes)


def _dtype(feature: Feature, otherwise: np.dtype[Any]) -> np.dtype[Any]:
    if not isinstance(feature, Numeric):
        return otherwise
    small = _SMALL_INTEGERS.get((int(feature.low), int(feature.high))) if feature.whole else None
    return np.dtype(small or f"float{feature.bits}")
