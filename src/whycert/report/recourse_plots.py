"""Pictures of changes: a plan's before and after, and an image beside its adversarial twin."""

import math
import textwrap
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from whycert.display import counted, show
from whycert.errors import InputError, require_count
from whycert.features.domain import Numeric, is_boolean
from whycert.trees.results.advice import Advice
from whycert.trees.results.counterfactuals import Counterfactual
from whycert.trees.results.plans import Step
from whycert.trees.results.question import RecourseQuestion

_NOW, _AFTER, _WORKS, _ALLOWED = "#555555", "#0072b2", "#a9d3ef", "#e6e6e6"
_BAR = 0.26  # of the distance between two lines
_NAME_WIDTH = 28


def plot_plan(
    result: Advice | Counterfactual, plan: int = 1, *, most: int = 20, ax: Axes | None = None
) -> Axes:
    """Draw each change of a counterfactual, or of a plan numbered as in its letter.

    A number is drawn on the range that it is allowed, with the part that is proved to work. Only
    the first `most` changes are drawn.
    """
    steps, label = _steps(result, require_count("plan", plan, least=1))
    shown = steps[: require_count("most", most, least=1)]
    ax = ax or plt.subplots(figsize=(8, 1.3 + 0.7 * len(shown)), layout="constrained")[1]
    has_ranges = [_draw_step(ax, line, result, step) for line, step in enumerate(shown)]
    names = [textwrap.fill(show(step.feature), _NAME_WIDTH, max_lines=3) for step in shown]
    ax.set_yticks(range(len(shown)), names, parse_math=False)
    ax.set(xlim=(-0.08, 1.08), ylim=(len(shown) - 0.4, -0.6), xticks=[])
    ax.tick_params(left=False)
    ax.spines[:].set_visible(False)
    hidden = f" ({len(shown):,} of {len(steps):,} changes)" * (len(shown) < len(steps))
    ax.set_title(f"From {show(result.prediction)} to {show(label)}{hidden}", parse_math=False)
    key = [
        Line2D([], [], color=_NOW, marker="o", mfc="white", linestyle="", label="before"),
        Line2D([], [], color=_AFTER, marker="o", linestyle="", label="after"),
        *[Patch(color=_WORKS, label="proved to work")] * any(s.far != s.new for s in shown),
        *[Patch(color=_ALLOWED, label="allowed")] * any(has_ranges),
    ]
    ax.legend(handles=key, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=4, frameon=False)
    return ax


def _steps(result: Advice | Counterfactual, plan: int) -> tuple[tuple[Step, ...], object]:
    if isinstance(result, Advice) and plan <= len(result.plans):
        return result.plans[plan - 1].steps, result.plans[plan - 1].prediction
    if isinstance(result, Counterfactual) and result.new_values and plan == 1:
        old = dict(zip(result.domain.names, result.values, strict=True))
        steps = tuple(Step(name, old[name], new, new) for name, new in result.new_values)
        return steps, result.new_prediction
    raise InputError(
        f"There is no plan {plan} to draw. Pass one row's advice or counterfactual that has "
        "changes; its status says whether it does."
    )


