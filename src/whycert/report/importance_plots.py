"""Pictures of global importance, and of its test by retraining."""

from itertools import cycle
from typing import TYPE_CHECKING

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import ScaledTranslation

from whycert.display import counted, show
from whycert.errors import require_count
from whycert.trees.results.importance import Importance

if TYPE_CHECKING:
    from whycert.evaluation.retraining import Retraining

_POSITIVE, _NEGATIVE = "#009e73", "#d55e00"  # a green and a red that colour-blind readers can part
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")


def plot_importance(importance: Importance, *, most: int = 20, ax: Axes | None = None) -> Axes:
    """Draw signed bars for the `most` scores of greatest size: the MUC paper's figure 5."""
    scores, most = importance.scores, require_count("most", most, least=1)
    largest = set(sorted(scores, key=lambda name: -abs(scores[name]))[:most])
    names = [name for name in importance.ranking if name in largest]
    values = [scores[name] for name in names]
    ax = ax or plt.subplots(figsize=(7, 1.4 + 0.28 * len(names)), layout="constrained")[1]
    colours = [_NEGATIVE if value < 0 else _POSITIVE for value in values]
    ax.bar_label(ax.barh(range(len(names)), values, color=colours), fmt="%.3g", padding=3, size=8)
    ax.axvline(0, color="black", linewidth=0.8)
    ax.set_yticks(range(len(names)), [show(name) for name in names], parse_math=False)
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.margins(x=0.13)
    notes = []
    if len(names) < len(scores):
        notes.append(f"the largest {len(names):,} of {counted(len(scores), 'feature')}")
    if importance.n_unproved:
        notes.append(f"{counted(importance.n_unproved, 'reason')} not proved minimal")
    ax.set_xlabel("Score" + (f" ({'; '.join(notes)})" if notes else ""))
    ax.set_title(importance.title, parse_math=False)
    ax.spines[["top", "right", "left"]].set_visible(False)
    ax.tick_params(left=False)
    return ax


def plot_retraining(retraining: "Retraining", *, ax: Axes | None = None) -> Axes:
    """Draw each ranking's accuracy as its top features go: the MUC paper's figure 6.

    A band spans one standard error of the mean over shuffles, on either side.
    """
    ax = ax or plt.subplots(figsize=(6.5, 4.8), layout="constrained")[1]
    counts, looks, lines = retraining.counts, zip(cycle(_COLOURS), cycle("os^Dv<>P")), []
    for at, accuracies in enumerate(np.array(retraining.accuracies), start=1):
        is_random = at == len(retraining.methods)
        colour, marker = ("#777777", "") if is_random else next(looks)
        means, style = accuracies.mean(axis=1), "--" if is_random else "-"
        lines += ax.plot(counts, means, color=colour, marker=marker, markersize=4, linestyle=style)
        if retraining.shuffles > 1:
            error = accuracies.std(axis=1, ddof=1) / np.sqrt(retraining.shuffles)
            ax.fill_between(counts, means - error, means + error, color=colour, alpha=0.12, lw=0)
    # Below the axes, since the curves fan out over every corner.
    below = ax.transAxes + ScaledTranslation(0, -0.5, ax.figure.dpi_scale_trans)
    legend = ax.legend(
        lines,
        [show(method) for method in retraining.methods],
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        bbox_transform=below,
        ncols=3,
        fontsize=8,
        columnspacing=1,
        frameon=False,
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    ax.set(xlabel="Top features set to their mean", ylabel="Accuracy after retraining")
    ax.set_title(f"Lower is a better ranking ({counted(retraining.shuffles, 'shuffle')})")
    ax.spines[["top", "right"]].set_visible(False)
    return ax
