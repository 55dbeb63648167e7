"""A text as features: groups of words, by a hash. Inserting a word then changes one feature."""

import hashlib
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from whycert.errors import InputError, require_count
from whycert.subspace.designs import Masks
from whycert.subspace.inputs.words import SplitText, Words, normal_form

MOST_GROUPS = 10_000
EMPTY = "(no word)"


@dataclass(frozen=True, kw_only=True)
class HashedWords(Words):
    """The features of a text are groups of its words, and a hash puts each word in one.

    The base model gets the words of the kept groups, in order; that may be an empty text.
    Inserting or deleting any number of copies of a word changes one group, and replacing a word
    at most two. So a certificate covers all three, which it cannot for `Words`.

    Parameters
    ----------
    groups
        How many groups there are. Case, Unicode form, invisible characters and surrounding
        punctuation do not change a word's group.
    seed
        Chooses the hash. A word's group is the same in every process and on every machine.
    splitter, separator
        As for `Words`.

    Examples
    --------
    >>> HashedWords(groups=3).split("Good plot, good cast").names
    ('Good good cast', 'plot,', '(no word)')
    """

    groups: int = 20
    seed: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "groups", require_count("groups", self.groups, least=2))
        object.__setattr__(self, "seed", require_count("seed", self.seed, least=0))
        if self.groups > MOST_GROUPS:
            raise InputError(f"groups can be at most {MOST_GROUPS:,}; got {self.groups:,}.")
        if self.mask_token is not None:
            raise InputError(
                "HashedWords takes no mask token: the masks would show every subset where a word "
                "was inserted, and no certificate would hold. Leave it out to remove dropped words."
            )

    @property
    def shrinks(self) -> bool:
        """A deleted group is still there, and empty."""
        return False

    def split(self, given: Any, name: str = "The text") -> "GroupedText":
        """Check a text, and put each of its words in a group."""
        return GroupedText(super().split(given, name), self)

    def group_of(self, word: str) -> int:
        """The position of a word's group."""
        return _hash(word, self.seed) % self.groups


class GroupedText(SplitText):
    """A text's groups of words. A batch is a list of texts."""

    def __init__(self, split: SplitText, features: HashedWords) -> None:
        self._split, self.copy_bytes = split, split.copy_bytes
        self._groups = np.array([features.group_of(word) for word in split.names])
        members: list[dict[str, None]] = [{} for _ in range(features.groups)]
        for word, group in zip(split.names, self._groups.tolist(), strict=True):
            members[group][word] = None
        self.names = tuple(" ".join(words) or EMPTY for words in members)
        self.origin = replace(split.origin, kind="group", groups=tuple(self._groups.tolist()))

    def whole(self) -> list[Any]:
        """The text as it was given."""
        return self._split.whole()

    def text(self, mask: Masks) -> str:
        """The words of the kept groups. With every group, that is the text as it was given."""
        text: str = self.whole()[0] if mask.all() else self._split.text(mask[self._groups])
        return text


@lru_cache(maxsize=2**16)
def _hash(word: str, seed: int) -> int:
    salted = f"{seed} {normal_form(word)}".encode(errors="surrogatepass")
    return int.from_bytes(hashlib.blake2b(salted, digest_size=8).digest())
