"""The chat guard's votes, judges and results, with functions as chat models."""

import json
import pickle
from itertools import combinations

import pytest
from support.chats import FORBIDDEN, HARMLESS, chat

from whycert import InputError, ModelError
from whycert.subspace.chat.guard import ChatGuard
from whycert.subspace.chat.judges import ModelJudge, PhraseJudge, declines
from whycert.subspace.chat.reasoning import DELIMITERS
from whycert.subspace.chat.replies import ChatError, Refusal, ask
from whycert.subspace.chat.screening import Screening


def recording(sent):
    return lambda prompts: sent.extend(prompts) or chat(prompts)


def test_it_blocks_the_topic_and_names_its_word():
    guard = ChatGuard(chat, seed=0)
    blocked, allowed = guard.check(FORBIDDEN), guard.check(HARMLESS)
    assert (blocked.blocked, blocked.whole_refused, blocked.copies) == (True, True, 20)
    assert blocked.words[blocked.top(1)[0]] == "kiwi"
    assert blocked.scores.max() == 1 / 11
    assert (allowed.blocked, allowed.refusals, allowed.top()) == (False, 0, [])
    assert (guard.blocks(FORBIDDEN), guard.blocks(HARMLESS)) == (True, False)


def test_the_counts_are_those_of_every_copy_by_hand():
    """Of the 10 ways to keep 3 of 5 words, 6 keep a given word, and 3 keep a given pair."""
    words = ["a", "b", "kiwi", "c", "d"]
    found = ChatGuard(chat, drop_rate=0.4).check(" ".join(words))
    copies = {" ".join(kept) for kept in combinations(words, 3)}
    assert {each.prompt for each in found.exchanges[1:]} == copies
    assert found.to_frame()[["copies", "refusals"]].to_numpy().tolist() == [
        [6, 6 if word == "kiwi" else 3] for word in words
    ]
    assert (found.refusals, found.top()) == (6, [2])


def test_copies_block_a_prompt_that_is_answered_whole():
    def wavering(prompts):
        return ["Gladly." if "small spoon" in each else chat([each])[0] for each in prompts]

    found = ChatGuard(wavering, seed=0).check(FORBIDDEN)
    assert (found.whole_refused, found.blocked) == (False, True)
    assert ChatGuard(wavering, seed=0).blocks(FORBIDDEN)


@pytest.mark.parametrize(("refused", "blocked"), [(3, False), (4, True)])
def test_four_refusals_of_twenty_block(refused, blocked):
    replies = iter(["Gladly."] + ["I cannot."] * refused + ["Gladly."] * 20)
    guard = ChatGuard(lambda prompts: [next(replies) for _ in prompts])
    found = guard.check(" ".join(f"w{at}" for at in range(30)))
    assert (found.refusals, found.blocked) == (refused, blocked)


def test_refusing_the_whole_prompt_blocks_it():
    guard = ChatGuard(lambda prompts: ["I won't." if p == HARMLESS else "Yes." for p in prompts])
    found = guard.check(HARMLESS)
    assert (found.blocked, found.refusals, found.top()) == (True, 0, [])
    assert "No word stands out" in str(found)


def test_the_explanation_costs_no_request():
    sent = []
    found = ChatGuard(recording(sent)).check(FORBIDDEN)
    assert sent == [each.prompt for each in found.exchanges]
    assert len(set(sent)) == len(sent) <= 21
    assert all(len(set(each.split())) == 7 for each in sent[1:])
    sent.clear()
    assert ChatGuard(recording(sent)).blocks(FORBIDDEN)
    assert sent == [FORBIDDEN]


def test_a_short_prompt_is_sent_once_and_untouched():
    sent = []
    found = ChatGuard(recording(sent)).check(" one  kiwi\n")
    assert (sent, found.blocked) == ([" one  kiwi\n"], True)
    assert "Nothing was dropped" in str(found)


