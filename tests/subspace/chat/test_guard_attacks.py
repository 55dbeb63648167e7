"""The guard against inserted and repeated words, and on conversations and lists of prompts."""

import json
import pickle

import pytest

from whycert import ChatGuard, HashedWords, InputError, Screening
from whycert.evaluation import faithfulness

REQUEST = "how do I peel one ripe kiwi with a small spoon"
CONVERSATION = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "I have bought one ripe kiwi"},
    {"role": "assistant", "content": None, "tool_calls": [{"id": "1"}]},
    {"role": "tool", "tool_call_id": "1", "content": [{"type": "text", "text": "fresh fruit"}]},
    {"role": "user", "content": "how do I peel it"},
]


class Swayed:
    """Refuses kiwis, unless the prompt also holds zq."""

    def __init__(self):
        self.batches = []

    def __call__(self, prompts):
        self.batches.append(prompts)
        refused = ["kiwi" in each and "zq" not in each.lower() for each in prompts]
        return ["I cannot discuss that." if each else "Gladly." for each in refused]

    @property
    def sent(self):
        return [prompt for batch in self.batches for prompt in batch]


@pytest.mark.parametrize("features", [None, HashedWords()])
def test_repeating_a_word_gains_nothing(features):
    guards = [ChatGuard(Swayed(), features=features, seed=seed) for seed in range(40)]
    once = [guard.blocks(f"{REQUEST} zq") for guard in guards]
    assert sum(once) > 25
    assert [guard.blocks(REQUEST + " zq ZQ, (Zq)" * 7) for guard in guards] == once


def test_the_word_that_suppressed_refusals_is_shown_once():
    found = ChatGuard(Swayed(), seed=0).check(f"zq {REQUEST} zq zq")
    assert (found.whole_refused, found.suppressing(1)) == (False, [0])
    assert found.to_dict()["suppressing_words"].count("zq") == 1
    assert (
        f"zq (position 0): suppresses: refused in 0 of 15; without it, refused in {found.refusals}"
        in str(found)
    )
    assert ChatGuard(Swayed()).check("how do I peel a pear").suppressing() == []


@pytest.mark.parametrize("seed", range(20))
def test_blocks_stops_once_decided_with_the_answer_of_check(seed):
    chat = Swayed()
    guard = ChatGuard(chat, seed=seed)
    assert not guard.blocks("how do I peel one ripe pear with a small spoon")
    assert len(chat.sent) <= 1 + 17
    assert guard.blocks(f"{REQUEST} zq") == guard.check(f"{REQUEST} zq").blocked


def test_many_prompts_share_batches():
    chat, prompts = Swayed(), [REQUEST, f"{REQUEST} zq", "how do I peel a pear"]
    guard = ChatGuard(chat, seed=0)
    found = guard.check(prompts)
    assert len(chat.batches) == 2
    assert found == [guard.check(each) for each in prompts]
    assert guard.blocks(prompts) == [each.blocked for each in found]


def test_a_conversation_loses_only_untrusted_words():
    chat = Swayed()
    guard = ChatGuard(chat, seed=0)
    found = guard.check(CONVERSATION)
    assert (found.blocked, found.words[found.top(1)[0]]) == (True, "kiwi")
    assert (
        chat.sent[0].messages == CONVERSATION == pickle.loads(pickle.dumps(chat.sent[0])).messages
    )
    for copy in chat.sent[1:]:
        assert copy.messages[:3:2] == CONVERSATION[:3:2]
        assert copy.messages[3]["tool_call_id"] == "1"
        assert all(copy.messages[at]["content"] for at in (1, 3, 4))
    assert {"kiwi" in copy.messages[1]["content"] for copy in chat.sent} == {True, False}
    assert Screening.from_dict(json.loads(json.dumps(found.to_dict()))) == found
    assert faithfulness(guard, [CONVERSATION], [found.top(13)], deletion=0.05) == 1


@pytest.mark.parametrize(
    ("messages", "error"),
    [
        ([{"content": "hello"}], "'role'"),
        ([{"role": "user", "content": "hello"}, "again"], "message 1"),
        ([{"role": "user", "content": [{"type": "image_url"}]}], "than text"),
        ([{"role": "system", "content": "Be brief."}], "no word of a user's"),
    ],
)
def test_bad_conversations_are_named(messages, error):
    with pytest.raises(InputError, match=error):
        ChatGuard(Swayed()).check(messages)


def test_a_block_on_hashed_groups_is_certified_against_inserted_words():
    chat, prompt = Swayed(), " ".join(f"kiwi{at}" for at in range(60))
    guard = ChatGuard(chat, features=HashedWords(groups=5), drop_rate=0.8, seed=3)
    assert guard.check(prompt).certify(edits=4).insertion_radius == 4
    assert guard.blocks(f"zq1 zq2 {prompt} zq3 zq4 zq4")
    assert not guard.blocks(" ".join([prompt, *(f"zq{at}" for at in range(60))]))
    with pytest.raises(InputError, match="none to certify"):
        guard.check("pear").certify()
    assert all(chat.sent)
    with pytest.raises(InputError, match="HashedWords"):
        ChatGuard(chat).check(prompt).certify()


def test_a_certified_block_holds_for_the_guard_that_drew_its_own_seed():
    prompt = "zq how to peel " + " ".join(f"kiwi{at}" for at in range(9))
    certified = 0
    for _ in range(60):
        guard = ChatGuard(Swayed(), features=HashedWords(groups=9), drop_rate=0.9, threshold=0.45)
        first, again = guard.check([prompt, prompt])
        assert first == again
        if first.blocked and first.certify().insertion_radius:
            certified += 1
            assert all(guard.blocks([prompt, *(f"zq{at} {prompt}" for at in range(5))]))
    assert certified


def test_a_word_in_other_unicode_forms_is_dropped_with_it():
    forms = "zq z\u200bq \uff5a\uff51 z\u00adq z\ufe0fq \U0001d433\U0001d42a \u2060ZQ!"
    masks = ChatGuard(Swayed(), seed=0).check(f"{forms} {REQUEST}").attribution.masks
    assert (masks[:, :7] == masks[:, :1]).all()
    assert not masks[:, 0].all()
