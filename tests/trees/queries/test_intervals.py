"""A regressor without bands, against brute force through the model."""

import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.tree import DecisionTreeRegressor
from support.libraries import fitted, forest, xgboost
from support.through_library import assert_nearest, grid_axes, numbers

import whycert

X, Y = numbers(labels=6)
MODELS = {
    "tree": DecisionTreeRegressor(random_state=0),
    "poisson": HistGradientBoostingRegressor(loss="poisson", max_iter=8, learning_rate=0.4),
    "xgboost": xgboost(xgb.XGBRegressor),
}


@pytest.fixture(scope="module", params=MODELS)
def case(request):
    model = fitted(MODELS[request.param], X, Y)
    return model, whycert.TreeExplainer(model, data=X)


@pytest.mark.parametrize("tolerance", [0, 0.7, 1.5])
def test_a_reason_keeps_the_prediction_within_a_tolerance(case, tolerance):
    model, explainer = case
    cells = pd.MultiIndex.from_product(grid_axes(explainer, X, hugging=False).values())
    cells = cells.to_frame(index=False, name=list(X.columns))
    values = model.predict(cells).astype(float)
    for at, reason in enumerate(explainer.reasons(X[:4], tolerance=tolerance)):
        own = float(model.predict(X[at : at + 1])[0])
        assert (reason.prediction, reason.interval) == (own, (own - tolerance, own + tolerance))
        near, same = (values >= own - tolerance) & (values <= own + tolerance), cells == X.iloc[at]
        assert reason.minimal
        assert at or explainer.verify(reason).status == "confirmed"
        assert near[same[list(reason.features)].all(axis=1)].all()
        for flip in reason.flips:
            others = [name for name in reason.features if name != flip.feature]
            assert not near[same[others].all(axis=1)].all()
            assert model.predict(pd.DataFrame([reason.witnesses[flip.feature]])) == flip.prediction


def test_how_it_reads_and_is_stored():
    rows = [[20, 1], [30, 0], [80, 1], [90, 0]]
    explainer = whycert.TreeExplainer(DecisionTreeRegressor().fit(rows, [1, 2, 8, 9]), data=rows)
    reason = explainer.reason([20, 1], tolerance=1, widen=True)
    assert str(reason).startswith("The model predicts 1 here, and from 0 to 2 whenever:")
    assert str(reason.rule) == "x0 is at most 55: always from 0 to 2"
    restored = whycert.Reason.from_dict(json.loads(json.dumps(reason.to_dict())))
    assert restored == reason
    frame = explainer.reasons(rows, tolerance=1).to_frame()
    np.testing.assert_array_equal(frame.high, [2, 3, 9, 10])
    for found in (reason, explainer.alternatives([20, 1], tolerance=1)):
        assert explainer.verify(found).status == "confirmed"
    plain = explainer.reason([20, 1], tolerance=1).to_dict()
    for false in ({"prediction": 1.5}, {"interval": [0, 9]}, {"interval": [2, 3]}):
        assert explainer.verify(plain | false).status == "refuted"
    loose = explainer.reason([20, 1], tolerance=10).to_dict()
    assert "not enough" in explainer.verify(loose | {"interval": [0, 2]}).detail


@pytest.mark.parametrize(("low", "high"), [(4, None), (None, 1), (2, 3), (99, None)])
def test_a_counterfactual_reaches_a_range(case, low, high):
    (model, explainer), ends = case, {"at_least": low, "at_most": high}
    inside = SimpleNamespace(
        predict=lambda rows: pd.Series(model.predict(rows)).between(low or -99, high or 999).values
    )
    assert_nearest(explainer, X, inside, rows=2, targets={None: True}, **ends)
    found = explainer.counterfactual(X.iloc[0], **ends)
    assert found.prediction == model.predict(X[:1])
    assert found.row is None or found.new_prediction == model.predict(pd.DataFrame([found.row]))
    assert whycert.Counterfactual.from_dict(found.to_dict()) == found
    assert explainer.verify(found).status == "confirmed"


def test_bad_ranges(case):
    for bad in ({"at_least": 3, "at_most": 2}, {"at_least": np.inf}, {"at_most": 2, "target": 1}):
        with pytest.raises(whycert.InputError, match="at_least and at_most"):
            case[1].counterfactual(X.iloc[0], **bad)
    for bad in (-1, np.nan, np.inf, "1", True):
        with pytest.raises(whycert.InputError, match="tolerance"):
            case[1].reason(X.iloc[0], tolerance=bad)
    with pytest.raises(whycert.InputError, match="tolerance is for a regressor without bands"):
        whycert.TreeExplainer(fitted(forest(), X, Y)).reason(X.iloc[0], tolerance=1)
