"""Checks that an object is a kind that we know, and still behaves as that kind does."""

import re
from types import MethodType
from typing import Any

from whycert.errors import ModelError

SUPPORTED = (
    "a fitted tree, forest or boosted classifier or regressor from scikit-learn, XGBoost, LightGBM "
    "or CatBoost, alone or in a Pipeline"
)

# For the models that are made of trees, and still have no exact copy.
_INSTEAD = {
    "AdaBoostRegressor": "It takes a median of its trees, not a sum. Use gradient boosting.",
    "StackingRegressor": "The last digits of its prediction depend on the other rows in the table. "
    "Fit a VotingRegressor, with the stack's coefficients as its weights.",
    "OneVsRestClassifier": "Explain each of its estimators_, or fit one model on all the labels.",
    "MultiOutputClassifier": "Explain each of its estimators_.",
    "MultiOutputRegressor": "Explain each of its estimators_.",
}

_DECIDING = re.compile(
    r"(?!_?fit|set_|inverse_|staged_|_?(get|compute)_oob)"
    r".*(predict|decision_function|transform|preprocess|check_X|validate_input|hstack|concatenate"
    r"|call_func|support_missing|iteration_range|get_booster|response_method|__getattr).*|_iter"
)


def unsupported(model: Any) -> ModelError:
    """The refusal of a model of an unknown kind."""
    name = type(model).__name__
    return ModelError(f"{name} is not supported. {_INSTEAD.get(name, f'Pass {SUPPORTED}.')}")


def require_unchanged(part: Any, kind: type) -> None:
    """Refuse a subclass or instance that replaces one of the methods by which `kind` decides."""
    own = [name for name, value in vars(part).items() if not _is_method(value, part, name)]
    added = [own, *(vars(one) for one in type(part).__mro__ if one not in kind.__mro__)]
    for name in sorted({name for names in added for name in names}):
        if _DECIDING.fullmatch(name) and (name.startswith("__") or hasattr(kind, name)):
            raise ModelError(
                f"This {type(part).__name__} replaces {name}(), so a copy of it may not be what "
                f"decides. Use a plain {kind.__name__}."
            )


def _is_method(value: Any, part: Any, name: str) -> bool:
    """Whether an attribute is just the object's own method, put back after a patch."""
    bound = isinstance(value, MethodType) and value.__self__ is part
    return bound and value.__func__ is getattr(type(part), name, None)


def require_fitted(part: Any, attribute: str) -> None:
    """Refuse an object that lacks what fitting gives it."""
    if not hasattr(part, attribute):
        raise ModelError(f"This {type(part).__name__} is not fitted. Call its fit() first.")


def require_one_output(model: Any, outputs: int) -> None:
    """Refuse a model that gives each row several labels or numbers."""
    if outputs != 1:
        raise ModelError(
            f"This {type(model).__name__} has {outputs} outputs. Fit one model for each output."
        )
