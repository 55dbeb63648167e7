"""The metrics on cases that can be worked out on paper, the baselines, and tampered inputs."""

import json
from dataclasses import replace
from itertools import product

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from support import chats

from whycert import Columns, InputError, Patches, SubspaceEnsemble, detection_rates
from whycert.evaluation import baselines
from whycert.evaluation.comparison import compare_attributions
from whycert.evaluation.metrics import faithfulness, keyword_scores
from whycert.evaluation.tampering import plant_triggers, stamp_patch, substitute_synonyms
from whycert.evaluation.trials import Comparison
from whycert.report.comparison_plots import plot_faithfulness
from whycert.subspace.chat.guard import ChatGuard

ONE, TWO = "a b c prize d e f g h i", "prize a b c d e f g h prize"


def spam(texts):
    return ["spam" if "prize" in text else "ham" for text in texts]


def spam_ensemble(model=spam, **options):
    return SubspaceEnsemble(model, labels=["ham", "spam"], **{"drop_rate": 0.3} | options)


def test_faithfulness_by_hand():
    """A text is spam while it holds a prize. Of ten words, 10% is one, and 11% to 20% are two."""
    rankings = [[3, 0], [0, 9], [0, 3], [0, 1]]
    found = [
        faithfulness(spam_ensemble(), [ONE, TWO, ONE, TWO], rankings, deletion=deletion)
        for deletion in (0.1, 0.11, 0.2)
    ]
    assert found == [1 / 4, 3 / 4, 3 / 4]
    assert faithfulness(spam_ensemble(), ["prize", "prize a"], [[0], [0, 1]], deletion=1) == 1 / 2


def test_a_guards_faithfulness_counts_the_whole_prompt():
    guard = ChatGuard(chats.chat, threshold=1)  # The copies alone would never block.
    assert faithfulness(guard, [chats.FORBIDDEN] * 2, [[6, 0], [0, 1]]) == 1 / 2


def test_precision_and_recall_by_hand():
    ranking = [7, 2, 5, 0, 1, 3, 4, 6]
    assert keyword_scores(ranking, [2, 1, 6]) == (2 / 5, 2 / 3)
    assert keyword_scores(ranking, {2, 1, 6}, top=1) == (0, 0)
    assert keyword_scores([1, 0], [0]) == (1 / 2, 1)


def test_certified_detection_rate_by_hand():
    """All 28 pairs of 8 words vote 0, and 6 votes for 1 win.

    One edit reaches 7 pairs, so it scores at least 6/7, and any other word at most 1/7. Two edits
    can win with one of them hidden among six rivals, so the top 3 is sure of 1 in 2.
    """
    ensemble = spam_ensemble(drop_rate=0.75, threshold=0.2)
    rates = detection_rates([ensemble.explain("a b c d e f g h")], edits=2, top=3)
    assert (rates.at(edits=1).rate, rates.at(edits=2).rate) == (1, 1 / 2)


def test_normalisation_by_hand():
    """Word 0 is in three subsets, and two are spam. Word 1 is in one, which is spam."""
    masks = np.array([[1, 1, 0, 0], [1, 0, 1, 0], [1, 0, 0, 1]], bool)
    ensemble = spam_ensemble(lambda texts: ["ham" if "d" in text else "spam" for text in texts])
    probe = replace(ensemble.probe("a b c d"), draw=lambda _: masks)
    assert baselines.unnormalised(probe, 1).tolist() == [2 / 6, 1 / 6, 1 / 6, 0]
    assert baselines.ensembleshap(probe, 1).tolist() == [2 / 12, 1 / 4, 1 / 4, 0]


@pytest.mark.parametrize("token", [None, "_"])
def test_deleting_words_is_running_the_ensemble_on_what_is_left(token):
    def erratic(texts):
        return ["spam" if sum(text.encode()) % 7 < 3 else "ham" for text in texts]

    ensemble = spam_ensemble(erratic, n_samples=9, drop_rate=0.5, mask_token=token)
    probe = ensemble.probe("a b c d e f g")
    for kept in map(np.array, product([True, False], repeat=7)):
        if kept.any():
            again = ensemble.explain(probe.pieces.rebuild(kept[None])[0])
            assert probe.votes(probe.subsets(kept)).tolist() == again.votes.tolist()


