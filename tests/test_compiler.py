"""The kernel cache serves no outdated code, and needs no writable folder to serve the rest."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

import whycert
from whycert.compiler import inlined, subroutine

CALLER = """
from whycert.compiler import kernel
{statement}

@kernel
def answer():
    return {call}()
"""
CALLEE = """
from whycert.compiler import subroutine
from whycert.far.constants import VALUE

@subroutine
def value():
    return VALUE
"""
# Numba tries a folder by making a temporary file in it. Permissions would not stop root.
READ_ONLY = """
import tempfile
def refuse(**_): raise PermissionError
tempfile.TemporaryFile = refuse
"""


def answer(folder, value, statement="from whycert.far.callee import value", call="value", first=""):
    """Write a package whose one kernel returns `value`, and call that in a new process."""
    package = folder / "whycert"
    if not package.exists():
        (package / "far").mkdir(parents=True)
        (package / "__init__.py").touch()
        for name in ("compiler.py", "uncompiled.py"):
            shutil.copy(Path(whycert.__file__).with_name(name), package)
        (package / "caller.py").write_text(CALLER.format(statement=statement, call=call))
        (package / "far" / "callee.py").write_text(CALLEE)
    (package / "far" / "constants.py").write_text(f"VALUE = {value}")
    command = [sys.executable, "-Bc", first + "from whycert.caller import answer; print(answer())"]
    env = {name: text for name, text in os.environ.items() if not name.startswith("NUMBA_CACHE")}
    run = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, check=True)
    assert int(run.stdout) == value
    return run.stderr


@pytest.mark.parametrize(
    ("statement", "call"),
    [
        ("from whycert.far.callee import value", "value"),
        ("from whycert.far import (\n    callee,\n)", "callee.value"),
    ],
)
def test_an_edit_two_imports_away_and_in_another_folder_is_compiled(tmp_path, statement, call):
    for value in (1, 2):
        assert "Later runs reuse" in answer(tmp_path, value, statement, call)


def test_a_read_only_install_uses_what_is_there_and_otherwise_names_the_remedy(tmp_path):
    answer(tmp_path, 1)
    assert answer(tmp_path, 1, first=READ_ONLY) == ""
    message = answer(tmp_path, 2, first=READ_ONLY)
    assert "`whycert compile`" in message
    assert "reuse" not in message


def test_a_callee_is_compiled_once_for_constants_and_narrow_integers():
    twice = inlined(lambda number: 2 * number)
    caller = subroutine(lambda numbers: twice(1) + twice(numbers[0]) + twice(len(numbers)))
    assert numba.njit(lambda numbers: caller(numbers))(np.array([2**30], np.int32)) == 2**31 + 4
    assert len(twice.signatures) == 1
