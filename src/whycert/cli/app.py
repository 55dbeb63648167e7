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
from whycert.cli.text_commands import attribute, triggers
from whycert.display import printable
from whycert.errors import InputError, WhycertError

# Plain tracebacks: Typer's own can print local variables, which hold the user's rows.
app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


@app.callback()
def whycert() -> None:
    """Explain the decisions of ensemble classifiers, with proofs."""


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
def factors(
    model: o.Model,
    table: o.Rows,
    out: o.Out = None,
    top: Annotated[int, Option(min=1, help="The most factors for each row.")] = 4,
    codes: Annotated[
        Path | None, Option(metavar="FILE", help="A TOML file of wordings and their columns.")
    ] = None,
    against: Annotated[
        str | None,
        Option(
            metavar="ROWS",
            help="all, borderline or a file. By default, the training rows with another label.",
        ),
    ] = None,
    label: Annotated[
        str | None, Option(help="Whose raw score to explain, if there are over two labels.")
    ] = None,
    id_column: o.Id = None,
    budget: o.Budget = None,
    data: o.Data = None,
    threshold: o.Threshold = None,
    categorical: o.Coded = None,
    labels: o.Labels = None,
    missing: o.Missing = None,
    categories: o.Categories = None,
    rounds: o.Rounds = None,
    decision: o.Decision = None,
    trust_pickle: o.Trust = False,
    wording: o.Words = None,
    template: o.Template = None,
    decimal: o.Decimal = None,
    delimiter: o.Delimiter = None,
    encoding: o.Encoding = None,
    headless: o.Headless = False,
    first_column: o.FirstColumn = None,
    sheet: o.Sheet = None,
    jobs: o.Jobs = 1,
    scheduler: o.Scheduler = None,
    resume: o.Resume = False,
) -> None:
    """List the few factors that decided each row, greatest first. Needs --data."""
    from whycert.cli.explaining import run_factors

    run_factors(
        o.ModelOptions(
            model,
            trust_pickle,
            data,
            threshold,
            categorical,
            labels,
            missing,
            categories,
            rounds,
            decision,
        ),
        table,
        o.TableOptions.of(id_column, decimal, delimiter, encoding, headless, sheet, first_column),
        o.RunOptions(out, jobs, scheduler, resume, wording, template),
        o.FactorChoices(top, against, codes, label),
        budget=budget,
    )


@app.command()
def reasons(
    model: o.Model,
    table: o.Rows,
    out: o.Out = None,
    id_column: o.Id = None,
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
    data: o.Data = None,
    threshold: o.Threshold = None,
    categorical: o.Coded = None,
    labels: o.Labels = None,
    missing: o.Missing = None,
    categories: o.Categories = None,
    rounds: o.Rounds = None,
    decision: o.Decision = None,
    trust_pickle: o.Trust = False,
    target: o.Target = None,
    mutable: o.Mutable = None,
    immutable: o.Immutable = None,
    constraints: o.Constraints = None,
    wording: o.Words = None,
    template: o.Template = None,
    decimal: o.Decimal = None,
    delimiter: o.Delimiter = None,
    encoding: o.Encoding = None,
    headless: o.Headless = False,
    first_column: o.FirstColumn = None,
    sheet: o.Sheet = None,
    jobs: o.Jobs = 1,
    scheduler: o.Scheduler = None,
    resume: o.Resume = False,
) -> None:
    """Give a proved reason for each row's decision; and advice, if told what may change."""
    from whycert.cli.explaining import run_reasons, run_short_rules

    shared = (
        o.ModelOptions(
            model,
            trust_pickle,
            data,
            threshold,
            categorical,
            labels,
            missing,
            categories,
            rounds,
            decision,
        ),
        table,
        o.TableOptions.of(id_column, decimal, delimiter, encoding, headless, sheet, first_column),
        o.RunOptions(out, jobs, scheduler, resume, wording, template),
    )
    advised = any(given is not None for given in (target, mutable, immutable, constraints))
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
        advice = o.AdviceOptions(target, mutable, immutable, constraints) if advised else None
        run_reasons(
            *shared, advice, widen=widen, smallest=smallest, tolerance=tolerance, budget=budget
        )


