"""Queries of the base model about parts of inputs: cached, batched, and stopped once decided."""

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import chain, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from whycert.subspace import designs
from whycert.subspace.designs import Masks
from whycert.subspace.inputs.pieces import SplitInput
from whycert.subspace.voting import Votes, VotingRule

_MOST_BATCH_BYTES = 2**28
_CELLS_AT_ONCE = 2**20


@dataclass(frozen=True, kw_only=True)
class QueryCache:
    """Asks the base model about parts of one input, and about each distinct part once.

    `dataclasses.replace` gives one that has asked nothing yet.
    """

    pieces: SplitInput
    batch_size: int
    query: Callable[[Any], Sequence[Any]]  # from a batch to one answer for each of its inputs

    known: dict[bytes, Any] = field(default_factory=dict, init=False, repr=False)

    @property
    def n_features(self) -> int:
        """How many features the input has."""
        return len(self.pieces.names)

    @property
    def queries(self) -> int:
        """How many inputs the base model has been sent."""
        return len(self.known)

    def answers(self, masks: Masks) -> list[Any]:
        """The model's answer for each subset."""
        return ask_together([(self, masks)])[0]


@dataclass(frozen=True, kw_only=True)
class Probe(QueryCache):
    """One input before an ensemble: its votes, whole or with features deleted.

    A vote is a position in `labels`. An open set of labels grows as new answers arrive.
    """

    rule: VotingRule
    codes: dict[Any, int]  # each label's vote
    drop_rate: Fraction
    n_samples: int
    draw: Callable[[int], Masks]  # the ensemble's subsets, for an input with this many features
    shrinks: bool  # whether a deleted feature is gone, rather than replaced by a stand-in
    checks_whole: bool = False  # whether the whole input's vote for the second label is final
    linked: NDArray[np.intp] | None = None  # features of equal number are dropped together

    @property
    def labels(self) -> tuple[Any, ...]:
        """The label that each vote stands for."""
        return tuple(self.codes)

    def votes(self, masks: Masks) -> Votes:
        """Each subset's vote."""
        return self.encode(self.answers(masks))

    def encode(self, answers: Sequence[Any]) -> Votes:
        """The votes for these labels."""
        codes = self.codes
        return np.array([codes.setdefault(answer, len(codes)) for answer in answers], np.intp)

    def subsets(self, kept: Masks | None = None) -> Masks:
        """The subsets that the ensemble uses when only the `kept` features remain."""
        if not self.shrinks:
            drawn = self.draw(self.n_features)
            return drawn if kept is None else drawn & kept
        if kept is None and self.linked is None:
            return self.draw(self.n_features)
        kept = np.ones(self.n_features, bool) if kept is None else kept
        units = designs.by_first_occurrence(self._units[kept].tolist())
        drawn = self.draw(int(units.max()) + 1)
        masks = np.zeros((len(drawn), self.n_features), bool)
        masks[:, kept] = drawn[:, units]
        return masks

    def label(self, kept: Masks | None = None) -> int:
        """The vote that wins when only the `kept` features remain."""
        return decide([self], [kept])[0]

    def winner(self, votes: Votes) -> int:
        """The vote that wins among these."""
        if not self.rule.is_open:
            return self.rule.winner(votes)
        labels = self.labels
        answers = [labels[vote] for vote in votes.tolist()]
        rule = self.rule.including(answers)
        return self.codes[rule.labels[rule.winner(rule.read(answers, len(answers)))]]

    def shares(
        self, coalitions: Masks, label: int, votes: int, random: np.random.Generator
    ) -> NDArray[np.float64]:
        """For each set of remaining features, a label's share of `votes` fresh votes.

        A text without words is never sent, and gives every label the same share.
        """
        shares = np.full(len(coalitions), 1 / max(2, len(self.rule.labels)))
        asked = np.flatnonzero(coalitions.any(axis=1) | (not self.shrinks))
        step = max(1, _CELLS_AT_ONCE // (votes * self.n_features))
        for start in range(0, len(asked), step):
            places = asked[start : start + step]
            masks = self._sampled(coalitions[places], votes, random)
            shares[places] = (self.votes(masks) == label).reshape(-1, votes).mean(axis=1)
        return shares

    @property
    def _units(self) -> NDArray[np.intp]:
        """For each feature, the number of the unit that is kept or dropped as one."""
        return np.arange(self.n_features) if self.linked is None else self.linked

    def _sampled(self, coalitions: Masks, votes: int, random: np.random.Generator) -> Masks:
        units = self._units
        pools = np.full((len(coalitions), units.max() + 1), not self.shrinks)
        rows, columns = coalitions.nonzero()
        pools[rows, units[columns]] = True
        sizes = [designs.subset_size(count, self.drop_rate) for count in pools.sum(axis=1).tolist()]
        # The units with the least random keys make a uniform subset of the pool.
        keys = random.random((len(pools), votes, pools.shape[1])) + ~pools[:, None]
        cuts = np.sort(keys)[np.arange(len(pools)), :, np.array(sizes) - 1]
        masks: Masks = (keys <= cuts[..., None])[..., units] & coalitions[:, None]
        return masks.reshape(-1, self.n_features)


def decide(probes: Sequence[Probe], kept: Sequence[Masks | None] | None = None) -> list[int]:
    """The winning vote of each of one ensemble's inputs, as if all of its subsets had voted.

    Each round asks for the fewest further votes that could decide an input.
    """
    kept = [None] * len(probes) if kept is None else kept
    winners: dict[int, int] = {}
    if probes and probes[0].checks_whole:
        wholes = [
            (probe, np.ones((1, probe.n_features), bool) if own is None else own[None])
            for probe, own in zip(probes, kept, strict=True)
        ]
        found = enumerate(ask_together(wholes))
        winners = {at: 1 for at, answers in found if probes[at].encode(answers)[0]}
    subsets = {at: probe.subsets(kept[at]) for at, probe in enumerate(probes) if at not in winners}
    votes = dict.fromkeys(subsets, np.zeros(0, np.intp))
    while subsets:
        wanted = {}
        for at, masks in list(subsets.items()):
            if more := probes[at].rule.votes_to_decide(votes[at], len(masks)):
                wanted[at] = probes[at], masks[len(votes[at]) :][:more]
            else:  # The other votes cannot matter, and a threshold needs their number.
                rest = np.zeros(0 if probes[at].rule.threshold is None else len(masks), np.intp)
                winners[at] = probes[at].winner(np.append(votes[at], rest[len(votes[at]) :]))
                del subsets[at]
        for at, answers in zip(wanted, ask_together(list(wanted.values())), strict=True):
            votes[at] = np.append(votes[at], probes[at].encode(answers))
    return [winners[at] for at in range(len(probes))]


def ask_together(requests: Sequence[tuple[QueryCache, Masks]]) -> list[list[Any]]:
    """The answers for subsets of several inputs of one model, from batches that they share."""
    keys = [[cache.pieces.key(mask) for mask in masks] for cache, masks in requests]
    for parts in _batches(requests, keys):
        answers = iter(parts[0][0].query(_concatenated([inputs for _, _, inputs in parts])))
        for cache, own, _ in parts:
            cache.known.update(zip(own, islice(answers, len(own)), strict=True))
    return [
        [cache.known[key] for key in own] for (cache, _), own in zip(requests, keys, strict=True)
    ]


def _batches(
    requests: Sequence[tuple[QueryCache, Masks]], keys: list[list[bytes]]
) -> Iterator[list[tuple[QueryCache, list[bytes], Any]]]:
    """The parts of each batch: whose they are, their keys, and the rebuilt inputs."""
    sizes = (
        min(cache.batch_size, _MOST_BATCH_BYTES // cache.pieces.copy_bytes) for cache, _ in requests
    )
    room = size = max(1, min(sizes, default=1))
    parts: list[tuple[QueryCache, list[bytes], Any]] = []
    for (cache, masks), own in zip(requests, keys, strict=True):
        new = list({key: at for at, key in enumerate(own) if key not in cache.known}.values())
        while new:
            places, new = new[:room], new[room:]
            inputs = cache.pieces.rebuild(masks[places])
            if parts and _layout(inputs) != _layout(parts[0][2]):
                yield parts
                parts, room = [], size
            parts.append((cache, [own[at] for at in places], inputs))
            if not (room := room - len(places)):
                yield parts
                parts, room = [], size
    if parts:
        yield parts


def _layout(batch: Any) -> object:
    """What two batches must have in common to be concatenated without changing a value."""
    if isinstance(batch, list):
        return list
    dtypes = tuple(batch.dtypes) if hasattr(batch, "dtypes") else batch.dtype
    return type(batch), tuple(batch.shape[1:]), dtypes


def _concatenated(batches: list[Any]) -> Any:
    if len(batches) == 1:
        return batches[0]
    if isinstance(batches[0], list):
        return list(chain.from_iterable(batches))
    if isinstance(batches[0], np.ndarray):
        return np.concatenate(batches)
    if hasattr(batches[0], "dtypes"):
        return sys.modules["pandas"].concat(batches, ignore_index=True)
    return sys.modules["torch"].cat(batches)
