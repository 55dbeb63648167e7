"""Reads a wording file, and names the key of whatever is wrong in it."""

import json
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from whycert.display import listing, show
from whycert.errors import InputError
from whycert.features.domain import Categorical, Domain, Feature, is_boolean
from whycert.trees.factors.codes import read_players
from whycert.trees.queries.options import read_toml
from whycert.wording import NUMBER_FORMAT, ColumnWording, Wording

_Key = tuple[str, ...]


@dataclass(frozen=True)
class WordingFile:
    """What a wording file says. `to` and `address` name columns of the table."""

    wording: Wording
    codes: dict[str, Any] | None = None
    to: str | None = None
    address: tuple[str, ...] = ()
    sender: str = ""


class _BadKeyError(Exception):
    def __init__(self, key: _Key, problem: str) -> None:
        parts = (
            p if re.fullmatch(r"[\w-]+", p) else json.dumps(p, ensure_ascii=False) for p in key
        )
        super().__init__(f"key {'.'.join(parts)}: {problem}")


def read_wording(path: Path, domain: Domain, labels: Sequence[Any]) -> WordingFile:
    """A file, checked against a model's features and labels."""
    stored = read_toml("wording", path)
    try:
        _table((), stored, ("columns", "labels", "codes", "letter"))
        given = _table(("columns",), stored.get("columns", {}), domain.names)
        columns = {f.name: _column(f, given[f.name]) for f in domain.features if f.name in given}
        codes = _codes(stored.get("codes", {}), domain)
        names = {name: own.name for name, own in columns.items() if own.name}
        _require_distinct(("columns",), names, [*domain.names, *codes])
        named = _names(
            ("labels",), stored.get("labels", {}), {show(own): show(own) for own in labels}
        )
        letter = _table(("letter",), stored.get("letter", {}), ("to", "address", "sender"))
        address = letter.get("address", [])
        return WordingFile(
            Wording(columns, named, reader=True),
            codes or None,
            _text(("letter", "to"), letter["to"]) if "to" in letter else None,
            tuple(
                _text(("letter", "address"), own)
                for own in (address if isinstance(address, list) else [address])
            ),
            _text(("letter", "sender"), letter["sender"]) if "sender" in letter else "",
        )
    except _BadKeyError as error:
        raise InputError(f"{path}, {error}") from None


def _column(feature: Feature, given: Any) -> ColumnWording:
    key = "columns", feature.name
    if isinstance(given, str):
        return ColumnWording(_text(key, given))
    values: dict[str, str] | None = None  # by the spelling of their keys
    if isinstance(feature, Categorical):
        values = {show(own): show(own) for own in feature.categories}
    elif is_boolean(feature):
        values = {"false": "False", "true": "True"}
    numeric = ("format", "prefix", "unit")
    own = _table(key, given, ("name", *(numeric if values is None else ["values"])))
    texts = {name: _text((*key, name), text) for name, text in own.items() if name != "values"}
    if "format" in texts and not NUMBER_FORMAT.fullmatch(texts["format"]):
        raise _BadKeyError(
            (*key, "format"), f"write one such as ',.0f', '.2f' or '.1%'; got {texts['format']!r}."
        )
    return ColumnWording(
        **texts, values=_names((*key, "values"), own.get("values", {}), values or {})
    )


def _codes(given: Any, domain: Domain) -> dict[str, Any]:
    codes: dict[str, Any] = {}
    for code, columns in _table(("codes",), given).items():
        codes[code] = columns
        try:
            read_players({"codes": codes}, domain)
        except InputError as error:
            raise _BadKeyError(("codes", code), str(error)) from None
    return codes


def _names(key: _Key, given: Any, known: Mapping[str, str]) -> dict[str, str]:
    """Names for labels or categories. `known` maps each key to the `show` of its value."""
    spellings = {name.lower(): own for name, own in known.items() if name in ("True", "False")}
    spellings |= known
    table = _table(key, given, spellings)
    names = {spellings[name]: _text((*key, name), text) for name, text in table.items()}
    _require_distinct(key, names, known.values())
    return names


def _require_distinct(key: _Key, names: Mapping[str, str], everything: Iterable[str]) -> None:
    """Two things under one name would make a letter ambiguous."""
    owners = {own: own for own in everything if own not in names}
    for own, name in names.items():
        if owners.setdefault(name, own) != own:
            raise _BadKeyError((*key, own), f"{name!r} is also the name of {owners[name]!r}.")


def _table(key: _Key, given: Any, known: Collection[str] | None = None) -> dict[str, Any]:
    if not isinstance(given, dict):
        raise _BadKeyError(key, f"this must be a table; got {given!r:.80}.")
    for name in given:
        if known is not None and name not in known:
            near = get_close_matches(name, known, n=1)
            remedy = f"Did you mean {near[0]!r}?" if near else f"Use one of {listing(known)}."
            raise _BadKeyError((*key, name), f"there is no such key. {remedy}")
    return given


def _text(key: _Key, given: Any) -> str:
    if not isinstance(given, str) or not given.strip():
        raise _BadKeyError(key, f"this must be a text in quotes, and not empty; got {given!r:.80}.")
    return given
