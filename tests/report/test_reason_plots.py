"""Pictures show the numbers of their results, and users' text as it is."""

from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.tree import DecisionTreeClassifier
from support.made_explainers import MadeCase

import whycert
from whycert.evaluation import Retraining
from whycert.report.importance_plots import plot_importance, plot_retraining
from whycert.report.reason_plots import plot_pixels, plot_reason, plot_sizes

FORMULA = r"$\nosuchcommand$"  # Matplotlib raises if it takes this for mathematics.


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.fixture(scope="module")
def doses():
    X = pd.DataFrame({FORMULA: [0.0, 10.0, 30.0, 100.0], "b": 0, "c": 0, "d": [0, 0, 0, 9]})
    model = DecisionTreeClassifier().fit(X.assign(d=0), [FORMULA, FORMULA, "high", "high"])
    return whycert.TreeExplainer(model, data=X), X


def labels(ax):
    ax.figure.draw_without_rendering()
    return [label.get_text() for label in ax.get_yticklabels()]


def test_a_reason_is_drawn_on_the_range_of_the_data(doses, ax):
    explainer, X = doses
    assert plot_reason(explainer.reason(X.iloc[1], widen=True), X, ax=ax) is ax
    assert labels(ax) == [f"{FORMULA} is at most 20"]
    assert [(bar.get_x(), bar.get_width()) for bar in ax.patches] == [(0, 1), (0, 0.2)]
    assert [(dot.get_marker(), *dot.get_xdata()) for dot in ax.lines] == [("<", -0.025), ("o", 0.1)]
    assert ax.get_title() == f"The model predicts {FORMULA}\nThis covers 2 of 4 rows in data"


def test_categories_missing_values_and_empty_reasons_can_be_drawn():
    drawn = set()
    for seed in range(8):
        case = MadeCase(seed)
        reason = case.reason(case.some_rows(1)[0], widen=seed != 3)
        ax = plot_reason(reason, case.made.rows, ax=Figure().subplots())
        assert len(labels(ax)) == len(reason.features)
        drawn |= set(reason.features) or {None}
    assert drawn >= {"kind", "n0", None}


def test_pixels_are_marked_where_they_lie(doses, ax):
    explainer, X = doses
    reason = replace(explainer.reason(X.iloc[1]), features=(FORMULA, "b"))
    plot_pixels(reason, ax=ax).figure.draw_without_rendering()
    assert [dots.get_offsets().tolist() for dots in ax.collections] == [[[0, 0]], [[1, 0]]]
    assert ax.images[0].get_array().tolist() == [[1, 0], [0, 0]]
    assert ax.get_title() == f"Predicted {FORMULA}: 2 of 4 pixels"


def test_sizes_are_counted_with_the_unproved_apart(doses, ax):
    explainer, X = doses
    reasons = [*explainer.reasons(X), replace(explainer.reason(X[:1]), features=("b", "c", "d"))]
    plot_sizes(reasons, ax=ax)
    assert [bars.datavalues.tolist() for bars in ax.containers] == [[4, 0, 0], [0, 0, 1]]


def test_importance_bars_keep_their_sign_and_the_largest(doses, ax):
    explainer, X = doses
    importance = replace(explainer.importance(X, target=FORMULA), values=(-3, 0.1, 2, 0))
    plot_importance(importance, most=2, ax=ax)
    assert labels(ax) == ["c", FORMULA]
    assert ax.containers[0].datavalues.tolist() == [2, -3]
    assert ax.patches[0].get_facecolor() != ax.patches[1].get_facecolor()


def test_retraining_curves_are_the_means(ax):
    accuracies = np.arange(12).reshape(3, 2, 2).tolist()
    plot_retraining(Retraining((FORMULA, "_mine", "random"), (0, 3), accuracies), ax=ax)
    ax.figure.draw_without_rendering()
    assert ax.lines[1].get_xydata().tolist() == [[0, 4.5], [3, 6.5]]
    assert [text.get_text() for text in ax.get_legend().texts] == [FORMULA, "_mine", "random"]


def test_each_picture_makes_its_own_axes_if_given_none(doses):
    explainer, X = doses
    plt.switch_backend("agg")
    reasons, retraining = explainer.reasons(X), Retraining(("random",), (0,), (((1.0,),),))
    axes = [plot_reason(reasons[0], X.to_numpy()), plot_pixels(reasons[0]), plot_sizes(reasons)]
    axes += [plot_importance(explainer.importance(reasons)), plot_retraining(retraining)]
    assert len({ax.figure for ax in axes}) == 5
    for ax in axes:
        ax.figure.draw_without_rendering()
        plt.close(ax.figure)


def test_what_cannot_be_drawn_is_named(doses, ax):
    explainer, X = doses
    reason = explainer.reason(X[:1])
    with pytest.raises(whycert.InputError, match="no columns for"):
        plot_reason(reason, X[["b", "c"]], ax=ax)
    with pytest.raises(whycert.InputError, match=r"no image of shape \(3, 2\)"):
        plot_pixels(reason, shape=(3, 2), ax=ax)
    with pytest.raises(whycert.InputError, match="not an image"):
        plot_pixels(MadeCase(0).reason(0, widen=False), ax=ax)
    with pytest.raises(whycert.InputError, match="no reasons"):
        plot_sizes([], ax=ax)
