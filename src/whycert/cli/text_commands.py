"""The commands on texts and images. Each imports its machinery when it runs."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from whycert.cli import options as o

_ENSEMBLE = "An ensemble, with a certificate"

Model = Annotated[
    str, Argument(metavar="MODEL", help="A skops file, or a Hugging Face folder or name.")
]
Column = Annotated[str, Option(help="A table's column of texts.")]
Seed = Annotated[int, Option(help="Decides the subsets.")]
Truncate = Annotated[
    bool, Option("--truncate", help="Cut a text that is too long for a Hugging Face model.")
]


def attribute(
    model: Model,
    text: Annotated[
        str, Argument(metavar="TEXT", help="A text; or a .txt file, a table or an image.")
    ],
    out: o.Out = None,
    literal: Annotated[
        bool, Option("--literal", help="TEXT is a text, whatever it looks like.")
    ] = False,
    column: Column = "text",
    id_column: o.Id = None,
    samples: Annotated[
        int | None, Option(min=1, help="The most queries for an input, or the ensemble's votes.")
    ] = None,
    seed: Seed = 0,
    mask_token: Annotated[str | None, Option(help="Stands in for a dropped word.")] = None,
    top: Annotated[int, Option(min=1, help="How many of the best scores are inspected.")] = 5,
    truncate: Truncate = False,
    drop_rate: Annotated[
        float | None,
        Option(help="Explain the vote of subsets that drop this share.", rich_help_panel=_ENSEMBLE),
    ] = None,
    groups: Annotated[
        int | None,
        Option(min=2, help="Hash words to groups, to cover insertions.", rich_help_panel=_ENSEMBLE),
    ] = None,
    edits: Annotated[
        int | None,
        Option(min=1, help="The most edits to certify; by default 3.", rich_help_panel=_ENSEMBLE),
    ] = None,
    trust_pickle: o.Trust = False,
    delimiter: o.Delimiter = None,
    encoding: o.Encoding = None,
    sheet: o.Sheet = None,
    jobs: o.Jobs = 1,
    scheduler: o.Scheduler = None,
    resume: o.Resume = False,
) -> None:
    """Score the words or patches behind a model's label, or behind an ensemble's certified vote."""
    from whycert.cli.attributing import Sampling, run_attribute

    run_attribute(
        o.ModelOptions(path=Path(model), trust_pickle=trust_pickle),
        text,
        None if literal else column,
        o.TableOptions.of(id_column=id_column, delimiter=delimiter, encoding=encoding, sheet=sheet),
        o.RunOptions(out=out, jobs=jobs, scheduler=scheduler, resume=resume),
        Sampling(
            drop_rate=drop_rate,
            samples=samples,
            seed=seed,
            mask_token=mask_token,
            groups=groups,
            edits=edits,
            top=top,
            truncate=truncate,
        ),
    )


def triggers(
    model: Model,
    texts: Annotated[
        Path, Argument(metavar="TEXTS", help="A .txt file with a text on each line, or a table.")
    ],
    out: o.Out = None,
    column: Column = "text",
    top: Annotated[int, Option(min=1, help="The most phrases to report.")] = 10,
    max_words: Annotated[int, Option(min=1, help="The longest phrase.")] = 3,
    seed: Seed = 0,
    truncate: Truncate = False,
    trust_pickle: o.Trust = False,
    delimiter: o.Delimiter = None,
    encoding: o.Encoding = None,
    sheet: o.Sheet = None,
) -> None:
    """Rank a corpus's words and phrases by how many labels they flip, to find a backdoor."""
    from whycert.cli.triggers import run_triggers

    run_triggers(
        o.ModelOptions(path=Path(model), trust_pickle=trust_pickle),
        texts,
        column,
        o.TableOptions.of(delimiter=delimiter, encoding=encoding, sheet=sheet),
        out,
        truncate=truncate,
        top=top,
        max_words=max_words,
        seed=seed,
    )
