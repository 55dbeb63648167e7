"""A damaged or outdated model file is refused for what it is, and never crashes the process."""

import json
import re
import struct
from pathlib import Path

import pytest
from support.commands import CLEAN, save
from support.libraries import catboost, fitted, lightgbm, xgboost
from support.through_library import applicants, numbers

from whycert.cli import ubjson


@pytest.fixture
def refusal(cli):
    def message(content):
        done = cli("reasons", save("damaged", content), save("rows.csv", CLEAN))
        assert done.code == 2
        return done.err

    return message


def with_categories(model):
    X, y = applicants()
    return fitted(model, X.astype({"job": "category"}), y)


@pytest.mark.parametrize("name", ["m.ubj", "m.json", "m.txt", "m.cbm", "c.json", "model.skops"])
def test_a_file_cut_anywhere_is_called_truncated(refusal, name):
    if name in ("m.ubj", "m.json"):
        with_categories(xgboost(enable_categorical=True)).save_model(name)
    elif name == "m.txt":
        with_categories(lightgbm()).booster_.save_model(name)
    elif name != "model.skops":
        fitted(catboost(), *numbers()).save_model(name, format=name.partition(".")[2])
    saved = Path(name).read_bytes()
    for end in [*range(8, len(saved) - 2, len(saved) // 25), len(saved) - 2]:
        assert "is truncated" in refusal(saved[:end]), end


def test_ubjson_is_read_as_its_json_is():
    booster = with_categories(xgboost(enable_categorical=True)).get_booster()
    ours, theirs = (
        ubjson.loads(bytes(booster.save_raw("ubj"))),
        json.loads(booster.save_raw("json")),
    )
    trees = [one["learner"].pop("gradient_booster")["model"]["trees"] for one in (ours, theirs)]
    assert ours == theirs
    for tree, expected in zip(*trees, strict=True):
        assert tree["categories"] == expected["categories"]
        assert tree["split_conditions"] == pytest.approx(expected["split_conditions"])


@pytest.mark.parametrize(
    "key",
    [
        "id",
        "left_children",
        "right_children",
        "split_indices",
        "tree_info",
        "categories_segments",
        "sorted_idx",
        "offsets",
    ],
)
def test_an_xgboost_index_that_leads_outside_its_array(refusal, key):
    saved = (
        with_categories(xgboost(enable_categorical=True)).get_booster().save_raw("json").decode()
    )
    damaged, count = re.subn(rf'("{key}":\[?)\d+', r"\g<1>99999999", saved, count=1)
    assert count
    assert "is damaged" in refusal(damaged)


@pytest.mark.parametrize(
    "key", ["num_leaves", "split_feature", "left_child", "cat_boundaries", "num_tree_per_iteration"]
)
def test_a_lightgbm_index_that_leads_outside_its_array(refusal, key):
    saved = with_categories(lightgbm()).booster_.model_to_string()
    assert "is damaged" in refusal(re.sub(rf"(\n{key}=)-?\d+", r"\g<1>99999999", saved, count=1))


@pytest.mark.parametrize("key", ["split_index", "flat_feature_index"])
def test_a_file_that_would_crash_catboost(refusal, key):
    model = fitted(catboost(one_hot_max_size=9), *applicants(), cat_features=["job"])
    model.save_model("model.json", format="json")
    saved = Path("model.json").read_text()
    assert "damaged" in refusal(re.sub(rf'("{key}":)\d+', r"\g<1>99999999", saved))


def test_vector_leaves_as_an_earlier_xgboost_saved_them(refusal):
    model = fitted(xgboost(multi_strategy="multi_output_tree"), *numbers(3))
    saved = json.loads(model.get_booster().save_raw("json"))
    for tree in saved["learner"]["gradient_booster"]["model"]["trees"]:
        if not tree.pop("leaf_weights", None):
            pytest.skip("this is such a release")
    assert "from another version" in refusal(json.dumps(saved))


def test_xgboosts_other_formats_are_named(refusal):
    booster = fitted(xgboost(), *numbers()).get_booster()
    for kind in ("json", "text"):
        booster.dump_model("dump", dump_format=kind)
        assert "not dump_model()" in refusal(Path("dump").read_bytes())
    old = struct.pack("<fI128xQ", 0.5, 3, 15) + b"binary:logistic"
    assert "old binary format" in refusal(old)
    assert "old binary format" in refusal(b"binf" + old)


def test_an_early_lightgbm_file_has_no_parameters(cli):
    X, y = numbers()
    saved = fitted(lightgbm(), X, y).booster_.model_to_string()
    saved = re.sub(r"(?s)\nparameters:.*end of parameters\n", "", saved)
    assert cli("reasons", save("old.txt", saved), save("rows.csv", X[:1].to_csv())).code == 0
