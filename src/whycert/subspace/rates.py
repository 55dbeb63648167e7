"""Rates, read as the decimals that the user wrote."""

from fractions import Fraction

from whycert.errors import InputError


def exact_rate(name: str, value: object) -> Fraction:
    """Read a rate from 0 to 1. The float 0.2 is above one fifth, and would need 5 votes of 20."""
    try:
        rate = Fraction(str(value))
    except (ValueError, ZeroDivisionError):
        rate = None
    if rate is None or not 0 <= rate <= 1:
        raise InputError(f"{name} must be a share from 0 to 1, such as 0.8; got {value!r}.")
    return rate
