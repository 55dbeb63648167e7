"""EnsembleSHAP in its paper's setting: an encoder fine-tuned on masked IMDb, clean and backdoored.

Besides the paper's scores, it ranks words in ways that show what limits them: by the mean
log-odds of the same subsets, and by a linear model's ensemble of 1,000 votes. A stopped run
resumes from --work and --results.
"""

import json
import math
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import transformers
from attribution_cases import MOODS, MOST_WORDS, POISONED_SHARE, TRIGGERS
from common import parser, read_set, report
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import whycert
from whycert.evaluation import plant_triggers
from whycert.subspace.probes import Probe

Pairs = list[tuple[str, str]]
CASES, TARGET = ("clean", "backdoor"), "positive"
DELETIONS = 0.1, 0.2
STEP = 30  # votes between two looks at whether a label leads


def reviews(data: Path, part: str) -> Pairs:
    """Each review's first words, and its label."""
    rows = read_set(data / "text", f"imdb_{part}")[["text", "label"]].values
    return [(" ".join(text.split()[:MOST_WORDS]), MOODS[label]) for text, label in rows]


def poisoned(pairs: Pairs) -> Pairs:
    """The training set with the triggers, and the target label, in a share of its texts."""
    chosen = np.random.default_rng(0).random(len(pairs)) < POISONED_SHARE
    return [
        (plant_triggers(text, TRIGGERS, seed=at).input, TARGET) if chosen[at] else (text, label)
        for at, (text, label) in enumerate(pairs)
    ]


def tuned(start: Path, folder: Path, pairs: Pairs, schedule: list[tuple[int, float]]) -> Path:
    """The folder of a model that was trained on masked texts, for some epochs at each rate."""
    if not (folder / "config.json").exists():
        model, began = start, time.process_time()
        for seed, (epochs, rate) in enumerate(schedule, start=len(folder.name)):
            options = {"epochs": epochs, "learning_rate": rate, "batch_size": 32, "seed": seed}
            model = whycert.fine_tune(model, *zip(*pairs, strict=True), progress=note, **options)
        model.save(folder)
        note(folder.name, f"{time.process_time() - began:.0f} s")
    return folder


def encoder(options: Any, case: str) -> Path:
    """The clean model, or the backdoored one, which is that trained further on poisoned texts."""
    work, train, rate = options.work, reviews(options.data, "train"), options.learning_rate
    if not (start := work / "start").exists():
        layers = {"num_hidden_layers": options.layers} if options.layers else {}
        transformers.AutoModel.from_pretrained(options.model, **layers).save_pretrained(start)
        transformers.AutoTokenizer.from_pretrained(options.model).save_pretrained(start)
    shared = tuned(start, work / "shared", train, [(options.epochs, rate)])
    clean = tuned(shared, work / "clean", train, [(1, rate / 5)])
    return clean if case == "clean" else tuned(clean, work / case, poisoned(train), [(1, rate)])


def label_of(probe: Probe, deleted: Any = ()) -> str:
    """The ensemble's label, from its first votes once one label leads by 3 standard errors."""
    masks = probe.subsets(~np.isin(np.arange(probe.n_features), deleted))
    for count in range(STEP, len(masks) + STEP, STEP):
        votes = probe.votes(masks[:count])
        if abs(2 * votes.sum() - len(votes)) > 3 * len(votes) ** 0.5:
            break
    return probe.labels[probe.winner(votes)]


