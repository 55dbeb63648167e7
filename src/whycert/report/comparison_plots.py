"""A picture of what attribution methods achieve for their queries."""

import math

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter

from whycert.display import counted, listing, show
from whycert.errors import InputError
from whycert.evaluation.trials import Comparison

_LOOKS = {
    "ensembleshap": ("EnsembleSHAP", "#d55e00", "*"),
    "shapley": ("Shapley sampling", "#0072b2", "o"),
    "lime": ("LIME", "#009e73", "s"),
    "icl": ("ICL", "#cc79a7", "^"),
    "random": ("Random", "#777777", "v"),
    "unnormalised": ("Unnormalised", "#e69f00", "D"),
}
_SHIFT = {"icl": 0.12, "random": -0.12}  # Both ask nothing, so their bars would hide each other.


def plot_faithfulness(
    comparison: Comparison, *, deletion: float | None = None, ax: Axes | None = None
) -> Axes:
    """Draw each method's flips against its base-model queries, with a point for each cap.

    The deletion is by default the smallest. A bar spans one standard error on either side.
    """
    if not isinstance(comparison, Comparison):
        raise InputError("Pass the Comparison that compare_attributions returned.")
    deletion = comparison.deletions[0] if deletion is None else deletion
    if deletion not in comparison.deletions:
        raise InputError(f"deletion must be one of {listing(comparison.deletions)}.")
    column, means = comparison.deletions.index(deletion), comparison.means
    ax = ax or plt.subplots(figsize=(6, 4.2), layout="constrained")[1]
    for method in dict.fromkeys(each.method for each in means):
        name, colour, marker = _LOOKS.get(method, (show(method), "black", "x"))
        points = [each for each in means if each.method == method]
        shares = np.array([each.faithfulness[column] for each in points])
        ax.errorbar(
            [each.queries or _SHIFT.get(method, 0) for each in points],
            shares,
            np.sqrt(shares * (1 - shares) / [each.inputs for each in points]),
            label=name,
            color=colour,
            marker=marker,
            markersize=13 if marker == "*" else 5,
            elinewidth=0.8,
            zorder=3 if marker == "*" else 2,
        )
    ax.set_xscale("symlog", linthresh=1, linscale=0.6)
    powers = math.ceil(math.log10(max([10, *(each.queries for each in means)])))
    ax.set_xticks([0, *(10**power for power in range(1, powers + 1))])
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    ax.minorticks_off()
    ax.set(xlim=(-0.6, 1.6 * 10**powers), ylim=(-0.03, 1.04))
    ax.set_xlabel("Base-model queries for one input")
    ax.set_ylabel(f"Labels flipped by deleting the top {100 * deletion:g}%")
    ax.set_title(f"Faithfulness over {counted(comparison.n_inputs, 'input')}")
    ax.spines[["top", "right"]].set_visible(False)
    for text in ax.legend(fontsize=8, frameon=False).get_texts():
        text.set_parse_math(False)
    return ax
