"""The picture of a row's factors."""

import pytest
from matplotlib.figure import Figure

from whycert import TreeExplainer
from whycert.report.factor_plots import plot_factors


def test_bars_are_signed_and_add_up_to_the_difference(loans):
    model, X = loans
    factors = TreeExplainer(model, data=X).factors(
        [20, 0.05, 30, True], codes={"$Too$ little": ["income"]}, top=1
    )
    ax = plot_factors(factors, most=2, ax=Figure().add_subplot())
    ax.figure.draw_without_rendering()
    widths = [bar.get_width() for bar in ax.containers[0]]
    labels = [label.get_text() for label in ax.get_yticklabels()]
    assert labels == ["$Too$ little (income = 20)", "debt = 0.05", "2 others, together"]
    assert widths[0] == factors.scores["$Too$ little"] > 0 > widths[1]
    assert sum(widths) == pytest.approx(factors.score - factors.reference.score)