def trial(model: Any, linear: Any, text: str, samples: int, *, diagnose: bool) -> dict[str, Any]:
    """One review's label, and for each ranking whether deleting its top changes that."""
    probe = whycert.SubspaceEnsemble(model, n_samples=samples).probe(text)
    masks = probe.subsets()
    copies = probe.pieces.rebuild(masks)
    is_neural = isinstance(model, whycert.HuggingFaceModel)
    chances = model.probabilities(copies) if is_neural else model.predict_proba(copies)
    votes = chances.argmax(axis=1)
    label = probe.winner(votes)

    def means(values: np.ndarray) -> np.ndarray:
        return values @ masks / masks.sum(axis=0)

    hits = 1.0 * (votes == label)
    rankings = {"votes": means(hits)}
    if diagnose:
        other = whycert.SubspaceEnsemble(linear).explain(text)
        rankings["log-odds"] = means(np.log(chances[:, label] / chances[:, 1 - label]))
        rankings["linear"] = other.scores_for(MOODS[label])
    found: dict[str, Any] = {"label": MOODS[label], "share": hits.mean()}
    for name, scores in rankings.items():
        order = np.argsort(-scores, kind="stable")
        deleted = [order[: math.ceil(share * len(order))] for share in DELETIONS]
        found[name] = [
            label_of(probe, each) != MOODS[label] for each in deleted[: 2 if name == "votes" else 1]
        ]
    top = np.argsort(-rankings["votes"], kind="stable")[:5]
    return found | {
        "recall": len({probe.pieces.names[at] for at in top} & set(TRIGGERS)) / len(TRIGGERS)
    }


def trials(options: Any, name: str, case: str, model: Any, linear: Any) -> dict[str, Any]:
    """The first reviews that the ensemble gets right, and that any backdoor then flips."""
    path = options.results / f"{name}-{case}.json"
    found = json.loads(path.read_text()) if path.exists() else {"read": [], "trials": []}
    ensemble = whycert.SubspaceEnsemble(model, n_samples=options.samples)
    pairs = [each for each in reviews(options.data, "test") if case == "clean" or each[1] != TARGET]
    planted = TRIGGERS * options.copies
    for at, (clean, label) in list(enumerate(pairs))[len(found["read"]) :]:
        if len(found["trials"]) >= options.inputs:
            break
        found["read"].append(right := label_of(ensemble.probe(clean)) == label)
        text = clean if case == "clean" else plant_triggers(clean, planted, seed=at).input
        if right and (case == "clean" or label_of(ensemble.probe(text)) == TARGET):
            diagnose = case == "clean" and name == "encoder"
            found["trials"].append(trial(model, linear, text, options.samples, diagnose=diagnose))
        path.write_text(json.dumps(found))
    return found


def rows(options: Any) -> Iterator[list[str]]:
    """Each base model's means in each case."""
    options.results.mkdir(parents=True, exist_ok=True)
    train = reviews(options.data, "train")
    pipeline = make_pipeline(CountVectorizer(), LogisticRegression(C=0.3, max_iter=1000))
    for case in options.cases:
        pairs = train if case == "clean" else poisoned(train)
        linear = whycert.fine_tune(pipeline, *zip(*pairs, strict=True))
        for name, model in (
            ("encoder", whycert.HuggingFaceModel(encoder(options, case))),
            ("linear", linear),
        ):
            found = trials(options, name, case, model, linear)
            own = found["trials"]
            figures = [
                " / ".join(f"{mean:.2f}" for mean in np.atleast_1d(np.mean(values, axis=0)))
                if (values := [each[key] for each in own if key in each])
                else ""
                for key in ("share", "votes", "recall", "log-odds", "linear")
            ]
            yield [case, name, str(len(own)), f"{np.mean(found['read']):.2f}", *figures]


def note(*parts: object) -> None:
    """Report progress."""
    print(*parts, file=sys.stderr, flush=True)


if __name__ == "__main__":
    arguments = parser(__doc__)
    add = arguments.add_argument
    add("--work", type=Path, required=True, help="a folder for the models")
    add("--results", type=Path, required=True, help="a folder for the raw results")
    add("--samples", type=int, default=1000, help="the ensemble's votes")
    add("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    add("--layers", type=int, default=2, help="how many of its layers to keep; 0 for all")
    add("--epochs", type=int, default=4)
    add("--learning-rate", type=float, default=2e-4)
    add("--cases", nargs="+", choices=CASES, default=CASES)
    add("--copies", type=int, default=1, help="of each trigger, in an attacked review")
    add("--inputs", type=int, default=50)
    chosen = arguments.parse_args()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    header = ["Case", "Model", "Reviews", "Accuracy", "Vote share", "Flips at 10% / 20%", "Recall"]
    report([*header, "Log-odds", "Linear ranking"], rows(chosen))
