"""The `triggers` command."""

import json
from importlib.metadata import version
from pathlib import Path
from typing import Any

from whycert.cli import text_inputs
from whycert.cli.options import ModelOptions, TableOptions
from whycert.cli.outputs import check_destination, replacing, write_lines, write_page, write_table
from whycert.cli.pages import facts_of
from whycert.cli.runs import digest, say
from whycert.display import counted, show
from whycert.report.page import Entry, Passage, Section
from whycert.report.statuses import STATUSES
from whycert.subspace.trigger_results import Triggers
from whycert.subspace.triggers import find_triggers


def run_triggers(
    model: ModelOptions,
    path: Path,
    column: str,
    reading: TableOptions,
    out: Path | None,
    *,
    truncate: bool,
    **options: Any,
) -> None:
    """Search a file's texts for triggers. The `options` are those of `find_triggers`."""
    files = {"Model": model.path if model.path.exists() else None, "Texts": path}
    check_destination(out, files.values())
    parts = text_inputs.texts_of(path, column, reading, allow_empty=True)
    texts = [text for part in parts(1024) for text in part.items]
    found = find_triggers(text_inputs.open_model(model, truncate=truncate), texts, **options)
    if out is None:
        print(found)
        return
    if out.suffix.lower() == ".jsonl":
        write_lines(out, [json.dumps(found.to_dict(), allow_nan=False)])
    elif out.suffix.lower() == ".html":
        sources = [
            (name, f"{show(own.name)}, SHA-256 {digest(own)}" if own else show(model.path))
            for name, own in files.items()
        ]
        facts = facts_of(options | {"column": column, "truncate": truncate})
        facts += [("Made by", f"whycert {version('whycert')}")]
        write_page(out, [_section(found)], sources + facts)
    elif found:
        write_table(out, found.records())
    else:
        with replacing(out) as draft:
            empty = found.to_frame()
            (empty.to_csv if out.suffix.lower() == ".csv" else empty.to_parquet)(draft, index=False)
    say(" ".join([f"Wrote {out}, with {counted(len(found), 'phrase')}.", *found._notes()]))


def _section(found: Triggers) -> Section:
    entries = [
        Entry(
            at,
            label=show(each.label),
            score=each.flip_rate,
            factors=[(show(each.text), f"({each.flips:,} of {each.planted:,})")],
            statuses=[STATUSES["counted"]],
            passages=[Passage(lead=str(each))],
        )
        for at, each in enumerate(found, start=1)
    ]
    about = (
        "Each phrase was planted in texts that the model labels otherwise, and those that took "
        f"its label were counted. The search covered {counted(found.n_texts, 'text')}, with "
        f"{counted(found.n_labels, 'label')} among them."
    )
    return Section(
        title="Words and phrases that flip labels",
        about=[about],
        headings={"label": "Label", "score": "Flip rate", "factors": "Phrase"},
        entries=entries,
        caveats=[" ".join(found._notes())],
    )
