"""scikit-learn's Pipelines and wrappers, around the trees of any library."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit
from sklearn import preprocessing
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import StackingClassifier, VotingClassifier, VotingRegressor
from sklearn.feature_selection import RFE
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.model_selection._search import BaseSearchCV
from sklearn.pipeline import Pipeline
from sklearn.semi_supervised import SelfTrainingClassifier

from whycert.errors import ModelError
from whycert.trees.importers.blends import Blended, Scoring, blended
from whycert.trees.importers.kinds import require_fitted, require_unchanged, unsupported
from whycert.trees.importers.reading import Reading, read_model
from whycert.trees.importers.taken import TakenColumns
from whycert.trees.model.arrays import Floats

# Of a regressor's target. Each inverse rises.
_TARGET_STEPS = (
    *(
        getattr(preprocessing, f"{kind}Scaler")
        for kind in ("Standard", "MinMax", "MaxAbs", "Robust")
    ),
    preprocessing.PowerTransformer,
    preprocessing.QuantileTransformer,
)
_TARGET_INVERSES = (None, np.exp, np.exp2, np.expm1, np.sinh, expit)


def read_wrapper(model: Any) -> Reading:
    """Read a model that holds another."""
    for kind, reader in _WRAPPERS.items():
        if isinstance(model, kind):
            require_unchanged(model, _own_kind(model, kind))
            return reader(model)
    raise unsupported(model)


def at_threshold(reading: Reading, threshold: float, label: int = 1) -> Reading:
    """The model that gives one of two labels whenever its probability is at least `threshold`."""
    labels = reading.labels
    model, head = (
        _AtThreshold(one, threshold, labels, label) for one in (reading.model, reading.head)
    )
    return replace(reading.inside(model, head), cutoffs=())


@dataclass(frozen=True, eq=False)
class _AtThreshold:
    inner: Any
    threshold: float
    labels: NDArray[Any]
    label: int

    def predict_proba(self, table: Any) -> Floats:
        return np.asarray(self.inner.predict_proba(table))

    def predict(self, table: Any) -> NDArray[Any]:
        reached = self.predict_proba(table)[:, self.label] >= self.threshold
        return self.labels[np.where(reached, self.label, 1 - self.label)]


def without_samplers(member: Any) -> Any:
    """The model that ends a Pipeline whose other steps only resample in training, or `member`."""
    if not isinstance(member, Pipeline):
        return member
    require_unchanged(member, _own_kind(member, Pipeline))
    if next(member._iter(with_final=False), None) is not None:  # It leaves samplers out.
        return member
    return without_samplers(member.steps[-1][1])


def relabelled(reading: Reading, labels: NDArray[Any]) -> Reading:
    """The model whose labels 0, 1, ... go by other names."""
    model, head = (_Relabelled(one, labels) for one in (reading.model, reading.head))
    return replace(reading, model=model, head=head, labels=labels)


@dataclass(frozen=True, eq=False)
class _Relabelled:
    inner: Any
    labels: NDArray[Any]

    def predict_proba(self, table: Any) -> Floats:
        return np.asarray(self.inner.predict_proba(table))

    def predict(self, table: Any) -> NDArray[Any]:
        return self.labels[np.asarray(self.inner.predict(table), np.intp)]


def _own_kind(model: Any, kind: type) -> type:
    """The kind, or imbalanced-learn's Pipeline, which differs only in skipping its samplers."""
    ancestors = {(one.__module__, one.__name__): one for one in type(model).__mro__}
    return ancestors.get(("imblearn.pipeline", "Pipeline"), kind)


def _with(original: Any, **changes: Any) -> Any:
    changed = copy.copy(original)
    vars(changed).update(changes)
    return changed


def _read_pipeline(pipeline: Any) -> Reading:
    inner = read_model(pipeline.steps[-1][1])
    steps = [(name, copy.deepcopy(step)) for _, name, step in pipeline._iter(with_final=False)]
    model = _with(pipeline, steps=[*steps, (pipeline.steps[-1][0], inner.model)])
    return replace(inner, model=model, steps=(*(step for _, step in steps), *inner.steps))