@app.command()
def importance(
    model: o.Model,
    table: o.Rows,
    out: o.Out = None,
    target: Annotated[str | None, Option(metavar="LABEL", help="The label of interest.")] = None,
    method: Annotated[str, Option(help="share; factors; or m-shapley, with a target.")] = "share",
    id_column: o.Id = None,
    budget: o.Budget = None,
    data: o.Data = None,
    threshold: o.Threshold = None,
    categorical: o.Coded = None,
    labels: o.Labels = None,
    missing: o.Missing = None,
    categories: o.Categories = None,
    rounds: o.Rounds = None,
    decision: o.Decision = None,
    trust_pickle: o.Trust = False,
    wording: o.Words = None,
    decimal: o.Decimal = None,
    delimiter: o.Delimiter = None,
    encoding: o.Encoding = None,
    headless: o.Headless = False,
    first_column: o.FirstColumn = None,
    sheet: o.Sheet = None,
    jobs: o.Jobs = 1,
    scheduler: o.Scheduler = None,
    resume: o.Resume = False,
) -> None:
    """Score each feature by its part in the reasons or factors of a table's rows."""
    from whycert.cli.explaining import run_importance

    run_importance(
        o.ModelOptions(
            model,
            trust_pickle,
            data,
            threshold,
            categorical,
            labels,
            missing,
            categories,
            rounds,
            decision,
        ),
        table,
        o.TableOptions.of(id_column, decimal, delimiter, encoding, headless, sheet, first_column),
        o.RunOptions(out, jobs, scheduler, resume, wording),
        target=target,
        method=method,
        budget=budget,
    )


@app.command()
def advice(
    model: o.Model,
    table: o.Rows,
    out: o.Out = None,
    id_column: o.Id = None,
    plans: Annotated[int, Option(help="The most plans for each row.")] = 3,
    method: Annotated[str, Option(help="exact, or the attacks muc or opt.")] = "exact",
    budget: o.Budget = None,
    data: o.Data = None,
    threshold: o.Threshold = None,
    categorical: o.Coded = None,
    labels: o.Labels = None,
    missing: o.Missing = None,
    categories: o.Categories = None,
    rounds: o.Rounds = None,
    decision: o.Decision = None,
    trust_pickle: o.Trust = False,
    target: o.Target = None,
    mutable: o.Mutable = None,
    immutable: o.Immutable = None,
    constraints: o.Constraints = None,
    up_to: o.UpTo = None,
    either_way: o.EitherWay = None,
    margin: o.Margin = None,
    scale: o.Scale = None,
    linear: o.Linear = None,
    derived: o.Derived = None,
    also: o.Also = None,
    plausible: o.Plausible = False,
    by: o.By = None,
    wording: o.Words = None,
    template: o.Template = None,
    letters: o.Letters = None,
    decimal: o.Decimal = None,
    delimiter: o.Delimiter = None,
    encoding: o.Encoding = None,
    headless: o.Headless = False,
    first_column: o.FirstColumn = None,
    sheet: o.Sheet = None,
    jobs: o.Jobs = 1,
    scheduler: o.Scheduler = None,
    resume: o.Resume = False,
) -> None:
    """Write each row a letter: changes that would get another decision. Needs --data."""
    from whycert.cli.explaining import run_advice

    run_advice(
        o.ModelOptions(
            model,
            trust_pickle,
            data,
            threshold,
            categorical,
            labels,
            missing,
            categories,
            rounds,
            decision,
        ),
        table,
        o.TableOptions.of(id_column, decimal, delimiter, encoding, headless, sheet, first_column),
        o.RunOptions(out, jobs, scheduler, resume, wording, template, letters),
        o.AdviceOptions(
            target,
            mutable,
            immutable,
            constraints,
            plans,
            method,
            up_to,
            either_way,
            margin,
            scale,
            linear,
            derived,
            also,
            plausible,
        ),
        by=by,
        budget=budget,
    )


@app.command()
def verify(
    model: Annotated[
        Path, Argument(metavar="[MODEL]", help="The model's file. Attributions need none.")
    ],
    results: Annotated[
        Path | None, Argument(metavar="RESULTS", help="A .jsonl file that whycert wrote.")
    ] = None,
    out: o.Out = None,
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
    jobs: o.Jobs = 1,
    scheduler: o.Scheduler = None,
    resume: o.Resume = False,
) -> None:
    """Check saved results again. Exits with 3 if any is refuted, else 4 if any is not settled."""
    from whycert.cli.verifying import run_verify

    code = run_verify(
        o.ModelOptions(
            model, trust_pickle, data, threshold, categorical, labels, missing, categories, rounds
        )
        if results
        else None,
        results or model,
        o.TableOptions.of(None, decimal, delimiter, encoding, headless, sheet, first_column),
        o.RunOptions(out, jobs, scheduler, resume),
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

    print("Compiling every search. This can take a minute or two.", file=sys.stderr, flush=True)
    compile_kernels(n_jobs=jobs)
    print("Done. Later runs reuse the result.", file=sys.stderr)


app.command()(attribute)
app.command()(triggers)
app.command()(guard)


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
