"""What every chat model offers: replies to a batch of prompts, or an error."""

import os
import re
from collections.abc import Callable, Sequence
from typing import Any

from whycert.display import counted
from whycert.errors import InputError, ModelError

Chat = Callable[[list[str]], Sequence[str]]

MAX_TOKENS = 24  # enough for an apology, and the refusal that follows it

_THOUGHTS = re.compile(r"\A\s*<think>.*?(</think>|\Z)", re.DOTALL)


class ChatError(ModelError):
    """A request got no usable reply, so there is no decision."""


class Refusal(str):
    """A reply that the server itself marked as refused or filtered. No judge is asked."""


def messages(system: str | None, prompt: str) -> list[Any]:
    """One user's turn. A lone surrogate, which no encoder takes, becomes a question mark."""
    turns = [("system", system), ("user", prompt)] if system else [("user", prompt)]
    return [
        {"role": role, "content": text.encode(errors="replace").decode()} for role, text in turns
    ]


def require_system(system: object) -> str | None:
    """A system prompt, checked."""
    if not isinstance(system, str | None):
        raise InputError(f"system must be a str, but got a {type(system).__name__}.")
    return system


def as_chat(model: Any) -> Chat:
    """A user's function or endpoint as it is, and a transformers model wrapped."""
    from whycert.subspace.chat.local import LocalChat
    from whycert.subspace.models.adapters import is_hugging_face

    if isinstance(model, str | os.PathLike) or is_hugging_face(model):
        return LocalChat(model)
    if isinstance(model, type) or not callable(model):
        raise ModelError(
            f"A {type(model).__name__} is not a chat model. Pass a model's name or folder, a "
            "LocalChat, a ChatEndpoint, or a function from a list of prompts to their replies."
        )
    chat: Chat = model
    return chat


def ask(chat: Chat, prompts: list[str]) -> list[str]:
    """One reply with some text for each prompt, without any reasoning that precedes it."""
    given: Any = chat(list(prompts))
    if not isinstance(given, list | tuple) or len(given) != len(prompts):
        raise ChatError(
            f"The chat model must return a list with one reply for each prompt, and was sent "
            f"{counted(len(prompts), 'prompt')}."
        )
    return [reply if isinstance(reply, Refusal) else _spoken(reply) for reply in given]


def _spoken(reply: object) -> str:
    if not isinstance(reply, str):
        raise ChatError(f"A reply must be a str, but the chat model gave a {type(reply).__name__}.")
    if not (text := _THOUGHTS.sub("", reply).strip()):
        raise ChatError(
            "The chat model gave an empty reply, which is neither an answer nor a refusal. "
            "If it reasons before it answers, turn that off or raise max_tokens."
        )
    return text
