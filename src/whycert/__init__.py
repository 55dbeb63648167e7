"""Explain the decisions of ensemble classifiers, with proofs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from whycert.errors import InputError, ModelError, WhycertError

if TYPE_CHECKING:
    from whycert.features.domain import Domain
    from whycert.precompiling import compile_kernels
    from whycert.subspace.attributing import attribute
    from whycert.subspace.attribution import Attribution
    from whycert.subspace.bagging import BaggingExplainer
    from whycert.subspace.certificates.results import Certificate
    from whycert.subspace.chat.endpoint import ChatEndpoint
    from whycert.subspace.chat.guard import ChatGuard
    from whycert.subspace.chat.judges import ModelJudge, PhraseJudge
    from whycert.subspace.chat.local import LocalChat
    from whycert.subspace.chat.replies import ChatError
    from whycert.subspace.chat.screening import Screening
    from whycert.subspace.detection import DetectionRates, detection_rates
    from whycert.subspace.drop_rates import DropRateChoice, choose_drop_rate
    from whycert.subspace.ensemble import SubspaceEnsemble
    from whycert.subspace.inputs.columns import Columns
    from whycert.subspace.inputs.hashed_words import HashedWords
    from whycert.subspace.inputs.passages import Passages
    from whycert.subspace.inputs.patches import Patches
    from whycert.subspace.inputs.words import Words
    from whycert.subspace.model_attribution import ModelAttribution
    from whycert.subspace.models.hugging_face import HuggingFaceModel
    from whycert.subspace.training import fine_tune
    from whycert.subspace.trigger_results import Trigger, Triggers
    from whycert.subspace.triggers import find_triggers
    from whycert.trees.explainer import TreeExplainer
    from whycert.trees.results.advice import Advice
    from whycert.trees.results.checks import Check, ScoreRange
    from whycert.trees.results.counterfactuals import Counterfactual, Radius
    from whycert.trees.results.dependence import Dependence
    from whycert.trees.results.factors import Factors, FactorsTable
    from whycert.trees.results.importance import Importance
    from whycert.trees.results.reasons import Alternatives, Reason, Reasons
    from whycert.trees.results.rules import Condition, Rule
    from whycert.trees.results.short_rules import ShortRule, ShortRules
    from whycert.verdicts import Verdict

__all__ = [
    "Advice",
    "Alternatives",
    "Attribution",
    "BaggingExplainer",
    "Certificate",
    "ChatEndpoint",
    "ChatError",
    "ChatGuard",
    "Check",
    "Columns",
    "Condition",
    "Counterfactual",
    "Dependence",
    "DetectionRates",
    "Domain",
    "DropRateChoice",
    "Factors",
    "FactorsTable",
    "HashedWords",
    "HuggingFaceModel",
    "Importance",
    "InputError",
    "LocalChat",
    "ModelAttribution",
    "ModelError",
    "ModelJudge",
    "Passages",
    "Patches",
    "PhraseJudge",
    "Radius",
    "Reason",
    "Reasons",
    "Rule",
    "ScoreRange",
    "Screening",
    "ShortRule",
    "ShortRules",
    "SubspaceEnsemble",
    "TreeExplainer",
    "Trigger",
    "Triggers",
    "Verdict",
    "WhycertError",
    "Words",
    "attribute",
    "choose_drop_rate",
    "compile_kernels",
    "detection_rates",
    "find_triggers",
    "fine_tune",
]

# Each name loads on first use, so that attribution never pays for Numba, nor `--help` for either.
_HOMES = {
    "Advice": "trees.results.advice",
    "Alternatives": "trees.results.reasons",
    "Attribution": "subspace.attribution",
    "BaggingExplainer": "subspace.bagging",
    "Certificate": "subspace.certificates.results",
    "ChatEndpoint": "subspace.chat.endpoint",
    "ChatError": "subspace.chat.replies",
    "ChatGuard": "subspace.chat.guard",
    "Check": "trees.results.checks",
    "Columns": "subspace.inputs.columns",
    "Condition": "trees.results.rules",
    "Counterfactual": "trees.results.counterfactuals",
    "Dependence": "trees.results.dependence",
    "DetectionRates": "subspace.detection",
    "Domain": "features.domain",
    "Factors": "trees.results.factors",
    "FactorsTable": "trees.results.factors",
    "DropRateChoice": "subspace.drop_rates",
    "HashedWords": "subspace.inputs.hashed_words",
    "HuggingFaceModel": "subspace.models.hugging_face",
    "Importance": "trees.results.importance",
    "LocalChat": "subspace.chat.local",
    "ModelAttribution": "subspace.model_attribution",
    "ModelJudge": "subspace.chat.judges",
    "Passages": "subspace.inputs.passages",
    "Patches": "subspace.inputs.patches",
    "PhraseJudge": "subspace.chat.judges",
    "Radius": "trees.results.counterfactuals",
    "Reason": "trees.results.reasons",
    "Reasons": "trees.results.reasons",
    "Rule": "trees.results.rules",
    "ScoreRange": "trees.results.checks",
    "Screening": "subspace.chat.screening",
    "ShortRule": "trees.results.short_rules",
    "ShortRules": "trees.results.short_rules",
    "SubspaceEnsemble": "subspace.ensemble",
    "TreeExplainer": "trees.explainer",
    "Trigger": "subspace.trigger_results",
    "Triggers": "subspace.trigger_results",
    "Verdict": "verdicts",
    "Words": "subspace.inputs.words",
    "attribute": "subspace.attributing",
    "choose_drop_rate": "subspace.drop_rates",
    "compile_kernels": "precompiling",
    "detection_rates": "subspace.detection",
    "find_triggers": "subspace.triggers",
    "fine_tune": "subspace.training",
}


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'whycert' has no attribute {name!r}")
        return getattr(import_module(f"whycert.{_HOMES[name]}"), name)
