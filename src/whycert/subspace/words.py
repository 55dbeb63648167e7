"""A text as features: split into words, and rebuilt with some dropped."""

from collections.abc import Sequence
from itertools import compress

from whycert.errors import InputError


def split_words(text: object, name: str = "The text") -> tuple[str, ...]:
    """The whitespace-separated words of a text."""
    if not isinstance(text, str):
        raise InputError(f"{name} must be a str, but got a {type(text).__name__}.")
    if not (words := tuple(text.split())):
        raise InputError(f"{name} is empty, so there is nothing to vote on. Give it a word.")
    return words


def rebuild(words: Sequence[str], kept: Sequence[bool], mask_token: str | None) -> str:
    """The kept words in order, joined by single spaces, with any mask token for the others."""
    if mask_token is None:
        return " ".join(compress(words, kept))
    return " ".join(word if keep else mask_token for word, keep in zip(words, kept, strict=True))
