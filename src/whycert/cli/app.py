"""The commands. Each imports its own machinery, so that `--help` is instant."""

import atexit
import gc
import io
import sys
from pathlib import Path
from typing import Annotated

import typer

from whycert.display import printable
from whycert.errors import WhycertError

# Plain tracebacks: Typer's own can print local variables, which hold the user's rows.
app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


@app.callback()
def whycert() -> None:
    """Explain the decisions of ensemble classifiers, with proofs."""


@app.command()
def demo(
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Also save the model, its rows and the results here."),
    ] = None,
) -> None:
    """Train a forest and a text ensemble, and explain decisions of both."""
    from whycert.cli.demo import run_demo

    run_demo(out)


@app.command()
def reasons(
    model: Annotated[
        Path, typer.Argument(metavar="MODEL", help="A tree or forest saved by skops.")
    ],
    table: Annotated[Path, typer.Argument(metavar="TABLE", help="A CSV file with a header.")],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a .jsonl or .csv file instead.")
    ] = None,
    budget: Annotated[int | None, typer.Option(help="The work allowed for each row.")] = None,
) -> None:
    """Print a proved reason for the model's decision on each row."""
    from whycert.cli.reasons import run_reasons

    run_reasons(model, table, out, budget)


@app.command()
def advice(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A model saved by skops.")],
    table: Annotated[Path, typer.Argument(metavar="TABLE", help="The rows to advise, as CSV.")],
    data: Annotated[Path, typer.Option(metavar="FILE", help="The training rows, as CSV.")],
    target: Annotated[
        str | None, typer.Option(metavar="LABEL", help="The decision to reach. Default: any other.")
    ] = None,
    mutable: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMNS", help="The columns that may change, parted by commas."),
    ] = None,
    immutable: Annotated[
        list[str] | None, typer.Option(metavar="COLUMNS", help="Or those that may not.")
    ] = None,
    constraints: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A TOML file of constraints.")
    ] = None,
    plans: Annotated[int, typer.Option(help="The most plans for each row.")] = 3,
    method: Annotated[str, typer.Option(help="exact, or the attacks muc or opt.")] = "exact",
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a .jsonl or .csv file instead.")
    ] = None,
    budget: Annotated[int | None, typer.Option(help="The work allowed for each row.")] = None,
    jobs: Annotated[int, typer.Option(help="Threads to use, or -1 for all cores.")] = 1,
) -> None:
    """Print a letter for each row: changes that would get another decision."""
    from whycert.cli.advice import run_advice

    run_advice(
        model,
        table,
        data,
        target=target,
        columns={"mutable": mutable, "immutable": immutable},
        constraints=constraints,
        out=out,
        plans=plans,
        method=method,
        budget=budget,
        n_jobs=jobs,
    )


def main() -> None:
    """Run the command line. A mistake of the user's gets a message and exit code 2."""
    # Imports make many lasting objects, and scanning them for garbage slows a short run.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except WhycertError as error:
        message = str(error)
    except OSError as error:
        message = f"{error.filename}: {error.strerror}." if error.filename else str(error)
    else:
        return
    print(f"whycert: {printable(message)}", file=sys.stderr)
    sys.exit(2)
