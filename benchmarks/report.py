"""Time a report of many rows in Chromium: opening it, filtering it, and opening a row."""

import shutil
import statistics
import tempfile
import time
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path

from common import parser, read_set, report
from playwright.sync_api import sync_playwright
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import whycert
from whycert.cli.outputs import write_page
from whycert.cli.pages import section_of

ACTIONS = {
    "Find an ID": "box.value = 'A-17'; box.dispatchEvent(new Event('input'))",
    "Find nothing": "box.value = 'no such thing'; box.dispatchEvent(new Event('input'))",
    "Choose a decision": "pick('[data-facet=label] .chip').click()",
    "Choose a factor": "pick('[data-facet=factors] .chip').click()",
    "Sort by score": "pick('th.score button').click()",
    "Sort by factors": "pick('th.factors button').click()",
    "Open a row": "pick('.line .id').click()",
}
# An action starts from the whole table, and ends once the page has been laid out again.
TIMED = """() => {
    location.hash = '';
    document.body.offsetHeight;
    const pick = (selector) => document.querySelector(selector), box = pick('input');
    const start = performance.now();
    %s;
    document.body.offsetHeight;
    return (performance.now() - start) / 1000;
}"""


def explained(data: Path, count: int) -> list[dict]:
    """The records of some german applicants, as `whycert reasons` makes them for a page."""
    X = read_set(data / "tabular", "german")
    y, texts = X.pop("label"), list(X.select_dtypes(exclude="number"))
    encoder = make_column_transformer((OneHotEncoder(), texts), remainder="passthrough")
    model = make_pipeline(encoder, RandomForestClassifier(30, max_depth=6, random_state=0))
    explainer, rows = whycert.TreeExplainer(model.fit(X, y), data=X), X[:count]
    results = zip(
        explainer.reasons(rows, widen=True),
        explainer.advice_table(rows, 0, mutable=["duration_months", "credit_amount", "savings"]),
        explainer.factors_table(rows),
        explainer.short_rules(rows),
        strict=True,
    )
    return [
        reason.to_dict()
        | {"advice": advice.to_dict()}
        | {"extras": {"score": own.score, "factors": own.to_dict(), "short_rule": rule.to_dict()}}
        for reason, advice, own, rule in results
    ]


def main() -> None:
    """Write the page, and time it."""
    arguments = parser(__doc__)
    arguments.add_argument("--rows", type=int, default=10_000)
    arguments.add_argument("--distinct", type=int, default=100, help="the rest repeat these")
    arguments.add_argument("--repeats", type=int, default=5)
    options = arguments.parse_args()
    section = section_of(
        [
            {"row_number": 1, "id": "A"} | own for own in explained(options.data, options.distinct)
        ].copy
    )
    repeated = enumerate(islice(cycle(section.entries), options.rows), start=1)
    entries = (replace(own, number=at, name=f"A-{at}") for at, own in repeated)
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as driver:
        write_page(path := Path(folder, "report.html"), [replace(section, entries=entries)], [])
        print(f"{options.rows:,} rows, {path.stat().st_size / 1e6:.0f} MB")
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-gpu"]
        page = driver.chromium.launch(
            executable_path=shutil.which("chromium"), args=quiet
        ).new_page()
        session = page.context.new_cdp_session(page)
        times: dict[str, list[tuple[float, float]]] = {name: [] for name in ("Open", *ACTIONS)}

        def cpu() -> float:
            metrics = session.send("Performance.getMetrics")["metrics"]
            return next(own["value"] for own in metrics if own["name"] == "ProcessTime")

        page.goto(path.as_uri())  # From here on, one process shows the page.
        session.send("Performance.enable")
        for _ in range(options.repeats):
            before, start = cpu(), time.perf_counter()
            page.goto(path.as_uri())
            page.locator(".line").first.wait_for()
            times["Open"].append((time.perf_counter() - start, cpu() - before))
        for name, action in ACTIONS.items():
            for _ in range(options.repeats):
                before = cpu()
                times[name].append((page.evaluate(TIMED % action), cpu() - before))
    medians = (
        [name, *(f"{statistics.median(own):.3f}" for own in zip(*pairs, strict=True))]
        for name, pairs in times.items()
    )
    report(["Step", "Seconds", "CPU seconds of the page's process"], medians)


if __name__ == "__main__":
    main()
