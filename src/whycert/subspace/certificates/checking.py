"""Compares a stored certificate with one that is worked out again from the votes."""

from collections.abc import Callable
from dataclasses import replace

from whycert.display import counted
from whycert.errors import InputError
from whycert.subspace.certificates.bounds import worst
from whycert.subspace.certificates.results import Certificate
from whycert.verdicts import Verdict


def check_certificate(claimed: Certificate, certify: Callable[..., Certificate]) -> Verdict:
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
    return Verdict("confirmed", "its certificate follows from the stored votes.")
