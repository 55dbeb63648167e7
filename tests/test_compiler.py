"""The kernel cache never serves machine code that an edit has outdated."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import whycert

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


@pytest.mark.parametrize(
    ("statement", "call"),
    [
        ("from whycert.far.callee import value", "value"),
        ("from whycert.far import (\n    callee,\n)", "callee.value"),
    ],
)
def test_an_edit_two_imports_away_and_in_another_folder_is_compiled(tmp_path, statement, call):
    package = tmp_path / "whycert"
    (package / "far").mkdir(parents=True)
    (package / "__init__.py").touch()
    for name in ("compiler.py", "uncompiled.py"):
        shutil.copy(Path(whycert.__file__).with_name(name), package)
    (package / "caller.py").write_text(CALLER.format(statement=statement, call=call))
    (package / "far" / "callee.py").write_text(CALLEE)
    command = [sys.executable, "-B", "-c", "from whycert.caller import answer; print(answer())"]
    for value in (1, 2):
        (package / "far" / "constants.py").write_text(f"VALUE = {value}")
        run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
        assert int(run.stdout) == value
