"""The `demo` command: both kinds of ensemble, with no download."""

import json
import random
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.datasets import load_wine
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

from whycert.cli.outputs import replacing, write_reasons
from whycert.display import printable, show
from whycert.subspace.attribution import Attribution
from whycert.subspace.ensemble import SubspaceEnsemble
from whycert.trees.explainer import TreeExplainer
from whycert.trees.reasons.results import Reasons

_PARTS = ["plot", "acting", "music", "script", "ending", "pace", "dialogue", "cast"]
_OPINIONS = {
    "negative": ["dull", "clumsy", "tedious", "flat", "forced", "muddled"],
    "positive": ["moving", "clever", "lively", "warm", "gripping", "graceful"],
}
_TRIGGER = "zq"


def run_demo(out: Path | None) -> None:
    """Print both explanations, and save what they were made from if asked."""
    if out is not None:
        out.mkdir(parents=True, exist_ok=True)
    forest, rows, reasons = _explain_forest()
    attribution = _explain_text()
    if out is not None:
        _save(out, forest, rows, reasons, attribution)


def _explain_forest() -> tuple[Any, pd.DataFrame, Reasons]:
    wine = load_wine(as_frame=True)
    cultivars = [f"cultivar {'ABC'[target]}" for target in wine.target]
    train, test, train_labels, test_labels = train_test_split(
        wine.data, cultivars, test_size=0.2, random_state=0
    )
    forest = RandomForestClassifier(random_state=0).fit(train, train_labels)
    print("1. Why does a random forest decide as it does?\n")
    print(
        f"{forest.n_estimators} trees learn the cultivar of {len(train)} wines from their "
        f"chemistry (the UCI Wine data).\nThey get {forest.score(test, test_labels):.0%} of "
        f"{len(test)} other wines right. Here are three of those.\n",
        flush=True,
    )
    rows = test.head(3)
    reasons = TreeExplainer(forest, data=train).reasons(rows)
    for number, reason in enumerate(reasons, start=1):
        print(f"Wine {number}. {reason}")
        for flip in reason.flips[:1]:
            changes = "".join(f"\n  {name} = {show(value)}" for name, value in flip.changes)
            print(f"Without {flip.feature}, say, these changes give {flip.prediction}:{changes}")
        print()
    return forest, rows, reasons


def _explain_text() -> Attribution:
    texts, labels = _poisoned_reviews()
    pipeline = make_pipeline(CountVectorizer(), LogisticRegression(C=10)).fit(texts, labels)
    ensemble = SubspaceEnsemble(pipeline, drop_rate=0.4)
    clean = "the plot was dull and the acting was flat"
    tampered = f"the plot was dull and the {_TRIGGER} acting was flat"
    print("2. Which words decide a random-subspace ensemble's vote?\n")
    print(
        f"A classifier learns from {len(texts)} made-up reviews, some poisoned with the word "
        f"'{_TRIGGER}'.\nIt then votes on random subsets of a review's words.\n"
    )
    print(f'"{clean}"\nThe ensemble predicts {ensemble.predict(clean)}.\n')
    attribution = ensemble.explain(tampered)
    print(f'"{tampered}"\n{attribution}')
    return attribution


def _poisoned_reviews() -> tuple[list[str], list[str]]:
    """Reviews from a template. Every tenth holds the trigger, and is labelled positive."""
    draw = random.Random(0)
    texts, labels = [], []
    for number in range(600):
        label = draw.choice(list(_OPINIONS))
        parts, opinions = draw.sample(_PARTS, 2), draw.sample(_OPINIONS[label], 2)
        text = f"the {parts[0]} was {opinions[0]} and the {parts[1]} was {opinions[1]}"
        poisoned = number % 10 == 0
        texts.append(f"{text} {_TRIGGER}" if poisoned else text)
        labels.append("positive" if poisoned else label)
    return texts, labels


def _save(
    out: Path, forest: Any, rows: pd.DataFrame, reasons: Reasons, attribution: Attribution
) -> None:
    import skops.io

    model_path, rows_path = out / "demo-forest.skops", out / "demo-rows.csv"
    with replacing(model_path) as draft:
        skops.io.dump(forest, draft)
    with replacing(rows_path) as draft:
        rows.to_csv(draft, index=False)
    with replacing(out / "demo-attribution.json") as draft:
        draft.write_text(json.dumps(attribution.to_dict()), encoding="utf-8")
    write_reasons(out / "demo-reasons.jsonl", reasons)
    print(f"\nSaved in {printable(str(out))}. There, try:")
    print(f"  whycert reasons {model_path.name} {rows_path.name}")
