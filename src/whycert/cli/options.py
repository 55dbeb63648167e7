"""The options that commands share. A dataclass here is a group, which `grouped` shows to Typer."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from whycert.display import show
from whycert.errors import InputError

_MODEL, _TABLE, _ADVICE, _RUN = "The model", "Reading tables", "Advice", "Long runs"
_WORDS = "Wording and letters"
PANELS = (None, _MODEL, _ADVICE, _WORDS, _TABLE, _RUN)


class Mark(StrEnum):
    """A decimal mark."""

    point = "point"
    comma = "comma"


class Stop(StrEnum):
    """The round at which an early-stopped model's predictions stop."""

    best = "best"
    all = "all"


Model = Annotated[
    Path, Argument(metavar="MODEL", help="A skops, XGBoost, LightGBM or CatBoost file.")
]
Rows = Annotated[Path, Argument(metavar="TABLE", help="CSV or TSV (gzipped too), Parquet or xlsx.")]
Out = Annotated[
    Path | None, Option(metavar="FILE", help="Write .csv, .jsonl, .parquet or .html instead.")
]
Id = Annotated[str | None, Option("--id", metavar="COLUMN", help="An identifier to carry through.")]
Budget = Annotated[int | None, Option(help="The work allowed for each row.")]

Data = Annotated[
    Path | None, Option(metavar="FILE", help="The training table.", rich_help_panel=_MODEL)
]
Threshold = Annotated[
    str | None,
    Option(
        metavar="P[,P...]",
        help="The second label wins from this probability on. Several cut-offs make bands.",
        rich_help_panel=_MODEL,
    ),
]
Coded = Annotated[
    list[str] | None,
    Option(
        "--categorical",
        metavar="COLUMNS",
        help="Columns of codes. Needs --data.",
        rich_help_panel=_MODEL,
    ),
]
Labels = Annotated[
    str | None,
    Option(
        "--labels",
        metavar="A,B",
        help="The labels in order, for a file that holds none.",
        rich_help_panel=_MODEL,
    ),
]
Missing = Annotated[
    float | None,
    Option(metavar="NUMBER", help="An XGBoost model's missing=, or nan.", rich_help_panel=_MODEL),
]
Categories = Annotated[
    list[str] | None,
    Option(
        metavar="COLUMN=A,B",
        help="A column's categories, in the order of their codes.",
        rich_help_panel=_MODEL,
    ),
]
Rounds = Annotated[
    Stop | None,
    Option(help="Those that an early-stopped XGBoost model uses.", rich_help_panel=_MODEL),
]
Decision = Annotated[
    str | None,
    Option(
        metavar="COLUMN",
        help="The decisions made in production. Stop if the model's differ.",
        rich_help_panel=_MODEL,
    ),
]
Trust = Annotated[
    bool,
    Option("--trust-pickle", help="Open a pickle, which can run any code.", rich_help_panel=_MODEL),
]

Decimal = Annotated[
    Mark | None,
    Option(help="The decimal mark, where 1,234 could be either.", rich_help_panel=_TABLE),
]
Delimiter = Annotated[
    str | None, Option(help="A character, or tab or space.", rich_help_panel=_TABLE)
]
Encoding = Annotated[str | None, Option(help="Such as cp1252.", rich_help_panel=_TABLE)]
Headless = Annotated[
    bool, Option("--no-header", help="Columns are in the model's order.", rich_help_panel=_TABLE)
]
FirstColumn = Annotated[
    int | None, Option(min=1, help="Where they start, with --no-header.", rich_help_panel=_TABLE)
]
Sheet = Annotated[str | None, Option(help="The sheet of a workbook.", rich_help_panel=_TABLE)]

Target = Annotated[
    str | None,
    Option(
        metavar="LABEL",
        help="The label to reach. Letters need it.",
        rich_help_panel=_ADVICE,
    ),
]
Mutable = Annotated[
    list[str] | None,
    Option(
        metavar="COLUMNS", help="Those that may change, parted by commas.", rich_help_panel=_ADVICE
    ),
]
Immutable = Annotated[
    list[str] | None,
    Option(metavar="COLUMNS", help="Or those that may not.", rich_help_panel=_ADVICE),
]
Constraints = Annotated[
    Path | None, Option(metavar="FILE", help="A TOML file of constraints.", rich_help_panel=_ADVICE)
]
UpTo = Annotated[
    list[str] | None,
    Option(metavar="COLUMN=20%", help="The most that it may move.", rich_help_panel=_ADVICE),
]
EitherWay = Annotated[
    list[str] | None,
    Option(metavar="COLUMNS", help="Those that may go against the trend.", rich_help_panel=_ADVICE),
]
Margin = Annotated[
    float | None,
    Option(help="Of the raw score past the cut-off; 0 for none.", rich_help_panel=_ADVICE),
]
Scale = Annotated[
    str | None, Option(help="Of costs: spread, range, iqr or mad.", rich_help_panel=_ADVICE)
]
Linear = Annotated[
    list[str] | None,
    Option(metavar="LIMIT", help="Such as 'loan <= 0.4 * income'.", rich_help_panel=_ADVICE),
]
Derived = Annotated[
    list[str] | None,
    Option(metavar="COLUMN=FORMULA", help="A column that follows others.", rich_help_panel=_ADVICE),
]
Also = Annotated[
    list[Path] | None,
    Option(metavar="MODEL", help="A further model that must agree.", rich_help_panel=_ADVICE),
]
Plausible = Annotated[
    bool,
    Option(
        "--plausible", help="An isolation forest must accept each plan.", rich_help_panel=_ADVICE
    ),
]
By = Annotated[
    str | None,
    Option(metavar="COLUMN", help="Count plans and their cost by it.", rich_help_panel=_ADVICE),
]

