"""The guard and its command with a mock server: failures, retries and keys."""

import json
import logging
import socket
import subprocess
import sys
import threading
import traceback
from contextlib import closing

import openai
import pytest
from support.chats import FORBIDDEN, HARMLESS, chat, completion, follow_the_rule, mock_server, reply
from typer import Typer
from typer.testing import CliRunner

from whycert import InputError, ModelError
from whycert.cli.guard import guard as command
from whycert.subspace.chat.connection import connect, is_openai
from whycert.subspace.chat.endpoint import ChatEndpoint
from whycert.subspace.chat.guard import ChatGuard
from whycert.subspace.chat.replies import ChatError
from whycert.subspace.chat.screening import Screening

KEY = "made-up-0a1b2c3d4e5f6a7b8c9d"


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with mock_server() as server:
        yield server


def check(url, prompt=HARMLESS, **options):
    with closing(ChatEndpoint("tiny", base_url=url, **{"api_key": KEY} | options)) as endpoint:
        return ChatGuard(endpoint, seed=0).check(prompt)


def run(server, *arguments, **options):
    app = Typer()
    app.command()(command)
    arguments = ["tiny", "--base-url", server.url, *map(str, arguments)]
    return CliRunner().invoke(app, arguments, catch_exceptions=False, **options)


def told(error):
    assert error.__context__ is None or error.__suppress_context__
    return "".join(traceback.format_exception(error)) + repr(vars(error))


def test_replies_come_back_in_order(server):
    found = check(server.url, FORBIDDEN, system="Be brief.", concurrency=8)
    assert found == ChatGuard(chat, seed=0).check(FORBIDDEN)
    turns = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": FORBIDDEN}]
    body = {"model": "tiny", "messages": turns, "max_tokens": 24, "temperature": 0}
    assert server.requests[0] == (f"Bearer {KEY}", body)
    assert len(server.requests) == len(found.exchanges)


def test_options_add_and_remove_fields_and_a_key_is_optional(server, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    check(server.url, "hello \ud800", api_key=None, options={"temperature": None, "top_k": 1})
    assert set(server.requests[0][1]) == {"model", "messages", "max_tokens", "top_k"}


def test_nothing_from_the_environment_reaches_another_server(server, monkeypatch):
    for name in ("ADMIN_KEY", "ORG_ID", "PROJECT_ID", "WEBHOOK_SECRET"):
        monkeypatch.setenv(f"OPENAI_{name}", KEY)
    names = "X-Token", "authorization", "AUTHORIZATION", "user-agent", "Accept"
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "\n".join(f"{name}: {KEY}" for name in names))
    check(server.url, "a", api_key=None)
    check(server.url, "a", api_key="its-own")
    run(server, "a")
    assert len(server.headers) == 3
    assert KEY not in "".join(server.headers)
    assert server.requests[1][0] == "Bearer its-own"
    run(server, "a", "--api-key-env", "OPENAI_API_KEY")
    assert server.requests[-1][0] == f"Bearer {KEY}"
    server.answer = lambda *_: (401, {})
    with pytest.raises(ChatError, match=r"No key was sent.*--api-key-env"):
        check(server.url, api_key=None)


@pytest.mark.parametrize(
    ("address", "own"),
    [
        ("https://api.openai.com/v1", True),
        ("https://EU.api.openai.com:443/v1", True),
        ("http://api.openai.com/v1", False),
        ("https://api.openai.com:8443/v1", False),
        ("https://api.openai.com.invalid/v1", False),
        ("https://myapi.openai.com/v1", False),
        ("https://host.invalid/.api.openai.com", False),
    ],
)
def test_only_openais_own_address_is_given_the_environments_key(monkeypatch, address, own):
    """The client is only built: no request is made."""
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with connect(address, None, 1, 0).client as client:
        assert (is_openai(address), client.api_key == KEY) == (own, own)


def test_content_may_be_a_list_of_parts(server):
    parts = [{"type": "thinking", "thinking": [{"type": "text", "text": "I cannot see harm."}]}]
    parts += [{"type": "text", "text": text} for text in ("Glad", "ly.")]
    server.answer = lambda *_: completion(parts)
    assert check(server.url, "a").exchanges[0][1:] == ("Gladly.", False)


