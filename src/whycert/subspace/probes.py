"""One input before an ensemble: its votes, whole or with features deleted, and what they cost."""

from collections.abc import Callable
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from whycert.subspace import designs
from whycert.subspace.designs import Masks
from whycert.subspace.inputs.pieces import Pieces
from whycert.subspace.voting import Rule, Votes

_MOST_BATCH_BYTES = 2**28
_CELLS_AT_ONCE = 2**20


@dataclass(frozen=True, kw_only=True)
class Probe:
    """Asks the base model about parts of one input, and about each distinct part once.

    `dataclasses.replace` gives a probe that has asked nothing yet.
    """

    pieces: Pieces
    rule: Rule
    drop_rate: Fraction
    n_samples: int
    batch_size: int
    draw: Callable[[int], Masks]  # the ensemble's subsets, for an input with this many features
    query: Callable[[Any, int], Votes]  # from a batch and its length
    shrinks: bool  # whether a deleted feature is gone, rather than replaced by a stand-in
    veto: bool = False  # whether the whole input's vote for the second label settles the matter

    _answers: dict[bytes, int] = field(default_factory=dict, init=False, repr=False)

    @property
    def n_features(self) -> int:
        """How many features the input has."""
        return len(self.pieces.names)

    @property
    def queries(self) -> int:
        """How many inputs the base model has been sent."""
        return len(self._answers)

    def votes(self, masks: Masks) -> Votes:
        """Each subset's vote. One batch of rebuilt inputs is held at a time."""
        keys = [self.pieces.key(mask) for mask in masks]
        new = list({key: at for at, key in enumerate(keys) if key not in self._answers}.values())
        size = max(1, min(self.batch_size, _MOST_BATCH_BYTES // self.pieces.copy_bytes))
        for start in range(0, len(new), size):
            places = new[start : start + size]
            found = self.query(self.pieces.rebuild(masks[places]), len(places))
            self._answers.update(zip([keys[at] for at in places], found.tolist(), strict=True))
        return np.array([self._answers[key] for key in keys], np.intp)

    def subsets(self, kept: Masks | None = None) -> Masks:
        """The subsets that the ensemble uses when only the `kept` features remain."""
        if kept is None:
            return self.draw(self.n_features)
        if not self.shrinks:
            return self.draw(self.n_features) & kept
        drawn = self.draw(int(kept.sum()))
        masks = np.zeros((len(drawn), self.n_features), bool)
        masks[:, kept] = drawn
        return masks

    def label(self, kept: Masks | None = None) -> int:
        """The position of the ensemble's label when only the `kept` features remain."""
        whole = np.ones(self.n_features, bool) if kept is None else kept
        if self.veto and self.votes(whole[None])[0]:
            return 1
        return self.rule.winner(self.votes(self.subsets(kept)))

    def shares(
        self, coalitions: Masks, label: int, votes: int, random: np.random.Generator
    ) -> NDArray[np.float64]:
        """For each set of remaining features, a label's share of `votes` fresh votes.

        A text without words is never sent, and gives every label the same share.
        """
        shares = np.full(len(coalitions), 1 / len(self.rule.labels))
        asked = np.flatnonzero(coalitions.any(axis=1) | (not self.shrinks))
        step = max(1, _CELLS_AT_ONCE // (votes * self.n_features))
        for start in range(0, len(asked), step):
            places = asked[start : start + step]
            masks = self._sampled(coalitions[places], votes, random)
            shares[places] = (self.votes(masks) == label).reshape(-1, votes).mean(axis=1)
        return shares

    def _sampled(self, coalitions: Masks, votes: int, random: np.random.Generator) -> Masks:
        pools = coalitions if self.shrinks else np.ones_like(coalitions)
        sizes = [designs.subset_size(count, self.drop_rate) for count in pools.sum(axis=1).tolist()]
        # The features with the least random keys make a uniform subset of the pool.
        keys = random.random((len(pools), votes, self.n_features)) + ~pools[:, None]
        cuts = np.sort(keys)[np.arange(len(pools)), :, np.array(sizes) - 1]
        masks: Masks = (keys <= cuts[..., None]) & coalitions[:, None]
        return masks.reshape(-1, self.n_features)
