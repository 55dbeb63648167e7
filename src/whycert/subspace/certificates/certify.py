"""From votes to a certificate: which method applies, and whether the votes allow it."""

from typing import Any

from whycert.errors import InputError, require_count
from whycert.subspace.certificates.bounds import AttackBound, ceilings
from whycert.subspace.certificates.results import Certificate, Method
from whycert.subspace.designs import Design, Masks, common_size
from whycert.subspace.origin import PLURALS, Origin
from whycert.subspace.rates import exact_rate
from whycert.subspace.voting import Votes, VotingRule

BETA = 0.01
BUDGET = 10_000_000_000
EDITS, TOP = 3, 5
MOST_EDITS = 100


class TooFewFeaturesError(InputError):
    """An input is too short for the certificate that was asked for."""


def certify(
    masks: Masks,
    votes: Votes,
    rule: VotingRule,
    design: Design | None,
    origin: Origin,
    *,
    edits: int | None,
    top: int | None,
    method: Method | None,
    beta: float | None,
    budget: int,
) -> Certificate:
    """The certificate that `Attribution.certify` describes."""
    features = masks.shape[1]
    method = _method(method, design, origin)
    if rule.is_open and method == "statistical":
        raise InputError(
            "The statistical certificate bounds the share of every label, so it needs them all. "
            "List them in labels=, or fix the subsets and use method='exact-votes'."
        )
    winner = rule.winner(votes)
    others = {origin.base_vote, origin.soft_vote} - {None, winner}
    beta, budget = _beta(beta, method), require_count("budget", budget, least=0)
    edits, top = _sizes(edits, top, masks, origin)
    counts, abstained = range(1, edits + 1), False
    if beta is None:
        from whycert.subspace.certificates.exact import VotedEnsemble

        voted = VotedEnsemble(masks, *rule.against_any_answer(votes), top=top, budget=budget)
        bounds = [voted.bound(count) for count in counts]
    else:
        from whycert.subspace.certificates.statistical import IdealEnsemble

        if not common_size(masks):
            raise InputError(
                "A statistical certificate needs subsets that all keep the same number of "
                "features, and at least one. Draw them so, and vote again."
            )
        ideal = IdealEnsemble(masks, votes, rule, beta)
        abstained = not ideal.is_decided
        bounds = [
            AttackBound(ceilings(features, count, top)) if abstained else ideal.bound(count)
            for count in counts
        ]
    return Certificate(
        prediction=rule.labels[winner],
        method=method,
        top=top,
        rivals=tuple(bound.rivals for bound in bounds),
        loose=tuple(count for count in counts if bounds[count - 1].loose),
        beta=beta,
        abstained=abstained,
        n_features=features,
        n_votes=len(votes),
        kind=origin.kind,
        soft_vote=origin.soft_vote is not None,
        differs=bool(others),
        open_labels=rule.is_open,
    ).within()


def _method(method: Any, design: Design | None, origin: Origin) -> Method:
    if method not in (None, "exact-votes", "statistical"):
        raise InputError(f"method must be 'exact-votes' or 'statistical'; got {method!r}.")
    if design is None:
        raise InputError(
            "These votes cannot be certified until it is known how their subsets were chosen. "
            "Pass from_votes design='fixed' if every input of this length gets these very masks, "
            "or design='independent' if each is drawn uniformly and afresh."
        )
    reused = design == "fixed" or origin.seeded
    if method == "exact-votes" and not reused:
        raise InputError(
            "The exact-votes certificate covers only these subsets, and an attacked input would "
            "meet fresh ones. Use method='statistical', or fix the subsets."
        )
    if method == "statistical" and design != "independent":
        raise InputError(
            "The statistical certificate needs independent draws. Its confidence bounds fail on "
            "balanced or otherwise fixed subsets. Use the default method, or vote again with "
            "subsets='independent'."
        )
    return "statistical" if method == "statistical" or not reused else "exact-votes"


def _beta(beta: object, method: Method) -> float | None:
    if method == "exact-votes":
        if beta is not None:
            raise InputError(
                "The exact-votes certificate is certain, and takes no beta. "
                "Leave it out, or pass method='statistical'."
            )
        return None
    chance = float(exact_rate("beta", BETA if beta is None else beta))
    if not 0 < chance < 1:
        raise InputError(f"beta is a chance of error between 0 and 1, such as 0.01; got {beta!r}.")
    return chance


def _sizes(edits: int | None, top: int | None, masks: Masks, origin: Origin) -> tuple[int, int]:
    features, plural = masks.shape[1], PLURALS[origin.kind]
    edits = min(EDITS, features - 1) if edits is None else require_count("edits", edits, least=1)
    top = min(TOP, features) if top is None else require_count("top", top, least=1)
    if edits > MOST_EDITS:
        raise InputError(f"edits can be at most {MOST_EDITS}; got {edits:,}.")
    if features == 1 or masks.all():
        raise TooFewFeaturesError(
            f"Every subset keeps every {origin.kind}, so one edit decides all the votes and there "
            "is nothing to certify. Drop more: raise drop_rate, or lower Bagging's max_features."
        )
    if edits >= features or top > features:
        raise TooFewFeaturesError(
            f"With {features} {plural}, edits can be at most {features - 1} and top at most "
            f"{features}; got edits={edits} and top={top}. Lower them, or leave them out."
        )
    return edits, top
