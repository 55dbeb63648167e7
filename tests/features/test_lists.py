"""A list of rows gets the labels that the model gives that very list, or it is refused."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier
from support.libraries import lightgbm, xgboost

import whycert


def one_hot(column):
    encoder = OneHotEncoder(handle_unknown="ignore")
    return make_pipeline(make_column_transformer((encoder, [column])), DecisionTreeClassifier())


def test_none_in_a_list_is_not_the_nan_of_training():
    X = pd.DataFrame(
        {"age": [30, 40, 50], "home": pd.Series(["own", "rent", np.nan], dtype=object)}
    )
    y = X.home.notna()
    unnamed = one_hot(1).fit(X.to_numpy(), y)
    assert unnamed.predict([[30, None]]) != unnamed.predict([[30, np.nan]])
    explainer = whycert.TreeExplainer(unnamed)
    assert explainer.predict([[30, np.nan]]).tolist() == [False]
    with pytest.raises(whycert.InputError, match="fitted with nan"):
        explainer.predict([[30, "own"], [30, None]])
    with pytest.raises(whycert.InputError, match="fitted with nan"):
        explainer.reason([30, None])
    # This model takes no list, so there None is a missing value, as in a dict.
    named = whycert.TreeExplainer(one_hot("home").fit(X, y))
    assert named.predict([[30, None]]).tolist() == [False]


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("model", [lightgbm(), xgboost(enable_categorical=True)])
def test_labels_that_the_model_would_read_as_codes_are_refused(model):
    X = pd.DataFrame({"grade": pd.Categorical([1, 2, 3, 4] * 100)})
    explainer = whycert.TreeExplainer(model.fit(X, X.grade == 2))
    assert explainer.predict([{"grade": 2}]).all()
    assert not model.predict(np.array([[2]], object)).any()
    with pytest.raises(whycert.InputError, match="'grade' as codes"):
        explainer.predict(np.array([[2]], object))
    with pytest.raises(whycert.InputError, match="'grade' as codes"):
        explainer.reason([2])


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_lightgbm_casts_a_list_of_integers_to_float32():
    X = 2**24 + 2 * np.arange(200)[:, None]
    model = lightgbm(min_child_samples=1, num_leaves=99, min_data_in_bin=1)
    explainer = whycert.TreeExplainer(model.fit(X, np.arange(200) % 2))
    integers = (X + 1).tolist()
    mixed = [*integers[:-1], [0.5]]
    assert (model.predict(integers) != model.predict(mixed))[:-1].any()
    for rows in (integers, mixed):
        np.testing.assert_array_equal(explainer.predict(rows), model.predict(rows))
