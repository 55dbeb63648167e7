"""A policy file: named claims, all checked for mistakes before any is run."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from whycert.cli.decisions import label_spelled
from whycert.cli.options import ModelOptions, Stop
from whycert.display import listing
from whycert.errors import InputError, WhycertError
from whycert.trees.api.claims import Asked, read_claim
from whycert.trees.explainer import TreeExplainer
from whycert.trees.queries.options import read_budget, read_toml

# By kind: the key that a claim must have, and those that it may have beside the common ones.
_KEYS: dict[Any, tuple[str | None, tuple[str, ...]]] = {
    "influence": ("features", ("at_most",)),
    "monotone": ("feature", ("increasing", "order")),
    "rule": ("label", ()),
    "agreement": ("other", ("at_most",)),
    "range": (None, ()),
}
_COMMON = ("name", "kind", "where", "label", "budget")
_OTHER_KEYS = {
    "path": str,
    "threshold": int | float | list,
    "labels": str,
    "missing": int | float,
    "categories": list,
    "rounds": str,
}


@dataclass(frozen=True, eq=False)
class PolicyClaim:
    """One claim of a policy, with its own budget and its other model's file, if it has them."""

    name: str
    asked: Asked
    budget: int | None = None
    other: Path | None = None


def load_policy(path: Path) -> dict[str, dict[str, Any]]:
    """Each claim's keys by its name, checked as far as they can be without the model."""
    saved = read_toml("policy", path)
    claims = saved.get("claim")
    if saved.keys() != {"claim"} or not isinstance(claims, list) or not claims:
        found = f", and it has {listing(saved)}" if saved.keys() - {"claim"} else ""
        raise InputError(f"{path} must hold only tables that each start with [[claim]]{found}.")
    named: dict[str, dict[str, Any]] = {}
    for number, claim in enumerate(claims, start=1):
        name = claim.get("name") if isinstance(claim, dict) else None
        if not isinstance(name, str) or not name.strip() or name in named:
            raise InputError(f"{path}: claim {number} needs a name that no other claim has.")
        if (kind := claim.get("kind")) not in list(_KEYS):
            raise InputError(f"{path}: the kind of {name!r} must be one of {listing(_KEYS)}.")
        needed, optional = _KEYS[kind]
        allowed = list(dict.fromkeys([*_COMMON, *filter(None, [needed]), *optional]))
        if unknown := [key for key in claim if key not in allowed]:
            raise InputError(
                f"{path}: {name!r} has the unknown keys {listing(unknown)}. "
                f"A claim of its kind takes {listing(allowed, most=len(allowed))}."
            )
        if needed and needed not in claim:
            raise InputError(f"{path}: {name!r} needs the key {needed!r}.")
        named[name] = claim
    return named


def read_entries(
    path: Path,
    claims: Mapping[str, Mapping[str, Any]],
    model: ModelOptions,
    opener: Callable[[ModelOptions], TreeExplainer],
) -> list[PolicyClaim]:
    """Open the models, and check each claim against them."""
    explainer, others, entries = opener(model), dict[str, TreeExplainer](), []
    for name, claim in claims.items():
        options = {key: own for key, own in claim.items() if key not in _COMMON}
        if "feature" in options:
            options["features"] = [options.pop("feature")]
        try:
            other = None
            if "other" in options:
                other = _other_options(options["other"], path.parent, model)
                if repr(other) not in others:
                    others[repr(other)] = opener(other)
                options["other"] = others[repr(other)]
            label = _label(claim.get("label"), explainer)
            read_budget(claim.get("budget"), None)
            where = claim.get("where")
            asked = read_claim(explainer._models, claim["kind"], where, label, **options)
        except WhycertError as error:
            raise type(error)(f"{path}: in {name!r}: {error}") from None
        entries.append(PolicyClaim(name, asked, claim.get("budget"), other.path if other else None))
    return entries


def _label(given: Any, explainer: TreeExplainer) -> Any:
    if given is None:
        return None
    if explainer._models.reference.imported.labels_are_positions:
        raise InputError(
            "The model's file does not record its labels, so label could mean the wrong one. Name "
            "them with --labels, in the order of the model's classes_: for example --labels 0,1."
        )
    return label_spelled(str(given), explainer.labels)


def _other_options(given: Any, folder: Path, model: ModelOptions) -> ModelOptions:
    """A file alone is read with the first model's options, and a table gives it its own."""
    if isinstance(given, str):
        return replace(model, path=folder / given)
    is_table = isinstance(given, dict) and "path" in given
    if (
        not is_table
        or not all(isinstance(own, _OTHER_KEYS.get(key, ())) for key, own in given.items())
        or given.get("rounds", Stop.all) not in list(Stop)
        or not all(isinstance(own, str) for own in given.get("categories", ()))
    ):
        raise InputError(
            f"other must be a model's file, or a table of {listing(_OTHER_KEYS)} with values as "
            f"the command's options take them; got {given!r:.200}."
        )
    own = given | {"path": folder / given["path"]}
    if "threshold" in own:
        own["threshold"] = str(own["threshold"]).strip("[]")
    return ModelOptions(
        trust_pickle=model.trust_pickle, data=model.data, categorical=model.categorical, **own
    )
