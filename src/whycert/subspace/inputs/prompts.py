"""A chat prompt or conversation as features."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import compress
from typing import Any, ClassVar

from whycert.errors import InputError
from whycert.subspace.designs import Masks
from whycert.subspace.inputs.conversations import Conversation, is_conversation, read_conversation
from whycert.subspace.inputs.hashed_words import GroupedText, HashedWords
from whycert.subspace.inputs.words import Span, SplitText, Words
from whycert.subspace.origin import Kind

# Thai, Lao, Burmese, Khmer, Japanese and Chinese, which put no spaces between words.
_UNSPACED = (
    r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3001-\u30ff\u3400-\u9fff"
    r"\uff00-\uff0f\uff1a-\uff20\uff3b-\uff40\uff5b-\uffef"  # but full-width letters and digits
)
# A long run is cut up too, or a prompt without spaces would never lose anything.
WORD = rf"[{_UNSPACED}]|[^\s{_UNSPACED}]{{1,24}}"

_NO_WORD = "..."  # stands in for a message that lost every word, since servers refuse an empty one


@dataclass(frozen=True)
class Prompts:
    """The features of a prompt are what the splitter of these `Words` finds."""

    words: Words

    kind: ClassVar[Kind] = "word"
    noun: ClassVar[str] = "prompt"

    @property
    def shrinks(self) -> bool:
        """As for the words."""
        return self.words.shrinks

    def split(self, given: Any, name: str = "The prompt") -> SplitText:
        """Check a prompt or a list of messages, and find its words."""
        if is_conversation(given):
            given = read_conversation(given, name)
        elif not isinstance(given, str):
            raise InputError(
                f"{name} must be a str or a list of messages, but got {given!r:.80}. "
                "Each message is a dict with a 'role' and a 'content'."
            )
        parts = given.parts if isinstance(given, Conversation) else [(0, 0, len(given))]
        spans = [
            [(start + first, start + last) for first, last in self.words.spans(given[start:end])]
            for _, start, end in parts
        ]
        if not any(spans):
            raise InputError(f"{name} has no word of a user's to vote on. Give it one.")
        split = SplitPrompt(given, spans, self.words)
        return GroupedText(split, self.words) if isinstance(self.words, HashedWords) else split

    def several(self, given: Any) -> Iterable[Any] | None:
        """The prompts in a list of them, or None if this is one prompt or conversation."""
        is_list = isinstance(given, list | tuple) and given and not is_conversation(given)
        return given if is_list else None


class SplitPrompt(SplitText):
    """The words of a prompt, or of each untrusted message of a conversation."""

    def __init__(self, prompt: str, spans: list[list[Span]], words: Words) -> None:
        every = tuple(span for own in spans for span in own)
        super().__init__(str(prompt), every, words)
        self._prompt, self._counts = prompt, list(map(len, spans))
        ends = [0, *(end for _, end in every)]
        self._gaps = [
            "".join(filter(str.isspace, prompt[end:start]))
            for end, (start, _) in zip(ends, every, strict=False)
        ]

    def whole(self) -> list[Any]:
        """The prompt as it was given."""
        return [self._prompt]

    def text(self, mask: Masks) -> str:
        """The prompt that one mask leaves."""
        if mask.all() and not isinstance(self._words, HashedWords):
            return self._prompt
        texts, start, kept = [], 0, mask.tolist()
        for count in self._counts:
            texts.append(self._joined(slice(start, start := start + count), kept))
        if isinstance(self._prompt, Conversation):
            return self._prompt.with_texts([text or _NO_WORD for text in texts])
        return texts[0]

    def _joined(self, words: slice, kept: list[bool]) -> str:
        """The kept words, each with the space or line break that came before it."""
        if isinstance(self._words, HashedWords):  # The layout would show where a word was dropped.
            return self._words.separator.join(compress(self.names[words], kept[words]))
        parts: list[str] = []
        skipped = ""  # A gap before dropped words, so that their neighbours do not run together.
        for word, gap, keep in zip(self.names[words], self._gaps[words], kept[words], strict=True):
            skipped = max(gap, skipped, key=lambda each: (each.count("\n"), bool(each)))
            if keep:
                parts += [skipped if parts else "", word]
                skipped = ""
        return "".join(parts)
