"""Users' tables and rows as pandas frames, since a base model may need their dtypes."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from whycert.display import counted, listing
from whycert.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

Names = tuple[str, ...] | None


def is_table(given: Any) -> bool:
    """Whether this holds rows, rather than being one."""
    if isinstance(given, list | tuple):
        first = given[0] if given else []
        return isinstance(first, list | tuple | Mapping) or getattr(first, "ndim", 0) > 0
    return len(getattr(given, "shape", ())) == 2


def as_frame(given: Any) -> tuple["pd.DataFrame", Names]:
    """A table as a frame, and its columns' names if it has any."""
    from whycert.features.tables import as_table

    return _frame(given, as_table(given))


def one_row(given: Any, name: str) -> tuple["pd.DataFrame", Names]:
    """A single row as a frame, and its columns' names if it has any."""
    from whycert.features.tables import as_one_row

    frame, names = as_frame(given) if is_table(given) else _frame(given, as_one_row(given))
    if len(frame) != 1:
        raise InputError(f"{name} must be one row, but got {len(frame):,}. Pass one at a time.")
    return frame, names


def in_order(
    frame: "pd.DataFrame", names: Names, wanted: Sequence[str] | None, width: int
) -> "pd.DataFrame":
    """The wanted columns: by name where both sides have names, or else by position."""
    if names is None or wanted is None:
        if frame.shape[1] != width:
            raise InputError(f"Expected {counted(width, 'column')}, but got {frame.shape[1]:,}.")
        return frame
    positions = {name: at for at, name in enumerate(names)}
    if absent := [name for name in wanted if name not in positions]:
        raise InputError(f"These columns are missing: {listing(absent)}. Add them.")
    return frame.iloc[:, [positions[name] for name in wanted]]


def _frame(given: Any, table: Any) -> tuple["pd.DataFrame", Names]:
    import pandas as pd

    if isinstance(given, pd.DataFrame):
        return given, table.names
    columns = {at: table.column(at) for at in range(table.width)}
    frame = pd.DataFrame(columns, index=range(table.height)).infer_objects()
    return frame.set_axis(list(table.names or frame.columns), axis=1), table.names
