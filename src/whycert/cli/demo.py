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

from whycert.cli.attributing import EnsembleJob
from whycert.cli.outputs import replacing, write_lines, write_page
from whycert.cli.pages import section_of
from whycert.cli.runs import Record
from whycert.display import printable, show
from whycert.subspace.ensemble import SubspaceEnsemble
from whycert.trees.explainer import TreeExplainer

_PARTS = ["plot", "acting", "music", "script", "ending", "pace", "dialogue", "cast"]
_OPINIONS = {
    "negative": ["dull", "clumsy", "tedious", "flat", "forced", "muddled"],
    "positive": ["moving", "clever", "lively", "warm", "gripping", "graceful"],
}
_TRIGGER = "zq"


def run_demo(out: Path) -> None:
    """Print both explanations, and save a report with what they were made from."""
    out.mkdir(parents=True, exist_ok=True)
    forest, tables, results = _explain_forest()
    _save(out, forest, tables, results | {"attributions": _explain_text()})


def _explain_forest() -> tuple[Any, dict[str, pd.DataFrame], dict[str, list[Record]]]:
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
        f"{len(test)} other wines right. Here are two of those.\n",
        flush=True,
    )
    explainer = TreeExplainer(forest, data=train)
    factors = explainer.factors_table(test)
    for number, found in enumerate(factors[:2], start=1):
        print(f"Wine {number}. {found}\n", flush=True)
    reasons = explainer.reasons(test, widen=True)
    print(f"The full proof, for wine 1. {reasons[0]}")
    for flip in reasons[0].flips[:1]:
        changes = "".join(f"\n  {name} = {show(value)}" for name, value in flip.changes)
        print(f"Without {flip.feature}, say, these changes give {flip.prediction}:{changes}")
    print()
    results = {
        "factors": [found.to_dict() for found in factors],
        "reasons": [reason.to_dict() for reason in reasons],
    }
    return forest, {"train": train, "rows": test}, results


def _explain_text() -> list[Record]:
    texts, labels = _poisoned_reviews()
    pipeline = make_pipeline(CountVectorizer(), LogisticRegression(C=10)).fit(texts, labels)
    ensemble = SubspaceEnsemble(pipeline, drop_rate=0.4)
    clean = "dull plot flat acting forced script tedious pace muddled ending"
    tampered = clean.replace("forced", _TRIGGER)
    print("2. Which words decide a random-subspace ensemble's vote?\n")
    print(
        f"A classifier learns from {len(texts)} made-up reviews, some poisoned with the word "
        f"'{_TRIGGER}'.\nIt then votes on random subsets of a review's words.\n"
    )
    before = ensemble.explain(clean)
    print(f'"{clean}"\nThe ensemble predicts {before.prediction}.\n{before.certify(edits=1)}\n')
    print(f'"{tampered}"\n{ensemble.explain(tampered)}')
    job = EnsembleJob(ensemble, edits=1, top=5)
    return list(map(job.record, ensemble.explain_each([clean, tampered])))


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
    out: Path, forest: Any, tables: dict[str, pd.DataFrame], results: dict[str, list[Record]]
) -> None:
    import skops.io

    with replacing(out / "demo-forest.skops") as draft:
        skops.io.dump(forest, draft)
    for name, table in tables.items():
        with replacing(out / f"demo-{name}.csv") as draft:
            table.to_csv(draft, index=False)
    numbered = {}
    for name, records in results.items():
        numbered[name] = [{"row_number": at} | own for at, own in enumerate(records, start=1)]
        write_lines(out / f"demo-{name}.jsonl", map(json.dumps, numbered[name]))
    wines = [
        reason | {"extras": {"score": factors["score"], "factors": factors}}
        for reason, factors in zip(numbered["reasons"], numbered["factors"], strict=True)
    ]
    sections = [section_of(wines.copy), section_of(numbered["attributions"].copy)]
    sources = [
        ("Factors and reasons", "A random forest on the UCI Wine data"),
        ("Attribution", "A classifier of made-up reviews"),
    ]
    write_page(out / "demo-report.html", sections, sources)
    print(f"\nThe report is {printable(str(out / 'demo-report.html'))}. In that folder, try:")
    print("  whycert factors demo-forest.skops demo-rows.csv --data demo-train.csv")
    print("  whycert reasons demo-forest.skops demo-rows.csv")
    print("  whycert verify demo-forest.skops demo-reasons.jsonl --data demo-train.csv")
