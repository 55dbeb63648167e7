"""Opens XGBoost's own files. It trusts their sizes and indices, so those are checked first."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

import xgboost

from whycert.cli.crashes import require_survival
from whycert.errors import InputError
from whycert.trees.importers.ensemble import Unrecorded
from whycert.trees.importers.libraries.xgboost import predicts_numbers, saved_marker

_BY_NODE = (
    *("left_children", "right_children", "parents", "split_indices", "split_conditions"),
    *("default_left", "loss_changes", "sum_hessian"),
)
_MOST_CODES = 2**24  # XGBoost's own limit


def load(saved: bytes, parsed: Any, rounds: str | None) -> tuple[Any, Unrecorded]:
    """A file's model, and what it has lost. `rounds` says where an early-stopped model stops."""
    learner = parsed["learner"]
    booster = learner["gradient_booster"]
    if "trees" in (model := booster.get("gbtree", booster)["model"]):
        _check_model(model, learner, booster.get("weight_drop") or model.get("weight_drop"))
    require_survival(_try_out, saved)  # Even a sound file of another release can crash it.
    attributes = learner["attributes"]
    wrapper = json.loads(attributes.get("scikit_learn", "{}"))
    saver = str(wrapper.get("_estimator_type") or wrapper.get("type")).lower()
    marker = saved_marker(learner)
    lost = Unrecorded.MISSING if math.isnan(marker) else Unrecorded.NOTHING
    # Before 2.0, a classifier could have any labels. Today's releases predict their positions.
    if (labels := wrapper.get("classes_", [])) != list(range(len(labels))):
        lost |= Unrecorded.LABELS

    best = int(attributes.get("best_iteration", -1)) + 1
    # Before 1.6, a file did not record its parallel trees, so that each now counts as a round.
    if "num_parallel_tree" not in model.get("gbtree_model_param", {}):
        best = int(attributes.get("best_ntree_limit", best))
    if "regressor" in saver:
        return _estimator(xgboost.XGBRegressor, saved, 0 if rounds == "all" else best, marker), lost
    if "classifier" in saver and rounds != "all":
        return _estimator(xgboost.XGBClassifier, saved, best, marker), lost
    loaded = xgboost.Booster(model_file=bytearray(saved))
    if rounds == "all" or not 0 < best < loaded.num_boosted_rounds():
        return loaded, lost
    if rounds is None and not wrapper:
        raise InputError(
            f"The model was best after {best:,} of its {loaded.num_boosted_rounds():,} rounds, and "
            "its file does not record whether predictions stop there. Pass --rounds best if they "
            "do, as an XGBClassifier's do; or --rounds all, as for a Booster."
        )
    regresses = predicts_numbers(learner["objective"]["name"])
    kind = xgboost.XGBRegressor if regresses else xgboost.XGBClassifier
    return loaded if wrapper else _estimator(kind, saved, best, marker), lost


def _try_out(saved: bytes) -> None:
    booster = xgboost.Booster({"nthread": 1})
    booster.load_model(bytearray(saved))


def _estimator(kind: type, saved: bytes, best: int, marker: float) -> Any:
    """Unlike a Booster, it stops after its `best` rounds, if it has any."""
    estimator = kind(missing=marker)
    estimator.load_model(bytearray(saved))
    estimator.get_booster().set_attr(best_iteration=best - 1 if best else None)
    return estimator


def _check_model(model: Mapping[str, Any], learner: Mapping[str, Any], weights: Any) -> None:
    sizes, trees = learner["learner_model_param"], model["trees"]
    count, width = len(trees), int(sizes["num_feature"])
    outputs = max(1, int(sizes["num_class"]), int(sizes.get("num_target", 1)))
    starts = model.get("iteration_indptr", [0, count])
    _require(
        sorted(tree["id"] for tree in trees) == list(range(count))
        and int(model["gbtree_model_param"]["num_trees"]) == len(model["tree_info"]) == count
        and int(model["gbtree_model_param"].get("num_parallel_tree", 1)) > 0
        and _within(model["tree_info"], outputs)
        and _are_offsets(starts, count)
        and len(weights or trees) == count,
        "its list of trees",
    )
    named = [learner.get(key) for key in ("feature_names", "feature_types")]
    _require(all(len(own) == width for own in named if own), "its list of features")
    leaf_sizes = [max(1, int(tree["tree_param"].get("size_leaf_vector", 1))) for tree in trees]
    _require(set(leaf_sizes) <= {1, outputs} and outputs <= max(1, sum(leaf_sizes)), "its outputs")
    for tree, leaf_size in zip(trees, leaf_sizes, strict=True):
        _check_tree(tree, width, leaf_size)
    if encodings := model.get("cats", {}).get("enc"):
        _check_categories(encodings, model["cats"], width)


def _check_tree(tree: Mapping[str, Any], width: int, leaf_size: int) -> None:
    count, lefts = int(tree["tree_param"]["num_nodes"]), tree["left_children"]
    arrays = [tree[key] for key in (*_BY_NODE, "split_type") if key in tree]
    _require(count > 0 and all(len(own) == count for own in arrays), "a tree's size")
    splits = [at for at, left in enumerate(lefts) if left != -1]
    children = [own[at] for own in (lefts, tree["right_children"]) for at in splits]
    _require(
        int(tree["tree_param"]["num_feature"]) == width
        and _within(children, count)
        and len({0, *children}) == len(children) + 1  # One parent each, so that no path loops.
        and _within(tree["parents"][1:], count)
        and _within([tree["split_indices"][at] for at in splits], width),
        "a tree's nodes",
    )
    if leaf_size > 1 and "leaf_weights" in tree:
        leaves = [
            right for left, right in zip(lefts, tree["right_children"], strict=True) if left == -1
        ]
        _require(_within(leaves, len(tree["leaf_weights"]) // leaf_size), "a tree's leaves")
    nodes, codes = tree.get("categories_nodes", []), tree.get("categories", [])
    spans = zip(
        nodes, tree.get("categories_segments", []), tree.get("categories_sizes", []), strict=True
    )
    _require(
        nodes == [at for at, kind in enumerate(tree.get("split_type", ())) if kind]
        and all(0 <= start < start + size <= len(codes) for _, start, size in spans)
        and _within(codes, _MOST_CODES),
        "a tree's categories",
    )


def _check_categories(encodings: Sequence[Any], saved: Mapping[str, Any], width: int) -> None:
    starts, order = saved["feature_segments"], saved["sorted_idx"]
    _require(
        len(encodings) == len(starts) - 1 == width and _are_offsets(starts, len(order)),
        "its categories",
    )
    for own, start, end in zip(encodings, starts, starts[1:], strict=False):
        offsets = own.get("offsets")
        count = len(offsets) - 1 if offsets else len(own["values"])
        _require(
            sorted(order[start:end]) == list(range(count))
            and (not offsets or _are_offsets(offsets, len(own["values"]))),
            "its categories",
        )


def _within(indices: Sequence[int], count: int) -> bool:
    return not indices or (min(indices) >= 0 and max(indices) < count)


def _are_offsets(offsets: Sequence[int], end: int) -> bool:
    return offsets[0] == 0 and offsets[-1] == end and list(offsets) == sorted(offsets)


def _require(condition: bool, part: str) -> None:
    if not condition:
        raise ValueError(f"inconsistent: {part}")