def _read_search(search: Any) -> Reading:
    if not search.refit:
        raise ModelError(
            f"This {type(search).__name__} has refit=False, so it holds no model. Fit it with "
            "refit=True, or fit a model with its best_params_."
        )
    require_fitted(search, "best_estimator_")
    return read_model(search.best_estimator_)


def _read_threshold(wrapper: Any) -> Reading:
    if isinstance(wrapper, TunedThresholdClassifierCV):
        require_fitted(wrapper, "estimator_")
    inner = read_model(getattr(wrapper, "estimator_", wrapper.estimator))
    is_mean = isinstance(inner.ensemble, Blended) and inner.ensemble.averages
    if is_mean and wrapper.response_method == "decision_function":
        raise ModelError(
            f"This {type(wrapper).__name__} cuts the mean of several models' decision_function, "
            "which their mean probability does not follow. Use response_method='predict_proba'."
        )
    model, head = (
        _with(wrapper, estimator=one, estimator_=one) for one in (inner.model, inner.head)
    )
    return inner.inside(model, head)


def _read_calibrated(wrapper: Any) -> Reading:
    require_fitted(wrapper, "calibrated_classifiers_")
    folds = copy.deepcopy([_with(own, estimator=None) for own in wrapper.calibrated_classifiers_])
    members = [read_model(own.estimator) for own in wrapper.calibrated_classifiers_]

    def wrap(parts: list[Any]) -> Any:
        own = [_with(fold, estimator=part) for fold, part in zip(folds, parts, strict=True)]
        return _with(wrapper, calibrated_classifiers_=own)

    if len(members) == 1 and not isinstance(members[0].ensemble, Blended):
        return members[0].inside(wrap([members[0].model]), wrap([members[0].head]))
    responses = [partial(_calibrated_response, fold) for fold in folds]
    return blended(wrapper, members, wrap, responses, Scoring(divisor=len(folds)))


def _calibrated_response(fold: Any, head: Any, outputs: Floats) -> Floats:
    return np.asarray(_with(fold, estimator=head).predict_proba(outputs)[:, 1])


def _read_voting(wrapper: Any) -> Reading:
    require_fitted(wrapper, "estimators_")
    regresses = isinstance(wrapper, VotingRegressor)
    if not regresses and wrapper.voting != "soft":
        raise ModelError("This VotingClassifier counts hard votes. Fit it with voting='soft'.")
    weights = np.array(wrapper._weights_not_none or [1] * len(wrapper.estimators_), np.float64)
    methods = ["predict" if regresses else "predict_proba"] * len(weights)
    scoring = Scoring(is_probability=not regresses)
    return _read_weighted(wrapper, weights / weights.sum(), methods, scoring)


def _read_stacking(wrapper: Any) -> Reading:
    require_fitted(wrapper, "final_estimator_")
    final, methods = wrapper.final_estimator_, wrapper.stack_method_
    is_logistic = type(final) in (LogisticRegression, LogisticRegressionCV)
    if not is_logistic or wrapper.passthrough or "predict" in methods:
        raise ModelError(
            "A StackingClassifier needs a LogisticRegression as its final_estimator, "
            "passthrough=False, and a stack_method other than 'predict'. Fit it with those."
        )
    require_unchanged(final, type(final))
    wrapper = _with(wrapper, final_estimator_=copy.deepcopy(final))
    scoring = Scoring(is_probability=False, offset=float(np.ravel(final.intercept_)[0]))
    return _read_weighted(wrapper, final.coef_[0].tolist(), methods, scoring)


def _read_weighted(wrapper: Any, weights: Any, methods: Sequence[str], scoring: Scoring) -> Reading:
    members = _read_members(wrapper)
    responses = [partial(_weighted_response, *own) for own in zip(weights, methods, strict=False)]
    return blended(wrapper, members, partial(_with_members, wrapper), responses, scoring)


