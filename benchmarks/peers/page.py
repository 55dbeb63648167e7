"""The report as Markdown: the tables of docs/benchmarks/side-by-side.md, and their details."""

from peers import tables
from peers.cases import SHARED
from peers.records import Results
from peers.targets import targets
from peers.tools import OURS


def page(results: Results) -> str:
    """The terms of the comparison, whycert against each peer, the targets, and large models."""
    sections = {
        "Times as fast as each peer": tables.summary(results),
        "Targets": targets(results),
        "1,000 trees": tables.large_models(results),
    }
    return "\n\n".join([*_terms(results), *_titled(sections)]) + "\n"


def details(results: Results) -> str:
    """The figures for each case, and what each tool could not run."""
    sections = {work.capitalize(): tables.overview(results, work) for work in SHARED}
    sections |= {
        "Growth in trees": tables.growth_in_trees(results),
        "Growth in rows": tables.growth_in_rows(results),
        "Verification": tables.verification(results),
    }
    sections |= {f"{work.capitalize()}, by tool": tables.details(results, work) for work in OURS}
    return "\n\n".join(_titled(sections | {"Not run": tables.refusals(results)})) + "\n"


def _titled(sections: dict[str, str]) -> list[str]:
    return [f"## {title}\n\n{table}" for title, table in sections.items() if table]


def _terms(results: Results) -> list[str]:
    terms = [
        f"{results.machine}.",
        "Times are CPU time on one thread, without set-up. A row that takes "
        f"{results.limit:g} s on the clock is a time-out, and counts as {results.limit:g} s: a "
        'ratio marked "over" is then a lower bound. A ratio is the geometric mean over the rows '
        "that both tools ran, and then over the cases. Sizes and distances are over the answers "
        "that the real model did not refute.",
    ]
    timed = [row for run in results.runs for row in run.rows if not row.timed_out]
    if clock := sum(row.wall for row in timed):
        share = sum(row.seconds for row in timed) / clock
        terms.append(f"CPU time was {share:.0%} of the time on the clock.")
    if results.sittings > 1:
        terms.append(f"These figures come from {results.sittings} separate commands.")
    return terms
