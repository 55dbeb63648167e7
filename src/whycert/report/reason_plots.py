"""Pictures of reasons: against the features' ranges, over an image, and by size."""

import math
import textwrap
from collections import Counter
from collections.abc import Iterable
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from whycert.display import counted, figures, listing, show
from whycert.errors import InputError, require_count
from whycert.features.domain import Categorical, Numeric
from whycert.features.tables import as_table
from whycert.trees.results.reasons import Reason
from whycert.trees.results.rules import Condition

_PROVED, _DOUBT, _RANGE, _INK = "#4c9bd6", "#e69f00", "#e3e3e3", "#1a1a1a"
_BAR = 0.36  # of the distance between two lines
_LABEL_WIDTH = 44


def plot_reason(reason: Reason, data: Any, *, most: int = 25, ax: Axes | None = None) -> Axes:
    """Draw each of a reason's conditions, and the row's value, on the feature's range in `data`.

    A reason found with `widen=True` shows its proved ranges, with an arrow at an open end.
    Only the first `most` are drawn.
    """
    most, table = require_count("most", most, least=1), as_table(data)
    conditions, domain = reason.rule.printed[:most], reason.domain
    by_position = [f"x{at}" for at in range(table.width)]
    names = table.names or (domain.names if table.width == len(domain.names) else by_position)
    numeric = {feature.name for feature in domain.features if isinstance(feature, Numeric)}
    if absent := sorted(numeric & {c.feature for c in conditions} - set(names)):
        raise InputError(f"data has no columns for {listing(absent)}. Pass the training rows.")
    ax = ax or plt.subplots(figsize=(8, 1.6 + 0.55 * len(conditions)), layout="constrained")[1]
    for line, condition in enumerate(conditions):
        at = domain.names.index(condition.feature)
        feature, value = domain.features[at], reason.values[at]
        if isinstance(feature, Categorical):
            _draw_categories(ax, line, condition, feature, value)
        else:
            _draw_numbers(ax, line, condition, table.column(names.index(feature.name)), value)

    labels = [
        f"{condition}{' (not proved needed)' * (condition.feature in reason.unproved)}"
        for condition in conditions
    ]
    wrapped = [textwrap.fill(label, _LABEL_WIDTH, max_lines=3) for label in labels]
    ax.set_yticks(range(len(labels)), wrapped, parse_math=False)
    ax.set(xlim=(-0.05, 1.05), ylim=(max(1, len(labels)) - 0.35, -0.6), xticks=[])
    ax.tick_params(left=False)
    ax.spines[:].set_visible(False)
    ax.set_title(_title(reason, len(reason.rule.conditions) - len(conditions)), parse_math=False)
    key = [
        Patch(color=_RANGE, label="range in data"),
        Patch(color=_PROVED, label="proved"),
        Line2D([], [], color=_INK, marker="o", linestyle="", label="this row"),
    ]
    ax.legend(handles=key, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=3, frameon=False)
    return ax


def plot_pixels(
    reason: Reason, *, shape: tuple[int, ...] | None = None, ax: Axes | None = None
) -> Axes:
    """Mark a reason's pixels over its row, seen as an image: the MUC paper's figure 4.

    `shape` is (height, width), or (height, width, 3) for colour. By default it is a square.
    """
    width = len(reason.values)
    shape = tuple(shape or (math.isqrt(width),) * 2)
    if math.prod(shape) != width or len(shape) < 2 or shape[2:] not in ((), (1,), (3,)):
        raise InputError(
            f"The row has {counted(width, 'feature')}, which make no image of shape {shape}. "
            "Pass shape=(height, width), or (height, width, 3) for colour."
        )
    if not all(isinstance(feature, Numeric) for feature in reason.domain.features):
        raise InputError("The row has categories, so it is not an image. Use plot_reason.")
    image = np.array(reason.values, float).reshape(*shape[:2], -1)
    darkest, brightest = np.nanmin(image, initial=0), np.nanmax(image, initial=0)
    image = np.nan_to_num((image - darkest) / (brightest - darkest or 1))

    def pixels(names: Iterable[str]) -> NDArray[np.bool_]:
        return np.asarray(
            np.isin(reason.domain.names, list(names)).reshape(image.shape).any(axis=2)
        )

    ax = ax or plt.subplots(figsize=(4, 4.6), layout="constrained")[1]
    ax.imshow(image, cmap="gray", vmin=0, vmax=1, interpolation="nearest")
    needed, held = pixels(flip.feature for flip in reason.flips), pixels(reason.features)
    dot = min(60, (130 / max(shape[:2])) ** 2)
    for marked, colour, label in (
        (needed, "#ffd92f", "proved needed"),
        (held & ~needed, _PROVED, "not proved needed"),
    ):
        if marked.any():
            down, across = np.nonzero(marked)
            ax.scatter(across, down, dot, colour, edgecolors=_INK, linewidths=0.3, label=label)
    if reason.unproved:
        ax.legend(loc="upper center", bbox_to_anchor=(0.5, 0), ncols=2, frameon=False)
    title = f"Predicted {show(reason.prediction)}: {held.sum():,} of {counted(held.size, 'pixel')}"
    ax.set_title(title, parse_math=False)
    ax.set_axis_off()
    return ax


