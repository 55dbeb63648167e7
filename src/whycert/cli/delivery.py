"""Takes a run's records to the terminal, or to the file that the user named."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from whycert.cli.options import RunOptions
from whycert.cli.outputs import write_lines, write_page, write_table
from whycert.cli.runs import Record, Run, completed, digest, progress, say, stream
from whycert.cli.views import caveats_of, entry_of, status_of, view_of
from whycert.display import counted, show
from whycert.report.page import Section
from whycert.trees.results.caveats import CaveatCounter

if TYPE_CHECKING:
    from whycert.trees.results.importance import Importance

Records = Callable[[], Iterable[Record]]  # which can be read more than once

_METHODS = {"reason": "share", "factors": "factors"}  # of the importance that a report shows


def deliver(
    run: Run,
    options: RunOptions,
    *,
    image: Path | None = None,
    observe: Callable[[Record], object] = lambda _: None,
) -> Counter[str]:
    """Give the user a result for each row, which `observe` sees too. Count each status."""
    statuses: Counter[str] = Counter()
    caveats = CaveatCounter()
    if (out := options.out) is None:
        for record in stream(run, options):
            statuses[status_of(record)] += 1
            caveats.update(caveats_of(record))
            observe(record)
            name = f" ({show(record['id'])})" if "id" in record else ""
            text = view_of(record).text()
            print(
                f"Row {record['row_number']}{name}. {text}",
                end="\n" * (1 + ("\n" in text)),
                flush=True,
            )
        print(_summary(statuses, caveats))
        return statuses

    with completed(run, options, out) as journal:

        def records() -> Iterator[Record]:
            return map(json.loads, journal)

        def lines() -> Iterator[dict[str, Any]]:
            for record in records():
                place = {"row": record["row_number"]} | (
                    {"id": record["id"]} if "id" in record else {}
                )
                yield from (place | line for line in view_of(record).lines())

        for record in records():
            statuses[status_of(record)] += 1
            caveats.update(caveats_of(record))
            observe(record)
        if out.suffix.lower() == ".jsonl":
            write_lines(out, journal)
        elif out.suffix.lower() == ".html":
            write_page(out, [section_of(records, image=image)], sources_of(run.files, run.facts))
        else:
            write_table(out, lines())
    say(f"Wrote {out}. {_summary(statuses, caveats)}")
    return statuses


def deliver_importance(
    run: Run, options: RunOptions, labels: Sequence[Any], method: Any, target: int | None
) -> None:
    """Give the user the importance of all rows' reasons or factors."""
    if (out := options.out) is None:
        with progress() as bar:
            records = bar.track(stream(run, options), run.count, description="Proving")
            found = _importance(records, labels, method, target)
        print(found)
        return
    with completed(run, options, out) as journal:
        found = _importance(map(json.loads, journal), labels, method, target)
        if out.suffix.lower() == ".jsonl":
            write_lines(out, [json.dumps(found.to_dict(), allow_nan=False)])
        elif out.suffix.lower() == ".html":
            write_page(
                out,
                [section_of(lambda: map(json.loads, journal), found)],
                sources_of(run.files, run.facts),
            )
        else:
            table = found.to_frame().reset_index()
            write_table(
                out,
                (
                    dict(zip(table.columns, own, strict=True))
                    for own in table.itertuples(index=False)
                ),
            )
    say(" ".join([f"Wrote {out}. {found.title}.", *map(str, found.caveats)]))


def section_of(
    records: Records, importance: "Importance | None" = None, *, image: Path | None = None
) -> Section:
    """The part of a report that shows some records, all of one kind."""
    first, statuses = next(iter(records())), Counter(map(status_of, records()))
    labels = Counter(record["prediction"] for record in records() if "prediction" in record)
    if importance is None and (method := _METHODS.get(first["kind"])):
        importance = _importance(records(), list(labels), method, None)
    return Section(
        kind=first["kind"],
        counts=[(f"predicted {show(label)}", count) for label, count in labels.most_common(6)]
        + statuses.most_common(),
        total=statuses.total(),
        entries=(entry_of(record, view_of(record, image)) for record in records()),
        has_ids="id" in first,
        has_advice="advice" in first or first["kind"] == "advice",
        importance=importance,
        fingerprint=first.get("model_fingerprint"),
    )


def _importance(
    records: Iterable[Record], labels: Sequence[Any], method: Any, target: int | None
) -> "Importance":
    from whycert.trees.factors.importance import importance_of_factors
    from whycert.trees.reasons.importance import importance_of
    from whycert.trees.results.factors import Factors
    from whycert.trees.results.reasons import Reason

    if method == "factors":
        return importance_of_factors(map(Factors.from_dict, records), labels, target)
    return importance_of(map(Reason.from_dict, records), labels, method, target)


def _summary(statuses: Counter[str], caveats: CaveatCounter) -> str:
    counts = ", ".join(f"{count:,} {status}" for status, count in statuses.most_common())
    return " ".join([f"{counted(statuses.total(), 'row')}: {counts}.", *map(str, caveats.merged())])


def sources_of(
    files: Mapping[str, Path | None], facts: Iterable[tuple[str, str]]
) -> list[tuple[str, str]]:
    """What a report was made from. It names no folder, which could be private."""
    digests = [
        (name.removeprefix("the ").capitalize(), f"{show(path.name)}, SHA-256 {digest(path)}")
        for name, path in files.items()
        if path
    ]
    return [*digests, *facts, ("Made by", f"whycert {version('whycert')}")]