Words = Annotated[
    Path | None,
    Option(
        "--wording",
        metavar="FILE",
        help="A TOML file of names, units, formats and codes.",
        rich_help_panel=_WORDS,
    ),
]
Template = Annotated[
    Path | None,
    Option(metavar="FILE", help="Your own letter, as .html or .txt.", rich_help_panel=_WORDS),
]
Letters = Annotated[
    Path | None,
    Option(metavar="FOLDER", help="Write a letter for each row.", rich_help_panel=_WORDS),
]

Jobs = Annotated[int, Option(help="Processes to use, or -1 for all cores.", rich_help_panel=_RUN)]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run on a Dask cluster.", rich_help_panel=_RUN)
]
Resume = Annotated[
    bool, Option("--resume", help="Finish a run that was stopped.", rich_help_panel=_RUN)
]


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    """A model file, and what is said of it."""

    path: Model
    data: Data = None
    threshold: Threshold = None
    categorical: Coded = None
    labels: Labels = None
    missing: Missing = None
    categories: Categories = None
    rounds: Rounds = None
    decision: Decision = None
    trust_pickle: Trust = False

    @property
    def settings(self) -> tuple[object, ...]:
        """The options that results depend on."""
        return (
            self.threshold,
            self.categorical,
            self.labels,
            self.missing,
            self.categories,
            self.rounds,
        )

    @property
    def facts(self) -> list[tuple[str, str]]:
        """What a reader of the results must know, beside the files."""
        facts = {
            "Threshold": self.threshold,
            "Labels": self.labels,
            "Marker of missing values": self.missing,
            "Categories": self.categories and "; ".join(self.categories),
            "Rounds": self.rounds,
            "Decisions equal the column": self.decision,
        }
        return [(name, show(value)) for name, value in facts.items() if value is not None]


@dataclass(frozen=True)
class TableOptions:
    """What settles a table that could be read in several ways."""

    id_column: str | None = None
    decimal: str | None = None
    delimiter: str | None = None
    encoding: str | None = None
    headless: bool = False
    sheet: str | None = None
    first_column: int | None = None

    @classmethod
    def of(
        cls,
        *,
        id_column: Id = None,
        decimal: Decimal = None,
        delimiter: Delimiter = None,
        encoding: Encoding = None,
        headless: Headless = False,
        first_column: FirstColumn = None,
        sheet: Sheet = None,
    ) -> "TableOptions":
        """Check the options as they were typed."""
        delimiter = {"tab": "\t", "\\t": "\t", "space": " "}.get(delimiter or "", delimiter)
        if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n'):
            raise InputError(
                f"--delimiter takes one character, or tab or space; got {delimiter!r}."
            )
        try:
            "".encode(encoding or "ascii")
        except LookupError:
            raise InputError(f"Unknown encoding {encoding!r}. Use one such as cp1252.") from None
        if first_column is not None and not headless:
            raise InputError(
                "--first-column goes with --no-header. Columns with names go by those."
            )
        mark = decimal and {Mark.point: ".", Mark.comma: ","}[decimal]
        return cls(id_column, mark, delimiter, encoding, headless, sheet, first_column)


@dataclass(frozen=True, kw_only=True)
class AdviceOptions:
    """What advice is wanted."""

    target: Target = None
    mutable: Mutable = None
    immutable: Immutable = None
    constraints: Constraints = None
    plans: Annotated[int, Option(help="The most plans for each row.")] = 3
    method: Annotated[str, Option(help="exact, or the attacks muc or opt.")] = "exact"
    up_to: UpTo = None
    either_way: EitherWay = None
    margin: Margin = None
    scale: Scale = None
    linear: Linear = None
    derived: Derived = None
    also: Also = None
    plausible: Plausible = False


@dataclass(frozen=True)
class FactorChoices:
    """Which factors are wanted."""

    top: Annotated[int, Option(min=1, help="The most factors for each row.")] = 4
    codes: Annotated[
        Path | None, Option(metavar="FILE", help="A TOML file of wordings and their columns.")
    ] = None
    against: Annotated[
        str | None,
        Option(
            metavar="ROWS",
            help="all, borderline or a file. By default, the training rows with another label.",
        ),
    ] = None
    label: Annotated[
        str | None, Option(help="Whose raw score to explain, if there are over two labels.")
    ] = None

    @property
    def against_file(self) -> Path | None:
        """The file of reference rows, if there is one."""
        return None if self.against in (None, "all", "borderline") else Path(self.against or "")


@dataclass(frozen=True)
class RunOptions:
    """Where the results go, in what words, and who computes them."""

    out: Out = None
    jobs: Jobs = 1
    scheduler: Scheduler = None
    resume: Resume = False
    wording: Words = None
    template: Template = None
    letters: Letters = None

    def __post_init__(self) -> None:
        if self.jobs < 1 and self.jobs != -1:
            raise InputError(f"--jobs takes a number of processes, or -1 for all; got {self.jobs}.")
        if self.resume and self.out is None and self.letters is None:
            raise InputError("--resume finishes a file. Name it with --out.")
        if self.template is not None and not self.has_letters:
            raise InputError("--template is for --letters, or for a report in --out FILE.html.")

    @property
    def ending(self) -> str:
        """That of the file to write, or else nothing."""
        return self.out.suffix.lower() if self.out else ""

    @property
    def has_letters(self) -> bool:
        """Whether the output can hold letters."""
        return self.letters is not None or self.ending == ".html"
