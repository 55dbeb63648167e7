"""Refuses a table that the model would read otherwise than whycert does.

whycert matches columns by name and categories by label. Some models go by position and code
instead, without a word. Where a table's layout allows that, the real model is run on it.
"""

import numpy as np

from whycert.display import listing
from whycert.errors import InputError
from whycert.features.rows import Checked, respelled
from whycert.features.tables import Table
from whycert.trees.importers.original import Original
from whycert.trees.importers.reading import quietly


def check_as_passed(original: Original, table: Table, rows: Checked) -> None:
    """Raise InputError if the model takes the user's own object, and scores it unlike our rows."""
    if table.native is None or not table.height:
        return
    if not (
        cause := _order(original, table) or _codes(original, table) or _markers(original, rows)
    ):
        return
    model = original.reading.model
    try:
        with quietly():
            theirs = np.asarray(
                model.predict_proba(
                    table.excerpt(table.height, table.names or original.layout.names)
                )
            )
    except Exception:  # The model gives this table no label to differ from.
        return
    if (differs := (theirs != original.predict_proba(rows.values)).any(axis=1)).any():
        raise InputError(
            f"The model misreads row {differs.argmax()} (counting from 0) as it was passed. "
            f"{cause}, both here and where the model is called."
        )


def _order(original: Original, table: Table) -> str | None:
    names = original.layout.names
    if table.names is None or table.names == names:
        return None
    given, own = ([name.replace(" ", "_") for name in one] for one in (table.names, names))
    if given == own or set(given) != set(own):
        return None
    order = listing(respelled(names, table.names))
    return f"It takes a frame's columns by position. Put them in the order {order}"


def _codes(original: Original, table: Table) -> str | None:
    if not original.reading.ensemble.reads_codes:
        return None
    layout, given, odd = original.layout, table.categories(), []
    if table.is_array:
        if not (odd := [column.name for column in layout.inputs if column.as_category]):
            return None
        return f"In a list or array, it reads {listing(odd)} as codes, not labels. Use a frame"
    if not given and not layout.delicate:
        return None
    names = respelled(layout.names, table.names)
    places = {name: at for at, name in enumerate(table.names or ())}
    for at, (name, column) in enumerate(zip(names, layout.inputs, strict=True)):
        labels = getattr(layout.domain.features[column.feature], "categories", None)
        unknown = column.as_codes and table.library != "pandas"  # We see only pandas' categories.
        if unknown or given.get(places.get(name, at)) != (labels if column.as_category else None):
            odd.append(name)
    if not odd:
        return None
    return f"It goes by category codes. Give {listing(odd)} the dtype and categories of training"


def _markers(original: Original, rows: Checked) -> str | None:
    for column in original.layout.delicate:
        if column.strict_marker and np.isnan(rows.values[:, column.feature]).any():
            return (
                f"It was fitted with {column.marker} for a missing label of {column.name!r}, and "
                f"treats other markers differently. Use a pandas frame with {column.marker}"
            )
    return None
