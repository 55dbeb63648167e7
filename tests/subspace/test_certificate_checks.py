"""Certificates are worked out again from their stored votes."""

import json
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from support.commands import save

from whycert import Attribution
from whycert.subspace.certificates.bounds import AttackBound
from whycert.subspace.certificates.exact import VotedEnsemble


def attribution(seed=0):
    masks = np.array([[at in own for at in range(9)] for own in combinations(range(9), 2)])
    votes = np.random.default_rng(seed).random(len(masks)) < 0.1
    return Attribution.from_votes(masks, votes.astype(int), labels=[0, 1], design="fixed")


@pytest.mark.parametrize("seed", range(5))
def test_a_certificate_is_confirmed_only_if_the_votes_prove_as_much(seed):
    found = attribution(seed)
    certificate = found.certify(edits=4, top=6)
    for true in (certificate, certificate.to_dict(), found.certify(edits=4, top=6, budget=0)):
        assert found.verify(true).status == "confirmed"
    *others, last = certificate.rivals
    assert any(last)
    for forged in (
        replace(certificate, rivals=(*others, None)),
        replace(certificate, rivals=(*others, (0,) * 4)),
        replace(certificate, rivals=(*others, last[:1])),
        replace(certificate, prediction=1),
        replace(certificate, kind="group"),
        replace(certificate, top=60),
        certificate.to_dict() | {"radius": 4},
    ):
        assert found.verify(forged).status == "refuted"


@pytest.mark.parametrize(
    "options", [{"labels": [0, 1], "threshold": 0.4}, {"labels": [2, 0, 1]}, {"labels": None}]
)
def test_the_recount_finds_the_same_radius_and_catches_an_unsound_bound(options, monkeypatch):
    radii = set()
    for seed in range(25):
        random = np.random.default_rng(seed)
        masks = random.random((40, 16)) < 0.12
        others = random.integers(2 if "threshold" in options else 3, size=40)
        votes = np.where(random.random(40) < 0.3, others, seed % 2)
        found = Attribution.from_votes(masks, votes, design="fixed", **options)
        radii.add(radius := (certificate := found.certify(edits=4)).radius)
        verdict = found.verify(certificate)
        assert (verdict.status, "recount" in verdict.detail) == ("confirmed", radius > 0)
        with monkeypatch.context() as patch:
            patch.setattr(VotedEnsemble, "bound", lambda *_: AttackBound(None))
            assert "a recount shows" in found.verify(found.certify(edits=radius + 1)).detail
    assert len(radii) > 1


def test_the_command_checks_attributions_without_a_model(cli):
    found = attribution()
    good = found.to_dict() | {"certificate": found.certify().to_dict()}
    done = cli("verify", save("good.jsonl", json.dumps(good) + "\n"))
    assert (done.code, done.out.splitlines()[-1]) == (0, "1 row: 1 confirmed.")
    forged = [
        good | {"scores": good["scores"][::-1]},
        good | {"votes": [1 - vote for vote in good["votes"]]},
        good | {"certificate": replace(found.certify(), rivals=(None,) * 3).to_dict()},
        good | {"masks": "damaged"},
    ]
    done = cli("verify", save("bad.jsonl", "\n".join(map(json.dumps, forged))))
    assert (done.code, done.out.splitlines()[-1]) == (3, "4 rows: 4 refuted.")
    cli("reasons", "model.skops", "train.csv", "--out", "reasons.jsonl")
    assert "needs the model" in cli("verify", "reasons.jsonl").err
