"""A chat prompt as features. Its copies keep their line breaks and indentation."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

from whycert.errors import InputError
from whycert.subspace.designs import Masks
from whycert.subspace.inputs.words import Span, SplitText, Words
from whycert.subspace.origin import Kind

# Thai, Lao, Burmese, Khmer, Japanese and Chinese, which put no spaces between words.
_UNSPACED = r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3001-\u30ff\u3400-\u9fff\uff00-\uffef"
# A long run is cut up too, or a prompt without spaces would never lose anything.
WORD = rf"[{_UNSPACED}]|[^\s{_UNSPACED}]{{1,24}}"


@dataclass(frozen=True)
class Prompts:
    """The features of a prompt are what the splitter of these `Words` finds."""

    words: Words

    kind: ClassVar[Kind] = "word"
    noun: ClassVar[str] = "prompt"

    def split(self, given: Any, name: str = "The prompt") -> "SplitPrompt":
        """Check a prompt and find its words."""
        if not isinstance(given, str):
            raise InputError(
                f"{name} must be a str, but got a {type(given).__name__}. "
                "Pass the text of one user message."
            )
        return SplitPrompt(given, self.words.split(given, name).origin.spans or (), self.words)

    def several(self, given: Any) -> Iterable[Any] | None:
        """The prompts in a list of them, or None if this is not one."""
        return self.words.several(given)


class SplitPrompt(SplitText):
    """A prompt's words. A kept word keeps the space or line break that came before it."""

    def __init__(self, text: str, spans: tuple[Span, ...], words: Words) -> None:
        super().__init__(text, spans, words)
        ends = [0, *(end for _, end in spans)]
        self._gaps = [
            "".join(filter(str.isspace, text[end:start]))
            for end, (start, _) in zip(ends, spans, strict=False)
        ]

    def _text(self, mask: Masks) -> str:
        if mask.all():
            return str(self.origin.text)
        parts: list[str] = []
        skipped = ""  # A gap before dropped words, so that their neighbours do not run together.
        for word, gap, keep in zip(self.names, self._gaps, mask.tolist(), strict=True):
            skipped = max(gap, skipped, key=lambda each: (each.count("\n"), bool(each)))
            if keep:
                parts += [skipped if parts else "", word]
                skipped = ""
        return "".join(parts)
