"""Opens CatBoost's own files. Damage can crash it, so another process tries each file first."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import catboost

from whycert.cli.crashes import require_survival
from whycert.trees.importers.libraries.catboost import export


def load(path: Path, parsed: Mapping[str, Any]) -> Any:
    """The model in a cbm file, or a `parsed` JSON one. Raises EOFError if it ends early."""
    kind = "json" if parsed else "cbm"
    lists = [own for own in parsed.get("features_info", {}).values() if isinstance(own, list)]
    features = [one for own in lists for one in own if "flat_feature_index" in one]
    indices = [one[key] for one in features for key in ("feature_index", "flat_feature_index")]
    if not all(0 <= index < len(features) for index in indices):  # It would allocate so many.
        raise ValueError("inconsistent: its list of features")
    with path.open("rb") as file:  # The size of the trees' part follows the format's name.
        if kind == "cbm" and 8 + int.from_bytes(file.read(8)[4:], "little") > path.stat().st_size:
            raise EOFError
    require_survival(_try_out, path, kind)
    return _open(path, kind)


def _open(path: Path, kind: str) -> Any:
    return catboost.CatBoost().load_model(str(path), format=kind)


def _try_out(path: Path, kind: str) -> None:
    """Make each call that importing makes."""
    model = _open(path, kind).copy()
    export(model)
    rows = catboost.Pool(
        [[0] * len(model.feature_names_)],
        cat_features=model.get_cat_feature_indices(),
        thread_count=1,
    )
    model.predict(rows, "Class", thread_count=1)
    if model.get_cat_feature_indices():
        with suppress(catboost.CatBoostError):  # Only symmetric trees can be dropped.
            model.shrink(1)
        export(model, rows)