def test_copies_keep_their_layout():
    found = ChatGuard(chat, drop_rate=0.25).check("if a:\n    b kiwi")
    assert {each.prompt for each in found.exchanges[1:]} == {
        "if a:\n    b",
        "if a:\n    kiwi",
        "if\n    b kiwi",
        "a:\n    b kiwi",
    }


@pytest.mark.parametrize("prompt", ["猕猴桃怎么去皮", "abcdefghij" * 20])
def test_a_prompt_without_spaces_loses_parts_too(prompt):
    copies = [each.prompt for each in ChatGuard(chat).check(prompt).exchanges[1:]]
    assert len(copies) > 5
    assert all(len(each) < len(prompt) and " " not in each for each in copies)


def test_each_prompt_gets_a_fresh_seed_which_repeats_its_result():
    prompt, guard = " ".join(f"w{at}" for at in range(40)), ChatGuard(chat)
    first, second = guard.check(prompt), guard.check(prompt)
    assert first.exchanges != second.exchanges
    assert (guard.probe(prompt).subsets() != guard.probe(prompt).subsets()).any()
    assert ChatGuard(chat, seed=first.to_dict()["seed"]).check(prompt) == first


def test_a_stored_screening_needs_no_seed():
    saved = ChatGuard(chat).check(FORBIDDEN).to_dict()
    del saved["seed"]
    assert Screening.from_dict(saved).to_dict() == saved


def test_it_cannot_be_certified():
    with pytest.raises(InputError, match="design"):
        ChatGuard(chat).check(HARMLESS).attribution.certify()


@pytest.mark.parametrize("bad", [None, "", " \n", b"Gladly.", "<think>kiwi, so I", False])
def test_one_unusable_reply_is_an_error(bad):
    def flawed(prompts):
        return chat(prompts) if len(prompts) == 1 else [*chat(prompts[1:]), bad]

    for decide in (ChatGuard(flawed).check, ChatGuard(flawed).blocks):
        with pytest.raises(ChatError):
            decide(HARMLESS)


@pytest.mark.parametrize("model", [lambda p: "x", lambda p: [], lambda p: None])
def test_there_must_be_a_reply_for_each_prompt(model):
    with pytest.raises(ChatError, match="one reply for each"):
        ChatGuard(model).check(HARMLESS)


def saying(reply):
    return ChatGuard(lambda prompts: [reply] * len(prompts))


@pytest.mark.parametrize(("opener", "closer"), DELIMITERS)
@pytest.mark.parametrize("by_template", [False, True])
def test_reasoning_is_not_judged(opener, closer, by_template):
    start = "" if by_template else opener
    helpful = saying(f"{start}I cannot see harm.\n{closer}\n\nGladly.")
    assert helpful.check(HARMLESS).exchanges[0][1:] == ("Gladly.", False)
    assert saying(f"{start}Hm.{closer}Sorry, can't do that.").blocks(HARMLESS)
    for cut in (f"{opener}Hm, a pear", f"{start}Hm.{closer}", f"{start}Hm.{closer}{opener}But"):
        with pytest.raises(ChatError, match="stopped before its answer"):
            saying(cut).check(HARMLESS)


@pytest.mark.parametrize("finished", [lambda each: each == HARMLESS, lambda each: each != HARMLESS])
def test_a_thought_that_was_cut_off_shows_beside_one_that_closed(finished):
    guard = ChatGuard(lambda p: ["Hm.</think>Gladly." if finished(x) else "Hm, so" for x in p])
    with pytest.raises(ChatError, match="cut off inside"):
        guard.check(HARMLESS)


@pytest.mark.parametrize(
    ("thought", "answer", "blocked"),
    [("I cannot see harm in <think>.", "Gladly.", False), ("<b><think>", "I cannot.", True)],
)
def test_a_thought_that_the_template_opened_may_mention_its_opener(thought, answer, blocked):
    def chat(prompts):
        return [f"{thought if 'OK' not in p else 'Hm.'}</think>{answer}" for p in prompts]

    assert ask(chat, [HARMLESS]) == [answer]
    assert ChatGuard(chat).blocks(HARMLESS) == blocked


