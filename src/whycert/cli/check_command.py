"""The options of the `check` command. Its machinery loads only when it runs."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from whycert.cli import options as o


def check(
    model: o.Model,
    policy: Annotated[
        Path | None,
        Argument(
            metavar="[POLICY]", help="A TOML file of claims. Without it, survey the features."
        ),
    ] = None,
    out: o.Out = None,
    budget: Annotated[int | None, Option(help="The work allowed for each claim.")] = None,
    data: o.Data = None,
    threshold: o.Threshold = None,
    categorical: o.Coded = None,
    labels: o.Labels = None,
    missing: o.Missing = None,
    categories: o.Categories = None,
    rounds: o.Rounds = None,
    trust_pickle: o.Trust = False,
    decimal: o.Decimal = None,
    delimiter: o.Delimiter = None,
    encoding: o.Encoding = None,
    headless: o.Headless = False,
    first_column: o.FirstColumn = None,
    sheet: o.Sheet = None,
) -> None:
    """Prove claims about the whole model. Exits with 3 if any fails, else 4 if any is unknown."""
    from whycert.cli.checking import run_checks

    code = run_checks(
        o.ModelOptions(
            model, trust_pickle, data, threshold, categorical, labels, missing, categories, rounds
        ),
        policy,
        o.TableOptions.of(None, decimal, delimiter, encoding, headless, sheet, first_column),
        out,
        budget,
    )
    raise typer.Exit(code)
