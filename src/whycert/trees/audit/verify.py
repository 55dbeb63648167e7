"""Opens a stored result, finds the copy of the model that it is about, and checks it."""

import time
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from whycert.display import listing
from whycert.errors import InputError, require_seconds
from whycert.features.domain import Domain, Feature, Numeric
from whycert.features.forms import FLOAT64, Form
from whycert.stored import FORMAT_VERSION
from whycert.trees.audit.errors import RefutedError, UnsettledError, require
from whycert.trees.importers.prepared import PreparedModel, PreparedModels
from whycert.trees.results.advice import Advice
from whycert.trees.results.counterfactuals import Counterfactual
from whycert.trees.results.reasons import Reason
from whycert.trees.results.verdicts import Verdict

KINDS: dict[str, Any] = {"reason": Reason, "counterfactual": Counterfactual, "advice": Advice}
_SMALL_INTEGERS = {
    (np.iinfo(name).min, np.iinfo(name).max): name for name in ("i1", "u1", "i2", "u2")
} | {(0, 1): "?"}


def verify(models: PreparedModels, result: Any, timeout: Any) -> Verdict:
    """See `TreeExplainer.verify`."""
    seconds = require_seconds(timeout)
    saved = result.to_dict() if hasattr(result, "to_dict") else result
    kind = saved.get("kind") if isinstance(saved, Mapping) else None
    if not isinstance(kind, str) or kind not in KINDS:
        raise InputError(
            f"Only these kinds of result can be verified: {listing(KINDS)}; got {kind!r:.80}."
        )
    if isinstance(version := saved.get("format_version"), int) and version > FORMAT_VERSION:
        KINDS[kind].from_dict(saved)  # which says to upgrade
    try:
        return _check(models, saved, seconds)
    except RefutedError as fault:
        return Verdict("refuted", str(fault))
    except UnsettledError as doubt:
        return Verdict("not settled", str(doubt))


def _check(models: PreparedModels, saved: Mapping[str, Any], timeout: float) -> Verdict:
    from whycert.trees.audit.reasons import check_reason
    from whycert.trees.audit.recourse import check_advice, check_counterfactual
    from whycert.trees.audit.verifier import Verifier

    checks: dict[str, Any] = {
        "reason": check_reason,
        "counterfactual": check_counterfactual,
        "advice": check_advice,
    }
    try:
        result = KINDS[saved["kind"]].from_dict(saved)
        differing = [key for key, own in result.to_dict().items() if saved.get(key, own) != own]
        require(
            not differing, f"its {listing(differing)} and the rest of it contradict each other."
        )
        model = _model_of(models, result.domain, result.model_fingerprint)
        verifier = Verifier(model, result.domain, time.monotonic() + timeout)
        verdict: Verdict = checks[saved["kind"]](result, verifier)
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise RefutedError(f"it is not a well-formed result ({error!s:.200}).") from error
    return verdict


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
