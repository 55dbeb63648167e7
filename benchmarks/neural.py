"""Explanations on DistilBERT against transformers.pipeline, and what masked training adds."""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import transformers
from common import parser, read_set, report

import whycert
from whycert.subspace.models.hugging_face import HuggingFaceModel
from whycert.subspace.training import fine_tune

CLASSIFIER = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
ENCODER = "google/bert_uncased_L-2_H-128_A-2"


def speed(data: Path, name: str, texts: int, samples: int) -> Iterator[list[str]]:
    """The first SST-2 sentences of 15 to 25 words. Both sides get the same distinct texts."""
    sentences = read_set(data / "text", "sst2_dev").text
    sentences = sentences[sentences.str.split().str.len().between(15, 25)][:texts]
    model, pipeline = HuggingFaceModel(name), transformers.pipeline("text-classification", name)
    clock = time.process_time if model.network.device.type == "cpu" else time.perf_counter

    def through_pipeline(batch: list[str]) -> list[str]:
        return [answer["label"] for answer in pipeline(batch)]

    for words, token in (("Dropped", None), ("Masked", model.mask_token)):
        options = {"labels": model.labels, "mask_token": token, "n_samples": samples}
        seconds, votes = [], []
        for base in (through_pipeline, model):
            base(["warm up"] * 4)
            ensemble, start = whycert.SubspaceEnsemble(base, **options), clock()
            votes.append([ensemble.explain(text, compare=True).votes for text in sentences])
            seconds.append((clock() - start) / len(sentences))
        theirs, ours = map(np.concatenate, votes)
        same = f"{np.sum(ours == theirs):,} of {len(ours):,}"
        yield [words, *(f"{each:.2f}" for each in seconds), f"{seconds[0] / seconds[1]:.1f}", same]


def training(data: Path, name: str, texts: int, samples: int) -> Iterator[list[str]]:
    """One encoder trained on whole and on masked sentences, then put behind the same masks."""
    train, dev = read_set(data / "text", "sst2_train"), read_set(data / "text", "sst2_dev")[:texts]
    for sentences, rate in (("Whole", 0), ("Masked", 0.8)):
        options = {"learning_rate": 3e-4, "epochs": 3, "batch_size": 64}
        model = fine_tune(name, train.text, train.label, drop_rate=rate, mask_token=True, **options)
        ensemble = whycert.SubspaceEnsemble(model, mask_token=True, n_samples=samples)
        found = [ensemble.explain(text) for text in dev.text]
        right = np.array([each.prediction for each in found]) == dev.label.to_numpy()
        robust = [len(each.features) > 1 and each.certify(edits=1).robust for each in found]
        yield [sentences, f"{right.mean():.3f}", f"{(right & robust).mean():.3f}"]


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--table", choices=["speed", "training"], default="speed")
    arguments.add_argument("--model", help="a name or folder, instead of the default")
    arguments.add_argument("--texts", type=int, default=3)
    arguments.add_argument("--samples", type=int, default=1000)
    given = arguments.parse_args()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    if given.table == "speed":
        header = ["Words", "Pipeline, s", "whycert, s", "Ratio", "Same votes"]
        report(header, speed(given.data, given.model or CLASSIFIER, given.texts, given.samples))
    else:
        header = ["Trained on", "Ensemble's accuracy", "Right, and robust to one edit"]
        report(header, training(given.data, given.model or ENCODER, given.texts, given.samples))
