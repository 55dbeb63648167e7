"""Compiled code is found on disk or in a wheel, and never serves another source or machine."""

import os
import runpy
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import numba
import numpy as np
import pytest

import whycert
from whycert import kernel_cache, processors
from whycert.compiler import inlined, kernel, subroutine
from whycert.kernel_cache import KernelCache

ROOT = Path(__file__).parents[1]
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
ENVIRONMENT = {name: text for name, text in os.environ.items() if not name.startswith("NUMBA_")}


def write_package(folder, statement="from whycert.far.callee import value", call="value"):
    """A package with whycert's compiler, and one kernel, which returns 1."""
    package = folder / "whycert"
    (package / "far").mkdir(parents=True)
    for name in ("compiler", "errors", "kernel_cache", "processors", "uncompiled"):
        shutil.copy(Path(whycert.__file__).with_name(f"{name}.py"), package)
    (package / "__init__.py").write_text("from whycert.caller import answer as compile_kernels")
    (package / "caller.py").write_text(CALLER.format(statement=statement, call=call))
    (package / "far" / "callee.py").write_text(CALLEE)
    (package / "far" / "constants.py").write_text("VALUE = 1")


def answer(folder, value, first=""):
    """Make that kernel return `value`, call it in a new process, and return what that says."""
    (folder / "whycert" / "far" / "constants.py").write_text(f"VALUE = {value}")
    command = [sys.executable, "-Bc", first + "from whycert.caller import answer; print(answer())"]
    run = subprocess.run(command, cwd=folder, env=ENVIRONMENT, capture_output=True, text=True)
    assert run.stdout == f"{value}\n", run.stderr
    return run.stderr


def test_a_read_only_install_uses_what_is_there_and_otherwise_names_the_remedy(tmp_path):
    write_package(tmp_path, "from whycert.far import (\n    callee,\n)", "callee.value")
    assert "Later runs reuse" in answer(tmp_path, 1)
    assert answer(tmp_path, 1, first=READ_ONLY) == ""
    message = answer(tmp_path, 2, first=READ_ONLY)  # The edit is two imports away.
    assert "`whycert compile`" in message
    assert "reuse" not in message


@pytest.fixture
def project(tmp_path):
    pytest.importorskip("hatchling")
    for name in ("pyproject.toml", "hatch_build.py", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path)
    write_package(tmp_path / "src")
    return tmp_path


def built(project, kind="wheel"):
    """The wheel, which is also unpacked into `site`."""
    program = f"import hatch_build; hatch_build.build_{kind}('dist')"
    subprocess.run([sys.executable, "-Bc", program], cwd=project, check=True, capture_output=True)
    (wheel,) = (project / "dist").iterdir()
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(project / "site")
    return wheel


def test_a_wheel_comes_compiled_for_its_own_sources(project):
    assert f"-cp3{sys.version_info.minor}-" in built(project).name
    assert not list((project / "src").rglob("__pycache__"))
    assert answer(project / "site", 1, first=READ_ONLY) == ""
    assert f"is for Numba {numba.__version__} and" in answer(project / "site", 2)


@pytest.mark.parametrize("kind", ["wheel", "editable"])
def test_a_build_that_fails_to_compile_or_is_editable_gives_plain_python(project, kind):
    tried = project / "tried"
    (project / "src/whycert/__init__.py").write_text(f"open({str(tried)!r}, 'w'); 1 / 0")
    assert built(project, kind).name.endswith("-py3-none-any.whl")
    assert tried.exists() == (kind == "wheel")


@pytest.mark.parametrize(("version", "pinned"), [("0.61.2", 2), ("0.59.0", 0), ("0.70.0rc1", 0)])
def test_a_wheel_is_built_for_the_numba_that_pip_will_keep(project, monkeypatch, version, pinned):
    for name, number in {"numba": version, "llvmlite": "0.44.0"}.items():
        (folder := project / f"{name}-{number}.dist-info").mkdir()
        (folder / "METADATA").write_text(f"Name: {name}\nVersion: {number}")
    monkeypatch.chdir(project)
    monkeypatch.setattr(sysconfig, "get_path", lambda _: str(project))
    requires = runpy.run_path("hatch_build.py")["get_requires_for_build_wheel"]
    pins = [each for each in requires() if "==" in each]
    assert pins == [f"numba=={version}", "llvmlite==0.44.0"][:pinned]
    monkeypatch.setenv("HATCH_BUILD_NO_HOOKS", "1")
    assert requires() == []


def double(number):
    return 2 * number


@pytest.fixture
def compiles(tmp_path, monkeypatch):
    """Ships `double` for the fastest x86-64 baseline, and tells if a new process would compile."""
    baseline = processors.BASELINES[0]
    monkeypatch.setattr(KernelCache, "announced", True)
    with monkeypatch.context() as building:
        building.setattr(kernel_cache, "_writable_folder", lambda: tmp_path)
        building.setattr(kernel_cache, "_processor", lambda _: baseline[:2])
        kernel(double)(1)
    monkeypatch.setattr(kernel_cache, "SHIPPED", tmp_path)
    monkeypatch.setattr(kernel_cache, "_writable_folder", lambda: None)
    monkeypatch.setattr(kernel_cache, "usable_baselines", processors.usable_baselines.__wrapped__)

    def compiles(argument=21, lacking=None):
        has = {name: name != lacking for name in baseline.needs.split()}
        monkeypatch.setattr(processors.binding, "get_host_cpu_features", lambda: has)
        anew = kernel(double)
        assert anew(argument) == 2 * argument
        return bool(anew.stats.cache_misses)

    return compiles


def test_shipped_code_serves_only_its_types_processor_and_toolchain(compiles, monkeypatch):
    assert not compiles()
    assert compiles(0.25)
    assert compiles(lacking="avx2")
    monkeypatch.setattr(kernel_cache, "_TOOLCHAIN", ("0.1.0", *kernel_cache._TOOLCHAIN[1:]))
    assert compiles()


def test_a_damaged_file_is_compiled_again(compiles, tmp_path):
    (path,) = tmp_path.iterdir()
    saved = bytearray(path.read_bytes())
    saved[len(saved) // 2] ^= 1
    path.write_bytes(saved)
    assert compiles()


def test_a_folder_that_fails_costs_only_the_saving(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(KernelCache, "announced", False)
    monkeypatch.setattr(kernel_cache, "_writable_folder", lambda: tmp_path / "gone")
    assert (kernel(double)(1), kernel(double)(0.5)) == (2, 1)
    assert capsys.readouterr().err.count("compiling") == 1


def test_a_callee_is_compiled_once_for_constants_and_narrow_integers():
    twice = inlined(lambda number: 2 * number)
    caller = subroutine(lambda numbers: twice(1) + twice(numbers[0]) + twice(len(numbers)))
    assert numba.njit(lambda numbers: caller(numbers))(np.array([2**30], np.int32)) == 2**31 + 4
    assert len(twice.signatures) == 1
