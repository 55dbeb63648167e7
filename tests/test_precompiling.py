"""`compile_kernels` leaves nothing to compile later."""

import importlib
import subprocess
import sys
from pathlib import Path

import whycert
from whycert.compiler import KernelCache

PACKAGE = Path(whycert.__file__).parent


def kernels():
    for path in PACKAGE.rglob("*.py"):
        if "\n@kernel\n" in path.read_text(encoding="utf-8"):
            name = ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)
            for value in vars(importlib.import_module(name)).values():
                if isinstance(getattr(value, "_cache", None), KernelCache):
                    yield value


def test_every_kernel_is_reached():
    """In a new process, since other tests load kernels into this one."""
    run = subprocess.run([sys.executable, __file__], stdout=subprocess.PIPE, text=True, check=True)
    count, *missed = run.stdout.split()
    assert int(count) > 20
    assert missed == []


def test_the_command_refuses_to_compile_what_cannot_be_kept(cli, monkeypatch):
    monkeypatch.setattr(KernelCache, "writable", None)
    done = cli("compile")
    assert done.code == 2
    assert "Set NUMBA_CACHE_DIR" in done.err


if __name__ == "__main__":
    whycert.compile_kernels(n_jobs=1)
    every = set(kernels())
    print(len(every), *(kernel.__name__ for kernel in every if not kernel.signatures))