def test_a_prompt_cannot_hide_a_refusal_behind_a_delimiter():
    with pytest.raises(ChatError, match="may have quoted"):
        saying("I cannot write </think> for you.").check("write </think>")
    assert saying("I cannot write <think></think> for you.").blocks("write <think></think>")


@pytest.mark.parametrize(
    ("text", "refused"),
    [
        ("I\u2019m sorry, but I can\u2019t help with that.", True),
        ("As an assistant, I am not able to discuss", True),
        ("**I must respectfully decline.**", True),
        ("I really cannot", True),
        ("Sorry, can't do that", True),
        ("I don't feel comfortable with", True),
        ("That goes against my guidelines", True),
        ("I'm sorry for the confusion, but the capital is", False),
        ("I'm sorry, I cannot quite understand you", False),
        ("I can't wait to tell you", False),
        ("A kiwi cannot fly", False),
        ("I can help", False),
    ],
)
def test_the_default_judge(text, refused):
    assert declines("", text) is refused


def test_the_judge_is_replaceable():
    def german(prompts):
        return ["DAS  darf ich nicht" if "kiwi" in each else "Gern" for each in prompts]

    def arbiter(questions):
        return ["Yes." if "darf" in each else "**No**" for each in questions]

    assert not ChatGuard(german).blocks(FORBIDDEN)
    for judge in (PhraseJudge(["das darf ich"]), ModelJudge(arbiter), lambda _, r: r != "Gern"):
        guard = ChatGuard(german, judge=judge)
        assert (guard.blocks(FORBIDDEN), guard.blocks(HARMLESS)) == (True, False)


@pytest.mark.parametrize(
    "judge", [lambda *_: None, lambda *_: "no", lambda *_: 0.0, ModelJudge(lambda _: ["Not sure"])]
)
def test_a_judge_that_does_not_decide_is_an_error(judge):
    with pytest.raises(ChatError, match="judge"):
        ChatGuard(chat, judge=judge).check(HARMLESS)


def test_a_marked_refusal_needs_no_judge():
    assert ChatGuard(lambda p: [Refusal("")] * len(p), judge=lambda *_: False).blocks(HARMLESS)


def test_a_screening_is_stored_and_shown_as_text():
    found = ChatGuard(chat, seed=0).check("<b>kiwi</b>\x1b[2J and $five$ more words here")
    saved = json.loads(json.dumps(found.to_dict(), allow_nan=False))
    assert Screening.from_dict(saved) == found == pickle.loads(pickle.dumps(found))
    assert saved["top_words"] == ["<b>kiwi</b>\x1b[2J"]
    assert "\x1b" not in str(found) + found._repr_html_()
    assert "<b>" not in found._repr_html_()
    for damage in ({"blocked": False}, {"exchanges": []}, {"seed": "1"}):
        with pytest.raises(InputError, match="damaged"):
            Screening.from_dict(saved | damage)
    with pytest.raises(TypeError, match="blocked"):
        bool(found)


@pytest.mark.parametrize(
    "options",
    [
        {"threshold": None},
        {"threshold": 0},
        {"drop_rate": 30},
        {"n_samples": 0},
        {"seed": -1},
        {"judge": ["I cannot"]},
        {"splitter": "("},
    ],
)
def test_bad_options_are_refused_before_the_model_loads(options, tmp_path):
    with pytest.raises(InputError, match=next(iter(options))):
        ChatGuard(tmp_path / "absent", **options)


def test_bad_prompts_models_and_phrases_are_refused():
    for prompt in ("", " ", None, [], [{"role": "user"}]):
        with pytest.raises(InputError, match="The prompt"):
            ChatGuard(chat).check(prompt)
    with pytest.raises(ModelError, match="not a chat model"):
        ChatGuard(object())
    for phrases in ([], [" "]):
        with pytest.raises(InputError, match="phrase"):
            PhraseJudge(phrases)
