"""Runs a job over a file's chunks, to the terminal or through a journal to a file."""

import hashlib
import json
import sys
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, Protocol

from joblib import cpu_count
from rich.console import Console
from rich.progress import Progress

from whycert.cli.journal import Journal, journal_for, journal_path
from whycert.cli.options import RunOptions
from whycert.display import counted, printable
from whycert.errors import WhycertError
from whycert.workers import processes, spread

_ROWS_A_CHUNK = 64
_ROWS_FOR_FULL_CHUNKS = 4096  # A shorter table has shorter chunks, so that workers can share it.
_CHUNKS_A_WORKER = 8  # so that one slow chunk does not leave the other workers idle

Record = dict[str, Any]  # a stored result, with its row's number and identifier


class Part(Protocol):
    """Consecutive rows of a file."""

    @property
    def first(self) -> int:
        """The first row's number, counting from 1."""

    @property
    def ids(self) -> Sequence[str] | None:
        """Each row's identifier."""


@dataclass(frozen=True)
class Run:
    """What is to be done, and all that its results depend on."""

    job: Callable[[Any], Iterable[Record]]  # of a Part
    parts: Callable[[int], Iterator[Part]]  # of a given size
    count: int
    files: Mapping[str, Path | None]
    settings: object
    facts: Sequence[tuple[str, str]]  # for the report
    may_fork: bool = True
    rows_a_chunk: int = _ROWS_A_CHUNK  # at most
    shares_calls: bool = False  # a chunk has a fixed cost, which can exceed that of its rows
    warnings: Sequence[str] = ()  # about the whole run, for every output


def say(message: str) -> None:
    """Tell the user something that is not a result."""
    print(printable(message), file=sys.stderr, flush=True)


def digest(path: Path) -> str:
    """The SHA-256 of a file, or of a folder's files."""
    if path.is_dir():
        parts = (digest(own) for own in sorted(path.rglob("*")) if own.is_file())
        return hashlib.sha256("".join(parts).encode()).hexdigest()
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def stream(run: Run, options: RunOptions) -> Iterator[Record]:
    """Each row's record, in order, as soon as it is known."""
    with closing(_results(run, options, run.parts(_chunk_size(run)), ordered=True)) as results:
        for _, records in results:
            yield from map(json.loads, records)


@contextmanager
def completed(run: Run, options: RunOptions, out: Path) -> Iterator[Journal]:
    """The journal of a whole run. It is kept for `--resume` unless the block finishes."""
    inputs = {name: digest(path) for name, path in run.files.items() if path}
    inputs |= {"the options": repr(run.settings), "whycert's version": version("whycert")}
    with journal_for(out, inputs, resume=options.resume) as journal:
        if options.resume:
            say(f"Resuming with {len(journal):,} of {counted(run.count, 'row')} done.")
        size = _chunk_size(run)
        if run.shares_calls and options.scheduler is None:  # No one waits to read the first rows.
            even = run.count // (_CHUNKS_A_WORKER * _workers(run, options))
            size = max(size, min(even, run.rows_a_chunk))
        waiting = (
            part
            for part in run.parts(size)
            if not journal.has_all(range(part.first, min(part.first + size, run.count + 1)))
        )
        try:
            with (
                progress() as bar,
                closing(_results(run, options, waiting, ordered=False)) as results,
            ):
                task = bar.add_task("Proving", total=run.count, completed=len(journal))
                for first, records in results:
                    journal.add(first, records)
                    bar.advance(task, len(records))
            if len(journal) != run.count:
                raise WhycertError("An input file changed during the run. Start it again.")
            yield journal
        except (KeyboardInterrupt, WhycertError, OSError):
            if done := len(journal):
                say(f"Kept {counted(done, 'row')} in {journal_path(out)}. Pass --resume to go on.")
            raise


def progress() -> Progress:
    """Progress bars on standard error, if that is a terminal."""
    console = Console(stderr=True)
    return Progress(console=console, transient=True, disable=not console.is_terminal)


def _chunk_size(run: Run) -> int:
    return max(1, run.rows_a_chunk * min(run.count, _ROWS_FOR_FULL_CHUNKS) // _ROWS_FOR_FULL_CHUNKS)


def _workers(run: Run, options: RunOptions) -> int:
    return max(1, min(run.count, cpu_count() if options.jobs < 0 else options.jobs))


@dataclass(frozen=True)
class _Numbering:
    """A job whose records come back as JSON, with their rows' numbers and identifiers."""

    job: Callable[[Any], Iterable[Record]]

    def __call__(self, part: Part) -> tuple[int, list[str]]:
        texts = []
        for at, record in enumerate(self.job(part)):
            place = {"row_number": part.first + at} | ({"id": part.ids[at]} if part.ids else {})
            texts.append(json.dumps(place | record, allow_nan=False))
        return part.first, texts


def _results(
    run: Run, options: RunOptions, parts: Iterable[Part], *, ordered: bool
) -> Generator[tuple[int, list[str]]]:
    job, count = _Numbering(run.job), _workers(run, options)
    if options.scheduler is not None:
        yield from spread(_cluster(options.scheduler, job), parts, ordered=ordered)
    elif count > 1:
        yield from spread(processes(job, count, may_fork=run.may_fork), parts, ordered=ordered)
    else:
        yield from map(job, parts)


def _cluster(address: str, job: _Numbering) -> Any:
    try:
        from whycert.cluster import connected
    except ImportError:
        raise WhycertError("--scheduler needs Dask. Run: pip install 'dask[distributed]'") from None
    return connected(address, job)
