"""Pictures of attributions and certificates.

Shades show how much keeping a feature changes a label's share of the votes, or the model's output
for it: orange for more, and blue for less. That ranks features as their scores do.
"""

import re
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from typing import Any, cast

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.patches import Rectangle
from matplotlib.textpath import text_to_path
from matplotlib.ticker import MaxNLocator, PercentFormatter

from whycert.display import counted, printable, show
from whycert.errors import InputError, require_count
from whycert.subspace import highlights
from whycert.subspace.attribution import Attribution
from whycert.subspace.certificates.results import Certificate
from whycert.subspace.detection import DetectionRates
from whycert.subspace.inputs.patches import read_pixels
from whycert.subspace.model_attribution import SCALES, ModelAttribution
from whycert.subspace.origin import PatchGrid

Scored = Attribution | ModelAttribution

MOST_CHARACTERS = 30_000

_POINTS = 72  # to an inch
_TEXT_WIDTH, _FONT_SIZE, _LINE_HEIGHT = 540, 11, 19
_MARGIN, _HEAD, _FOOT = 12, 30, 62
_LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}  # A user's $ is no formula.


def plot_text(attribution: Scored, *, label: Any = None, top: int = 5) -> Figure:
    """The text with each word shaded, and the `top` words outlined.

    The label is by default the predicted one. Scripts that Matplotlib's font lacks need another
    `font.family`, or `attribution.highlighted()`, which gives HTML.
    """
    text, spans = _checked(attribution).text, attribution.spans
    if text is None or spans is None:
        raise InputError("This attribution is not of a text. Use plot_patches or plot_scores.")
    if len(text) > MOST_CHARACTERS:
        raise InputError(
            f"A picture holds at most {MOST_CHARACTERS:,} characters, and this text has "
            f"{len(text):,}. Use attribution.highlighted(), or plot_scores."
        )
    lifts, shades = _shades(attribution, label)
    outlines, placed = _outlines(attribution, top, label), list(_typeset(text, spans))
    features = attribution.word_features
    height = (placed[-1][3] + 1) * _LINE_HEIGHT
    across, down = _TEXT_WIDTH + 2 * _MARGIN, height + _HEAD + _FOOT
    figure = plt.figure(figsize=(across / _POINTS, down / _POINTS))
    axes = figure.add_axes((_MARGIN / across, _FOOT / down, _TEXT_WIDTH / across, height / down))
    axes.set(xlim=(0, _TEXT_WIDTH), ylim=(height, 0))
    axes.set_axis_off()
    for piece, word, left, line, width in placed:
        above = line * _LINE_HEIGHT
        axes.text(left, above + 13, piece, fontsize=_FONT_SIZE, **_LITERAL)
        if word is not None:
            box = Rectangle((left - 1, above + 1.5), width + 2, _LINE_HEIGHT - 3, clip_on=False)
            feature = features[word]
            edge = "0.15" if feature in outlines else "none"
            box.set(facecolor=shades.to_rgba(lifts[feature]), edgecolor=edge, linewidth=0.8)
            box.set_linestyle(outlines.get(feature, "solid"))
            axes.add_patch(box)
    _title(axes, attribution, outlined="dashed" in outlines.values())
    legend = figure.add_axes((0.25, 42 / down, 0.5, 8 / down))
    _explain_shades(figure.colorbar(shades, legend, orientation="horizontal"), attribution, label)
    return figure


def plot_patches(
    attribution: Scored,
    image: Any = None,
    *,
    label: Any = None,
    top: int = 5,
    ax: Axes | None = None,
) -> Figure:
    """A heat map of the patches, over the image in grey if it is given, with the `top` outlined."""
    if (grid := _checked(attribution).grid) is None:
        raise InputError("This attribution is not of an image. Use plot_text or plot_scores.")
    grey = None if image is None else _grey(image, grid)
    lifts, shades = _shades(attribution, label)
    outlines, (figure, axes) = _outlines(attribution, top, label), _canvas(ax, (6.4, 5))
    if grey is not None:
        axes.imshow(grey, cmap="gray", alpha=0.55, extent=(0, grid.width, grid.height, 0))
    across = np.append(np.arange(0, grid.width, grid.patch_width), grid.width)
    down = np.append(np.arange(0, grid.height, grid.patch_height), grid.height)
    axes.pcolormesh(across, down, lifts.reshape(grid.shape), cmap=shades.cmap, norm=shades.norm)
    for patch, style in outlines.items():
        row, at = divmod(patch, grid.shape[1])
        size = across[at + 1] - across[at], down[row + 1] - down[row]
        for colour, width, line in (("white", 2.6, "solid"), ("0.1", 1.2, style)):
            axes.add_patch(
                Rectangle((across[at], down[row]), *size, fill=False, ec=colour, lw=width, ls=line)
            )
    axes.set(xlim=(0, grid.width), ylim=(grid.height, 0), aspect="equal", xticks=[], yticks=[])
    _title(axes, attribution, outlined="dashed" in outlines.values())
    _explain_shades(figure.colorbar(shades, ax=axes, shrink=0.8), attribution, label)
    return figure


