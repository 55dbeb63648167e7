"""Opens LightGBM's text files. It trusts their sizes and indices, so those are checked first."""

import logging
import re
from collections.abc import Mapping
from typing import Any

import lightgbm

from whycert.trees.importers.ensemble import Unrecorded

_BY_SPLIT = (
    *("split_feature", "threshold", "decision_type", "left_child", "right_child"),
    *("split_gain", "internal_value", "internal_weight", "internal_count"),
)
_ENDING = re.compile(r"pandas_categorical:(null|\[\]|\[\[.*\]\])|end of parameters")


def load(text: str) -> tuple[Any, Unrecorded]:
    """A file's model, and what it has lost. Raises EOFError if the text ends early."""
    last = text.rstrip().rpartition("\n")[2]
    # Early releases wrote no parameters, and only Python adds the line of categories.
    is_old = (
        "\nversion=v2\n" in text
        and "\nfeature importances:" in text
        and "\nparameters:" not in text
    )
    if not (_ENDING.fullmatch(last) or (is_old and not last.startswith("pandas_"))):
        raise EOFError
    header, *trees = (
        dict(line.partition("=")[::2] for line in block.split("\n"))
        for block in re.split(r"\n(?:end of trees|feature.importances:)", text)[0].split("\nTree=")
    )
    _check_header(header, len(trees))
    for tree in trees:
        _check_tree(tree, int(header["max_feature_idx"]) + 1)

    logger = logging.getLogger("lightgbm")  # By default, LightGBM prints among the results.
    logger.addHandler(logging.NullHandler())
    lightgbm.register_logger(logger)
    # With this line, LightGBM parses on several threads, where any fault ends the process.
    booster = lightgbm.Booster(model_str=re.sub(r"\ntree_sizes=.*", "", text, count=1))
    return booster, Unrecorded.NOTHING if last.startswith("pandas_") else Unrecorded.CODES


def _check_header(header: Mapping[str, str], trees: int) -> None:
    outputs = int(header.get("num_tree_per_iteration", header["num_class"]))
    stated = re.findall(r"num_class:(\S*)", header.get("objective", ""))
    _require(
        outputs > 0
        and trees % outputs == 0
        and {outputs} == set(map(int, [header["num_class"], *stated]))
        and ("tree_sizes" not in header or len(header["tree_sizes"].split()) == trees),
        "its list of trees",
    )


def _check_tree(tree: Mapping[str, str], width: int) -> None:
    def integers(key: str) -> list[int]:
        return list(map(int, tree[key].split()))

    leaves, sets = int(tree["num_leaves"]), int(tree["num_cat"])
    sizes = {"leaf_value": leaves}
    if leaves > 1:
        sizes |= dict.fromkeys(_BY_SPLIT, leaves - 1) | {
            "leaf_weight": leaves,
            "leaf_count": leaves,
        }
    _require(
        leaves > 0
        and all(len(tree[key].split()) == size for key, size in sizes.items() if key in tree),
        "a tree's size",
    )
    if leaves == 1:
        return
    # A negative child is the complement of a leaf's number. The root is no node's child.
    children = sorted(integers("left_child") + integers("right_child"))
    _require(
        children == [*range(-leaves, 0), *range(1, leaves - 1)]
        and all(0 <= feature < width for feature in integers("split_feature")),
        "a tree's nodes",
    )
    pairs = zip(tree["threshold"].split(), integers("decision_type"), strict=True)
    _require(all(0 <= float(own) < sets for own, kind in pairs if kind & 1), "a tree's categories")
    if sets:
        bounds = integers("cat_boundaries")
        _require(
            len(bounds) == sets + 1
            and bounds == sorted(bounds)
            and (bounds[0], bounds[-1]) == (0, len(integers("cat_threshold"))),
            "a tree's categories",
        )


def _require(condition: bool, part: str) -> None:
    if not condition:
        raise ValueError(f"inconsistent: {part}")
