"""Reason codes: columns joined into one player, under the user's wording."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from whycert.display import listing
from whycert.errors import InputError
from whycert.features.domain import Domain
from whycert.trees.model.arrays import Ints
from whycert.trees.queries.options import as_list, feature_names, read_toml

Codes = Mapping[str, Any] | str | os.PathLike[str] | None


@dataclass(frozen=True, eq=False)
class Players:
    """The codes, and the features that are in none. A code stands where its first feature does."""

    names: tuple[str, ...]
    of_features: Ints
    codes: tuple[tuple[str, tuple[str, ...]], ...]


def read_players(codes: Codes, domain: Domain) -> Players:
    """Check the option `codes`: a dict, or a TOML file with or without a [codes] table."""
    if isinstance(codes, str | os.PathLike):
        codes = read_toml("codes", codes)
    if isinstance(codes, Mapping) and isinstance(codes.get("codes"), Mapping):
        codes = codes["codes"]
    if codes is not None and not isinstance(codes, Mapping):
        raise InputError(
            f"codes must map each wording to its columns, or name a TOML file; got {codes!r:.80}."
        )
    owners: dict[str, str] = {}
    joined = []
    for code, given in (codes or {}).items():
        if not isinstance(code, str) or not code.strip():
            raise InputError(f"Each key of codes must be a wording, as text; got {code!r:.80}.")
        option = f"The code {code!r}"
        names = [str(name) for name in as_list(option, given)]
        if not feature_names(option, names, domain):
            raise InputError(f"{option} names no column. List its columns, or leave it out.")
        for name in names:
            if name in owners:
                where = listing(dict.fromkeys([owners[name], code]))
                raise InputError(f"codes names {name!r} twice, under {where}. Keep it once.")
            owners[name] = code
        joined.append((code, tuple(names)))
    if clashes := [code for code, _ in joined if code in domain.names and code not in owners]:
        raise InputError(
            f"The code {clashes[0]!r} has the name of a column that is in no code. Reword it."
        )
    each = [owners.get(name, name) for name in domain.names]
    places = {name: at for at, name in enumerate(dict.fromkeys(each))}
    return Players(tuple(places), np.array([places[n] for n in each], np.int32), tuple(joined))
