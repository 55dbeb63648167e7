"""A format changes how a number looks, and never the number that a claim rests on."""

import math
from decimal import Decimal

import numpy as np
import pytest

from whycert.wording import FOR_READERS, VERBATIM, ColumnWording, Wording


def words(**column):
    return Wording({"x": ColumnWording(**column)}, reader=True)


def short(wording, value):
    return wording.value("x", wording.rounded("x", value))


@pytest.mark.parametrize(
    ("column", "value", "exact", "brief"),
    [
        ({"format": ",.0f", "prefix": "$"}, -41234.5, "-$41,234.5", "-$41,235"),
        ({"format": ".2f", "unit": "kg"}, 7.0, "7.00 kg", "7.00 kg"),
        ({"format": ".0%"}, 0.285, "28.5%", "29%"),
        ({"format": ".1%"}, 1e-7, "0.00001%", "0.0%"),
        ({"format": ".0f"}, -0.2, "-0.2", "0"),
        ({"format": ",.0f"}, 1e20, "100,000,000,000,000,000,000", "100,000,000,000,000,000,000"),
        ({}, 100 / 7, "14.285714285714286", "14.29"),
        ({}, 1 / 7000, "0.00014285714285714287", "0.0001429"),
        ({}, 123456.78, "123456.78", "123456.78"),
        ({"unit": "kg"}, None, "missing", "missing"),
        ({"values": {"A11": "overdrawn"}}, "A11", '"overdrawn"', '"overdrawn"'),
        ({"values": {"1": "yes"}}, 1.0, '"yes"', '"yes"'),
    ],
)
def test_values_in_a_columns_format(column, value, exact, brief):
    assert (words(**column).value("x", value), short(words(**column), value)) == (exact, brief)


def test_only_a_reader_gets_quotes_and_short_numbers():
    assert (short(VERBATIM, 100 / 7), VERBATIM.value("x", "a b")) == (str(100 / 7), "a b")
    assert (short(FOR_READERS, 100 / 7), FOR_READERS.value("x", "a b")) == ("14.29", '"a b"')


@pytest.mark.parametrize("form", [",.0f", ".2f", ".1%", None])
def test_a_bound_reads_back_exactly_and_a_range_only_shrinks(form):
    random, own = np.random.default_rng(0), words(format=form)
    numbers = random.normal(size=(300, 2)) * 10.0 ** random.integers(-6, 9, (300, 1))
    for value, limit in [*numbers.tolist(), (0.5, math.inf), (-0.5, -math.inf), (0.123, 0.123)]:
        text = own.value("x", value).replace(",", "")
        assert float(Decimal(text.rstrip("%")).scaleb(-2 * text.endswith("%"))) == value
        assert min(value, limit) <= own.rounded("x", value, towards=limit) <= max(value, limit)
