"""Keeps a run's finished rows on disk, so that a killed run can be completed."""

import json
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from whycert.errors import InputError

_SCHEMA = """
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS inputs (name TEXT PRIMARY KEY, digest TEXT);
CREATE TABLE IF NOT EXISTS records (number INTEGER PRIMARY KEY, json TEXT);
"""


class Journal:
    """Records by row number. A chunk's are stored all at once, or not at all."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def __len__(self) -> int:
        return int(self._database.execute("SELECT count(*) FROM records").fetchone()[0])

    def has_all(self, numbers: range) -> bool:
        """Whether it holds the records of some consecutive rows."""
        query = "SELECT count(*) FROM records WHERE number >= ? AND number < ?"
        (count,) = self._database.execute(query, (numbers.start, numbers.stop)).fetchone()
        return bool(count == len(numbers))

    def __iter__(self) -> Iterator[str]:
        # Each batch is read whole, since a cursor that a failed reader left open keeps the lock.
        query, last = "SELECT number, json FROM records WHERE number > ? ORDER BY 1 LIMIT 64", 0
        while batch := self._database.execute(query, (last,)).fetchall():
            yield from (text for _, text in batch)
            last = batch[-1][0]

    def add(self, first: int, records: Sequence[str]) -> None:
        """Store the records of consecutive rows, apart from any that it holds.

        A run that is resumed with other workers can have chunks that overlap the stored ones.
        """
        with self._database:
            query = "INSERT OR IGNORE INTO records VALUES (?, ?)"
            self._database.executemany(query, enumerate(records, first))


def journal_path(out: Path) -> Path:
    """Where the rows of an unfinished file are kept."""
    return out.with_name(f"{out.name}.partial")


@contextmanager
def journal_for(out: Path, inputs: Mapping[str, str], *, resume: bool) -> Iterator[Journal]:
    """The journal of a run with these inputs. It goes if the block finishes, or adds nothing."""
    path = journal_path(out)
    if not path.exists():
        path.touch(0o600)  # It holds the user's rows.
    disposable = False
    try:
        with closing(sqlite3.connect(path, timeout=0)) as database:
            tables = {name for (name,) in database.execute("SELECT tbl_name FROM sqlite_master")}
            if not tables <= {"inputs", "records"}:
                raise sqlite3.DatabaseError("it holds other tables")
            database.executescript(_SCHEMA)
            journal = Journal(database)
            if len(journal):
                _check_resumable(
                    path, dict(database.execute("SELECT * FROM inputs")), inputs, resume
                )
            with database:
                database.execute("DELETE FROM inputs")
                database.executemany("INSERT INTO inputs VALUES (?, ?)", inputs.items())
            try:
                yield journal
                disposable = True
            finally:
                disposable = disposable or not len(journal)
    except sqlite3.Error as error:
        raise InputError(
            f"Cannot keep the run's progress in {path} ({error}). Check that no other run is "
            "writing it and that the disk has room, or give --out another name."
        ) from None
    finally:
        if disposable:
            path.unlink()


def _check_resumable(
    path: Path, before: Mapping[str, str], now: Mapping[str, str], resume: bool
) -> None:
    if not resume:
        raise InputError(
            f"{path} holds rows of an unfinished run. Pass --resume to finish it, or delete it."
        )
    if changed := [name for name in {**before, **now} if before.get(name) != now.get(name)]:
        raise InputError(
            f"Cannot resume, because this has changed: {json.dumps(changed)[1:-1]}. Restore it, "
            f"or delete {path} to start again."
        )
