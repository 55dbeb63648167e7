"""A text as features: split into words, and rebuilt with some dropped."""

import hashlib
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import compress
from numbers import Integral
from typing import Any, ClassVar

import numpy as np

from whycert.errors import InputError
from whycert.subspace.designs import Masks
from whycert.subspace.origin import Kind, Origin

Span = tuple[int, int]

_CORE = re.compile(r"[^\W_](?:.*[^\W_])?", re.DOTALL)  # from the first letter or digit to the last
_VARIATION_SELECTORS = re.compile(r"[\u180b-\u180f\ufe00-\ufe0f\U000e0100-\U000e01ef]")


@dataclass(frozen=True, kw_only=True)
class Words:
    r"""The features of a text are its words.

    Parameters
    ----------
    splitter
        A regular expression that matches each word, or a function from a text to its words in
        order, as strings or as (start, end) spans. By default whitespace separates words. What
        lies between words is in no subset.
    separator
        What joins the kept words.
    mask_token
        What stands in for a dropped word. By default nothing does.

    Examples
    --------
    >>> Words(splitter=r"\w", separator="").split("好看, 推荐").origin.spans
    ((0, 1), (1, 2), (4, 5), (5, 6))
    """

    splitter: str | re.Pattern[str] | Callable[[str], Iterable[Any]] = r"\S+"
    separator: str = " "
    mask_token: str | None = None

    kind: ClassVar[Kind] = "word"
    noun: ClassVar[str] = "text"

    def __post_init__(self) -> None:
        if not isinstance(self.mask_token, str | None):
            raise InputError(f"mask_token must be a str such as '[MASK]'; got {self.mask_token!r}.")
        if not isinstance(self.separator, str):
            raise InputError(f"separator must be a str such as ' '; got {self.separator!r}.")
        try:
            if not callable(self.splitter):
                re.compile(self.splitter)
        except (re.error, TypeError) as error:
            raise InputError(
                f"splitter must be a function or a regular expression ({error}); "
                f"got {self.splitter!r:.80}."
            ) from None

    @property
    def shrinks(self) -> bool:
        """Whether a deleted word is gone, and not masked."""
        return self.mask_token is None

    def split(self, given: Any, name: str = "The text") -> "SplitText":
        """Check a text and find its words."""
        if not isinstance(given, str):
            raise InputError(
                f"{name} must be a str, but got a {type(given).__name__}. "
                "For other inputs, pass features=Patches(), Passages() or Columns(data)."
            )
        if not (spans := self.spans(given)):
            cause = "has no word that the splitter finds" if given.strip() else "is empty"
            raise InputError(f"{name} {cause}, so there is nothing to vote on. Give it a word.")
        return SplitText(given, tuple(spans), self)

    def spans(self, text: str) -> list[Span]:
        """Where each of a text's words starts and ends."""
        if callable(self.splitter):
            spans = _locate(self.splitter(text), text)
        else:
            spans = [match.span() for match in re.finditer(self.splitter, text)]
        return [(start, end) for start, end in spans if text[start:end].strip()]

    def several(self, given: Any) -> Iterable[Any] | None:
        """The texts in a list of them, or None if this is not one."""
        # Iterating over a dict or a frame would give its keys or column names.
        single = isinstance(given, str | bytes | Mapping) or hasattr(given, "columns")
        return given if isinstance(given, Iterable) and not single else None


class SplitText:
    """A text's words. A batch is a list of texts."""

    def __init__(self, text: str, spans: tuple[Span, ...], words: Words) -> None:
        self.names = tuple(text[start:end] for start, end in spans)
        self.origin, self.copy_bytes = Origin("word", text, spans), 4 * len(text)
        self._words = words

    def key(self, mask: Masks) -> bytes:
        """A digest of the rebuilt text, so that repeated words cost no further query."""
        return hashlib.sha256(self.text(mask).encode(errors="surrogatepass")).digest()

    def rebuild(self, masks: Masks) -> list[str]:
        """For each mask, the kept words in order, with any mask token for the others."""
        return [self.text(mask) for mask in masks]

    def whole(self) -> list[Any]:
        """The text as it was given."""
        return [self.origin.text]

    def text(self, mask: Masks) -> str:
        """The text that one mask leaves."""
        join, token, kept = self._words.separator.join, self._words.mask_token, mask.tolist()
        if token is None:
            return join(compress(self.names, kept))
        return join([word if keep else token for word, keep in zip(self.names, kept, strict=True)])


def normal_form(word: str) -> str:
    """A word in NFKC, without its case, invisible characters, or any punctuation around it."""
    if not word.isascii():
        visible = "".join(each for each in word if unicodedata.category(each) != "Cf")
        word = unicodedata.normalize("NFKD", _VARIATION_SELECTORS.sub("", visible))
        # Case folding alone keeps Turkish dotted and dotless i apart from their other case.
        word = unicodedata.normalize("NFKC", word.upper().casefold().replace("i\u0307", "i"))
    core = _CORE.search(word)
    return (core[0] if core else word).casefold()


def _locate(words: Any, text: str) -> list[Span]:
    """The spans of what a user's splitter returned."""
    if isinstance(words, str) or not isinstance(words, Iterable):
        raise InputError(f"The splitter must return a list of words, not {words!r:.80}.")
    spans, done = [], 0
    for word in words:
        match word.tolist() if isinstance(word, np.ndarray) else word:
            case str():
                start = text.find(word, done)
                span = start, start + len(word)
            case [Integral() as first, Integral() as last]:
                span = int(first), int(last)
            case _:
                raise InputError(
                    f"The splitter must return strings or (start, end) spans; got {word!r:.80}."
                )
        if not done <= span[0] <= span[1] <= len(text):
            raise InputError(
                f"The splitter gave {word!r:.80}, which is not in the text after character {done}. "
                "Return the words unchanged, in order and without overlap, or return their spans."
            )
        spans.append(span)
        done = span[1]
    return spans