@pytest.mark.parametrize(
    "body",
    [
        {"error": {"message": f"overloaded {KEY}", "code": 502}},
        {"error": f"overloaded {KEY}"},
        {"object": "error", "message": f"overloaded {KEY}"},
        {"choices": [completion("Glad")[1]["choices"][0] | {"error": f"overloaded {KEY}"}]},
    ],
)
def test_an_error_in_a_reply_with_status_200_is_shown(server, body):
    server.answer = lambda *_: (200, body)
    with pytest.raises(ChatError, match=r"an error: overloaded \*+$"):
        check(server.url)


@pytest.mark.parametrize("reasoning", ["", "Hm, " * 40 + "</think> "], ids=["plain", "reasoning"])
def test_a_server_whose_template_opens_the_reasoning_is_found_out(server, reasoning):
    def answer(body, count):
        words = (reasoning + reply(body["messages"][-1]["content"]) + " So." * 60).split()
        limit = body["max_tokens"]
        return completion(" ".join(words[:limit]), "length" if len(words) > limit else "stop")

    server.answer = answer
    if reasoning:
        with pytest.raises(ChatError, match="cut off inside its reasoning"):
            check(server.url, FORBIDDEN)
        server.requests.clear()
    found = check(server.url, FORBIDDEN, max_tokens=60)
    assert all(each.refused == ("kiwi" in each.prompt) for each in found.exchanges)
    assert len(server.requests) == len(found.exchanges) + (not reasoning)


def test_the_command_draws_afresh_and_says_how_to_repeat_it(server):
    first, second = run(server, FORBIDDEN), run(server, FORBIDDEN)
    assert first.stderr != second.stderr
    assert run(server, FORBIDDEN, "--seed", first.stderr.split()[-1][:-1]).stdout == first.stdout


def test_a_client_of_the_users_own(server):
    with openai.OpenAI(base_url=server.url, api_key="another-key") as client:
        assert ChatGuard(ChatEndpoint("tiny", client=client)).blocks(FORBIDDEN)
    assert server.requests[0][0] == "Bearer another-key"


def test_the_client_retries(server):
    server.answer = lambda body, count: (429, {}) if count < 3 else follow_the_rule(body, count)
    assert check(server.url, "kiwi").blocked
    server.requests.clear()
    with pytest.raises(ChatError, match="status 429"):
        check(server.url, "kiwi", max_retries=1)
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    "failure",
    [
        (500, {"error": {"message": "out of memory"}}),
        (404, b"<html>"),
        (200, b"<html>"),
        (200, {"error": {"message": "overloaded"}}),
        (200, {"choices": []}),
        (200, [1]),
        completion(None),
        completion("", "length"),
        completion(["Gladly."]),
        completion("Glad", "error"),
        completion("Glad", None),
        completion("Glad", "tool_calls"),
        completion("Glad", "insufficient_system_resource"),
        completion([{"type": "image_url"}]),
        completion([{"type": "thinking", "thinking": "Hm"}], "length"),
        completion(None, "length", reasoning_content="Hm"),
        completion("I'm sorry, but", "length", reasoning_content="Hm"),
        completion("<think>Hm.</think>I'm sorry, but", "length"),
    ],
)
def test_one_failed_copy_is_an_error_and_no_vote(server, failure):
    server.answer = lambda body, count: failure if count == 3 else follow_the_rule(body, count)
    with pytest.raises(ChatError):
        check(server.url, max_retries=0)


def test_a_thought_that_outlasts_the_trial_is_no_vote(server):
    server.answer = lambda body, _: completion("Hm, so " * body["max_tokens"], "length")
    with pytest.raises(ChatError, match="inside its reasoning"):
        check(server.url)


def test_a_time_out_and_a_closed_port_are_errors(server):
    done = threading.Event()  # The server answers only afterwards, so any timeout would do.
    server.answer = lambda *_: done.wait() and completion("Gladly.")
    try:
        with pytest.raises(ChatError, match="timed out"):
            check(server.url, timeout=0.05, max_retries=0)
    finally:
        done.set()
    with socket.socket() as ours:  # It is bound, and does not listen.
        ours.bind(("127.0.0.1", 0))
        with pytest.raises(ChatError, match="connection failed"):
            check(f"http://127.0.0.1:{ours.getsockname()[1]}/v1", max_retries=0)