def plot_scores(
    attribution: Scored, *, label: Any = None, top: int = 15, ax: Axes | None = None
) -> Figure:
    """Bars for the `top` features of any attribution, with one standard error on each side."""
    lifts, shades = _shades(_checked(attribution), label)
    best = attribution.top(require_count("top", top, least=1), label=label)
    if (other := _other_label(attribution, label)) is not None:
        best += [at for at in attribution.top(min(top, 5), label=other) if at not in best][::-1]
    errors = np.nan_to_num(attribution.standard_errors(label=label)[best])
    errors *= len(lifts) if isinstance(attribution, Attribution) else 1
    figure, axes = _canvas(ax, (6.4, min(30, 1.3 + 0.28 * len(best))))
    colours = shades.to_rgba(np.sign(lifts[best]))
    axes.barh(range(len(best)), lifts[best], xerr=errors, color=colours, ecolor="0.3")
    axes.set_yticks(range(len(best)), [_name(attribution.features[at]) for at in best], **_LITERAL)
    axes.set_ylim(len(best) - 0.4, -0.6)
    axes.axvline(0, color="0.3", linewidth=0.8)
    if isinstance(attribution, Attribution):
        axes.xaxis.set_major_formatter(lambda share, _: f"{100 * share:.3g}%")
    axes.set_xlabel(_meaning(attribution, label), **_LITERAL)
    axes.spines[["top", "right"]].set_visible(False)
    _title(axes, attribution)
    return figure


def plot_detection(certified: DetectionRates | Certificate, *, ax: Axes | None = None) -> Figure:
    """The certified detection rate against the top, with a line for each limit on the edits.

    Robust inputs are counted in the legend, and are no part of a line.
    """
    if isinstance(certified, Certificate):
        certified = DetectionRates((certified,), certified.edits, certified.top)
    if not isinstance(certified, DetectionRates):
        raise InputError(
            "Expected a Certificate, or what detection_rates() returns; "
            f"got a {type(certified).__name__}."
        )
    figure, axes = _canvas(ax, (6.4, 4.6))
    tops = range(1, certified.top + 1)
    for edits in range(1, certified.edits + 1):
        tallies = [certified.at(edits=edits, top=top) for top in tops]
        name = f"Up to {counted(edits, 'edit')}: {tallies[0].exposed:,} exposed"
        name += f", {tallies[0].robust:,} robust"
        name += f", {tallies[0].abstained:,} abstained" if tallies[0].abstained else ""
        name += f", {tallies[0].loose:,} loosely bounded" if tallies[0].loose else ""
        rates = [np.nan if tally.rate is None else tally.rate for tally in tallies]
        marker = "osD^v"[(edits - 1) % 5]  # Hollow and unlike, since lines often coincide.
        axes.plot(tops, rates, marker=marker, markerfacecolor="none", label=name)
    axes.set(xlim=(0.5, certified.top + 0.5), ylim=(-0.04, 1.04))
    axes.set(xlabel="Top-ranked features inspected", ylabel="Edits sure to be among them")
    axes.set_title("Certified detection rate, where the label can change", loc="left", fontsize=11)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(axis="y", color="0.9")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.16), frameon=False, fontsize=9)
    return figure


def _checked(attribution: Any) -> Scored:
    if not isinstance(attribution, Scored):
        raise InputError(
            f"Expected what attribute() or explain() returns, not a {type(attribution).__name__}."
        )
    return attribution


def _canvas(axes: Axes | None, size: tuple[float, float]) -> tuple[Figure, Axes]:
    if axes is None:
        return plt.subplots(figsize=size, layout="constrained")
    return cast(Figure, axes.figure), axes


def _shades(attribution: Scored, label: Any) -> tuple[Any, Any]:
    lifts, scale = attribution.lifts(label=label)
    stops = [
        (*(part / 255 for part in colour), opacity)
        for colour, opacity in (
            (highlights.AGAINST, highlights.STRONGEST),
            (highlights.AGAINST, 0),
            (highlights.FOR, 0),
            (highlights.FOR, highlights.STRONGEST),
        )
    ]
    colours = LinearSegmentedColormap.from_list(
        "lift", list(zip((0, 0.5, 0.5, 1), stops, strict=True))
    )
    return lifts, ScalarMappable(Normalize(-scale, scale), colours)