def test_a_coalitions_worth_by_hand():
    """With half dropped, a given word is in 2 of 4, 2 of 3, or 1 of 1."""
    probe = spam_ensemble(drop_rate=0.5).probe("prize a b c")
    coalitions = np.array([[1, 1, 1, 1], [1, 1, 1, 0], [1, 0, 0, 0], [0, 1, 1, 1], [0] * 4], bool)
    found = probe.shares(coalitions, 1, 4000, np.random.default_rng(0))
    assert found == pytest.approx([1 / 2, 2 / 3, 1, 0, 1 / 2], abs=0.03)


def test_shapley_sampling_by_hand():
    """Worth is 1 with the prize, 0 without, and 1/2 for no words.

    Each word comes first a third of the time: the prize gets 1 - 1/6, and the others -1/6.
    """
    probe = spam_ensemble(drop_rate=0).probe("a prize b")
    found = baselines.shapley(probe, 1, 1500, np.random.default_rng(0))
    assert found == pytest.approx([-1 / 6, 5 / 6, -1 / 6], abs=0.04)


@pytest.mark.parametrize("method", ["shapley", "lime"])
@pytest.mark.parametrize("token", [None, "_"])
def test_queries_are_counted_and_capped(method, token):
    sent = []
    ensemble = spam_ensemble(lambda texts: sent.extend(texts) or spam(texts), mask_token=token)
    text = " ".join(["prize", *map(str, range(39))])
    for cap in (41, 80, 81, 500, 10_000):
        sent.clear()
        probe = ensemble.probe(text)
        scores = getattr(baselines, method)(probe, 1, cap, np.random.default_rng(0))
        assert cap / 2 <= probe.queries == len(sent) == len(set(sent)) <= cap
    assert scores.argmax() == 0


def test_icl_ranks_the_named_words_first():
    asked = []

    def chat(questions):
        asked.extend(questions)
        return ["Keywords: Prize, absent, claim"]

    probe = spam_ensemble().probe("Claim your PRIZE! today")
    scores = baselines.icl(probe, 1, chat, 2, np.random.default_rng(0))
    assert (np.argsort(-scores)[:2].tolist(), probe.queries) == ([2, 0], 0)
    assert '2 most "spam" keywords' in asked[0]
    assert "Claim your PRIZE! today" in asked[0]


def compare(**options):
    return compare_attributions(
        spam_ensemble(n_samples=10),
        [ONE, "a b prize c d"],
        caps=[1, 50],
        keywords=[[3], [2]],
        top=2,
        chat=lambda _: ["a, prize"],
        **options,
    )


def test_a_comparison():
    done = []
    found = compare(progress=done.append)
    assert found.of("ensembleshap")[2:] == (2, 7.5, (1, 1), 1 / 2, 1)
    assert found.of("icl")[2:] == (2, 0, (0, 1 / 2), 1 / 2, 1)
    assert found.of("lime", cap=50).recall == found.of("shapley", cap=50).recall == 1
    assert (found.of("shapley").inputs, found.of("random").queries, done) == (1, 0, [1, 2])
    assert "A cap of 1x was too low for shapley on 1 input." in str(found)
    assert "Flips at 20%" in found._repr_html_()
    assert found == compare() != compare(seed=1)
    assert compare(methods="lime").trials == tuple(t for t in found.trials if t.method == "lime")
    assert Comparison.from_dict(json.loads(json.dumps(found.to_dict()))) == found
    assert found.to_frame().groupby("method")["flipped_0.2"].mean()["icl"] == 1 / 2
    with pytest.raises(InputError, match="No trial"):
        found.of("lime", cap=3)
    with pytest.raises(InputError, match="damaged"):
        Comparison.from_dict(found.to_dict() | {"deletions": [0.1]})


def test_the_plot_shows_every_method():
    found = compare()
    ax = plot_faithfulness(found, deletion=0.2)
    ax.figure.canvas.draw()
    lines = {each.get_label(): each.lines[0].get_xydata().tolist() for each in ax.containers}
    plt.close(ax.figure)
    assert list(lines) == ["EnsembleSHAP", "Shapley sampling", "LIME", "ICL", "Random"]
    assert lines["EnsembleSHAP"] == [[7.5, 1]]
    assert lines["LIME"] == [[m.queries, m.faithfulness[1]] for m in found.means[3:5]]
    with pytest.raises(InputError, match="deletion"):
        plot_faithfulness(found, deletion=0.3)


