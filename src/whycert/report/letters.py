"""A letter to one person, from a template that runs in Jinja's sandbox and sees only plain data."""

import html
import math
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from whycert.display import json_value, listing
from whycert.errors import InputError
from whycert.report.page import asset
from whycert.trees.results.advice import Advice
from whycert.trees.results.factors import Factors
from whycert.trees.results.plans import Plan, StepWording

_ENDINGS = ".html", ".txt"
_VARIABLES = (
    *("id", "row_number", "to", "address", "sender", "decision", "score", "row", "factors"),
    *("status", "needs_change", "outlook", "plans", "closing", "caveats"),
)
_DOCUMENT = """<!doctype html>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; \
style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Letter</title>
<style>@page {{ margin: 18mm; }} @media print {{ body {{ margin: 0; }} }}
{style}</style>
<article>
{body}
</article>
"""


class LetterTemplate:
    """The user's template, in HTML or plain text; or with no path, the built-in one."""

    def __init__(self, path: Path | None = None) -> None:
        from jinja2 import StrictUndefined, meta, nodes  # Most commands write no letters.
        from jinja2.sandbox import ImmutableSandboxedEnvironment

        self._name = path or "The letter's template"
        self.ending = path.suffix.lower() if path else ".html"
        if self.ending not in _ENDINGS:
            raise InputError(f"Cannot tell what {path} writes. End its name in .html or .txt.")
        try:
            source = path.read_text(encoding="utf-8-sig") if path else asset("letter.html")
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            raise InputError(f"{path}, line {line}: this is not UTF-8. Save it so.") from None
        environment = ImmutableSandboxedEnvironment(
            autoescape=self.ending == ".html",
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        with self._locating():
            tree = environment.parse(source)
            used = meta.find_undeclared_variables(tree)
            self._template = environment.from_string(source)
        for node in tree.find_all((nodes.Extends, nodes.Include, nodes.Import, nodes.FromImport)):
            raise InputError(f"{path}, line {node.lineno}: a template cannot read other files.")
        for name in tree.find_all(nodes.Name):
            if name.name in used and name.name not in _VARIABLES:
                raise InputError(
                    f"{path}, line {name.lineno}: there is no variable {name.name!r}. "
                    f"Use {listing(_VARIABLES, most=len(_VARIABLES))}."
                )
        self._shows_caveats = "caveats" in used
        self._style = asset("letter.css")

    def fragment(self, letter: Mapping[str, Any]) -> str:
        """A letter as a piece of HTML."""
        body = self._body(letter)
        return body if self.ending == ".html" else f"<pre>{html.escape(body)}</pre>"

    def document(self, letter: Mapping[str, Any]) -> str:
        """A letter as the content of a file. In HTML it loads nothing, and runs no script."""
        if self.ending == ".txt":
            return f"{self._body(letter)}\n"
        return _DOCUMENT.format(style=self._style, body=self._body(letter))

    def _body(self, letter: Mapping[str, Any]) -> str:
        with self._locating(f" (in the letter for row {letter['row_number']})"):
            body = self._template.render(letter).rstrip()
        for caveat in () if self._shows_caveats else letter["caveats"]:
            body += f"\n\n{caveat}" if self.ending == ".txt" else f"\n<p>{html.escape(caveat)}</p>"
        return body

    @contextmanager
    def _locating(self, context: str = "") -> Iterator[None]:
        """Report a template's mistake by its line. An expression in it can raise anything."""
        from jinja2 import TemplateSyntaxError

        try:
            yield
        except TemplateSyntaxError as error:
            raise InputError(f"{self._name}, line {error.lineno}: {error.message}") from None
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            lines = [frame.lineno for frame in frames if frame.filename == "<template>"]
            place = f", line {lines[-1]}" if lines else ""
            raise InputError(f"{self._name}{place}: {str(error).rstrip('.')}{context}.") from None


def letter_of(factors: Factors | None, advice: Advice | None, **heading: Any) -> dict[str, Any]:
    """A template's variables, from either or both results of a row. `heading` has the others."""
    either = advice or factors
    if either is None:
        raise ValueError("A letter needs factors or advice.")
    words, cells = either.wording, either._cells()
    return {
        **heading,
        "decision": words.label(either.prediction),
        "row": {name: json_value(value) for name, value in cells.items()},
        "factors": [
            {
                "name": words.name(name),
                "text": factors.described(name),
                "score": factors.scores[name],
            }
            for name in factors.principal
        ]
        if factors
        else [],
        # A letter says nothing of reversal, which is all that factors can leave unfinished.
        "caveats": advice._letter().warnings if advice else either._stated_caveats(),
        **_advice_part(advice),
    }


def _advice_part(advice: Advice | None) -> dict[str, Any]:
    if advice is None:
        return {"status": "", "needs_change": False, "outlook": "", "plans": [], "closing": []}
    letter = advice._letter()
    return {
        "status": advice.status,
        "needs_change": advice.needs_change,
        "outlook": advice._outlook(in_letter=True),
        "plans": [
            {"heading": heading} | _plan(advice, plan)
            for (heading, _), plan in zip(letter.sections, advice.plans, strict=True)
        ],
        "closing": letter.closing,
    }


def _plan(advice: Advice, plan: Plan) -> dict[str, Any]:
    steps, words = [], StepWording(advice)
    for step in plan.steps:
        old, new, far = words.rounded(step)
        is_open = isinstance(far, float) and math.isinf(far)
        steps.append(
            {
                "column": step.feature,
                "name": advice.wording.name(step.feature),
                "old": words.amount(step.feature, old),
                "new": words.amount(step.feature, new),
                "far": "" if is_open else words.amount(step.feature, far),
                "sentence": words.sentence(step),
            }
        )
    return {"decision": advice.wording.label(plan.prediction), "steps": steps}
