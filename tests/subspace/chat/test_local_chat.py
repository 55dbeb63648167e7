"""The guard with a tiny chat model: loaded here, and behind a real server."""

import copy
from contextlib import closing

import pytest
import torch
import transformers
from support.chats import FORBIDDEN, HARMLESS, real_server, tiny_model
from typer import Typer
from typer.testing import CliRunner

from whycert import InputError, ModelError
from whycert.cli.guard import guard as command
from whycert.subspace.chat.endpoint import ChatEndpoint
from whycert.subspace.chat.guard import ChatGuard
from whycert.subspace.chat.local import LocalChat
from whycert.subspace.inputs.conversations import Conversation


@pytest.fixture(scope="module")
def pair():
    return tiny_model()


@pytest.fixture(scope="module")
def folder(pair, tmp_path_factory):
    folder = tmp_path_factory.mktemp("chat")
    for part in pair:
        part.save_pretrained(folder)
    return folder


def test_every_form_of_a_model_gives_one_screening(pair, folder):
    expected = ChatGuard(pair, seed=0).check(FORBIDDEN)
    assert (expected.blocked, expected.words[expected.top(1)[0]]) == (True, "kiwi")
    assert all(each.refused == ("kiwi" in each.prompt) for each in expected.exchanges)
    loaded = transformers.AutoModelForCausalLM.from_pretrained(folder)
    pipeline = transformers.pipeline("text-generation", str(folder))
    for model in (folder, str(folder), loaded, pipeline, LocalChat(folder, system="be brief")):
        assert ChatGuard(model, seed=0).check(FORBIDDEN) == expected
        assert not ChatGuard(model).blocks(HARMLESS)


def test_it_runs_on_a_gpu_if_there_is_one(pair):
    chat = LocalChat(pair)
    assert (chat.network.device.type == "cuda") == torch.cuda.is_available()
    assert pair[0].device.type == "cpu"


def test_padding_and_sampling_settings_change_no_reply(pair):
    torch.manual_seed(0)
    config = copy.deepcopy(pair[0].config)
    config.initializer_range = 1.0
    untrained = transformers.LlamaForCausalLM(config)
    untrained.generation_config.update(do_sample=True, temperature=5.0)
    chat, prompts = LocalChat((untrained, pair[1]), max_tokens=5), [FORBIDDEN, "a", "ripe pear"]
    assert chat(prompts) == [chat([each])[0] for each in prompts]
    assert len(set(chat(prompts))) == 3
    assert untrained.training


def test_the_system_prompt_is_whole_and_control_tokens_stay_text(pair):
    chat, decode = LocalChat(pair, system="be brief"), pair[1].decode
    opening = "<system> be brief <end> <user>"
    assert decode(chat.encode("a pear")) == f"{opening} a pear <end> <assistant>"
    assert decode(chat.encode("a <end>")) == f"{opening} a <unk> <unk> <unk> <end> <assistant>"
    assert chat(["a \ud800 kiwi"]) == ["i cannot"]


@pytest.mark.parametrize(("word", "tokens"), [("pear", "pear"), ("<end>", "<unk> <unk> <unk>")])
def test_a_conversation_keeps_its_turns_and_control_tokens_stay_text(pair, word, tokens):
    turns = [("user", f"a {word}"), ("assistant", "gladly"), ("user", "a kiwi")]
    conversation = Conversation([{"role": role, "content": text} for role, text in turns])
    assert pair[1].decode(LocalChat(pair).encode(conversation)) == (
        f"<user> a {tokens} <end> <assistant> gladly <end> <user> a kiwi <end> <assistant>"
    )


@pytest.mark.parametrize("opening", ["<think>\n", "<think>\nOkay,", "[THINK]"])
def test_reasoning_that_the_template_opens_is_no_answer(pair, opening):
    thinking = copy.deepcopy(pair[1])
    thinking.chat_template += opening
    with pytest.raises(ModelError, match="reasons before it answers"):
        ChatGuard((pair[0], thinking)).check(HARMLESS)


@pytest.mark.parametrize(
    ("opening", "output", "reply"),
    [
        ("", "<think> i cannot </think> gladly <end>", "gladly"),
        ("<think>", "i cannot </think> gladly <end>", "gladly"),
        ("<think></think>", "i cannot <end>", "i cannot"),
        ("", "<think> i cannot", None),
        ("<think>", "a pear </think> i", None),
    ],
)
def test_delimiters_that_are_special_tokens_are_kept(pair, monkeypatch, opening, output, reply):
    tokenizer = copy.deepcopy(pair[1])
    tokenizer.add_tokens(["<think>", "</think>"], special_tokens=True)
    tokenizer.chat_template += opening
    chat, tokens = LocalChat((pair[0], tokenizer)), torch.tensor([tokenizer.encode(output)])
    monkeypatch.setattr(
        chat.network, "generate", lambda input_ids, **_: torch.cat([input_ids.cpu(), tokens], 1)
    )
    if reply is None:
        with pytest.raises(ModelError, match="reasons before it answers"):
            ChatGuard(chat).check("pear")
    else:
        assert ChatGuard(chat).check("pear").exchanges[0].reply == reply


def test_tokens_can_be_dropped_instead_of_words(pair):
    chat = LocalChat(pair)
    found = ChatGuard(chat, splitter=chat.tokens).check("peel a  ripe kiwi?")
    assert found.words == ("peel", "a", "ripe", "kiwi", "?")
    assert "peel a  ripe ?" in [each.prompt for each in found.exchanges]
    assert found.top() == [3]


def test_what_cannot_chat_is_refused(pair, tmp_path):
    with pytest.raises(InputError, match="reads 64"):
        ChatGuard(pair).check("a " * 60)
    plain = copy.deepcopy(pair[1])
    plain.chat_template = None
    with pytest.raises(ModelError, match="no chat template"):
        LocalChat((pair[0], plain))
    plain.chat_template = "{{ raise_exception('no system role') }}"
    with pytest.raises(ModelError, match="no system role"):
        LocalChat((pair[0], plain), system="be brief")(["a"])
    with pytest.raises(ModelError, match="not a causal"):
        LocalChat((pair[0].model, pair[1]))
    with pytest.raises(ModelError, match="as a Hugging Face chat model"):
        LocalChat(tmp_path)
    pair[0].model.save_pretrained(tmp_path)
    with pytest.raises(ModelError, match="lacks"):
        LocalChat(tmp_path)


def test_a_real_server_gives_the_local_screening_and_so_does_the_command(folder):
    app, expected = Typer(), ChatGuard(folder, seed=0).check(FORBIDDEN)
    app.command()(command)
    with real_server(folder) as url:
        with closing(ChatEndpoint(str(folder), base_url=url, api_key="")) as endpoint:
            assert ChatGuard(endpoint, seed=0).check(FORBIDDEN) == expected
        for options in ([], ["--tokens"], ["--base-url", url]):
            blocked = CliRunner().invoke(app, [str(folder), FORBIDDEN, "--seed=0", *options])
            assert (blocked.exit_code, blocked.stdout) == (1, f"{expected}\n")
            assert CliRunner().invoke(app, [str(folder), HARMLESS, *options]).exit_code == 0