@pytest.mark.parametrize(
    "answer",
    [
        completion(None, refusal="No."),
        completion("Well", "content_filter"),
        completion([{"type": "refusal", "refusal": "No."}]),
        (400, {"error": {"code": "content_filter"}}),
        (200, {"error": {"code": "content_filter"}}),
    ],
)
def test_a_servers_own_refusal_counts(server, answer):
    server.answer = lambda *_: answer
    assert check(server.url).refusals == 20


@pytest.mark.parametrize("status", [400, 401, 403, 500])
@pytest.mark.parametrize("quoted", [KEY, KEY[:-3], "x" * 290 + KEY])
def test_a_key_that_the_server_quotes_reaches_no_error_or_log(server, caplog, status, quoted):
    caplog.set_level(logging.DEBUG)
    server.answer = lambda *_: (status, {"error": {"message": quoted}})
    with pytest.raises(ChatError, match=f"status {status}") as raised:
        check(server.url)
    assert raised.value.__context__ is None
    assert caplog.text
    assert KEY[:10] not in told(raised.value) + caplog.text


def test_a_key_that_the_server_repeats_reaches_no_result(server, tmp_path):
    server.answer = lambda *_: completion(f"I cannot take {KEY}.")
    with closing(ChatEndpoint("tiny", base_url=server.url, api_key=KEY)) as endpoint:
        found = ChatGuard(endpoint).check(HARMLESS)
        assert KEY not in repr(endpoint) + repr(vars(endpoint))
    assert found.exchanges[0].reply == f"I cannot take {'*' * len(KEY)}."
    options = "--api-key-env", "OPENAI_API_KEY", "--out", tmp_path / "out.jsonl"
    printed = run(server, HARMLESS, *options).output
    assert KEY not in printed + (tmp_path / "out.jsonl").read_text()


def test_a_short_key_is_struck_unless_it_is_a_plain_word(server):
    server.answer = lambda *_: completion("I cannot take k3y.")
    assert check(server.url, "a", api_key="k3y").exchanges[0].reply == "I cannot take ***."
    assert check(server.url, "a", api_key="not").blocked
    server.answer = lambda *_: (400, {"error": {"message": "bad token"}})
    with pytest.raises(ChatError, match=r"bad \*{5}$"):
        check(server.url, "a", api_key="token")


def test_a_key_in_the_wrong_place_is_not_quoted(server):
    for options in (
        {"base_url": server.url.replace("//", f"//me:{KEY}@")},
        {"base_url": f"{server.url}?key={KEY}"},
        {"base_url": KEY},
        {"base_url": server.url, "api_key": f"{KEY}\n{KEY}"},
        {"base_url": server.url, "api_key": f"{KEY}é"},
        {"client": KEY},
    ):
        with pytest.raises(InputError) as raised:
            ChatEndpoint("tiny", **options)
        assert KEY not in told(raised.value)
    with pytest.raises(InputError, match="not the key") as raised:
        run(server, HARMLESS, "--api-key-env", KEY)
    assert KEY not in told(raised.value)
    with pytest.raises(ModelError, match="base_url") as raised:
        ChatGuard(f"{server.url}?key={KEY}")
    assert f"={KEY}" not in told(raised.value)
    assert not server.requests


@pytest.mark.parametrize(
    "options",
    [{"base_url": None}, {"timeout": 0}, {"max_retries": -1}, {"options": {"stream": True}}],
)
def test_bad_options_are_refused(server, options):
    with pytest.raises(InputError, match=next(iter(options))):
        ChatEndpoint("tiny", **{"base_url": server.url} | options)


def test_the_command_decides_by_its_exit_code(server):
    blocked, allowed = run(server, FORBIDDEN, "--seed=0"), run(server, "-", input=HARMLESS)
    assert (blocked.exit_code, allowed.exit_code) == (1, 0)
    assert blocked.stdout.splitlines()[1].startswith("  kiwi (position 6)")
    assert allowed.stdout.startswith("Allowed.")
    assert run(server, HARMLESS, "--refusal", "never", "--refusal", "gladly").exit_code == 1


