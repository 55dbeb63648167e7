"""Small blends on whole numbers, so that the library itself can be asked about every row."""

from functools import cache

import numpy as np
import pandas as pd
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier, StackingClassifier, VotingClassifier

import whycert
from support.libraries import fitted, forest, lightgbm, xgboost

SIZES = {"income": 9, "loan": 7, "age": 6, "debts": 3}
EVERY = pd.DataFrame(np.indices(SIZES.values()).reshape(len(SIZES), -1).T, columns=list(SIZES))
_RANDOM = np.random.default_rng(0)
X = EVERY.iloc[_RANDOM.integers(len(EVERY), size=400)].reset_index(drop=True)
_WORTH = X.income / 2 - X.loan / 2 - (X.age - 3).abs() / 2 - X.debts * (X.income < 5)
Y = (_WORTH + _RANDOM.normal(0, 0.8, len(X)) > -0.7).astype(int)

_GROWN = [(str(seed), RandomForestClassifier(2, random_state=seed)) for seed in range(2)]
_MIXED = [("forest", forest()), ("xgboost", xgboost()), ("lightgbm", lightgbm())]
_MODELS = {
    "calibrated": CalibratedClassifierCV(lightgbm(), cv=3),
    "isotonic": CalibratedClassifierCV(xgboost(), method="isotonic", cv=2),
    "tied votes": VotingClassifier(_GROWN, voting="soft"),
    "stack": StackingClassifier(_MIXED, cv=2),
    "monotone": CalibratedClassifierCV(lightgbm(monotone_constraints=[1, -1, 0, 0]), cv=2),
    "plain": forest(),
}
BLENDS = ["calibrated", "isotonic", "tied votes", "stack"]


@cache
def model_of(name):
    model = fitted(_MODELS[name], X, Y)
    if name == "stack":  # One member counts against the label.
        model.final_estimator_.coef_[:], model.final_estimator_.intercept_[:] = [[6, -3, 2]], -2.5
    return model


@cache
def explainer_of(name, threshold=None):
    return whycert.TreeExplainer(model_of(name), data=X, threshold=threshold)


@cache
def labels_of(name):
    """The library's label for each row of EVERY."""
    return model_of(name).predict(EVERY)


@cache
def scores_of(name):
    """The library's raw score for each."""
    model = model_of(name)
    return model.decision_function(EVERY) if name == "stack" else model.predict_proba(EVERY)[:, 1]


def place_of(row):
    return np.ravel_multi_index([int(row[name]) for name in SIZES], tuple(SIZES.values()))
