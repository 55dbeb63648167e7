"""Highlighted text, the patch heat map, bars and detection rates."""

import io
import re
from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np
import pytest

from whycert import Attribution, HashedWords, InputError, SubspaceEnsemble, attribute
from whycert.report.attribution_plots import plot_detection, plot_patches, plot_scores, plot_text
from whycert.subspace.detection import detection_rates
from whycert.subspace.inputs.patches import Patches

TRICKY = r"$\frac{$ <b>&amp;" + "\x1b[2J\u202e"


@pytest.fixture(autouse=True)
def _off_screen():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def drawn(figure):
    figure.savefig(io.BytesIO(), format="png")
    return figure.axes[0]


def of_text(text, labels=("ham", "spam"), **options):
    def model(texts):
        return [labels["prize" in text and "no" not in text.split()] for text in texts]

    return SubspaceEnsemble(model, labels=labels, **{"drop_rate": 0.5} | options).explain(text)


def of_image():
    def model(images):
        return images[:, 4, 0] > 0

    ensemble = SubspaceEnsemble(model, labels=[False, True], features=Patches(size=2))
    return ensemble.explain(np.ones((5, 8)))


def test_words_are_shaded_for_and_against():
    attribution = of_text("no real\nprize here")
    axes = drawn(plot_text(attribution, label="spam", top=1))
    assert [text.get_text() for text in axes.texts] == ["no", "real", "prize", "here"]
    assert [text.get_position()[0] == 0 for text in axes.texts] == [True, False, True, False]
    tints = [(red - blue) * opacity for red, _, blue, opacity in (p.get_fc() for p in axes.patches)]
    assert tints[0] < tints[1] == tints[3] < tints[2] > 0.5
    assert [box.get_edgecolor()[3] for box in axes.patches] == [0, 0, 1, 0]
    shades = re.findall(r"rgba\((\d+),\d+,\d+,([\d.]+)\)", attribution.highlighted(label="spam"))
    assert (shades[0], shades[2]) == (("33", "0.75"), ("230", "0.75"))


def test_sampling_noise_stays_pale():
    random = np.random.default_rng(0)
    masks, votes = random.random((1000, 50)) < 0.2, random.integers(2, size=1000)
    lifts, scale = Attribution.from_votes(masks, votes, labels=[0, 1]).lifts()
    assert np.median(np.abs(lifts)) / scale < 0.2


def test_long_texts_and_words_wrap_without_overlap():
    figure = plot_text(of_text("WWW iii prize " * 25 + "m" * 300, n_samples=20))
    boxes = [text.get_window_extent() for text in drawn(figure).texts]
    assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())
    assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))


def test_users_text_stays_text():
    attribution = of_text(f"prize {TRICKY}", labels=(TRICKY, "$b$"))
    words = [text.get_text() for text in drawn(plot_text(attribution)).texts]
    assert words[1:] == [r"$\frac{$", r"<b>&amp;\x1b[2J\u202e"]
    assert r"$\frac{$" in drawn(plot_scores(attribution, label=TRICKY)).get_xlabel()
    page = attribution._repr_html_()
    assert r"&lt;b&gt;&amp;amp;\x1b[2J\u202e</span>" in page
    assert not re.search("<b>|\x1b|\u202e", page)


@pytest.mark.parametrize("image", [None, np.ones((5, 8)), np.ones((3, 5, 8))])
def test_the_heat_map_lies_on_the_patches(image):
    axes = drawn(plot_patches(of_image(), image, label=True, top=1))
    heat = axes.collections[0].get_array()
    assert np.unravel_index(heat.argmax(), (3, 4)) == (2, 0)
    assert axes.patches[0].get_bbox().bounds == (0, 4, 2, 1)
    assert (axes.get_ylim(), len(axes.images)) == ((5, 0), image is not None)


def test_bars_follow_the_ranking():
    _, axes = plt.subplots()
    drawn(plot_scores(of_text("no real prize here"), label="spam", top=2, ax=axes))
    assert [tick.get_text() for tick in axes.get_yticklabels()] == ["prize", "real"]
    assert [bar.get_width() for bar in axes.patches] == pytest.approx([1 / 3, 0])


def test_detection_lines_leave_robust_inputs_out():
    found = [of_text("a b c d e f", drop_rate=rate) for rate in (0.7, 0.9)]
    axes = drawn(plot_detection(detection_rates(found, edits=2, top=3)))
    lines = [line.get_ydata() for line in axes.lines]
    np.testing.assert_array_equal(lines, [[np.nan] * 3, [0.5, 1, 1]])
    assert axes.lines[1].get_label() == "Up to 2 edits: 1 exposed, 1 robust"
    assert len(drawn(plot_detection(found[0].certify())).lines) == 3


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: plot_text(of_image()), "not of a text"),
        (lambda: of_image().highlighted(), "Only an attribution of a text"),
        (lambda: plot_text(of_text("a" * 30_001)), "at most 30,000"),
        (lambda: plot_patches(of_text("a b")), "not of an image"),
        (lambda: plot_patches(of_image(), np.ones((8, 5))), "5 high and 8 wide"),
        (lambda: plot_scores("a b"), "not a str"),
        (lambda: plot_detection(of_image()), "Expected a Certificate"),
    ],
)
def test_the_wrong_picture_is_named(draw, message):
    with pytest.raises(InputError, match=message):
        draw()
    assert not plt.get_fignums()


def has_prize(texts):
    return ["spam" if "prize" in text else "ham" for text in texts]


def test_the_models_own_attribution_is_drawn_on_its_scale():
    attribution = attribute(has_prize, "claim your prize today")
    assert drawn(plot_text(attribution)).get_title("left").startswith("spam: estimated")
    assert "chance of getting spam" in drawn(plot_scores(attribution)).get_xlabel()
    outlined = [box.get_edgecolor()[3] for box in drawn(plot_text(attribution)).patches]
    assert outlined == [0, 0, 1, 0]


def test_the_group_for_the_models_other_label_is_dashed():
    ensemble = SubspaceEnsemble(has_prize, features=HashedWords(), drop_rate=0.9)
    axes = drawn(plot_text(ensemble.explain("prize for a prize", compare=True), top=1))
    assert "base model: spam, dashed" in axes.get_title("left")
    assert [box.get_linestyle() == "dashed" for box in axes.patches] == [True, False, False, True]
