"""Ways to rank one input's features. Those of other libraries treat the ensemble as a black box.

A *coalition* is the input with some features deleted, and is worth the share of the ensemble's
votes that the explained label then gets.
"""

import re
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import NDArray

from whycert.errors import InputError
from whycert.subspace.attribution import Attribution
from whycert.subspace.chat.replies import Chat, ask
from whycert.subspace.probes import Probe
from whycert.subspace.voting import VotingRule

Scores = NDArray[np.float64]

MOST_COALITIONS = 5000  # LIME's own default. What is left of a cap buys more votes for each.

_PACKAGES = {"shapley": "captum", "lime": "lime"}
# It holds no worked example, because a small model repeats that instead of reading the text.
_QUESTION = (
    'Extract the {count} most "{label}" keywords from the text below, as a comma-separated list.'
    "\n\nText: {text}\n\nKeywords:"
)


def require_library(method: str) -> None:
    """Raise unless the package behind a method is installed."""
    if (package := _PACKAGES.get(method)) and not find_spec(package):
        raise InputError(f"{method!r} needs {package}. Run: pip install 'whycert[baselines]'")


def ensembleshap(probe: Probe, label: int) -> Scores:
    """Our scores, from the ensemble's own votes."""
    masks = probe.subsets()
    votes = probe.votes(masks)
    found = Attribution(probe.pieces.names, masks, votes, VotingRule(probe.labels, None), None)
    return found.scores_for(probe.labels[label])


def unnormalised(probe: Probe, label: int) -> Scores:
    """The same votes without frequency normalisation: each feature's hits, over k N."""
    masks = probe.subsets()
    return np.asarray(masks[probe.votes(masks) == label].sum(axis=0) / masks.sum())


def shapley(probe: Probe, label: int, cap: int, random: np.random.Generator) -> Scores | None:
    """Captum's permutation sampling, or None if the cap does not pay for one permutation."""
    if cap <= (features := probe.n_features):
        return None
    import torch
    from captum.attr import ShapleyValueSampling  # type: ignore[import-untyped]

    permutations = max(1, (min(cap, MOST_COALITIONS) - 1) // features)
    votes = min(probe.n_samples, cap // (permutations * features + 1))

    def worth(coalitions: Any) -> Any:
        return torch.from_numpy(probe.shares(coalitions.numpy() > 0, label, votes, random))

    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(int(random.integers(2**63)))
        values = ShapleyValueSampling(worth).attribute(
            torch.ones(1, features), n_samples=permutations, perturbations_per_eval=features
        )
    return np.asarray(values[0].numpy(), np.float64)


def lime(probe: Probe, label: int, cap: int, random: np.random.Generator) -> Scores | None:
    """The weights of LIME's text explainer, or None if the cap does not pay for two samples."""
    if (samples := min(cap, MOST_COALITIONS)) < 2:
        return None
    from lime.lime_text import LimeTextExplainer  # type: ignore[import-untyped]

    features, votes = probe.n_features, min(probe.n_samples, cap // samples)

    def worth(texts: list[str]) -> Scores:
        coalitions = np.zeros((len(texts), features), bool)
        for coalition, text in zip(coalitions, texts, strict=True):
            coalition[list(map(int, text.split()))] = True
        return probe.shares(coalitions, label, votes, random)[:, None]

    # LIME reads the positions as its words, so that it perturbs just the ensemble's features.
    explainer = LimeTextExplainer(
        feature_selection="none", random_state=int(random.integers(2**32))
    )
    found = explainer.explain_instance(
        " ".join(map(str, range(features))), worth, labels=(0,), num_samples=samples
    )
    weights = {int(word): weight for word, weight in found.as_list(label=0)}
    return np.array([weights[at] for at in range(features)])


def icl(probe: Probe, label: int, chat: Chat, count: int, random: np.random.Generator) -> Scores:
    """The key words that a language model names, then the rest at random."""
    if (text := probe.pieces.origin.text) is None:
        raise InputError("'icl' asks a language model about a text. Leave it out for other inputs.")
    question = _QUESTION.format(text=text, label=probe.labels[label], count=count)
    (reply,) = ask(chat, [question])
    named = list(dict.fromkeys(_bare(reply.rpartition("Keywords:")[2])))
    places = {word: len(named) - at for at, word in enumerate(named)}
    found = [
        max((places.get(part, 0) for part in _bare(word)), default=0) for word in probe.pieces.names
    ]
    return np.asarray(found + random.random(probe.n_features))


def _bare(text: str) -> list[str]:
    return re.findall(r"\w+(?:'\w+)?", text.casefold())
