"""The delimiters that reasoning models put around their chain of thought."""

from typing import NamedTuple

DELIMITERS = (
    ("<think>", "</think>"),
    ("<thinking>", "</thinking>"),
    ("<thought>", "</thought>"),
    ("<reasoning>", "</reasoning>"),
    ("<seed:think>", "</seed:think>"),
    ("[THINK]", "[/THINK]"),
    ("\u25c1think\u25b7", "\u25c1/think\u25b7"),
    ("<|begin_of_thought|>", "<|end_of_thought|>"),
    ("<|START_THINKING|>", "<|END_THINKING|>"),
    ("<|channel>thought", "<channel|>"),
    ("<|channel|>analysis<|message|>", "<|channel|>final<|message|>"),
)


class Parts(NamedTuple):
    """A model's output, split where its reasoning ends."""

    reasoning: str
    answer: str
    closer: str = ""  # the delimiter between them, if there is one
    implicit: bool = False  # whether the chat template opened the reasoning, and not the model


def split(output: str, *, implicit: bool = False) -> Parts:
    """The reasoning and the answer. Reasoning that is never closed leaves no answer.

    Pass `implicit` where the chat template is known to open the reasoning.
    """
    text = output.strip()
    for opener, closer in DELIMITERS:
        opened = text.startswith(opener)
        # Otherwise, a pair in the middle of a text is something that the answer talks about.
        if closer in text and (opened or implicit or opener not in text.partition(closer)[0]):
            before, _, after = text.rpartition(closer)
            reasoning = before.removeprefix(opener).strip()
            return Parts(reasoning, split(after).answer, closer, bool(reasoning) and not opened)
        if opened:
            return Parts(text.removeprefix(opener), "")
    return Parts("", text)


def is_ambiguous(output: str) -> bool:
    """Whether it is either an answer that mentions both delimiters, or a thought that names one."""
    return split(output) != split(output, implicit=True)


def left_open(template: str) -> str:
    """The delimiter that the end of a chat template opens and does not close, or ""."""
    return next(
        (opener for opener, closer in DELIMITERS if opener in template.rpartition(closer)[2]), ""
    )


def is_delimiter(token: str) -> bool:
    """Whether a special token is a delimiter, or a part of one."""
    return any(token in delimiter for pair in DELIMITERS for delimiter in pair)
