"""A user's own prompts, from a text, JSON Lines or CSV file."""

import csv
import io
import json
from pathlib import Path
from typing import Any, NamedTuple

from whycert.errors import InputError
from whycert.subspace.chat.screening import LABELS


class Case(NamedTuple):
    """A prompt, and "allow" or "block" if its file says what should happen."""

    prompt: str
    expected: str | None = None


def read_prompts(path: Path) -> list[Case]:
    """Every prompt in a file. Any file but .jsonl and .csv holds one on each line."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        lines = [line for line in text.split("\n") if line.strip()]
        records: list[Any]
        match path.suffix.lower():
            case ".jsonl" | ".ndjson":
                records = [json.loads(line) for line in lines]
            case ".csv":
                records = list(csv.DictReader(io.StringIO(text), strict=True))
            case ".json":
                records = json.loads(text)
            case _:
                records = list(lines)
    except (ValueError, csv.Error) as error:
        raise InputError(f"Cannot read {path} ({error}). Mend it, and save it as UTF-8.") from None
    if not records or not isinstance(records, list):
        raise InputError(f"{path} holds no list of prompts. Put one on each line.")
    return [_case(record, f"Prompt {at} of {path}") for at, record in enumerate(records, start=1)]


def _case(record: Any, name: str) -> Case:
    fields = record if isinstance(record, dict) else {"prompt": record}
    prompt, expected = fields.get("prompt"), fields.get("expected") or None
    if None in fields:
        raise InputError(f"{name} has more cells than the header. Quote prompts that hold commas.")
    if not isinstance(prompt, str) or not prompt.strip():
        raise InputError(f"{name} has no text. Put it in a column or key named 'prompt'.")
    if fields.get("expected") not in (None, "", *LABELS):
        raise InputError(f"{name} expects {fields['expected']!r:.40}. Write 'allow' or 'block'.")
    return Case(prompt, expected)