def test_images_and_rows_are_compared_too():
    patches = Patches(size=2)
    stamped = stamp_patch(np.full((8, 8), 0.5), np.ones((1, 1)), at=(3, 4), features=patches)
    table = pd.DataFrame({"a": [0, 0, 0], "b": [0, 0, 1], "c": [1, 2, 3], "d": [0, 0, 0]})
    for model, features, inputs, keywords in (
        (lambda x: x.max(axis=(1, 2)) == 1, patches, [stamped.input], stamped.keywords),
        (lambda rows: rows.b == 1, Columns(table), table.tail(1), [1]),
    ):
        options = {"features": features, "drop_rate": 0.3, "n_samples": 50}
        ensemble = SubspaceEnsemble(model, labels=[False, True], **options)
        found = compare_attributions(ensemble, inputs, caps=10, keywords=[keywords], top=1)
        assert [(m.faithfulness, m.recall) for m in found.means[:3]] == [((1, 1), 1)] * 3
        with pytest.raises(InputError, match="about a text"):
            compare_attributions(ensemble, inputs, methods=["icl"], chat=chats.chat)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inputs": ONE}, "list of texts"),
        ({"inputs": []}, "at least one"),
        ({"inputs": [ONE, ""]}, "empty"),
        ({"methods": ["shap"]}, "not a method"),
        ({"methods": ["icl"]}, "chat="),
        ({"caps": [0]}, "cap"),
        ({"caps": []}, "empty"),
        ({"deletions": [10]}, "share"),
        ({"deletions": [0]}, "changes nothing"),
        ({"keywords": [["prize"]]}, "positions"),
        ({"keywords": [[10]]}, "positions"),
        ({"keywords": [[]]}, "positions"),
        ({"keywords": [[1], [2]]}, "one list for each"),
    ],
)
def test_mistakes_are_refused_before_any_query(options, message):
    with pytest.raises(InputError, match=message):
        compare_attributions(spam_ensemble(pytest.fail), **{"inputs": [ONE]} | options)


@pytest.mark.parametrize("rankings", [[], [[3]], [[3, 3]], [[-1, 3]], [[0.5, 0.2]]])
def test_bad_rankings_are_refused(rankings):
    with pytest.raises(InputError, match="ranking"):
        faithfulness(spam_ensemble(), [ONE], rankings, deletion=0.2)


def test_a_missing_library_is_named(monkeypatch):
    monkeypatch.setattr(baselines, "find_spec", lambda _: None)
    with pytest.raises(InputError, match=r"needs captum.*whycert\[baselines\]"):
        compare_attributions(spam_ensemble(), [ONE])


def test_triggers_are_where_they_are_said_to_be():
    seen = set()
    for seed in range(60):
        text, places = plant_triggers("a b", ["cf", "mn"], seed=seed)
        words = text.split()
        assert sorted(words[at] for at in places) == ["cf", "mn"]
        assert [word for at, word in enumerate(words) if at not in places] == ["a", "b"]
        seen.add(places)
    assert len(seen) == 6
    with pytest.raises(InputError, match="space"):
        plant_triggers("a", ["two words"])


def test_a_stamp_names_the_patches_that_it_meets():
    image, patches = np.zeros((6, 9, 3), np.uint8), Patches(size=3)
    stamped, places = stamp_patch(image, np.full((2, 2, 3), 9), at=(2, 5), features=patches)
    assert (places, stamped[2:4, 5:7].sum(), stamped.sum()) == ((1, 2, 4, 5), 108, 108)
    assert not image.any()
    with pytest.raises(InputError, match="does not fit"):
        stamp_patch(image, np.ones((2, 2, 3)), at=(5, 0), features=patches)


def test_a_synonym_keeps_a_capital():
    ensemble = spam_ensemble(lambda texts: spam(map(str.lower, texts)))
    assert substitute_synonyms(ensemble, "Prize!", {"prize": ["award"]}) == ("Award!", (0,))


def test_synonyms_flip_the_real_ensemble():
    ensemble, text = spam_ensemble(), "a (prize) for the big draw, or a prize."
    synonyms = {"prize": ["prizes", "top award", "award"], "big": ["large"]}
    found = substitute_synonyms(ensemble, text, synonyms)
    assert found == ("a (award) for the big draw, or a award.", (1, 8))
    assert (ensemble.predict(text), ensemble.predict(found.input)) == ("spam", "ham")
    assert substitute_synonyms(ensemble, text, synonyms, most=0.1) is None
    assert substitute_synonyms(ensemble, text, {}) is None
    with pytest.raises(InputError, match="classifier"):
        substitute_synonyms(ChatGuard(chats.chat), text, synonyms)
