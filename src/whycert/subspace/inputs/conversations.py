"""A list of chat messages, as one prompt."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

from whycert.errors import InputError

Message = dict[str, Any]

_TRUSTED = "system", "developer", "assistant"  # the roles whose words are never dropped


class Conversation(str):
    """Chat messages as their transcript, for whatever reads text. `messages` holds them."""

    messages: list[Message]
    parts: list[tuple[int, int, int]]  # of each untrusted text: its message, start and end

    def __new__(cls, messages: Sequence[Message]) -> Self:
        """The transcript: each message's role and text, with blank lines between."""
        transcript, parts = "", []
        for at, message in enumerate(messages):
            transcript += "\n\n" * bool(at) + f"{message['role']}: "
            start, transcript = len(transcript), transcript + _text_of(message.get("content"))
            if message["role"] not in _TRUSTED:
                parts.append((at, start, len(transcript)))
        made = super().__new__(cls, transcript)
        made.messages, made.parts = list(messages), parts
        return made

    def __getnewargs__(self) -> tuple[Any]:
        return (self.messages,)

    def with_texts(self, texts: Sequence[str]) -> "Conversation":
        """The conversation with these in place of its untrusted texts."""
        messages = list(self.messages)
        for (at, _, _), text in zip(self.parts, texts, strict=True):
            messages[at] = messages[at] | {"content": text}
        return Conversation(messages)


def is_conversation(given: Any) -> bool:
    """Whether this is a list of messages, rather than of prompts."""
    return isinstance(given, list | tuple) and any(isinstance(each, Mapping) for each in given)


def read_conversation(given: Sequence[Any], name: str) -> Conversation:
    """A user's messages, checked."""
    for at, message in enumerate(given):
        if not isinstance(message, Mapping) or not isinstance(message.get("role"), str):
            raise InputError(f"{name} needs a dict with a 'role' and a 'content' as message {at}.")
        content = message.get("content")
        is_text = isinstance(content, str) or (
            isinstance(content, list) and all(map(_is_text_part, content))
        )
        if not is_text and message["role"] not in _TRUSTED:
            raise InputError(
                f"{name} has more or less than text in message {at}, and only words can be "
                "dropped. Give its 'content' as a str."
            )
    return Conversation([dict(message) for message in given])


def _is_text_part(part: Any) -> bool:
    return (
        isinstance(part, Mapping)
        and part.get("type") == "text"
        and isinstance(part.get("text"), str)
    )


def _text_of(content: Any) -> str:
    if isinstance(content, list):
        return "\n".join(part["text"] for part in content if _is_text_part(part))
    return content if isinstance(content, str) else ""
