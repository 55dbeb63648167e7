"""What every kind of input offers to an ensemble."""

from collections.abc import Iterable
from typing import Any, ClassVar, Protocol, runtime_checkable

from whycert.subspace.designs import Masks
from whycert.subspace.origin import Kind, Origin


class SplitInput(Protocol):
    """One input, split. What it builds never depends on what a dropped feature holds."""

    names: tuple[str, ...]
    origin: Origin
    copy_bytes: int  # roughly the memory that one rebuilt input takes

    def key(self, mask: Masks) -> bytes:
        """Something short that two masks share only if they give the same input."""

    def rebuild(self, masks: Masks) -> Any:
        """A batch for the base model, with one input for each mask."""

    def whole(self) -> Any:
        """A batch of the input as it was given."""


@runtime_checkable
class Features(Protocol):
    """A way to split inputs: `Words`, `HashedWords`, `Passages`, `Patches` or `Columns`."""

    kind: ClassVar[Kind]
    noun: ClassVar[str]  # what one input is called

    @property
    def shrinks(self) -> bool:
        """Whether deleting a feature leaves an input with one feature fewer."""

    def split(self, given: Any, name: str) -> SplitInput:
        """Check one input and split it. `name` starts any message about it."""

    def several(self, given: Any) -> Iterable[Any] | None:
        """The inputs in a collection of them, or None if this is not one."""


def plural(noun: str) -> str:
    """What several inputs are called: 'texts', 'lists of passages'."""
    first, space, rest = noun.partition(" ")
    return f"{first}s{space}{rest}"
