"""Forests and rows for the tests of reasons."""

from itertools import combinations

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier


def rows_to_explain(model, X):
    """A few training rows, the rows that come nearest to a tie, and one with a new NaN."""
    best = np.sort(model.predict_proba(X))
    lacking = X[0].copy()
    lacking[0] = np.nan
    return np.vstack([X[:2], X[np.argsort(best[:, -1] - best[:, -2])[:2]], lacking])


def pigeonhole_forest(holes):
    """Predicts 1 only if no two of `holes + 1` features share a value: never, but hard to prove."""
    values = np.indices((holes, holes)).reshape(2, -1).T
    differ, members = values[:, 0] != values[:, 1], []
    for pair in combinations(range(holes + 1), 2):
        X = np.zeros((len(values), holes + 1))
        X[:, pair] = values
        members.append(DecisionTreeClassifier(random_state=0).fit(X, differ))
    against = DecisionTreeClassifier().fit(0 * X, differ, sample_weight=1.0 - differ)
    model = RandomForestClassifier(1).fit(X, differ)
    model.estimators_ = members + [against] * (len(members) - 1)
    return model.set_params(n_estimators=len(model.estimators_))
