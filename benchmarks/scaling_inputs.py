"""The models and rows of scaling.py. Each made table differs from the first in one size."""

import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from common import read_set
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from xgboost import XGBClassifier

_HELD_OUT = 120  # the first rows of a table, of which the first few are asked about
_MOST_FITTED = 10_000  # rows of a made table, so that a longer one has the same model


@dataclass(frozen=True)
class Size:
    """How a table is made and fitted, and how many rows are asked about."""

    asked: int = 12
    rows: int = 10_000
    columns: int = 12
    labels: int = 2
    rounds: int = 100


TABLES = {
    "Base": Size(),
    "120 rows": Size(asked=120),
    "1,000 trees": Size(rounds=1000),
    "200 columns": Size(columns=200),
    "50 labels": Size(labels=50, rounds=10),
    "1,000,000 in data": Size(rows=1_000_000),
    "adult": Size(rounds=50),
}
_TINY = Size(rows=500, rounds=10)
TEXTS = ("Sentence", "200 words", "2,000 words", "50 topics")


@dataclass(frozen=True)
class Tabular:
    """A fitted model, its training rows, and other rows to ask about."""

    model: Any
    data: pd.DataFrame
    rows: pd.DataFrame


def made_table(size: Size) -> tuple[pd.DataFrame, np.ndarray]:
    """Amounts, counts, rates with missing values, and categories, in turn.

    Each label has a noisy score, on which later columns weigh less.
    """
    height, columns, scores = _HELD_OUT + size.rows, {}, 0
    for at in range(size.columns):
        weights, hidden = (np.random.default_rng([at, part]) for part in range(2))
        level = hidden.normal(size=height)
        scores += np.outer(np.tanh(level), weights.normal(size=size.labels)) / (1 + at) ** 0.7
        if at % 4 == 0:
            columns[f"amount_{at}"] = np.exp(8 + level).round()
        elif at % 4 == 1:
            columns[f"count_{at}"] = (6 + 3 * level).clip(0).astype(int)
        elif at % 4 == 2:
            columns[f"rate_{at}"] = np.where(level < -1.8, np.nan, (10 + 2 * level).round(2))
        else:
            codes = (4 + 2 * level).clip(0, 7).astype(int)
            columns[f"kind_{at}"] = pd.Categorical.from_codes(codes, list("cfahbgde"))
    noise = np.random.default_rng(0).gumbel(size=(height, size.labels))
    return pd.DataFrame(columns), (3 * scores + noise).argmax(axis=1)


def tabular(name: str, folder: Path, cache: Path) -> Tabular:
    """One of `TABLES`, or else a tiny one. Its model is fitted unless the `cache` has it."""
    size = TABLES.get(name, _TINY)
    if name == "adult":
        X = read_set(folder / "tabular", name).sample(frac=1, random_state=0)
        y = X.pop("label").to_numpy()
        words = OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_exclude="number")
        model = make_pipeline(
            make_column_transformer(words, remainder="passthrough", sparse_threshold=0),
            RandomForestClassifier(size.rounds, max_depth=10, random_state=0),
        )
    else:
        X, y = made_table(size)
        model = XGBClassifier(n_estimators=size.rounds, max_depth=5, learning_rate=0.1)
        model.set_params(enable_categorical=True, n_jobs=1, random_state=0)
    rows, data, y = X[: size.asked], X[_HELD_OUT:], y[_HELD_OUT:]
    kind = "adult" if name == "adult" else f"made-{size.columns}-{size.labels}"
    path = cache / f"{kind}-{size.rounds}.pickle"
    if not path.exists():
        count = len(data) if name == "adult" else _MOST_FITTED
        cache.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps(model.fit(data[:count], y[:count])))
    return Tabular(pickle.loads(path.read_bytes()), data, rows)


def textual(name: str, folder: Path) -> tuple[Any, list[str]]:
    """One of `TEXTS`: naive Bayes on word counts, and four texts to ask about."""
    train = read_set(folder / "text", "sst2_train" if name == "Sentence" else "imdb_train")[:2000]
    if name == "Sentence":
        texts = read_set(folder / "text", "sst2_dev").text[:4].tolist()
    else:
        words = " ".join(read_set(folder / "text", "imdb_test").text[:100]).split()
        length = 2000 if name == "2,000 words" else 200
        texts = [" ".join(words[at * length :][:length]) for at in range(4)]
    labels = np.arange(len(train)) % 50 if name == "50 topics" else train.label
    return make_pipeline(CountVectorizer(), MultinomialNB()).fit(train.text, labels), texts
