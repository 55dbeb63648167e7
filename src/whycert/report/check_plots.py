"""Pictures of a claim that fails."""

from typing import Any

from matplotlib.axes import Axes

from whycert.display import figures, show
from whycert.errors import InputError
from whycert.trees.results.checks import Check
from whycert.trees.results.claims import Example

_BLUE, _ORANGE, _GREY = "#2171b5", "#d55e00", "#9aa3af"
_TITLES = {
    "example": "Breaks the claim",
    "data_worst_example": "Worst in data",
    "worst_example": "Worst anywhere",
}
_MOST_CATEGORIES = 25


def figure_size(check: Check) -> tuple[float, float]:
    """The inches that `plot_check` needs."""
    return (7.5, 3.0) if _has_curve(check) else (7.5, 1.2 + 0.4 * len(check.examples))


def plot_check(check: Check, *, ax: Axes | None = None) -> Axes:
    """Draw a failure: the score's curve along the feature that varies, or else probabilities."""
    if check.example is None:
        raise InputError("Only a check that fails has a picture.")
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(figsize=figure_size(check), layout="constrained")[1]
    if _has_curve(check):
        _draw_curve(check, check.example, ax)
    else:
        _draw_probabilities(check, ax)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _moved(check: Check) -> list[Any]:
    at = check.domain.names.index(check.claim.features[0])
    return [row[at] for row in check.examples["example"].values]


def _is_numeric(check: Check) -> bool:
    return check.curve[-1][0] is None


def _has_curve(check: Check) -> bool:
    if not check.curve or None in _moved(check):
        return False
    return _is_numeric(check) or len(check.curve) <= _MOST_CATEGORIES


def _draw_curve(check: Check, example: Example, ax: Axes) -> None:
    (values, scores), moved = zip(*check.curve, strict=True), _moved(check)
    if _is_numeric(check):
        low, high = min(values[0], *moved), max(values[-2], *moved)
        room = 0.04 * (high - low) or 0.5
        ax.stairs(scores, [low - room, *values[:-1], high + room], baseline=None, color=_BLUE, lw=2)
        places = moved
        if isinstance(example.wording.plain(check.claim.features[0], 1.0), bool):
            ax.set_xticks([0, 1], ["False", "True"])
    else:
        ax.plot(range(len(values)), scores, "o", color=_BLUE)
        slant: dict[str, Any] = {"rotation": 30, "ha": "right"} if len(values) > 5 else {}
        ax.set_xticks(
            range(len(values)), [show(own)[:24] for own in values], parse_math=False, **slant
        )
        ax.set_xlim(-0.5, len(values) - 0.5)
        places = [values.index(own) for own in moved]
    ends = list(zip(places, example.scores, strict=True))
    ax.annotate("", ends[1], ends[0], arrowprops={"arrowstyle": "->", "color": _ORANGE, "ls": "--"})
    ax.plot(places, example.scores, "o", color=_ORANGE, markersize=8)
    told = zip(ends, example.predictions, example.probabilities, strict=True)
    for end, label, probability in told:
        is_upper = end[1] == max(example.scores)
        number = figures(probability, 4) if example.label is None else f"{probability:.1%}"
        ax.annotate(
            f"{show(label)[:24]} ({number})" if example.has_decisions else number,
            end,
            (0, 8 if is_upper else -8),
            textcoords="offset points",
            ha="center",
            va="bottom" if is_upper else "top",
            color=_ORANGE,
            parse_math=False,
        )
    ax.use_sticky_edges = False
    ax.margins(x=0.04, y=0.2)
    ax.set_xlabel(show(check.claim.features[0]), parse_math=False)
    ax.set_ylabel("Raw score")
    shown = f"decision ({example.measure})" if example.has_decisions else example.measure
    title = f"The example with all else unchanged: {shown}"
    ax.set_title(title, fontsize=10, parse_math=False)


def _draw_probabilities(check: Check, ax: Axes) -> None:
    examples = [(name, own) for key, name in _TITLES.items() if (own := check.examples.get(key))]
    sides = ("This model", "The other") if check.claim.kind == "agreement" else ("From", "To")
    has_one_label = len({own.label for _, own in examples}) == 1
    for line, (_, example) in enumerate(examples):
        ax.plot(example.probabilities, [line] * len(example.probabilities), color=_GREY, zorder=1)
        looks = zip(
            example.probabilities, example.predictions, sides, (_BLUE, _ORANGE), strict=False
        )
        for at, (probability, label, side, colour) in enumerate(looks):
            ax.scatter(
                probability, line, s=60, c=colour, marker="os"[at], label=None if line else side
            )
            is_left = probability < max(example.probabilities)
            ax.annotate(
                f"gets {show(label)[:24]}" if example.has_decisions else figures(probability, 4),
                (probability, line),
                (-8 if is_left else 8, 0),
                textcoords="offset points",
                ha="right" if is_left else "left",
                va="center",
                fontsize=9,
                parse_math=False,
            )
    names = [name + f" ({show(own.label)})" * (not has_one_label) for name, own in examples]
    ax.set_yticks(range(len(names)), names, parse_math=False)
    ax.set_ylim(len(names) - 0.4, -0.6)
    if examples[0][1].label is None:  # a regressor
        ax.margins(x=0.2)
        ax.set_xlabel("Prediction")
    else:
        ax.set(xlim=(-0.2, 1.2), xticks=[0, 0.25, 0.5, 0.75, 1])
        label = show(examples[0][1].label) if has_one_label else "the label named"
        ax.set_xlabel(f"Probability of {label}", parse_math=False)
    if check.claim.kind != "rule":
        ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
