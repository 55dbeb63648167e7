"""The commands. Each imports its own machinery, so that `--help` is instant."""

import atexit
import gc
import io
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from whycert.cli import options as o
from whycert.cli.check_command import check
from whycert.cli.guard import guard
from whycert.cli.option_groups import grouped
from whycert.cli.text_commands import attribute, triggers
from whycert.display import printable
from whycert.errors import InputError, WhycertError

# Plain tracebacks: Typer's own can print local variables, which hold the user's rows.
app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


@app.callback()
def whycert(context: typer.Context) -> None:
    """Explain the decisions of ensemble classifiers, with proofs."""
    if context.invoked_subcommand != "guard" and "--help" not in sys.argv:
        # On import, skops seeks hundreds of SciPy's functions in every module that was loaded
        # before them, which is slow if pandas came first.
        import scipy.special  # noqa: F401


@app.command()
def demo(
    out: Annotated[
        Path, Option(metavar="DIR", help="The folder for the report, model, rows and results.")
    ] = Path("whycert-demo"),
) -> None:
    """Train a forest and a text ensemble, explain decisions of both, and write a report."""
    from whycert.cli.demo import run_demo

    run_demo(out)


@app.command()
@grouped(without=("letters",))
def factors(
    model: o.ModelOptions,
    table: o.Rows,
    running: o.RunOptions,
    reading: o.TableOptions,
    choices: o.FactorChoices,
    budget: o.Budget = None,
) -> None:
    """List the few factors that decided each row, greatest first. Needs --data."""
    from whycert.cli.explaining import run_factors

    run_factors(model, table, reading, running, choices, budget=budget)


@app.command()
@grouped(without=("letters",))
def reasons(
    model: o.ModelOptions,
    table: o.Rows,
    running: o.RunOptions,
    reading: o.TableOptions,
    widen: Annotated[
        bool | None, Option(help="Widen each reason into a rule. The default for .html.")
    ] = None,
    smallest: Annotated[bool, Option("--smallest", help="Look for the fewest features.")] = False,
    tolerance: Annotated[
        float | None, Option(help="For a regressor without bands: how far it may move.")
    ] = None,
    short: Annotated[
        bool, Option("--short", help="Give short rules, counted on --data and not proved.")
    ] = False,
    precision: Annotated[float | None, Option(help="With --short; by default 0.95.")] = None,
    max_conditions: Annotated[int | None, Option(help="With --short; by default 5.")] = None,
    budget: o.Budget = None,
    target: o.Target = None,
    mutable: o.Mutable = None,
    immutable: o.Immutable = None,
    constraints: o.Constraints = None,
) -> None:
    """Give a proved reason for each row's decision; and advice, if told what may change."""
    from whycert.cli.explaining import run_reasons, run_short_rules

    shared = model, table, reading, running
    advice = o.AdviceOptions(
        target=target, mutable=mutable, immutable=immutable, constraints=constraints
    )
    advised = advice != o.AdviceOptions()
    limits = {"precision": precision, "max_conditions": max_conditions}
    stated = {name: value for name, value in limits.items() if value is not None}
    if short and (widen or smallest or advised):
        raise InputError("--short does not go with --widen, --smallest or advice. Run them apart.")
    if tolerance is not None and (short or advised):
        raise InputError("--short and advice need bands. Use --threshold, not --tolerance.")
    if stated and not short:
        raise InputError("--precision and --max-conditions are for short rules. Add --short.")
    if short:
        run_short_rules(*shared, stated, budget=budget)
    else:
        wanted = advice if advised else None
        run_reasons(
            *shared, wanted, widen=widen, smallest=smallest, tolerance=tolerance, budget=budget
        )


@app.command()
@grouped(without=("template", "letters"))
def importance(
    model: o.ModelOptions,
    table: o.Rows,
    running: o.RunOptions,
    reading: o.TableOptions,
    target: Annotated[str | None, Option(metavar="LABEL", help="The label of interest.")] = None,
    method: Annotated[str, Option(help="share; factors; or m-shapley, with a target.")] = "share",
    budget: o.Budget = None,
) -> None:
    """Score each feature by its part in the reasons or factors of a table's rows."""
    from whycert.cli.explaining import run_importance

    run_importance(model, table, reading, running, target=target, method=method, budget=budget)


@app.command()
@grouped()
def advice(
    model: o.ModelOptions,
    table: o.Rows,
    running: o.RunOptions,
    reading: o.TableOptions,
    wanted: o.AdviceOptions,
    by: o.By = None,
    budget: o.Budget = None,
) -> None:
    """Write each row a letter: changes that would get another decision. Needs --data."""
    from whycert.cli.explaining import run_advice

    run_advice(model, table, reading, running, wanted, by=by, budget=budget)


@app.command()
@grouped(without=("decision", "id_column", "wording", "template", "letters"))
def verify(
    model: o.ModelOptions,
    running: o.RunOptions,
    reading: o.TableOptions,
    path: Annotated[
        Path, Argument(metavar="[MODEL]", help="The model's file. Attributions need none.")
    ],
    results: Annotated[
        Path | None, Argument(metavar="RESULTS", help="A .jsonl file that whycert wrote.")
    ] = None,
    other: Annotated[
        Path | None, Option(metavar="FILE", help="The other model of a claim of agreement.")
    ] = None,
    also: Annotated[
        list[Path] | None,
        Option(metavar="MODEL", help="A further model that advice was made with."),
    ] = None,
    against: Annotated[
        Path | None, Option(metavar="FILE", help="The reference rows that factors were made with.")
    ] = None,
    proofs: Annotated[
        Path | None,
        Option(metavar="FOLDER", help="Keep the proofs there, for python -m whycert.checker."),
    ] = None,
    budget: o.Budget = None,
    timeout: Annotated[float | None, Option(help="Seconds allowed for each result.")] = None,
) -> None:
    """Check saved results again. Exits with 3 if any is refuted, else 4 if any is not settled."""
    from whycert.cli.verifying import run_verify

    code = run_verify(
        model if results else None,
        results or path,
        reading,
        running,
        budget=budget,
        timeout=timeout,
        proofs=proofs,
        other=other,
        also=also or [],
        against=against,
    )
    raise typer.Exit(code)


app.command()(check)


@app.command("compile")
def compile_(
    jobs: Annotated[int, Option(help="Processes to use, or -1 for all cores.")] = -1,
) -> None:
    """Compile every search now, as when building an image, so that no later run has to."""
    from whycert.precompiling import compile_kernels

    print("Compiling what is not yet compiled. This can take minutes.", file=sys.stderr, flush=True)
    compile_kernels(n_jobs=jobs)
    print("Done. Later runs reuse the result.", file=sys.stderr)


app.command()(attribute)
app.command()(triggers)
app.command()(guard)


def _collect_sooner(*_: object) -> None:
    """After the first collection of garbage, which shows that the run is a long one."""
    gc.set_threshold(200_000)


def main() -> None:
    """Run the command line. A mistake of the user's gets a message and exit code 2."""
    # Imports make half a million lasting objects, and scanning them for garbage slows a short run.
    gc.set_threshold(800_000)
    if _collect_sooner not in gc.callbacks:
        gc.callbacks.append(_collect_sooner)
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
