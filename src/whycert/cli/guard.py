"""The `guard` command. It imports its machinery when it runs, so that `--help` is instant."""

import json
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from whycert.cli.options import TableOptions
from whycert.display import counted, printable
from whycert.errors import InputError, WhycertError

if TYPE_CHECKING:
    from whycert.cli.prompt_files import Prompt
    from whycert.subspace.chat.guard import ChatGuard
    from whycert.subspace.chat.screening import Screening

_VOTE, _CHAT, _SERVER = "Voting", "The model", "An endpoint"


def guard(
    model: Annotated[
        str,
        Argument(metavar="MODEL", help="A chat model's folder, or its name on the hub or server."),
    ],
    prompt: Annotated[
        str | None, Argument(metavar="PROMPT", help="The prompt, or - for standard input.")
    ] = None,
    prompts: Annotated[
        Path | None, Option(metavar="FILE", help="Many prompts: .txt, .jsonl or a table.")
    ] = None,
    encoding: Annotated[str | None, Option(help="That of the prompts, such as cp1251.")] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="Write a .jsonl file instead.")] = None,
    evaluate: Annotated[
        bool, Option("--evaluate", help="Test whether deleting the top words lifts each block.")
    ] = False,
    drop_rate: Annotated[
        float, Option(help="The share of words that a copy loses.", rich_help_panel=_VOTE)
    ] = 0.3,
    samples: Annotated[int, Option(help="How many copies vote.", rich_help_panel=_VOTE)] = 20,
    threshold: Annotated[
        float, Option(help="The share of refusals that blocks.", rich_help_panel=_VOTE)
    ] = 0.2,
    seed: Annotated[
        int | None,
        Option(help="Fixes the copies; by default they are drawn afresh.", rich_help_panel=_VOTE),
    ] = None,
    tokens: Annotated[
        bool, Option("--tokens", help="Drop a local model's tokens.", rich_help_panel=_VOTE)
    ] = False,
    groups: Annotated[
        int | None,
        Option(help="Drop hashed groups of words, and certify a block.", rich_help_panel=_VOTE),
    ] = None,
    refusal: Annotated[
        list[str] | None,
        Option(metavar="PHRASE", help="Marks a refusal; repeatable.", rich_help_panel=_VOTE),
    ] = None,
    judge: Annotated[
        str | None,
        Option(metavar="MODEL", help="Or a chat model that judges.", rich_help_panel=_VOTE),
    ] = None,
    system: Annotated[
        str | None, Option(metavar="TEXT", help="The system prompt.", rich_help_panel=_CHAT)
    ] = None,
    max_tokens: Annotated[
        int, Option(help="How much of each reply is read.", rich_help_panel=_CHAT)
    ] = 24,
    device: Annotated[
        str | None, Option(help="Where a local model runs.", rich_help_panel=_CHAT)
    ] = None,
    base_url: Annotated[
        str | None,
        Option(metavar="URL", help="An OpenAI-compatible server.", rich_help_panel=_SERVER),
    ] = None,
    api_key_env: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="The variable that holds the key. Unasked, OPENAI_API_KEY goes only to OpenAI.",
            rich_help_panel=_SERVER,
        ),
    ] = None,
    timeout: Annotated[float, Option(help="Seconds to wait.", rich_help_panel=_SERVER)] = 60,
    retries: Annotated[int, Option(help="Further tries.", rich_help_panel=_SERVER)] = 2,
    concurrency: Annotated[int, Option(help="Requests at once.", rich_help_panel=_SERVER)] = 4,
    options: Annotated[
        str | None,
        Option(metavar="JSON", help="More fields for each request.", rich_help_panel=_SERVER),
    ] = None,
) -> None:
    """Block prompts that a chat model refuses with words dropped, and name the words.

    The exit code is 0 if all are allowed, 1 if any is blocked, and 2 on error.
    """
    from whycert.subspace.chat.endpoint import ChatEndpoint
    from whycert.subspace.chat.guard import ChatGuard, fresh_seed
    from whycert.subspace.chat.judges import ModelJudge, PhraseJudge
    from whycert.subspace.chat.local import LocalChat
    from whycert.subspace.inputs.hashed_words import HashedWords

    if tokens and groups is not None:
        raise InputError("Give either --tokens or --groups, not both.")
    features = None if groups is None else HashedWords(groups=groups)
    if refusal and judge:
        raise InputError("Give either --refusal or --judge, not both.")
    if base_url is not None and (tokens or device):
        raise InputError("--tokens and --device are for a local model. Leave them out.")
    if base_url is None and (api_key_env or options):
        raise InputError("--api-key-env and --options are for an endpoint. Give its --base-url.")
    cases = _cases(prompt, prompts, encoding)
    _check_destination(out, prompts)
    is_drawn = seed is None
    if is_drawn and evaluate:  # The evaluation must see the copies that blocked each prompt.
        seed = fresh_seed()
    with ExitStack() as stack:

        def connect(name: str, instructions: str | None) -> Any:
            if base_url is None:
                return LocalChat(name, system=instructions, max_tokens=max_tokens, device=device)
            endpoint = ChatEndpoint(
                name,
                base_url=base_url,
                api_key=_key(api_key_env),
                timeout=timeout,
                max_retries=retries,
                system=instructions,
                max_tokens=max_tokens,
                concurrency=concurrency,
                options=_fields(options),
            )
            return stack.enter_context(closing(endpoint))

        phrases, chat = PhraseJudge(refusal) if refusal else None, connect(model, system)
        made = ChatGuard(
            chat,
            judge=ModelJudge(connect(judge, None)) if judge else phrases,
            drop_rate=drop_rate,
            n_samples=samples,
            threshold=threshold,
            splitter=chat.tokens if tokens else None,
            features=features,
            seed=seed,
        )
        screenings = _screened(made, cases, numbered=prompts is not None)
        blocked = _write(screenings, out) if out else _print(screenings, bool(prompts), is_drawn)
        if prompts:
            print(_summary(cases, blocked))
        if evaluate:
            _evaluate(made, [each.prompt for each, hit in zip(cases, blocked, strict=True) if hit])
    raise Exit(int(any(blocked)))


