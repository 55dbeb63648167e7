"""Explain the decisions of ensemble classifiers, with proofs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from whycert.errors import InputError, ModelError, WhycertError

if TYPE_CHECKING:
    from whycert.features.domain import Domain
    from whycert.subspace.attribution import Attribution
    from whycert.subspace.ensemble import SubspaceEnsemble
    from whycert.trees.explainer import TreeExplainer
    from whycert.trees.reasons.results import Reason, Reasons

__all__ = [
    "Attribution",
    "Domain",
    "InputError",
    "ModelError",
    "Reason",
    "Reasons",
    "SubspaceEnsemble",
    "TreeExplainer",
    "WhycertError",
]

# Each name loads on first use, so that attribution never pays for Numba, nor `--help` for either.
_HOMES = {
    "Attribution": "subspace.attribution",
    "Domain": "features.domain",
    "Reason": "trees.reasons.results",
    "Reasons": "trees.reasons.results",
    "SubspaceEnsemble": "subspace.ensemble",
    "TreeExplainer": "trees.explainer",
}


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'whycert' has no attribute {name!r}")
        return getattr(import_module(f"whycert.{_HOMES[name]}"), name)