def read_bagged(wrapper: Any) -> Reading:
    """Read a Bagging model whose members are not single trees."""
    regresses, count = not hasattr(wrapper, "classes_"), len(wrapper.estimators_)
    members = [
        member.after(TakenColumns(wrapper, places, None), member.model)
        for member, places in zip(_read_members(wrapper), wrapper.estimators_features_, strict=True)
    ]
    models = _with(wrapper, n_jobs=1, verbose=0)  # Threads would add the members in another order.
    width = sum(len(member.ensemble.arithmetic.base) for member in members)
    heads = _with(models, n_features_in_=width, estimators_features_=[np.arange(width)] * count)
    vars(heads).pop("feature_names_in_", None)
    wrap, wrap_heads = (partial(_with_members, own) for own in (models, heads))
    response = partial(_weighted_response, 1 / count, "predict" if regresses else "predict_proba")
    return blended(wrapper, members, wrap, [response] * count, Scoring(not regresses), wrap_heads)


def _read_members(wrapper: Any) -> list[Reading]:
    try:
        return [read_model(without_samplers(member)) for member in wrapper.estimators_]
    except ModelError as error:
        raise ModelError(
            f"A member of this {type(wrapper).__name__} cannot be copied. {error}"
        ) from error


def _with_members(wrapper: Any, parts: list[Any]) -> Any:
    return _with(wrapper, estimators_=parts)


def _weighted_response(weight: float, method: str, head: Any, outputs: Floats) -> Floats:
    response = np.asarray(getattr(head, method)(outputs), np.float64)
    return weight * response.reshape(len(outputs), -1)[:, -1]


def _read_transformed_target(wrapper: Any) -> Reading:
    require_fitted(wrapper, "regressor_")
    inner, step = read_model(wrapper.regressor_), copy.deepcopy(wrapper.transformer_)
    is_function = type(step) is preprocessing.FunctionTransformer and not step.inv_kw_args
    rises = step.inverse_func in _TARGET_INVERSES if is_function else type(step) in _TARGET_STEPS
    if not (inner.ensemble.regresses and rises):
        raise ModelError(
            f"This {type(wrapper).__name__} is not known to keep the order of its predictions. "
            "Use np.exp, np.expm1, np.sinh or expit as inverse_func, or a scaler, PowerTransformer "
            "or QuantileTransformer; or explain regressor_."
        )
    require_unchanged(step, type(step))
    model, head = (
        _with(wrapper, regressor_=one, transformer_=step) for one in (inner.model, inner.head)
    )
    return replace(inner, model=model, head=head, target_transformed=True)


def _read_eliminating(wrapper: Any) -> Reading:
    require_fitted(wrapper, "estimator_")
    inner, selector = read_model(wrapper.estimator_), copy.deepcopy(_with(wrapper, estimator_=None))
    return inner.after(selector, _with(selector, estimator_=inner.model))


def _read_self_training(wrapper: Any) -> Reading:
    require_fitted(wrapper, "estimator_")
    inner = read_model(wrapper.estimator_)
    step = TakenColumns(wrapper, range(wrapper.n_features_in_), "numeric")
    return inner.after(step, _with(wrapper, estimator_=inner.model))


_WRAPPERS: dict[type, Callable[[Any], Reading]] = {
    Pipeline: _read_pipeline,
    BaseSearchCV: _read_search,
    FixedThresholdClassifier: _read_threshold,
    TunedThresholdClassifierCV: _read_threshold,
    CalibratedClassifierCV: _read_calibrated,
    VotingClassifier: _read_voting,
    VotingRegressor: _read_voting,
    StackingClassifier: _read_stacking,
    RFE: _read_eliminating,
    SelfTrainingClassifier: _read_self_training,
    TransformedTargetRegressor: _read_transformed_target,
    FrozenEstimator: lambda frozen: read_model(frozen.estimator),
}