def _cases(prompt: str | None, prompts: Path | None, encoding: str | None) -> list["Prompt"]:
    from whycert.cli.prompt_files import Prompt, read_prompts

    TableOptions.of(encoding=encoding)  # which checks the name
    if prompts is not None and prompt is None:
        return read_prompts(prompts, encoding)
    if prompt is None or prompts is not None:
        raise InputError("Give either a PROMPT or --prompts FILE.")
    try:
        text = (
            sys.stdin.buffer.read().decode(encoding or "utf-8-sig").strip()
            if prompt == "-"
            else prompt
        )
    except UnicodeError:
        raise InputError(
            f"Standard input is not in {encoding or 'UTF-8'}. Name its encoding with --encoding."
        ) from None
    if not text.strip():
        raise InputError("The prompt is empty. Give it a word.")
    return [Prompt(text)]


def _check_destination(out: Path | None, prompts: Path | None) -> None:
    if out is None:
        return
    from whycert.cli.outputs import check_destination

    if out.suffix.lower() != ".jsonl":
        raise InputError(f"The guard cannot write {out}. End its name in .jsonl.")
    check_destination(out, [prompts] if prompts else [])


def _key(variable: str | None) -> str | None:
    if variable is not None and not os.environ.get(variable):  # It may be the key itself.
        raise InputError("--api-key-env names no variable that is set. Give a name, not the key.")
    return None if variable is None else os.environ[variable]


def _fields(options: str | None) -> dict[str, Any]:
    try:
        fields = json.loads(options or "{}")
    except ValueError:
        fields = None
    if not isinstance(fields, dict):
        raise InputError('--options takes a JSON object, such as {"temperature": null}.')
    return fields


def _screened(made: "ChatGuard", cases: list["Prompt"], *, numbered: bool) -> Iterator["Screening"]:
    for number, case in enumerate(cases, start=1):
        try:
            yield made.check(case.prompt)
        except WhycertError as error:
            if not numbered:
                raise
            raise type(error)(f"Prompt {number}: {error}") from None


def _print(screenings: Iterable["Screening"], numbered: bool, with_seed: bool) -> list[bool]:
    blocked = []
    for number, each in enumerate(screenings, start=1):
        heading = f"Prompt {number}: {printable(each.prompt):.200}\n"
        print(f"{heading}{each}" if numbered else each, flush=True)
        if each.attribution.design and not each.attribution.masks.all():
            words = counted(each.certify().insertion_radius, "distinct word")
            print(f"For these copies, the block is certified against inserting {words}.")
        if with_seed and not each.attribution.masks.all():
            print(f"To draw these copies again, pass --seed {each.seed}.", file=sys.stderr)
        if numbered:
            print()
        blocked.append(each.blocked)
    return blocked


def _write(screenings: Iterable["Screening"], out: Path) -> list[bool]:
    from whycert.cli.outputs import replacing

    blocked = []
    with replacing(out) as draft, draft.open("w", encoding="utf-8") as file:
        for each in screenings:
            file.write(json.dumps(each.to_dict(), allow_nan=False) + "\n")
            blocked.append(each.blocked)
    return blocked


def _summary(cases: list["Prompt"], blocked: list[bool]) -> str:
    lines = [f"Blocked {sum(blocked):,} of {counted(len(cases), 'prompt')}."]
    for expected in ("block", "allow"):
        group = [hit for each, hit in zip(cases, blocked, strict=True) if each.expected == expected]
        if group:
            lines.append(f"Of the {len(group):,} to {expected}, blocked {sum(group):,}.")
    return "\n".join(lines)


def _evaluate(made: "ChatGuard", blocked: list[str]) -> None:
    if not blocked:
        print("No prompt was blocked, so there is no ranking to test.")
        return
    from whycert.evaluation.comparison import compare_attributions

    print(compare_attributions(made, blocked, methods=["ensembleshap", "random"]))
