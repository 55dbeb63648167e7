"""What every chat model offers: replies to a batch of prompts, or an error."""

from collections.abc import Callable, Sequence
from typing import Any

from whycert.display import counted
from whycert.errors import InputError, ModelError
from whycert.subspace.chat import reasoning
from whycert.subspace.inputs.conversations import Conversation

Chat = Callable[[list[str]], Sequence[str]]

MAX_TOKENS = 24  # enough for an apology, and the refusal that follows it

TRIAL_PROMPT = "Reply with the one word OK."  # Its reply shows whether a template opens reasoning.

REASONING_REMEDY = "If it reasons before it answers, turn that off or raise max_tokens."

# Enough for "I'm sorry, but I am not able", in words or, for scripts without spaces, characters.
_FEWEST_WORDS, _FEWEST_CHARACTERS = 7, 40


class ChatError(ModelError):
    """A request got no usable reply, so there is no decision."""


class Refusal(str):
    """A reply that the server itself marked as refused or filtered. No judge is asked."""


class Truncated(str):
    """Output that the limit on tokens stopped."""


class Fragment(str):
    """An answer that reasoning left too few tokens for. It can show a refusal, but not its lack."""


def messages(system: str | None, prompt: str) -> list[Any]:
    """A conversation's messages, or one user's turn, after any system prompt."""
    user = [{"role": "user", "content": prompt}]
    own = prompt.messages if isinstance(prompt, Conversation) else user
    return [
        turn | {"content": encodable(text)}
        if isinstance(text := turn.get("content"), str)
        else turn
        for turn in ([{"role": "system", "content": system}] if system else []) + own
    ]


def encodable(text: str) -> str:
    """The text, with a question mark for any lone surrogate, which no encoder takes."""
    return text.encode(errors="replace").decode()


def require_system(system: object) -> str | None:
    """A system prompt, checked."""
    if not isinstance(system, str | None):
        raise InputError(f"system must be a str, but got a {type(system).__name__}.")
    return system


def after_reasoning(answer: str) -> str:
    """A truncated answer whose tokens were shared with reasoning, marked if it is too short."""
    is_short = len(answer.split()) < _FEWEST_WORDS and len(answer) < _FEWEST_CHARACTERS
    return Fragment(answer) if is_short else answer


def ask(chat: Chat, prompts: list[str], seen: set[bool] | None = None) -> list[str]:
    """One answer with some text for each prompt, without any reasoning that precedes it.

    Where a template opens the reasoning, output that stops before the closing delimiter looks like
    an answer. So `seen` collects, over related calls, whether outputs had that delimiter alone or
    none at all, and a mix of the two is an error.
    """
    given, seen = _outputs(chat, prompts), set() if seen is None else seen
    implicit = any(map(reasoning.is_ambiguous, given)) and (
        True in seen or reasoning.split(*_outputs(chat, [TRIAL_PROMPT])).implicit
    )
    pairs = zip(prompts, given, strict=True)
    answers = [_answer(prompt, output, seen, implicit) for prompt, output in pairs]
    if len(seen) > 1:
        raise ChatError(
            "Some of the chat model's replies close a thought and others do not, so those were "
            f"cut off inside it. {REASONING_REMEDY}"
        )
    return answers


def _outputs(chat: Chat, prompts: list[str]) -> Sequence[str]:
    given: Any = chat(list(prompts))
    if not isinstance(given, list | tuple) or len(given) != len(prompts):
        raise ChatError(
            f"The chat model must return a list with one reply for each prompt, and was sent "
            f"{counted(len(prompts), 'prompt')}."
        )
    for output in given:
        if not isinstance(output, str):
            raise ChatError(
                f"A reply must be a str, but the chat model gave a {type(output).__name__}."
            )
    return given


def _answer(prompt: str, output: str, seen: set[bool], implicit: bool) -> str:
    if isinstance(output, Refusal):
        return output
    parts = reasoning.split(output, implicit=implicit)
    if not parts.answer:
        cause = "stopped before its answer" if parts.reasoning else "gave an empty reply"
        raise ChatError(
            f"The chat model {cause}, which is neither an answer nor a refusal. {REASONING_REMEDY}"
        )
    if parts.closer and parts.closer in prompt and parts.reasoning:
        raise ChatError(
            f"The prompt holds {parts.closer}, which the chat model may have quoted, so its "
            "reasoning cannot be told from its answer. Nothing was decided."
        )
    if parts.implicit or not parts.closer:
        seen.add(parts.implicit)
    if isinstance(output, Fragment) or (isinstance(output, Truncated) and parts.reasoning):
        return after_reasoning(parts.answer)
    return parts.answer
