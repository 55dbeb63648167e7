"""Writes a folder of letters, with a file for each row."""

import re
import tempfile
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from whycert.errors import InputError

_LONGEST_NAME = 50  # characters, which at four bytes each stay within a file system's limit
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\w|lpt\w)(\..*)?", re.IGNORECASE)


def check_folder(folder: Path, out: Path | None) -> None:
    """Refuse, before any work, a folder in which letters could mix with other files."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(
            f"{folder} is not an empty folder, and these letters must not mix with older ones. "
            "Give --letters another name."
        )
    if not folder.parent.is_dir():
        raise InputError(f"The folder {folder.parent} does not exist. Create it first.")
    if out is not None and out.resolve().is_relative_to(folder.resolve()):
        raise InputError(
            f"{out} is about every row. Put it outside {folder}, which is for letters."
        )


def write_letters(folder: Path, letters: Iterable[tuple[int, str, str]], ending: str) -> None:
    """Write each row's number, identifier and letter to a file. None appears until all are done."""
    folder, taken = folder.resolve(), set[str]()
    home = folder if folder.is_dir() else folder.parent
    with tempfile.TemporaryDirectory(dir=home, prefix=".whycert-") as scratch:
        (drafts := Path(scratch, "letters")).mkdir()
        for number, name, letter in letters:
            path = drafts / f"{file_stem(number, name, taken)}{ending}"
            with path.open("x", encoding="utf-8") as file:
                file.write(letter)
        if home != folder:
            drafts.rename(folder)
            return
        for draft in list(drafts.iterdir()):
            draft.rename(folder / draft.name)


def file_stem(number: int, name: str, taken: set[str]) -> str:
    """An identifier, if that is a plain and new name; else its plain part, '+row' and the number.

    No plain name has a '+', so two rows never share a file, even where letter case is ignored.
    """
    name = name or f"row-{number}"
    plain = re.sub(r"[^\w.-]+", "_", name)[:_LONGEST_NAME].strip(".-")
    folded = unicodedata.normalize("NFKC", plain).upper().casefold()
    if plain != name or folded in taken or _WINDOWS_DEVICE.fullmatch(plain):
        return f"{plain.replace('.', '_')}+row{number}"
    taken.add(folded)
    return plain
