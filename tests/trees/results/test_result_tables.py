import pandas as pd
import pytest

import whycert

CALLS = {
    "reasons": {},
    "dependences": {"on": "age"},
    "counterfactuals": {},
    "radii": {},
    "advice_table": {"mutable": ["income"], "plans": 1},
}


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize(
    "index",
    [
        pd.Index([7, 8, 9]),
        pd.Index(["a", "b", "c"], name="applicant"),
        pd.MultiIndex.from_tuples([("x", 1), ("x", 2), ("y", 1)], names=["branch", None]),
        pd.Index([(1, 2), (1, 3), (2, 2)], name="pair", tupleize_cols=False),
    ],
)
def test_a_frame_keeps_the_index_and_its_names(loans, call, index):
    model, X = loans
    found = getattr(whycert.TreeExplainer(model, data=X), call)(
        X[:3].set_axis(index), **CALLS[call]
    )
    pd.testing.assert_index_equal(found.to_frame().index, index)
    pd.testing.assert_index_equal(found[1:].to_frame().index, index[1:])
    assert found[:0].to_frame().index.names == index.names


@pytest.mark.parametrize("call", [*CALLS, "short_rules"])
def test_a_frame_has_each_rows_raw_score(loans, call):
    model, X = loans
    explainer = whycert.TreeExplainer(model, data=X)
    found = getattr(explainer, call)(X[:3], **CALLS.get(call, {}))
    assert found.to_frame().score.tolist() == explainer.raw_score(X[:3]).tolist()
    assert found[1:].to_frame().score.tolist() == explainer.raw_score(X[1:3]).tolist()
    assert "score" not in type(found).from_dict(found.to_dict()).to_frame()
