"""Checks every tree of a loaded file. scikit-learn's compiled code trusts their indices."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.tree._tree import Tree

from whycert.errors import ModelError
from whycert.trees.importers.reading import blaming, read_model
from whycert.trees.model.assembly import NO_CHILD

_DAMAGED = "The model is damaged: a tree's nodes lead outside it. Train or save it again."


def check_trees(model: Any) -> None:
    """Refuse a model in which any tree, even a selector's, could read outside its arrays."""
    for part in _parts(model):
        own = getattr(part, "__dict__", {})
        if isinstance(part, Tree):
            _require(_is_sound(part))
        elif "_predictors" in own or ("estimators_" in own and "_loss" in own):
            with blaming(type(part).__name__):  # These boosters walk their trees themselves.
                read_model(part)
        elif "tree_" in own:
            _require(
                isinstance(part.tree_, Tree) and part.tree_.n_features == own.get("n_features_in_")
            )


def _require(condition: bool) -> None:
    if not condition:
        raise ModelError(_DAMAGED)


def _is_sound(tree: Any) -> bool:
    if not 0 < tree.node_count <= tree.capacity:
        return False
    splits = np.flatnonzero(tree.children_left != NO_CHILD)
    children = np.stack([tree.children_left[splits], tree.children_right[splits]])
    features = tree.feature[splits]
    # A child comes after its parent, so no path loops.
    ordered = ((children > splits) & (children < tree.node_count)).all()
    return bool(ordered and ((features >= 0) & (features < tree.n_features)).all())


def _parts(model: Any) -> Iterator[Any]:
    seen, pending = set(), [model]
    while pending:
        if id(part := pending.pop()) in seen or isinstance(part, type):
            continue
        seen.add(id(part))
        yield part
        if isinstance(part, dict):
            pending += part.values()
        elif isinstance(part, list | tuple | set):
            pending += part
        elif isinstance(part, np.ndarray):
            pending += part.ravel().tolist() if part.dtype.kind == "O" else []
        else:
            pending += [
                *getattr(part, "__dict__", {}).values(),
                *(
                    getattr(part, name, None)
                    for name in ("args", "keywords")
                    if isinstance(part, partial)
                ),
            ]
