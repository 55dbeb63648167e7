"""The picture of a row's factors."""

import math
import textwrap

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from whycert.display import counted, percent, show
from whycert.errors import require_count
from whycert.trees.results.factors import Factors, decimals_for

_PRINCIPAL, _TOWARDS, _AWAY, _REST = "#d55e00", "#f0bf99", "#0072b2", "#b0b0b0"
_LABEL_WIDTH, _TITLE_WIDTH = 44, 84  # characters


def plot_factors(factors: Factors, *, most: int = 10, ax: Axes | None = None) -> Axes:
    """Draw signed bars for the principal factors, and the other largest scores up to `most` in all.

    One more bar holds the rest, so that the bars add up to the whole difference in raw score.
    """
    scores, most = factors.scores, require_count("most", most, least=1)
    ranked = sorted(scores, key=lambda name: (name not in factors.principal, -abs(scores[name])))
    count = max(most, len(factors.principal))
    names = sorted(ranked[:count], key=lambda name: -scores[name])
    values, labels = [scores[name] for name in names], list(map(factors.described, names))
    colours = [
        _PRINCIPAL if name in factors.principal else _TOWARDS if scores[name] > 0 else _AWAY
        for name in names
    ]
    if rest := ranked[count:]:
        values.append(math.fsum(map(scores.__getitem__, rest)))
        labels.append(f"{counted(len(rest), 'other')}, together")
        colours.append(_REST)

    labels = [textwrap.fill(label, _LABEL_WIDTH, max_lines=3) for label in labels]
    pitch = 0.16 + 0.15 * max(label.count("\n") + 1 for label in labels)  # inches
    ax = ax or plt.subplots(figsize=(8, 1.9 + pitch * len(labels)), layout="constrained")[1]
    bars, decimals = ax.barh(range(len(values)), values, 0.7, color=colours), decimals_for(values)
    ax.bar_label(bars, [f"{value:+.{decimals}f}" for value in values], padding=3, size=8)
    ax.axvline(0, color="black", linewidth=0.8)
    ax.set_yticks(range(len(labels)), labels, parse_math=False)
    ax.set_ylim(len(labels) - 0.4, -0.6)
    ax.margins(x=0.15)
    ax.spines[["top", "right", "left"]].set_visible(False)
    ax.tick_params(left=False)

    label = show(factors.prediction)
    scale = "the members' weighted mean score" if factors.member_weights else "the raw score"
    ax.set_xlabel(f"Shapley value of {scale}, towards {label}", parse_math=False)
    ax.set_title(_title(factors), parse_math=False, loc="right", size=11)
    key = {_PRINCIPAL: "principal", _TOWARDS: "also towards", _AWAY: "away"}
    handles = [Patch(color=colour, label=text) for colour, text in key.items() if colour in colours]
    ax.legend(handles=handles, loc="lower right", fontsize=8, frameon=False)
    return ax


def _title(factors: Factors) -> str:
    lines = [
        f"The model predicts {show(factors.prediction)}, against {factors.reference}",
        f"Principal factors: alone {percent(factors.alone)}, without {percent(factors.without)}"
        + "; they carry little by themselves" * factors.carries_little,
        *map(str, factors.caveats),
    ]
    return "\n".join(textwrap.fill(line, _TITLE_WIDTH, max_lines=2) for line in lines)
