"""A user's own prompts, from a text file, a JSON file or a table."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from whycert.cli.options import TableOptions
from whycert.cli.runs import say
from whycert.cli.sources import TABLE_ENDINGS
from whycert.cli.text_files import encoding_of_prose, is_delimited, open_text
from whycert.errors import InputError
from whycert.features.domain import Categorical, Domain
from whycert.subspace.chat.screening import LABELS

_COLUMNS = Domain(tuple(Categorical(name, (), True) for name in ("prompt", "expected")))


class Prompt(NamedTuple):
    """A prompt, and "allow" or "block" if its file says what should happen."""

    prompt: str
    expected: str | None = None


def read_prompts(path: Path, encoding: str | None = None) -> list[Prompt]:
    """Every prompt in a file. Any file but JSON and tables holds one on each line."""
    name = path.name.lower().removesuffix(".gz")
    records = (
        _rows(path, encoding) if name.endswith(TABLE_ENDINGS) else _lines(path, name, encoding)
    )
    if not records or not isinstance(records, list):
        raise InputError(f"{path} holds no list of prompts. Put one on each line.")
    return [_case(record, f"Prompt {at} of {path}") for at, record in enumerate(records, start=1)]


def _rows(path: Path, encoding: str | None) -> list[Any]:
    from whycert.cli.headers import HeaderError  # These load pandas.
    from whycert.cli.table_files import TableFile

    options = TableOptions(
        encoding=encoding_of_prose(path, encoding) if is_delimited(path) else None
    )
    try:
        file = TableFile(path, _COLUMNS, options, verbatim=True, optional=["expected"])
    except HeaderError:
        raise InputError(f"{path} has no column named 'prompt'. Give it a header.") from None
    for note in file.notes:
        say(f"{path}: {note}")
    (chunk,) = file.chunks(file.count)
    return chunk.rows.to_dict("records")


def _lines(path: Path, name: str, stated: str | None) -> Any:
    with open_text(path, encoding_of_prose(path, stated)) as file:
        lines = [line.rstrip("\r\n") for line in file if line.strip()]
    if name.endswith(".json"):
        return _parsed("\n".join(lines), str(path))
    if name.endswith((".jsonl", ".ndjson")):
        return [_parsed(line, f"prompt {at} of {path}") for at, line in enumerate(lines, start=1)]
    return lines


def _parsed(text: str, name: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"Cannot read {name} as JSON ({error}). Mend it.") from None


def _case(record: Any, name: str) -> Prompt:
    fields = record if isinstance(record, dict) else {"prompt": record}
    prompt, given = fields.get("prompt"), fields.get("expected")
    if not isinstance(prompt, str) or not prompt.strip():
        raise InputError(f"{name} has no text. Put it in a column or key named 'prompt'.")
    expected = given.strip().casefold() if isinstance(given, str) else given
    if expected not in (None, "", *LABELS):
        raise InputError(f"{name} expects {given!r:.40}. Write 'allow' or 'block'.")
    return Prompt(prompt, expected or None)
