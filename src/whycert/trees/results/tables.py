"""The results of many rows."""

from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self, TypeVar

from whycert import stored
from whycert.display import counted, json_value
from whycert.trees.results.sequences import ByRow

if TYPE_CHECKING:
    import pandas as pd


class Result(Protocol):
    """One row's result."""

    @property
    def status(self) -> str:
        """What has been found and proved."""

    @property
    def summary(self) -> str:
        """The result on one line."""

    def to_dict(self) -> dict[str, Any]:
        """The result as strict JSON."""

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Self:
        """The result that `to_dict` stored."""

    def _records(self) -> list[dict[str, Any]]: ...


Item = TypeVar("Item", bound=Result)


class Results(ByRow[Item]):
    """The results of a table's rows, in row order."""

    _header, _line = ("Row", "Result", "Status"), "  {}: {} ({})"

    kind: ClassVar[str]
    item_type: ClassVar[Any]
    columns: ClassVar[tuple[str, ...]]

    def to_frame(self) -> "pd.DataFrame":
        """A pandas frame of the results, each under its row's own label."""
        import pandas as pd

        labelled = zip(self.row_labels, self.items, strict=True)
        lines = [(at, record) for at, item in labelled for record in item._records()]
        index = pd.Index([at for at, _ in lines])
        return pd.DataFrame([record for _, record in lines], index, list(self.columns))

    def to_dict(self) -> dict[str, Any]:
        """The results as strict JSON."""
        results, labels = [item.to_dict() for item in self], list(map(json_value, self.row_labels))
        return stored.header(self.kind) | {"results": results, "row_labels": labels}

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Self:
        """The results that `to_dict` stored."""
        with stored.opening(saved, cls.kind):
            items = tuple(map(cls.item_type.from_dict, saved["results"]))
            return cls(items, tuple(saved["row_labels"]))

    def _headline(self) -> str:
        counts = Counter(item.status for item in self).most_common()
        return (
            ", ".join([counted(len(self), "row"), *(f"{n:,} {name}" for name, n in counts)]) + "."
        )

    def _cells(self, item: Item) -> tuple[str, str]:
        return item.summary, item.status
