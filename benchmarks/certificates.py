"""The time that scores and certificates take, and certified detection rates on real texts."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from common import parser, read_set, report
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import whycert
from whycert.subspace import designs
from whycert.subspace.detection import DetectionRates, detection_rates
from whycert.subspace.training import fine_tune

FEATURES, KEPT, EDITS, TOP = 200, 40, 3, 5
SHARES = (1, 0.95, 0.92, 0.9, 0.88, 0.86, 0.84, 0.82, 0.8, 0.7, 0.6)  # of votes for the winner
LENGTHS = ((1, 200), (201, 400), (401, 700), (701, 10_000))


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    """A result, and the CPU seconds that it took."""
    start = time.process_time()
    return work(), time.process_time() - start


def scored(masks: np.ndarray, votes: np.ndarray, labels: int, design: str) -> whycert.Attribution:
    """An attribution of outside votes, with its scores worked out."""
    found = whycert.Attribution.from_votes(masks, votes, labels=range(labels), design=design)
    found.top(TOP)
    return found


def speed() -> Iterator[list[str]]:
    """Random votes for two and four labels, from unanimous to close."""
    scored(np.eye(6), np.arange(6) % 2, 2, "fixed").certify()  # Loads the compiled search.
    scored(np.eye(6), np.arange(6) % 2, 2, "independent").certify()
    for samples in (1000, 10_000):
        random, seconds = np.random.default_rng(0), {"Scores": []}
        for method, design, draw in (
            ("exact-votes", "fixed", designs.balanced),
            ("statistical", "independent", designs.independent),
        ):
            masks, seconds[method] = draw(FEATURES, KEPT, samples, 0), []
            for labels, share in product((2, 4), SHARES):
                votes = (random.random(samples) >= share) * random.integers(1, labels, samples)
                found, scoring = timed(partial(scored, masks, votes, labels, design))
                certificate, certifying = timed(partial(found.certify, EDITS, TOP))
                if certificate.loose:
                    raise SystemExit(f"The budget ran out at {samples} votes and share {share}.")
                seconds["Scores"].append(scoring)
                seconds[method].append(certifying)
        for step, times in seconds.items():
            figures = (f"{1000 * figure:.1f}" for figure in (np.median(times), max(times)))
            yield [step, f"{samples:,}", *figures]


def base_model(data: Path, name: str, drop_rate: float) -> Any:
    """TF-IDF and logistic regression, trained on masked samples."""
    train = read_set(data / "text", f"{name}_train")
    model = make_pipeline(TfidfVectorizer(), LogisticRegression(C=10, max_iter=1000))
    return fine_tune(model, train.text, train.label, drop_rate=drop_rate)


def cells(rates: DetectionRates) -> list[str]:
    """For each limit on the edits: the robust and exposed inputs, and the latter's rate."""
    tallies = (rates.at(edits=edits, top=TOP) for edits in range(1, EDITS + 1))
    return [
        f"{t.robust} / {t.exposed} / " + ("-" if t.rate is None else f"{t.rate:.2f}")
        for t in tallies
    ]


def detection(data: Path, texts: int, picture: Path | None) -> Iterator[list[str]]:
    """Both certificates on the same 10,000 independent votes."""
    for name, test in (("sst2", "sst2_dev"), ("agnews", "agnews_test")):
        ensemble = whycert.SubspaceEnsemble(
            base_model(data, name, 0.8), n_samples=10_000, subsets="independent"
        )
        found = [ensemble.explain(text) for text in read_set(data / "text", test).text[:texts]]
        for method in ("exact-votes", "statistical"):
            rates = detection_rates(found, edits=EDITS, top=TOP, method=method)
            yield [name, method, *cells(rates)]
    if picture:
        from whycert.report.attribution_plots import plot_detection

        plot_detection(detection_rates(found, edits=EDITS, top=15)).savefig(picture)


def long_texts(data: Path) -> Iterator[list[str]]:
    """Every IMDb test review under the defaults, by its number of words."""
    ensemble = whycert.SubspaceEnsemble(base_model(data, "imdb", 0.8))
    reviews = read_set(data / "text", "imdb_test").text
    lengths = reviews.str.split().str.len()
    for least, most in LENGTHS:
        found = map(ensemble.explain, reviews[lengths.between(least, most)])
        certificates, times = zip(*(timed(each.certify) for each in found), strict=True)
        rates = DetectionRates(certificates, EDITS, TOP)
        words = f"{least:,} to {min(most, lengths.max()):,}"
        figures = f"{np.median(times):.2f}", f"{max(times):.2f}"
        yield [words, str(len(times)), *figures, str(rates.at().loose), *cells(rates)]


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--table", choices=["speed", "rates", "long"], default="speed")
    arguments.add_argument("--texts", type=int, default=200, help="test texts for the rates")
    arguments.add_argument("--picture", type=Path, help="where to plot the rates on AG News")
    options = arguments.parse_args()
    limits = [f"T = {edits}" for edits in range(1, EDITS + 1)]
    if options.table == "speed":
        report(["Step", "Votes", "Median, ms", "Worst, ms"], speed())
    elif options.table == "rates":
        report(["Data", "Method", *limits], detection(options.data, options.texts, options.picture))
    else:
        header = ["Words", "Reviews", "Median, s", "Worst, s", "Loose", *limits]
        report(header, long_texts(options.data))
