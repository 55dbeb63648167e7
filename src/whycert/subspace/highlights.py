"""Scores as shades, and a text with its words shaded."""

import html
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from whycert.display import printable

FOR, AGAINST = (230, 97, 1), (33, 113, 181)  # orange and blue, which colour-blind readers can tell
STRONGEST = 0.75  # the opacity of a full shade, under which text stays readable

_ERRORS_TO_FULL_SHADE = 5
_LEAST_FULL_SHADE = 0.2  # a change in a share of votes, or in a probability


def full_shade(lifts: NDArray[np.float64], errors: NDArray[np.float64], slope: float = 1) -> float:
    """The lift that gets a full shade: the greatest, unless that is slight or mere sampling noise.

    `slope` is the lifts' unit for each unit of probability. A NaN error is an unsampled feature's.
    """
    sampled = errors[~np.isnan(errors)]
    noise = _ERRORS_TO_FULL_SHADE * float(np.median(sampled)) if len(sampled) else 0
    return max(float(np.abs(lifts).max()), min(noise, slope), _LEAST_FULL_SHADE * slope)


def shaded_html(
    text: str, spans: Sequence[tuple[int, int]], shades: Sequence[float], titles: Sequence[str]
) -> str:
    """The text as an HTML paragraph, with each span shaded from -1 to 1. It is all escaped."""
    parts, done = [], 0
    for (start, end), shade, title in zip(spans, shades, titles, strict=True):
        red, green, blue = FOR if shade > 0 else AGAINST
        style = f"background:rgba({red},{green},{blue},{STRONGEST * abs(shade):.2f})"
        opening = f'<span style="{style}" title="{html.escape(title)}">'
        parts += [_escaped(text[done:start]), opening, _escaped(text[start:end]), "</span>"]
        done = end
    opening = '<p class="tex2jax_ignore mathjax_ignore" dir="auto" style="white-space:pre-wrap">'
    return f"{opening}{''.join(parts)}{_escaped(text[done:])}</p>"


def _escaped(text: str) -> str:
    lines = text.replace("\r\n", "\n").replace("\t", " ").split("\n")
    return html.escape("\n".join(map(printable, lines)))
