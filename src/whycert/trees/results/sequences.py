"""What results for a whole table have in common."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeVar, overload

from whycert.display import html_card, show

if TYPE_CHECKING:
    import pandas as pd

Item = TypeVar("Item")

_ROWS_SHOWN = 20


@dataclass(frozen=True, repr=False)
class ByRow(Sequence[Item], Generic[Item]):
    """A result for each row of a table, with a pandas table's index or else 0, 1, ..."""

    items: tuple[Item, ...]
    row_labels: tuple[Any, ...] = field(compare=False)

    _header: ClassVar[tuple[str, str, str]]
    _line: ClassVar[str]  # a format for the three cells

    @overload
    def __getitem__(self, index: int) -> Item: ...
    @overload
    def __getitem__(self, index: slice) -> Self: ...
    def __getitem__(self, index: int | slice) -> Item | Self:
        if isinstance(index, slice):
            return replace(self, items=self.items[index], row_labels=self.row_labels[index])
        return self.items[index]

    def __len__(self) -> int:
        return len(self.items)

    def __iter__(self) -> Iterator[Item]:
        return iter(self.items)

    def to_frame(self) -> "pd.DataFrame":
        """A pandas frame with a line for each row, under the row's own label."""
        import pandas as pd

        return pd.DataFrame(self._columns(), index=pd.Index(self.row_labels))

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self._headline()}>"

    def __str__(self) -> str:
        lines = [self._line.format(*cells) for cells in self._first_lines()]
        return "\n".join([self._headline(), *lines, *self._notes()])

    def _repr_html_(self) -> str:
        return html_card(self._headline(), self._header, self._first_lines(), self._notes())

    def _first_lines(self) -> Iterator[tuple[str, str, str]]:
        for at, item in zip(self.row_labels, self.items[:_ROWS_SHOWN], strict=False):
            yield show(at), *self._cells(item)

    def _notes(self) -> list[str]:
        hidden = len(self) - _ROWS_SHOWN
        return [f"{hidden:,} more are not shown."] if hidden > 0 else []

    def _columns(self) -> dict[str, list[Any]]:
        raise NotImplementedError

    def _headline(self) -> str:
        raise NotImplementedError

    def _cells(self, item: Item) -> tuple[str, str]:
        raise NotImplementedError
