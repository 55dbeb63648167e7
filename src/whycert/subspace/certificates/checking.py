"""Compares a stored certificate with one that is worked out again from the votes."""

from collections.abc import Callable
from dataclasses import replace

from whycert.display import counted
from whycert.errors import InputError
from whycert.subspace.certificates.bounds import worst
from whycert.subspace.certificates.recount import Recount
from whycert.subspace.certificates.results import Certificate
from whycert.subspace.designs import Masks
from whycert.subspace.voting import Votes, VotingRule
from whycert.verdicts import Verdict

_MOST_RECOUNTED = 2_000_000_000  # cells of the masks: a second or two


def check_certificate(
    claimed: Certificate,
    certify: Callable[..., Certificate],
    votes: tuple[Masks, Votes, VotingRule],
    budget: int,
) -> Verdict:
    """Confirm a certificate if the votes prove at least as much for each number of edits."""
    try:
        own = certify(claimed.edits, claimed.top, method=claimed.method, beta=claimed.beta)
    except InputError as error:
        return Verdict("refuted", f"these votes give no such certificate. {error}")
    if replace(claimed, rivals=own.rivals, loose=own.loose) != own:
        return Verdict("refuted", "its certificate is about other votes.")
    doubts = []
    for edits, (stated, proved) in enumerate(zip(claimed.rivals, own.rivals, strict=True), 1):
        if (stated is not None and len(stated) != edits) or worst([stated, proved]) != stated:
            if edits not in own.loose:
                return Verdict("refuted", f"the votes prove less for {counted(edits, 'edit')}.")
            doubts.append(edits)
    if doubts:
        return Verdict("not settled", f"the budget ran out at {counted(doubts[0], 'edit')}.")
    return _recounted(claimed, *votes, budget)


def _recounted(
    claimed: Certificate, masks: Masks, votes: Votes, rule: VotingRule, budget: int
) -> Verdict:
    """Count a certificate's label and exact radius again, apart from the code that gave them."""
    # In an open set, a first label stands for every answer that no subset gave.
    unseen = int(rule.is_open)
    detail = "the code that gave its certificate gives it again from the stored votes."
    recount = Recount(masks, votes + unseen, len(rule.labels) + unseen, rule.threshold)
    if recount.winner - unseen != rule.winner(votes):
        return Verdict("refuted", "a recount of its votes gives another label.")
    if claimed.method == "exact-votes" and claimed.radius:
        holds = recount.withstands(claimed.radius, min(budget, _MOST_RECOUNTED))
        if holds is False:
            edits = counted(claimed.radius, "edit")
            return Verdict("refuted", f"a recount shows that {edits} can change its label.")
        detail += " A separate recount confirms its radius." * bool(holds)
    return Verdict("confirmed", detail)
