"""The votes that an ensemble cast on one input: what they decide, and what they certify."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

from whycert.errors import InputError, require_count
from whycert.subspace.certificates.certify import BUDGET, certify
from whycert.subspace.certificates.checking import check_certificate
from whycert.subspace.certificates.results import Certificate, Method
from whycert.subspace.designs import Design, Masks
from whycert.subspace.origin import Origin
from whycert.subspace.voting import Votes, VotingRule
from whycert.verdicts import Verdict


@dataclass(frozen=True, eq=False, repr=False)
class CastVotes:
    """The part of an `Attribution` that needs no scores. That class describes the fields."""

    features: tuple[str, ...]
    masks: Masks
    votes: Votes
    rule: VotingRule
    design: Design | None
    origin: Origin = field(default_factory=Origin)

    def __post_init__(self) -> None:
        self.masks.flags.writeable = self.votes.flags.writeable = False

    @property
    def labels(self) -> tuple[Any, ...]:
        """The labels, in the order that breaks ties. Of an open set, those that were seen."""
        return self.rule.labels

    @cached_property
    def prediction(self) -> Any:
        """The ensemble's label."""
        return self.labels[self.rule.winner(self.votes)]

    @property
    def base_prediction(self) -> Any:
        """The base model's label for the whole input, or None if it was not asked."""
        return None if self.origin.base_vote is None else self.labels[self.origin.base_vote]

    @property
    def soft_prediction(self) -> Any:
        """A Bagging model's own label, if it averages its members' probabilities; or else None."""
        return None if self.origin.soft_vote is None else self.labels[self.origin.soft_vote]

    @property
    def differs(self) -> bool:
        """Whether the user's own model was asked about the whole input, and gave another label."""
        return self._other_vote is not None

    @property
    def other_prediction(self) -> Any:
        """That other label: `base_prediction` or `soft_prediction`. None if there is none."""
        return None if self._other_vote is None else self.labels[self._other_vote]

    @property
    def vote_counts(self) -> dict[Any, int]:
        """The votes for each label."""
        return dict(zip(self.labels, self.rule.count(self.votes), strict=True))

    def certify(
        self,
        edits: int | None = None,
        top: int | None = None,
        *,
        method: Method | None = None,
        beta: float | None = None,
        budget: int = BUDGET,
    ) -> Certificate:
        """Prove what replacing a few features of this input cannot do. No model is queried.

        The base model must give one subset the same vote every time, whatever the dropped features
        hold. The attacker may choose the vote of every subset that keeps an edited feature. With
        `HashedWords` a feature is a group, so inserted and deleted words are covered too.

        Parameters
        ----------
        edits
            The most features replaced; fewer than there are. By default 3, if there are enough.
        top
            How many of the best-ranked features are inspected. By default 5, if there are enough.
        method
            "exact-votes" covers the very subsets that voted, and is the default wherever they
            serve every input. "statistical" covers the ideal ensemble of all subsets. It needs
            independent draws, and may abstain.
        beta
            The chance that a statistical certificate is wrong; by default 0.01.
        budget
            The work that "exact-votes" may spend on sets of edits; the default is a few seconds'
            worth. Past it, a looser bound from counts stands in, and `loose` says so.

        Examples
        --------
        >>> from itertools import combinations
        >>> from whycert import Attribution
        >>> masks = [[at in pair for at in range(6)] for pair in combinations(range(6), 2)]
        >>> attribution = Attribution.from_votes(masks, [0] * 15, labels=[0, 1], design="fixed")
        >>> certificate = attribution.certify(edits=3, top=4)
        >>> certificate.radius, certificate.detected
        (1, {1: None, 2: 2, 3: 1})
        """
        evidence = self.masks, self.votes, self.rule, self.design, self.origin
        return certify(*evidence, edits=edits, top=top, method=method, beta=beta, budget=budget)

    def verify(
        self, certificate: Certificate | Mapping[str, Any], *, budget: int = BUDGET
    ) -> Verdict:
        """Check a certificate, or the dict that it was stored as, against these votes.

        It is worked out again, as `certify` does with this `budget`. An exact radius is also
        recounted by separate code, where that is quick. No model is queried, so the votes
        themselves are taken on trust.
        """
        if not isinstance(certificate, Certificate):
            try:
                certificate = Certificate.from_dict(certificate)
            except InputError as error:
                return Verdict("refuted", f"its certificate does not open. {error}")
        budget = require_count("budget", budget, least=0)
        again, votes = partial(self.certify, budget=budget), (self.masks, self.votes, self.rule)
        return check_certificate(certificate, again, votes, budget)

    @property
    def _other_vote(self) -> int | None:
        own = {self.origin.base_vote, self.origin.soft_vote} - {None, self.rule.winner(self.votes)}
        return own.pop() if own else None