def plot_sizes(reasons: Iterable[Reason], *, ax: Axes | None = None) -> Axes:
    """Draw how many features the reasons have: the MUC paper's figure 3."""
    found = list(reasons)
    if not found:
        raise InputError("There are no reasons to draw. Pass explainer.reasons(X).")
    sizes = np.array([len(reason.features) for reason in found])
    minimal = np.array([reason.minimal for reason in found])
    step = int(np.ptp(sizes)) // 30 + 1
    edges = np.arange(sizes.min(), sizes.max() + step + 1, step) - 0.5
    ax = ax or plt.subplots(figsize=(5.5, 3.6), layout="constrained")[1]
    ax.hist(
        [sizes[minimal], sizes[~minimal]],
        edges.tolist(),
        stacked=True,
        rwidth=0.9,
        color=[_PROVED, _DOUBT],
        label=["proved minimal", "not proved minimal"],
    )
    if not minimal.all():
        ax.margins(y=0.3)
        ax.legend(loc="upper right", fontsize=8, frameon=False)
    mode = Counter(sorted(sizes.tolist())).most_common(1)[0][0]
    ax.set_title(f"{counted(len(found), 'reason')}: mean {sizes.mean():.1f}, mode {mode}")
    ax.set(xlabel=f"Features in the reason, of {len(found[0].values):,}", ylabel="Rows")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _title(reason: Reason, hidden: int) -> str:
    rule = reason.rule
    title = f"The model predicts {show(reason.prediction)}" + (
        "" if rule.conditions else ", for every row"
    )
    if rule.covered is not None:
        title += f"\nThis covers {rule.covered:,} of {counted(rule.data_rows or 0, 'row')} in data"
    return title + (f"\nNot shown: {counted(hidden, 'more condition')}" if hidden else "")


def _draw_numbers(
    ax: Axes, line: int, condition: Condition, cells: NDArray[Any], value: float | None
) -> None:
    column = pd.to_numeric(pd.Series([*cells, value]), errors="coerce").to_numpy(
        float, na_value=np.nan
    )
    column = column[np.isfinite(column)]
    least, most = (float(column.min()), float(column.max())) if len(column) else (0.0, 0.0)

    def place(number: float) -> float:
        if least == most:
            return 0.5 if number == least else float(number > least)
        return min(1.0, max(0.0, (number / 2 - least / 2) / (most / 2 - least / 2)))

    def text(number: float) -> str:
        plain = condition.wording.plain(condition.feature, number)
        return str(plain) if isinstance(plain, bool) else f"{float(figures(number, 6)):,.15g}"

    ax.barh(line, 1, _BAR, color=_RANGE)
    if condition.bounds is not None:
        low, high = map(place, condition.bounds)
        ax.barh(line, high - low, _BAR, low, color=_PROVED, edgecolor=_PROVED)
        for end, marker, bound in zip((-0.025, 1.025), "<>", condition.bounds, strict=True):
            if math.isinf(bound):
                ax.plot(end, line, marker, color=_PROVED, markersize=8)
    if len(column):
        _caption(ax, 0, line + _BAR / 2, text(least), ha="left", va="top")
        _caption(ax, 1, line + _BAR / 2, text(most), ha="right", va="top")
    if value is None:
        _caption(ax, 0.5, line - _BAR / 2, "missing in this row", ha="center", va="bottom")
    else:
        ax.plot(place(value), line, "o", color=_INK)
        _caption(ax, place(value), line - _BAR / 2, text(value), ha="center", va="bottom")


def _draw_categories(
    ax: Axes, line: int, condition: Condition, feature: Categorical, value: Any
) -> None:
    labels = [feature.decode(code) for code in range(feature.size)] + [None] * feature.missing
    width = 1 / len(labels)
    colours = [_PROVED if condition.allows(label) else _RANGE for label in labels]
    lefts, gap = np.arange(len(labels)) * width, 1 if len(labels) < 60 else 0
    ax.barh(line, width, _BAR, lefts, color=colours, edgecolor="white", linewidth=gap)
    own = lefts[labels.index(value)] + width / 2
    ax.plot(own, line, "o", color=_INK)
    if (room := 52 // len(labels)) < 8:  # characters
        _caption(ax, own, line - _BAR / 2, show(value), ha="center", va="bottom")
        return
    for left, label in zip(lefts, labels, strict=True):
        text = show(label) if len(show(label)) <= room else f"{show(label)[: room - 1]}…"
        _caption(ax, left + width / 2, line + _BAR / 2, text, ha="center", va="top")


def _caption(ax: Axes, x: float, y: float, text: str, *, ha: str, va: str) -> None:
    offset = (0, -1.5 if va == "top" else 0.5)
    style: dict[str, Any] = {"fontsize": 8, "color": "#555555", "parse_math": False}
    ax.annotate(text, (x, y), offset, textcoords="offset points", ha=ha, va=va, **style)
