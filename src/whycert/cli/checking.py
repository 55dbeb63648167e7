"""The `check` command: a policy's claims, or a survey of the features."""

import json
import math
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from whycert.cli.inputs import open_explainer
from whycert.cli.options import ModelOptions, TableOptions
from whycert.cli.outputs import check_destination, write_lines, write_table, write_text
from whycert.cli.pages import facts_of, sources_of
from whycert.cli.policy import PolicyClaim, load_policy, read_entries
from whycert.cli.runs import say
from whycert.display import counted, show
from whycert.features.domain import Numeric, is_ignored
from whycert.report.validation import Finding, SurveyLine, render_validation
from whycert.trees.api.checks import answer
from whycert.trees.explainer import TreeExplainer
from whycert.trees.queries.options import read_budget
from whycert.trees.results.checks import Check

_EXIT_CODES = {"fails": 3, "unknown": 4}
_SURVEY_WORK = 50_000_000  # for each of up to three checks a feature; a tenth of a claim's


def run_checks(
    model: ModelOptions,
    policy: Path | None,
    reading: TableOptions,
    out: Path | None,
    budget: int | None,
) -> int:
    """Print each result as it comes, write them all if asked, and return the exit code."""
    files = {"the model": model.path, "the policy": policy, "the data": model.data}
    check_destination(out, files.values())
    read_budget(budget, None)
    survey: list[SurveyLine] = []
    if policy is None:
        for line in _survey(open_explainer(model, reading), budget):
            survey.append(line)
            print(line, flush=True)
        findings = [finding for line in survey for finding in line.findings]
    else:
        opener = partial(open_explainer, reading=reading)
        entries = read_entries(policy, load_policy(policy), model, opener)
        others = dict.fromkeys(entry.other for entry in entries if entry.other)
        files |= {f"the other model, {at}": path for at, path in enumerate(others, start=1)}
        check_destination(out, others)
        findings = [_settle(entry, budget) for entry in entries]

    # A range claims nothing, and nor does a survey.
    claims = [] if survey else [f.result for f in findings if isinstance(f.result, Check)]
    statuses = Counter(claim.status for claim in claims)
    if claims:
        counts = ", ".join(f"{count:,} {status}" for status, count in statuses.most_common())
        print(f"{counted(len(claims), 'claim')}: {counts}.")
    if survey:
        print(survey[0].influence.scope, *SurveyLine.notes(survey), sep="\n")
    if out is not None:
        if out.suffix.lower() == ".html":
            sources = sources_of(files, [*model.facts, *facts_of({"budget": budget})])
            write_text(out, render_validation(findings, survey, sources))
        elif out.suffix.lower() == ".jsonl":
            records = ({"id": own.name} | own.result.to_dict() for own in findings)
            write_lines(out, map(partial(json.dumps, allow_nan=False), records))
        else:
            blank = math.nan if out.suffix.lower() == ".parquet" else None  # so a column has a type
            write_table(out, (_line(finding, blank) for finding in findings))
        say(f"Wrote {out}.")
    return next((code for status, code in _EXIT_CODES.items() if status in statuses), 0)


def _settle(entry: PolicyClaim, budget: int | None) -> Finding:
    result = answer(entry.asked, budget if entry.budget is None else entry.budget, None)
    print(f"{show(entry.name)}\n{result}\n", flush=True)
    return Finding(entry.name, result)


def _survey(explainer: TreeExplainer, budget: int | None) -> Iterator[SurveyLine]:
    """Each feature's influence; and with one raw score, each number's monotonicity."""
    work = _SURVEY_WORK if budget is None else budget
    imported = explainer._models.reference.imported
    at_most = None if imported.has_labels else 0  # A regressor without bands makes no decision.
    for feature in explainer.domain.features:
        if is_ignored(feature):
            continue
        checks = [explainer.check_influence([feature.name], at_most=at_most, budget=work)]
        if isinstance(feature, Numeric) and imported.forest.has_one_score and checks[0].bound:
            for increasing in (True, False):
                checks += [
                    explainer.check_monotone(feature.name, increasing=increasing, budget=work)
                ]
        yield SurveyLine(feature.name, checks[0], tuple(checks[1:]))


def _line(finding: Finding, blank: float | None) -> dict[str, Any]:
    result = finding.result
    line = {"name": finding.name, "claim": str(result.claim), "status": result.status}
    numbers = ("worst", "bound", "data_worst", "least", "greatest", "lower_bound", "upper_bound")
    values = {key: getattr(result, key, None) for key in numbers}
    counts = {} if result.count is None else vars(result.count)
    example = getattr(result, "example", None)
    return {
        **line,
        **{key: blank if value is None else value for key, value in values.items()},
        **counts,
        "example": json.dumps(example.to_dict()["rows"], ensure_ascii=False) if example else "",
        "caveats": " ".join(map(str, result.caveats)),
    }