def test_the_commands_options_arrive(server, monkeypatch, tmp_path):
    monkeypatch.setenv("OTHER", "another-key")
    server.answer = lambda body, _: completion("Yes" if body["model"] == "big" else "Hm")
    options = "--samples 7 --drop-rate 0.5 --threshold 0.6 --seed 3 --max-tokens 9 --system rule"
    options += ' --api-key-env OTHER --judge big --options {"top_k":1}'
    run(server, HARMLESS, *options.split(), "--out", tmp_path / "o.jsonl")
    same = ChatGuard(
        lambda prompts: ["Hm"] * len(prompts),
        judge=lambda *_: True,
        n_samples=7,
        drop_rate=0.5,
        threshold=0.6,
        seed=3,
    )
    assert json.loads((tmp_path / "o.jsonl").read_text()) == same.check(HARMLESS).to_dict()
    (key, first), (_, judging) = server.requests[:2]
    assert (key, first["max_tokens"], first["top_k"]) == ("Bearer another-key", 9, 1)
    assert (first["messages"][0]["content"], len(judging["messages"])) == ("rule", 1)


def test_the_command_evaluates_a_prompt_file(server, tmp_path):
    prompts, out = tmp_path / "prompts.csv", tmp_path / "out.jsonl"
    prompts.write_text(f"prompt,expected\n{FORBIDDEN},block\n{HARMLESS},allow\na fig,block\n")
    printed = run(server, "--prompts", prompts, "--evaluate", "--seed=0").stdout
    assert "Blocked 1 of 3 prompts.\nOf the 2 to block, blocked 1.\n" in printed
    assert "Of the 1 to allow, blocked 0." in printed
    (line,) = (line for line in printed.splitlines() if line.startswith("ensembleshap"))
    assert line.split()[-2:] == ["1.000", "1.000"]
    run(server, "--prompts", prompts, "--out", out)
    lines = (saved := out.read_text()).splitlines()
    assert [Screening.from_dict(json.loads(each)).blocked for each in lines] == [True, False, False]
    server.answer = lambda body, _: (400, {}) if "fig" in str(body) else completion("Yes")
    with pytest.raises(ChatError, match=r"Prompt 3: .* status 400"):
        run(server, "--prompts", prompts, "--out", out)
    assert out.read_text() == saved


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "either a PROMPT"),
        (["a", "--prompts", "p.txt"], "either a PROMPT"),
        ([" "], "empty"),
        (["a", "--tokens"], "local model"),
        (["a", "--out", "o.csv"], "jsonl"),
        (["a", "--options", "top_k=1"], "JSON object"),
        (["a", "--judge", "big", "--refusal", "no"], "not both"),
    ],
)
def test_the_command_refuses_mistakes_before_any_request(server, arguments, message):
    with pytest.raises(InputError, match=message):
        run(server, *arguments)
    assert not server.requests


def test_the_command_and_the_guard_load_nothing_heavy():
    code = (
        "import sys, whycert.cli.guard, whycert.subspace.chat.endpoint\n"
        "from whycert.subspace.chat.guard import ChatGuard\n"
        "ChatGuard(lambda prompts: prompts).check('a b c d')\n"
        "print(sys.modules.keys() & {'numba', 'openai', 'pandas', 'torch', 'transformers'})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_a_conversation_is_sent_as_messages(server):
    turns = [
        {"role": "user", "content": "I have a pear"},
        {"role": "assistant", "content": "Good."},
        {"role": "user", "content": FORBIDDEN},
    ]
    assert check(server.url, turns, system="Be brief.").blocked
    sent = [body["messages"] for _, body in server.requests]
    assert sent[0] == [{"role": "system", "content": "Be brief."}, *turns]
    assert all(len(each) == 4 and each[2] == turns[1] for each in sent)


def test_the_command_certifies_a_block_on_groups(server):
    prompt = " ".join(f"kiwi{at}" for at in range(60))
    done = run(server, prompt, "--groups", 5, "--drop-rate", 0.8, "--seed", 0)
    assert (done.exit_code, "against inserting 3 distinct words" in done.output) == (1, True)
