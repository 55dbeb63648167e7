"""Takes a run's records to the terminal, or to the file and the folder that the user named."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from whycert.cli.letter_files import write_letters
from whycert.cli.options import RunOptions
from whycert.cli.outputs import write_lines, write_page, write_table
from whycert.cli.pages import importance_of, letters_of, section_of, sources_of, worded
from whycert.cli.presentation import Presentation
from whycert.cli.runs import Record, Run, completed, progress, say, stream
from whycert.cli.views import RunCounts, view_of
from whycert.display import counted, show


def deliver(
    run: Run,
    options: RunOptions,
    presentation: Presentation | None = None,
    *,
    observe: Callable[[Record], object] = lambda _: None,
) -> Counter[str]:
    """Give the user a result for each row, which `observe` sees too. Count each status."""
    presentation, tally = presentation or Presentation(), RunCounts()
    words, out, folder = presentation.wording, options.out, options.letters
    if (destination := out or (folder and folder.resolve())) is None:
        for record in stream(run, options):
            tally.add(record)
            observe(record)
            name = f" ({show(record['id'])})" if "id" in record else ""
            text = view_of(record, words).text()
            ending = "\n" * (1 + ("\n" in text))
            print(f"Row {record['row_number']}{name}. {text}", end=ending, flush=True)
        print(tally.summary(words))
        return tally.statuses

    written = [str(out)] if out else []
    with completed(run, options, destination) as journal:
        for record in map(json.loads, journal):
            tally.add(record)
            observe(record)
        if out is not None:
            _write(out, journal, run, presentation, tally)
        if folder is not None:
            ending = presentation.template.ending if presentation.template else ".html"
            write_letters(folder, letters_of(map(json.loads, journal), presentation), ending)
            written.append(f"{counted(run.count, 'letter')} in {folder}")
    say(f"Wrote {' and '.join(written)}. {tally.summary(words)}")
    return tally.statuses


def deliver_importance(
    run: Run,
    options: RunOptions,
    presentation: Presentation,
    labels: Sequence[Any],
    method: Any,
    target: int | None,
) -> None:
    """Give the user the importance of all rows' reasons or factors."""
    if (out := options.out) is None:
        with progress() as bar:
            records = bar.track(stream(run, options), run.count, description="Proving")
            found = importance_of(records, labels, method, target)
        print(worded(found, presentation.wording))
        return
    with completed(run, options, out) as journal:
        found = importance_of(map(json.loads, journal), labels, method, target)
        shown = worded(found, presentation.wording)
        if out.suffix.lower() == ".jsonl":
            write_lines(out, [json.dumps(found.to_dict(), allow_nan=False)])
        elif out.suffix.lower() == ".html":
            section = section_of(lambda: map(json.loads, journal), presentation, importance=found)
            write_page(out, [section], sources_of({**run.files, **presentation.files}, run.facts))
        else:
            table = shown.to_frame().reset_index()
            lines = table.itertuples(index=False)
            write_table(out, (dict(zip(table.columns, own, strict=True)) for own in lines))
    say(" ".join([f"Wrote {out}. {shown.title}.", *shown._warnings()]))


def _write(
    out: Path, stored: Iterable[str], run: Run, presentation: Presentation, tally: RunCounts
) -> None:
    def records() -> Iterator[Record]:
        return map(json.loads, stored)

    if out.suffix.lower() == ".jsonl":
        write_lines(out, map(_without_extras, stored))
    elif out.suffix.lower() == ".html":
        section = section_of(records, presentation, tally=tally, warnings=run.warnings)
        write_page(out, [section], sources_of({**run.files, **presentation.files}, run.facts))
    else:
        write_table(out, _lines(records(), presentation, run.warnings))


def _without_extras(text: str) -> str:
    """What a letter asked for is no part of a stored result."""
    if '"extras": ' not in text:
        return text
    return json.dumps({key: own for key, own in json.loads(text).items() if key != "extras"})


def _lines(
    records: Iterable[Record], presentation: Presentation, warnings: Sequence[str]
) -> Iterator[dict[str, Any]]:
    for record in records:
        place = {"row": record["row_number"]} | ({"id": record["id"]} if "id" in record else {})
        for line in view_of(record, presentation.wording).lines():
            yield place | line | {"caveats": " ".join(filter(None, [line["caveats"], *warnings]))}