def _draw_step(ax: Axes, line: int, result: RecourseQuestion, step: Step) -> bool:
    """Draw one change across the width 0 to 1. Return whether it has an allowed range."""
    feature = result.domain.features[result.domain.names.index(step.feature)]
    is_number = isinstance(feature, Numeric) and not is_boolean(feature)
    old, new, allowed = 0.25, 0.75, []

    def write(place: float, value: object, colour: str, above: bool) -> None:
        text = textwrap.shorten(result.shown(step.feature, value), 36, placeholder="...")
        style: dict[str, Any] = {"ha": "center", "va": "center", "size": 9, "parse_math": False}
        offset = (0, 13 if above else -14)
        ax.annotate(text, (place, line), offset, textcoords="offset points", color=colour, **style)

    if is_number and None not in (step.old, step.new):
        own = (c for c in result.constraints if c.features == (step.feature,))
        allowed = [end for c in own if c.kind in ("bounds", "data_range") for end in c.values]
        finite = [end for end in (step.old, step.new, step.far, *allowed) if math.isfinite(end)]
        low, high = min(finite) / 2, max(finite) / 2  # halved, so that their difference is finite

        def place(value: float) -> float:
            return min(max((value / 2 - low) / ((high - low) or 1), -0.05), 1.05)

        old, new, far = map(place, (step.old, step.new, step.far))
        if allowed:
            left, right = map(place, allowed)
            ax.barh(line, right - left, _BAR, left, color=_ALLOWED)
        ax.barh(line, far - new, _BAR, new, color=_WORKS)
        if abs(far - new) > 0.12 and math.isfinite(step.far):
            write(far, step.far, _AFTER, above=True)
    if abs(new - old) > 0.03:
        arrow = {"arrowstyle": "->", "color": _NOW, "shrinkA": 4, "shrinkB": 4}
        ax.annotate("", (new, line), (old, line), arrowprops=arrow)
    ax.plot(old, line, "o", color=_NOW, mfc="white")
    ax.plot(new, line, "o", color=_AFTER)
    write(old, step.old, _NOW, above=False)
    write(new, step.new, _AFTER, above=True)
    return bool(allowed)


def plot_adversarial(*found: Counterfactual, shape: tuple[int, ...] | None = None) -> Figure:
    """Draw an image, its adversarial twin and their difference: the MUC paper's figure 7.

    Each counterfactual gets a line of three pictures, and the differences share one scale. `shape`
    is (height, width) or (height, width, 3), and may be left out for a square grey image.
    """
    if not found or not all(isinstance(each, Counterfactual) and each.row for each in found):
        raise InputError("Pass one or more counterfactuals, each of which has a row.")
    pairs = [(_image(each.original, shape), _image(each.row or {}, shape)) for each in found]
    low, high = (float(end([end(pair) for pair in pairs])) for end in (np.nanmin, np.nanmax))
    differences = [np.nan_to_num(twin - image) for image, twin in pairs]
    reach = max(float(np.abs(difference).max()) for difference in differences) or 1.0
    figure, grid = plt.subplots(
        len(found), 3, figsize=(8.4, 2.9 * len(found)), layout="constrained", squeeze=False
    )
    for axes, each, pair, difference in zip(grid, found, pairs, differences, strict=True):
        for ax, image in zip(axes, pair, strict=False):
            ax.imshow((image - low) / ((high - low) or 1), cmap="gray", vmin=0, vmax=1)
        if difference.ndim == 3:  # Show each pixel's largest change.
            largest = np.abs(difference).argmax(axis=2, keepdims=True)
            difference = np.take_along_axis(difference, largest, axis=2)[:, :, 0]
        drawn = axes[2].imshow(difference, cmap="RdBu_r", vmin=-reach, vmax=reach)
        figure.colorbar(drawn, ax=axes[2], shrink=0.8)
        titles = (
            f"Original: {show(each.prediction)}",
            f"Twin by {each.method}: {show(each.new_prediction)}",
            f"{counted(len(each.new_values), 'change')}, {each.metric} {each.distance:.3g}",
        )
        for ax, title in zip(axes, titles, strict=True):
            ax.set_title(title, size=10, parse_math=False)
            ax.set(xticks=[], yticks=[])
    return figure


def _image(row: dict[str, object], shape: tuple[int, ...] | None) -> np.ndarray:
    if not all(isinstance(value, float) for value in row.values()):
        raise InputError("An image needs features that are all numbers. Use plot_plan instead.")
    shape = (math.isqrt(len(row)),) * 2 if shape is None else tuple(shape)
    if len(shape) < 2 or shape[2:] not in ((), (3,)) or math.prod(shape) != len(row):
        raise InputError(
            f"{counted(len(row), 'feature')} do not make an image of shape {shape}. "
            "Pass shape=(height, width) or shape=(height, width, 3)."
        )
    return np.reshape(list(row.values()), shape)
