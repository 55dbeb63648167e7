"""The `verify` command."""

import codecs
import json
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from whycert.cli.delivery import deliver
from whycert.cli.inputs import open_explainer, read_references
from whycert.cli.options import ModelOptions, RunOptions, TableOptions
from whycert.cli.outputs import check_destination
from whycert.cli.pages import facts_of
from whycert.cli.runs import Record, Run, say
from whycert.cli.sources import require_file
from whycert.errors import InputError
from whycert.subspace.attribution import Attribution
from whycert.subspace.certificates.certify import BUDGET
from whycert.trees.audit.verify import KINDS
from whycert.trees.explainer import TreeExplainer
from whycert.verdicts import Verdict

_EXIT_CODES = {"refuted": 3, "not settled": 4}
_OUT_OF_ORDER = "The stored rows are not numbered 1, 2, ..., so some were dropped or moved."


@dataclass(frozen=True)
class _Lines:
    first: int
    lines: list[bytes]
    ids: None = None


@dataclass(frozen=True)
class _VerifyJob:
    explainer: TreeExplainer | None  # Attributions need none.
    options: dict[str, Any]  # of `verify`

    def __call__(self, part: _Lines) -> Iterator[Record]:
        for saved in map(_parsed, part.lines):
            own = [self._check(saved)]
            if "advice" in saved:
                own.append(self._check(saved["advice"]))
                if (
                    own[0].status != "refuted" != own[1].status
                    and saved["advice"]["original"] != saved["row"]
                ):
                    own.append(Verdict("refuted", "its advice is about another row."))
            failed = [v for status in _EXIT_CODES for v in own if v.status == status]
            shown = failed[:1] or own
            verdict = Verdict(
                shown[0].status,
                " Advice: ".join(each.detail for each in shown),
                tuple(dict.fromkeys(caveat for each in shown for caveat in each.caveats)),
                tuple(name for each in shown for name in each.proofs),
            )
            place: Record = {"id": str(saved["id"])} if "id" in saved else {}
            if type(saved.get("row_number")) is int:  # The stored one, and not the line's.
                place["row_number"] = saved["row_number"]
            yield verdict.to_dict() | place

    def _check(self, saved: Any) -> Verdict:
        kind = saved.get("kind") if isinstance(saved, dict) else None
        if kind == "attribution":
            return _check_attribution(saved, self.options["budget"])
        if kind not in list(KINDS):
            return Verdict("refuted", "it is not a stored result that can be verified.")
        if self.explainer is None:
            return Verdict("not settled", "it needs the model.")
        return self.explainer.verify(saved, **self.options)


def _check_attribution(saved: dict[str, Any], budget: int | None) -> Verdict:
    """Work out an attribution's label, scores and certificate again from its votes."""
    try:
        found = Attribution.from_dict(saved)
    except InputError as error:
        return Verdict("refuted", f"it does not open. {error}")
    for key, own in found.to_dict().items():
        stated = saved.get(key, own)
        is_close = key.endswith("scores") and isinstance(stated, list) and len(stated) == len(own)
        is_close = is_close and all(
            type(a) is float and math.isclose(a, b) for a, b in zip(stated, own, strict=True)
        )
        if stated != own and not is_close:
            return Verdict("refuted", f"its votes do not give its {key!r}.")
    if saved.get("certificate") is None:
        return Verdict("confirmed", "its label and scores follow from the stored votes.")
    return found.verify(saved["certificate"], budget=BUDGET if budget is None else budget)


def run_verify(
    model: ModelOptions | None,
    results: Path,
    reading: TableOptions,
    running: RunOptions,
    *,
    budget: int | None,
    timeout: float | None,
    proofs: Path | None,
    other: Path | None,
    also: list[Path],
    against: Path | None,
) -> int:
    """Check each line of a results file, and return the exit code."""
    files: dict[str, Path | None] = {"the results": results}
    files |= {"the model": model.path, "the data": model.data} if model else {}
    files |= {"the other model": other} if other else {}
    files |= {f"further model {at}": path for at, path in enumerate(also, start=1)}
    files |= {"the reference rows": against} if against else {}
    check_destination(running.out, files.values())
    require_file(results)
    count, first, in_order, last = 0, None, True, b""
    for part in _parts(results, 1):
        count, saved = count + 1, _parsed(last := part.lines[0])
        first = first or (saved if saved.get("kind") in [*KINDS, "attribution"] else None)
        in_order &= saved.get("row_number", count) == count
    if _is_truncated(last):
        raise InputError(
            f"{results} is truncated: it ends inside result {count:,}. Copy or write it again, or "
            "delete its last line to check the others."
        )
    if first is None:
        raise InputError(
            f"{results} holds no result that can be verified. Pass a .jsonl file that a command "
            "such as `whycert reasons` or `whycert advice` wrote."
        )
    if model is None and first["kind"] != "attribution":
        raise InputError(f"Checking {results} needs the model: whycert verify MODEL RESULTS.")
    warnings = [] if in_order else [_OUT_OF_ORDER]
    for warning in warnings:
        say(f"{results}: {warning}")
    options = {"budget": budget, "timeout": timeout, "proofs": proofs and proofs.absolute()}
    explainer, given = None, dict[str, Any]()
    if model is not None:
        explainer = open_explainer(model, reading, _categories(first))
        given["other"] = other and open_explainer(replace(model, path=other), reading)
        given["also"] = [open_explainer(replace(model, path=path), reading) for path in also]
        given["against"] = against and read_references(against, explainer, reading)
    job = _VerifyJob(explainer, options | given)
    settings = (options, reading, model and model.settings)
    facts = [*(model.facts if model else ()), *facts_of({"budget": budget, "timeout": timeout})]
    run = Run(job, partial(_parts, results), count, files, settings, facts, warnings=warnings)
    statuses = deliver(run, running)
    return next((code for status, code in _EXIT_CODES.items() if statuses[status]), 0)


def _parts(path: Path, size: int) -> Iterator[_Lines]:
    with path.open("rb") as file:
        lines, first = filter(bytes.strip, file), 1
        while own := list(islice(lines, size)):
            yield _Lines(first, own)
            first += len(own)


def _parsed(line: bytes) -> dict[str, Any]:
    try:
        saved = json.loads(line)
    except (ValueError, RecursionError):
        return {}
    return saved if isinstance(saved, dict) else {}


def _is_truncated(line: bytes) -> bool:
    """Whether a file's last line starts a record and does not finish it."""
    is_closed = line.endswith(b"\n") and line.rstrip().endswith(b"}")
    return line.lstrip(codecs.BOM_UTF8).startswith(b"{") and not is_closed and not _parsed(line)


def _categories(saved: dict[str, Any]) -> dict[int, Any]:
    """The categories of a result's features, for a model that does not list all of its own."""
    reasons = saved.get("reasons")
    parts = [saved, saved.get("nearest"), *(reasons if isinstance(reasons, list) else ())]
    domain = next(
        (own["domain"] for own in parts if isinstance(own, dict) and "domain" in own), None
    )
    features = enumerate(domain if isinstance(domain, list) else ())
    return {
        at: own["categories"]
        for at, own in features
        if isinstance(own, dict) and own.get("categories")
    }
