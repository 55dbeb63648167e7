"""The step that a wrapper takes by itself, before it hands a table to the model inside."""

from collections.abc import Sequence
from typing import Any

from sklearn.utils import check_array


class TakenColumns:
    """Makes an array of a table, as a wrapper does, and takes some of its columns."""

    def __init__(self, wrapper: Any, places: Sequence[int], dtype: str | None) -> None:
        self.places, self._dtype = list(places), dtype
        self.n_features_in_ = wrapper.n_features_in_
        self.feature_names_in_ = getattr(wrapper, "feature_names_in_", None)

    def transform(self, table: Any) -> Any:
        """The inner model's input."""
        options = {"accept_sparse": ["csr", "csc"], "ensure_all_finite": False}
        return check_array(table, dtype=self._dtype, **options)[:, self.places]