def _explain_shades(bar: Any, attribution: Scored, label: Any) -> None:
    bar.set_label(_meaning(attribution, label), fontsize=9, **_LITERAL)
    bar.locator = MaxNLocator(6, symmetric=True)
    if isinstance(attribution, Attribution):
        bar.formatter = PercentFormatter(1)
    bar.ax.tick_params(labelsize=8)


def _meaning(attribution: Scored, label: Any) -> str:
    name = _name(attribution.prediction if label is None else label, longest=20)
    if isinstance(attribution, ModelAttribution):
        return f"Change in {SCALES[attribution.scale][0]} {name}, when kept"
    return f"Change in the share of votes for {name}, when kept"


def _other_label(attribution: Scored, label: Any) -> Any:
    """The model's own label, if it differs from the ensemble's and no label was chosen."""
    if label is None and isinstance(attribution, Attribution):
        return attribution.other_prediction
    return None


def _outlines(attribution: Scored, top: int, label: Any) -> dict[int, Any]:
    """The best features in solid lines, and those for the model's other label in dashed ones."""
    found = dict.fromkeys(attribution.top(top, label=label), "solid")
    if isinstance(attribution, ModelAttribution):  # Its text, too, lists only what speaks for it.
        own = attribution.lifts(label=label)[0]
        found = {at: style for at, style in found.items() if own[at] > 0}
    if (other := _other_label(attribution, label)) is not None:
        lifts = attribution.lifts(label=other)[0]
        found |= {at: "dashed" for at in attribution.top(top, label=other) if lifts[at] > 0}
    return found


def _title(axes: Axes, attribution: Scored, *, outlined: bool = False) -> None:
    title = _name(attribution.prediction)
    if isinstance(attribution, ModelAttribution):
        title += f": estimated from {attribution.queries:,} queries"
    else:
        votes = attribution.vote_counts[attribution.prediction]
        title += f": {votes:,} of {counted(len(attribution.votes), 'vote')}"
        if attribution.differs:
            source = "base model" if attribution.origin.soft_vote is None else "soft vote"
            title += f" ({source}: {_name(attribution.other_prediction)}{', dashed' * outlined})"
    title += "; within sampling error" * attribution.within_sampling_error
    axes.set_title(title, loc="left", fontsize=11, wrap=False, **_LITERAL)


def _name(value: Any, longest: int = 28) -> str:
    name = show(value)
    return name if len(name) <= longest else name[: longest - 1] + "…"


def _grey(image: Any, grid: PatchGrid) -> Any:
    pixels, _ = read_pixels(image, "The image")
    if pixels.shape[:2] != grid[:2] and pixels.shape[1:] == grid[:2]:
        pixels = np.moveaxis(pixels, 0, -1)
    if pixels.shape[:2] != grid[:2]:
        raise InputError(
            f"The attribution is of an image {grid.height} high and {grid.width} wide, but this "
            f"one has shape {pixels.shape}. Pass the image that was explained."
        )
    return np.atleast_3d(pixels)[..., :3].mean(axis=2)


def _typeset(
    text: str, spans: tuple[tuple[int, int], ...]
) -> Iterator[tuple[str, int | None, float, int, float]]:
    """Each piece of a text with its word's position, if any, its left edge, line and width."""
    font = FontProperties(size=_FONT_SIZE)

    @cache
    def measure(piece: str) -> float:
        return float(text_to_path.get_text_width_height_descent(piece, font, ismath=False)[0])

    def fitting(piece: str) -> list[str]:
        if measure(piece) <= _TEXT_WIDTH:
            return [piece]
        return fitting(piece[: len(piece) // 2]) + fitting(piece[len(piece) // 2 :])

    left, line = 0.0, 0
    edges = [0, *(edge for span in spans for edge in span), len(text)]
    for at, (start, end) in enumerate(pairwise(edges)):  # Words alternate with what lies between.
        for run in re.findall(r"\s+|\S+", text[start:end]):
            if not run.isspace():
                for piece in fitting(printable(run)):
                    if left + measure(piece) > _TEXT_WIDTH:
                        left, line = 0, line + 1
                    yield piece, at // 2 if at % 2 else None, left, line, measure(piece)
                    left += measure(piece) + 2
            elif left:
                left, line = (0, line + 1) if "\n" in run else (left + _FONT_SIZE / 4, line)
