"""Small models from each library."""

from types import SimpleNamespace

import lightgbm as lgb
import numpy as np
import xgboost as xgb
from catboost import CatBoostClassifier
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import (
    RandomForestClassifier,
)
from sklearn.model_selection import (
    FixedThresholdClassifier,
    TunedThresholdClassifierCV,
)

from support.through_library import (
    no_warnings,
)


def xgboost(kind=xgb.XGBClassifier, **options):
    with no_warnings():
        return kind(**{"n_estimators": 6, "max_depth": 3, "n_jobs": 1, "random_state": 0} | options)


def lightgbm(**options):
    defaults = {"n_estimators": 6, "num_leaves": 6, "min_data_per_group": 2, "learning_rate": 0.5}
    return lgb.LGBMClassifier(**defaults | {"n_jobs": 1, "verbose": -1} | options)


def catboost(**options):
    defaults = {"iterations": 6, "depth": 3, "thread_count": 1, "allow_writing_files": False}
    return CatBoostClassifier(**defaults | {"verbose": 0} | options)


def forest(**options):
    return RandomForestClassifier(6, max_depth=4, random_state=0, **options)


def fitted(model, X, y, **options):
    with no_warnings():
        return clone(model).fit(X, y, **options)


def as_classifier(scores):
    def probabilities(rows):
        own = scores(rows)
        return own if own.ndim == 2 else np.column_stack([1 - own, own])

    return SimpleNamespace(
        predict=lambda rows: probabilities(rows).argmax(axis=1), predict_proba=probabilities
    )


def in_bands(values, cutoffs, labels):
    """The model that a user would write: the label is how many cut-offs a value reaches."""
    return SimpleNamespace(
        predict=lambda rows: np.array(labels)[sum(values(rows) >= one for one in cutoffs)]
    )


WRAPPERS = {
    "fixed": lambda model: FixedThresholdClassifier(model, threshold=0.42),
    "fixed for the first label": lambda model: FixedThresholdClassifier(
        model, threshold=0.42, pos_label=0
    ),
    "tuned": lambda model: TunedThresholdClassifierCV(model, cv=0.3, random_state=0),
    "sigmoid": lambda model: CalibratedClassifierCV(model, ensemble=False, cv=2),
    "isotonic": lambda model: CalibratedClassifierCV(
        model, method="isotonic", ensemble=False, cv=2
    ),
    "fixed and calibrated": lambda model: FixedThresholdClassifier(
        CalibratedClassifierCV(model, ensemble=False, cv=2), threshold=0.7
    ),
}
