"""The options of the `check` command. Its machinery loads only when it runs."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from whycert.cli import options as o
from whycert.cli.option_groups import grouped


@grouped(without=("decision", "id_column"))
def check(
    model: o.ModelOptions,
    reading: o.TableOptions,
    policy: Annotated[
        Path | None,
        Argument(
            metavar="[POLICY]", help="A TOML file of claims. Without it, survey the features."
        ),
    ] = None,
    out: o.Out = None,
    budget: Annotated[int | None, Option(help="The work allowed for each claim.")] = None,
) -> None:
    """Prove claims about the whole model. Exits with 3 if any fails, else 4 if any is unknown."""
    from whycert.cli.checking import run_checks

    raise typer.Exit(run_checks(model, policy, reading, out, budget))
