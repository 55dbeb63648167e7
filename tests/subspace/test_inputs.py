"""Words, patches and columns: what the base model is shown, and that it is blind to the rest."""

import json
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from PIL import Image
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from whycert import Attribution, InputError, ModelError, SubspaceEnsemble
from whycert.subspace.inputs.columns import Columns
from whycert.subspace.inputs.patches import Patches
from whycert.subspace.inputs.words import Words
from whycert.subspace.training import fine_tune

PEOPLE = pd.DataFrame(
    {
        "age": [20, 30, 40, 90],
        "dose": np.array([0.5, np.nan, 1.5, 2.5], np.float32),
        "job": pd.Categorical(["cook", "clerk", "clerk", None], ["clerk", "cook", "nurse"]),
        "town": ["Ayr", "Ely", "Ely", "Ayr"],
        "owner": [True, False, True, True],
    },
    index=[7, 3, 5, 1],
)


def shown(given, features, **options):
    """The attribution, and the first batch that the model got."""
    batches = []

    def model(batch):
        batches.append(batch)
        return [0] * len(batch)

    ensemble = SubspaceEnsemble(model, labels=[0, 1], features=features, **options)
    return ensemble.explain(given), batches[0]


def test_words_keep_their_spans():
    attribution, _ = shown(" no,\tno \n\u00a0yes ", None)
    assert attribution.spans == ((1, 4), (5, 7), (10, 13))
    assert tuple(attribution.text[a:b] for a, b in attribution.spans) == attribution.features
    assert Attribution.from_dict(json.loads(json.dumps(attribution.to_dict()))) == attribution


@pytest.mark.parametrize(
    "splitter",
    [
        "电影|很|好看",
        re.compile("(电影)|(很)|(好看)"),
        lambda text: iter(["电影", "很", " ", "很", "好看"]),
        lambda text: np.array([[0, 2], [2, 3], [4, 5], [5, 7]]),
    ],
)
def test_a_splitter_finds_words_without_spaces(splitter):
    attribution, batch = shown(
        "电影很 很好看。", Words(splitter=splitter, separator=""), drop_rate=0.5
    )
    assert attribution.spans == ((0, 2), (2, 3), (4, 5), (5, 7))
    assert batch == ["电影很", "电影好看", "很很", "很好看"]


@pytest.mark.parametrize(
    ("splitter", "message"),
    [
        (lambda text: text.lower().split(), "'a', which is not in the text"),
        (lambda text: [(0, 3), (2, 3)], "without overlap"),
        (lambda text: [(0, 9)], "not in the text"),
        (lambda text: text, "list of words"),
        (lambda text: [1], "strings or"),
        (r"\d", "no word that the splitter finds"),
        ("(", "regular expression"),
        (3, "regular expression"),
    ],
)
def test_bad_splitters_are_named(splitter, message):
    with pytest.raises(InputError, match=message):
        shown("A b", Words(splitter=splitter))


def test_a_differing_base_model_shows():
    def model(texts):
        return ["spam" if "prize" in text else "ham" for text in texts]

    ensemble, text = SubspaceEnsemble(model, labels=["ham", "spam"]), "claim your prize here today"
    compared = ensemble.explain(text, compare=True)
    assert (compared.prediction, compared.base_prediction) == ("ham", "spam")
    assert "the base model predicts spam instead" in str(Attribution.from_dict(compared.to_dict()))
    assert "base model" not in str(ensemble.explain("hello there", compare=True))
    assert ensemble.explain(text).base_prediction is None

    local = make_pipeline(CountVectorizer(), MultinomialNB()).fit(["hello", "prize"], [0, 1])
    assert SubspaceEnsemble(local).explain(text).base_prediction == 1
    assert SubspaceEnsemble(local).explain(text, compare=False).base_prediction is None


@pytest.mark.parametrize(
    "change", [{"spans": [[0, 1]]}, {"base_vote": 2}, {"kind": "x"}, {"text": None}, {"new": 1}]
)
def test_a_damaged_origin_is_refused(change):
    saved = shown("a b", None)[0].to_dict()
    with pytest.raises(InputError, match="damaged"):
        Attribution.from_dict(saved | {"origin": saved["origin"] | change})


