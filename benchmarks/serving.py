"""What stopping early and sharing batches save, against casting every vote for each text."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from common import parser, read_set, report
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

import whycert

SETS = {"agnews": "agnews_test", "imdb": "imdb_test"}
ENSEMBLES = {
    "Words": {},
    "9 hashed groups": {"features": whycert.HashedWords(groups=9), "drop_rate": 0.9},
}
TEXTS = 40


class Counted:
    """A model, with the size of each batch that it was sent."""

    def __init__(self, model: Any) -> None:
        self._model, self.classes_, self.batches = model, model.classes_, []

    def __call__(self, texts: list[str]) -> Any:
        """Each text's label."""
        self.batches.append(len(texts))
        return self._model.predict(texts)


def lines(data: Path) -> Iterator[list[str]]:
    """For each set and ensemble: the queries and milliseconds for a text, both ways."""
    for name, test in SETS.items():
        train, texts = read_set(data / "text", f"{name}_train"), read_set(data / "text", test).text
        model = make_pipeline(CountVectorizer(), MultinomialNB()).fit(train.text, train.label)
        for kind, options in ENSEMBLES.items():
            full, early = Counted(model), Counted(model)
            start = time.process_time()
            explain = whycert.SubspaceEnsemble(full, **options).explain
            expected = [explain(text).prediction for text in texts[:TEXTS]]
            middle = time.process_time()
            labels = whycert.SubspaceEnsemble(early, **options).predict(texts[:TEXTS])
            seconds = middle - start, time.process_time() - middle
            queries = " / ".join(f"{sum(each.batches) / TEXTS:.0f}" for each in (full, early))
            times = " / ".join(f"{1000 * each / TEXTS:.1f}" for each in seconds)
            yield [name, kind, queries, times, "yes" if labels == expected else "no"]


if __name__ == "__main__":
    header = [
        "Data",
        "Features",
        "Queries, all / early",
        "Milliseconds, all / early",
        "Same labels",
    ]
    report(header, lines(parser(__doc__).parse_args().data))
