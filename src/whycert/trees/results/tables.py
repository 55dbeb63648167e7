"""The results of many rows."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, zip_longest
from operator import attrgetter
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self, TypeVar, overload

from whycert import stored
from whycert.display import counted, json_value, show
from whycert.trees.results.base import HtmlTable, Result
from whycert.trees.results.caveats import Caveat, CaveatCounter

if TYPE_CHECKING:
    import pandas as pd

    from whycert.features.tables import Table

_ROWS_SHOWN = 20


class TableItem(Protocol):
    """What a table needs of one row's result."""

    @property
    def caveats(self) -> tuple[Caveat, ...]:
        """See `Result.caveats`."""

    def to_dict(self) -> dict[str, Any]:
        """The result as strict JSON."""

    def _records(self) -> list[dict[str, Any]]:
        """Its lines in a frame, by column."""

    def _warnings(self) -> list[str]:
        """See `Result._warnings`."""

    def _unfinished(self) -> list[str]:
        """See `Result._unfinished`."""

    def _brief(self) -> tuple[str, str]:
        """Its two cells in a table's text and HTML."""


Item = TypeVar("Item", bound=TableItem)


@dataclass(frozen=True, repr=False)
class ResultTable(Result, Sequence[Item]):
    """A result for each row of a table, labelled by a pandas table's index or else 0, 1, ..."""

    items: tuple[Item, ...]
    row_labels: tuple[Any, ...] = field(compare=False)
    index_names: tuple[Any, ...] = field(
        default=(), compare=False
    )  # one for each level; not stored
    row_scores: tuple[dict[str, float], ...] = field(default=(), compare=False)  # not stored

    kind: ClassVar[str]  # in the stored form
    item_type: ClassVar[Any]
    columns: ClassVar[tuple[str, ...]]  # of the frame
    _key: ClassVar[str] = "results"  # of the items in the stored form
    _header: ClassVar[tuple[str, str, str]] = ("Row", "Result", "Status")
    _line: ClassVar[str] = "{}: {} ({})"  # a format for those three cells

    @classmethod
    def of(cls, items: Iterable[Item], table: "Table", scores: Iterable[dict[str, float]]) -> Self:
        """The results of a user's table, and each row's scores by column."""
        names = tuple(getattr(table.index, "names", ()))
        return cls(tuple(items), table.row_labels, names, tuple(scores))

    @overload
    def __getitem__(self, index: int) -> Item: ...
    @overload
    def __getitem__(self, index: slice) -> Self: ...
    def __getitem__(self, index: int | slice) -> Item | Self:
        if isinstance(index, slice):
            labels, scores = self.row_labels[index], self.row_scores[index]
            return replace(self, items=self.items[index], row_labels=labels, row_scores=scores)
        return self.items[index]

    def __len__(self) -> int:
        return len(self.items)

    def __iter__(self) -> Iterator[Item]:
        return iter(self.items)

    @property
    def caveats(self) -> tuple[Caveat, ...]:
        """The rows' caveats, merged into one of each kind."""
        return CaveatCounter(caveat for item in self for caveat in item.caveats).merged()

    def to_frame(self) -> "pd.DataFrame":
        """A pandas frame of the results, each under its row's own label, with its raw `score`."""
        import pandas as pd

        labelled = zip_longest(self.row_labels, self.items, self.row_scores)
        lines = [
            (at, (scores or {}) | record | {"caveats": " ".join(item._warnings())})
            for at, item, scores in labelled
            for record in item._records()
        ]
        records = [record for _, record in lines]
        columns = list(dict.fromkeys(chain(self._columns(), *self.row_scores[:1])))
        columns += ["caveats"] * any(record["caveats"] for record in records)
        labels, names = [at for at, _ in lines], self.index_names
        if len(names) > 1:
            index: pd.Index[Any] = pd.MultiIndex.from_tuples(labels, names=names)
        else:
            index = (
                pd.Index(labels, name=names[0], tupleize_cols=False) if names else pd.Index(labels)
            )
        return pd.DataFrame(records, index, columns)

    def to_dict(self) -> dict[str, Any]:
        """The results as strict JSON."""
        items, labels = [item.to_dict() for item in self], list(map(json_value, self.row_labels))
        return stored.header(self.kind) | {self._key: items, "row_labels": labels}

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Self:
        """The results that `to_dict` stored."""
        with stored.opening(saved, cls.kind):
            items = tuple(map(cls.item_type.from_dict, saved[cls._key]))
            return cls(items, tuple(saved["row_labels"]))

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self._headline()}>"

    def _columns(self) -> list[str]:
        return list(self.columns)

    def _headline(self) -> str:
        statuses = Counter(map(attrgetter("status"), self)).most_common()
        counts = (f"{count:,} {status}" for status, count in statuses)
        return ", ".join([counted(len(self), "row"), *counts]) + "."

    def _lines(self) -> Iterable[str]:
        return (self._line.format(*cells) for cells in self._table()[1])

    def _table(self) -> HtmlTable:
        labelled = zip(self.row_labels, self.items[:_ROWS_SHOWN], strict=False)
        return self._header, [(show(at), *item._brief()) for at, item in labelled]

    def _unfinished(self) -> list[str]:
        count = sum(bool(item._unfinished()) for item in self)
        return [f"The search was not finished in {counted(count, 'row')}."] * bool(count)

    def _notes(self) -> list[str]:
        hidden = len(self) - _ROWS_SHOWN
        return [f"{hidden:,} more are not shown."] if hidden > 0 else []