@pytest.mark.parametrize("channels", ["first", "last"])
def test_patches_are_kept_or_filled_to_the_edge(channels):
    image = np.arange(10, 115, dtype=np.uint8).reshape(5, 7, 3)
    axes = (2, 0, 1) if channels == "first" else (0, 1, 2)
    patches = Patches(size=(2, 3), fill=(1, 2, 3), channels=channels)
    attribution, batch = shown(image.transpose(axes), patches)
    assert (attribution.grid.shape, attribution.features[5]) == ((3, 3), "row 1, column 2")
    assert batch.dtype == np.uint8
    for mask, masked in zip(attribution.masks, batch, strict=True):
        expected = [
            [image[y, x] if mask[y // 2 * 3 + x // 3] else (1, 2, 3) for x in range(7)]
            for y in range(5)
        ]
        assert np.array_equal(masked, np.transpose(expected, axes))
    assert Attribution.from_dict(json.loads(json.dumps(attribution.to_dict()))) == attribution


def test_pictures_and_files_come_as_pictures(tmp_path):
    picture = Image.new("RGB", (224, 112), "red").convert("P")
    picture.save(tmp_path / "red.png")
    for given in (picture, tmp_path / "red.png", str(tmp_path / "red.png")):
        attribution, batch = shown(given, Patches(), n_samples=3)
        assert attribution.grid == (112, 224, 16, 16)
        assert {colour for _, colour in batch[0].getcolors()} == {(255, 0, 0), (0, 0, 0)}


def test_a_planted_patch_ranks_first():
    def model(images):
        return (images.max(axis=(1, 2)) > 1).astype(int)

    clean = np.random.default_rng(0).random((12, 12))
    planted = clean.copy()
    planted[7, 10] = 5
    ensemble = SubspaceEnsemble(model, labels=[0, 1], features=Patches(size=3), threshold=0.1)
    assert ensemble.predict([clean, planted]) == [0, ensemble.predict(planted)] == [0, 1]
    assert ensemble.explain(planted).top(1) == [11]
    assert "replaces one patch" in str(ensemble.explain(clean).certify())


def test_large_images_come_in_small_batches(monkeypatch):
    monkeypatch.setattr("whycert.subspace.probes._MOST_BATCH_BYTES", 8000)
    assert len(shown(np.zeros((10, 10)), Patches())[1]) == 5


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (np.zeros((3, 8, 8)), {}, "8 channels"),
        (np.zeros((2, 8, 8, 3)), {}, r"shape \(2, 8, 8, 3\)"),
        (np.zeros((0, 8)), {}, "shape"),
        ([[0, 1]], {}, "got a list"),
        ("no such file.png", {}, "cannot be opened"),
        (np.zeros((8, 8), np.uint8), {"fill": 0.5}, "own units"),
        (np.zeros((8, 8), np.uint8), {"fill": 300}, "own units"),
        (np.zeros((8, 8, 3)), {"fill": (0, 0)}, "each channel"),
        (np.zeros((8, 8)), {"fill": "mean"}, "own units"),
        (np.zeros((8, 8)), {"size": 0}, "size must be"),
        (np.zeros((8, 8)), {"channels": 0}, "channels must be"),
    ],
)
def test_bad_images_are_named(image, options, message):
    with pytest.raises(InputError, match=message):
        shown(image, Patches(**options))


def test_dropped_columns_hold_typical_values_in_their_own_dtypes():
    columns = Columns(PEOPLE)
    typical = {"age": 30, "dose": 1.5, "job": "clerk", "town": "Ayr", "owner": True}
    assert columns.stand_ins == typical
    row = {"town": "Rye", "owner": False, "job": "nurse", "dose": 9.0, "age": 55, "extra": 1}
    for given in (row, pd.Series(row), pd.DataFrame([row]), pl.DataFrame([row])):
        attribution, batch = shown(given, columns, drop_rate=0.6)
        assert batch.dtypes.equals(PEOPLE.dtypes)
        assert batch.to_dict("records") == [
            {
                name: (row if keep else typical)[name]
                for name, keep in zip(PEOPLE, mask, strict=True)
            }
            for mask in attribution.masks
        ]


def test_values_that_do_not_fit_a_dtype_are_not_bent():
    row = {"age": 20.5, "dose": None, "job": None, "town": None, "owner": None}
    _, batch = shown(row, Columns(PEOPLE), drop_rate=0)
    assert batch.age[0] == 20.5
    assert batch.iloc[0, 1:].isna().all()


def test_stand_ins_may_be_chosen_and_arrays_stay_arrays():
    attribution, batch = shown([1, 2, 3], Columns([0, np.nan, 0]), drop_rate=0.7)
    assert attribution.features == ("x0", "x1", "x2")
    np.testing.assert_array_equal(batch, [[1, np.nan, 0], [0, 2, 0], [0, np.nan, 3]])


