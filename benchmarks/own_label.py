"""`attribute` against SHAP's text explainer and LIME on DistilBERT, and its time on reviews."""

import json
import math
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import shap
import transformers
from common import parser, read_set, report
from lime.lime_text import LimeTextExplainer

import whycert

CLASSIFIER = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
DELETIONS = 0.1, 0.2, 0.3, 0.4, 0.5
EVALUATIONS = 500  # SHAP's default. LIME's is ten times as many.
REVIEW_WORDS = 200


class Counted:
    """A model's probabilities, with a count of the distinct texts that one method asked about."""

    def __init__(self, model: whycert.HuggingFaceModel, known: dict[str, np.ndarray]) -> None:
        self._model, self._known, self.asked = model, known, set()

    def __call__(self, texts: Any) -> np.ndarray:
        """Each text's probabilities. A text that any method asked about is not computed again."""
        texts = [" ".join(str(text).split()) for text in texts]
        self.asked.update(texts)
        new = [text for text in dict.fromkeys(texts) if text not in self._known]
        self._known.update(zip(new, self._model.probabilities(new), strict=True))
        return np.array([self._known[text] for text in texts])


def by_shap(model: Counted, text: str, label: int) -> np.ndarray:
    """The partition explainer on whole words, which it removes, as the metric does."""
    masker = shap.maskers.Text(r"\s+")
    masker.mask_token = ""  # which its constructor refuses
    explainer = shap.Explainer(model, masker, seed=0)
    return explainer([text], max_evals=EVALUATIONS, silent=True).values[0][:, label]


def by_lime(model: Counted, text: str, label: int) -> np.ndarray:
    """LIME on the same words."""
    options = {"bow": False, "mask_string": "", "feature_selection": "none", "random_state": 0}
    explainer = LimeTextExplainer(split_expression=str.split, **options)
    found = explainer.explain_instance(text, model, labels=[label], num_samples=EVALUATIONS)
    return np.array([weight for _, weight in sorted(found.as_map()[label])])


def compared(model: whycert.HuggingFaceModel, text: str) -> dict[str, Any]:
    """For each method: its queries, and the label's probability as its best words are deleted."""
    known: dict[str, np.ndarray] = {}
    words, label = text.split(), int(Counted(model, known)([text]).argmax())

    def measured(scores: np.ndarray, queries: int) -> dict[str, Any]:
        ranks = np.argsort(-scores, kind="stable").argsort()
        counts = [math.ceil(share * len(words)) for share in DELETIONS]
        left = [" ".join(np.array(words)[ranks >= count]) for count in counts]
        whole, *after = Counted(model, known)([text, *left])[:, label].tolist()
        return {"queries": queries, "whole": whole, "after": after}

    found = {}
    for name, method in (("SHAP", by_shap), ("LIME", by_lime)):
        counted = Counted(model, known)
        found[name] = measured(method(counted, text, label), len(counted.asked))
        counted = Counted(model, known)
        ours = whycert.attribute(counted, text, max_queries=max(32, found[name]["queries"] // 2))
        own = measured(ours.scores, len(counted.asked)) | {"same": ours.prediction == label}
        found[f"whycert, half of {name}'s"] = own
    return found


def faithfulness(options: Any, model: whycert.HuggingFaceModel) -> Iterator[list[str]]:
    """Means over the first SST-2 sentences of 10 to 20 words, with paired differences."""
    sentences = read_set(options.data / "text", "sst2_dev").text
    sentences = sentences[sentences.str.split().str.len().between(10, 20)]
    path = options.results
    results = json.loads(path.read_text()) if path.exists() else []
    for text in sentences[len(results) : options.texts]:
        results.append(compared(model, text))
        path.write_text(json.dumps(results))
    falls = {}
    for name in results[0]:
        own = [each[name] for each in results]
        after = np.array([each["after"] for each in own])
        falls[name] = np.array([each["whole"] for each in own]) - after.mean(axis=1)
        lead = same = ""
        if peer := next((peer for peer in ("SHAP", "LIME") if f"{peer}'s" in name), None):
            gaps = falls[name] - falls[peer]
            lead = f"{gaps.mean():+.3f} ± {gaps.std(ddof=1) / len(gaps) ** 0.5:.3f}"
            same = f"{sum(each['same'] for each in own)} of {len(own)}"
        queries, flips = np.mean([each["queries"] for each in own]), (after < 0.5).mean(axis=0)
        figures = f"{falls[name].mean():.3f}", lead, f"{flips[0]:.2f}", f"{flips[1]:.2f}"
        yield [name, f"{queries:.0f}", *figures, same]


def times(options: Any, model: whycert.HuggingFaceModel) -> Iterator[list[str]]:
    """The first IMDb reviews that reach 200 words, cut there, with the default options."""
    reviews = read_set(options.data / "text", "imdb_test").text.str.split()
    for words in reviews[reviews.str.len() >= REVIEW_WORDS][: options.reviews]:
        text, start = " ".join(words[:REVIEW_WORDS]), time.process_time()
        found = whycert.attribute(model, text)
        seconds, same = time.process_time() - start, [found.prediction] == model([text])
        best = ", ".join(found.features[at] for at in found.top(3))
        yield [found.prediction, "yes" if same else "no", found.queries, f"{seconds:.1f}", best]


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument(
        "--results", type=Path, required=True, help="a JSON file, to resume from"
    )
    arguments.add_argument("--model", default=CLASSIFIER)
    arguments.add_argument("--texts", type=int, default=20)
    arguments.add_argument("--reviews", type=int, default=3)
    given = arguments.parse_args()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    network = whycert.HuggingFaceModel(given.model)
    report(["Label", "The model's", "Queries", "Seconds", "Best words"], times(given, network))
    header = ["Method", "Queries", "Mean fall", "Lead", "Flips at 10%", "At 20%", "Model's label"]
    report(header, faithfulness(given, network))