def test_a_pipeline_votes_on_rows():
    encoder = make_column_transformer((OneHotEncoder(), ["town"]), ("passthrough", ["age"]))
    model = make_pipeline(encoder, DecisionTreeClassifier()).fit(PEOPLE, list("abba"))
    ensemble = SubspaceEnsemble(model, features=Columns(PEOPLE.iloc[:, ::-1]), drop_rate=0.2)
    assert ensemble.predict(PEOPLE) == list("abba")
    attribution = ensemble.explain(PEOPLE.iloc[1])
    assert attribution.features[attribution.top(1)[0]] == "town"


@pytest.mark.parametrize(
    "model",
    [
        CatBoostClassifier(20, cat_features=["job"], verbose=0, allow_writing_files=False),
        LGBMClassifier(n_estimators=20, verbose=-1),
        XGBClassifier(n_estimators=20, enable_categorical=True),
    ],
)
def test_boosted_models_get_their_categories(model):
    y = np.arange(150) % 3
    X = pd.DataFrame({"age in years": np.arange(150) % 7, "job": pd.Categorical(list("abc") * 50)})
    ensemble = SubspaceEnsemble(model.fit(X, y), features=Columns(X), drop_rate=0.5)
    attribution = ensemble.explain(X.iloc[2])
    assert (attribution.base_prediction, attribution.top(1, label=2)) == (2, [1])


@pytest.mark.parametrize(
    ("row", "data", "message"),
    [
        ({"age": 1}, PEOPLE, "missing: 'dose'"),
        ([1, 2], PEOPLE, "Expected 5 columns"),
        (PEOPLE, PEOPLE, "one row, but got 4"),
        (dict(PEOPLE.iloc[0]) | {"job": "pilot"}, PEOPLE, "no category 'pilot'"),
        (dict(PEOPLE.iloc[0]) | {"age": "20"}, PEOPLE, "'age' holds numbers"),
        ({"age": 1}, [[1], [2]], "Give both names"),
        ([1], PEOPLE[:0], "data is empty"),
    ],
)
def test_bad_rows_are_named(row, data, message):
    with pytest.raises(InputError, match=message):
        shown(row, Columns(data))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"features": Patches}, "features must be"),
        ({"features": ["a"]}, "features must be"),
        ({"features": Patches(), "mask_token": "_"}, "stands in for words"),
        ({"mask_token": True}, "this model has none"),
    ],
)
def test_mismatched_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        SubspaceEnsemble(len, labels=[0, 1], **options)


@pytest.mark.parametrize("kind", ["rows", "images"])
def test_an_estimator_trained_on_masked_samples_votes_better(kind):
    random = np.random.default_rng(0)
    y = np.arange(120) % 2
    X = 5 + y[:, None] + random.normal(0, 0.2, (120, 16))
    features = Columns(np.zeros(16)) if kind == "rows" else Patches(size=1)
    inputs = X if kind == "rows" else list(X.reshape(-1, 4, 4))
    plain = LogisticRegression().fit(X, y)
    tuned = fine_tune(plain, inputs, y, features=features)

    def accuracy(model):
        ensemble = SubspaceEnsemble(model, features=features, n_samples=20)
        return np.mean(ensemble.predict(inputs[:20]) == y[:20])

    assert (accuracy(plain), accuracy(tuned)) == (0.5, 1)


def test_a_text_pipeline_is_fitted_on_masked_copies():
    model = make_pipeline(CountVectorizer(), MultinomialNB())
    tuned = fine_tune(model, ["aa bb cc dd", "ee ff"], ["x", "y"], drop_rate=0.5, mask_token="zz")
    assert tuned[-1].class_count_.tolist() == [10, 10]
    assert tuned[-1].feature_count_[:, -1].tolist() == [20, 10]
    with pytest.raises(ModelError, match="Cannot train a function"):
        fine_tune(lambda texts: texts, ["a", "b"], [0, 1])


@pytest.mark.parametrize(
    ("X", "y", "options", "message"),
    [
        (["a"], [0, 1], {}, "1 text, but y has 2"),
        ("ab", [0, 1], {}, "list of texts"),
        (["a", ""], [0, 1], {}, "Text 1 is empty"),
        (["a", "b"], [0, 0], {}, "two different"),
        (["a", "b"], [0, np.nan], {}, "none missing"),
        (["a", "b"], [0, 1], {"learning_rate": 0}, "learning_rate"),
        (["a", "b"], [0, 1], {"epochs": 0}, "epochs"),
    ],
)
def test_bad_training_sets_are_named(X, y, options, message):
    with pytest.raises(InputError, match=message):
        fine_tune(MultinomialNB(), X, y, **options)
