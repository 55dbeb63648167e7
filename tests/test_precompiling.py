"""`compile_kernels` leaves nothing to compile later, and needs only what a wheel's build has."""

import importlib
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
from sklearn.ensemble import RandomForestClassifier

import whycert
from whycert.trees.kernels.evaluation import locate
from whycert.trees.kernels.sweeps import sweep

PACKAGE = Path(whycert.__file__).parent


class NotInABuild:
    """Hides whycert's dependencies that `hatch_build.py` does not ask for."""

    def find_spec(self, name, *_):
        files = ("chardet", "clevercsv", "openpyxl", "pyarrow", "skops")
        if name in (*files, "jinja2", "matplotlib", "rich", "typer", "z3"):
            raise ModuleNotFoundError(name=name)


def kernels():
    for path in PACKAGE.rglob("*.py"):
        if "\n@kernel\n" in path.read_text(encoding="utf-8"):
            name = ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)
            for value in vars(importlib.import_module(name)).values():
                if isinstance(getattr(value, "_cache", None), whycert.kernel_cache.KernelCache):
                    yield value


def test_every_kernel_is_reached():
    """In a new process, since other tests load kernels into this one."""
    count, *missed = subprocess.check_output([sys.executable, __file__], text=True).split()
    assert int(count) > 20
    assert missed == []


def test_an_explainer_loaded_read_only_needs_no_other_compiled_form():
    """Its arrays are so after `joblib.load(mmap_mode="r")`, and on a cluster's workers."""
    rows = np.random.default_rng(0).integers(0, 6, (60, 3)).astype(float)
    model = RandomForestClassifier(3, max_depth=3, random_state=0).fit(rows, rows.sum(axis=1) > 7)

    def forms_after_asking(explainer):
        explainer.reason(rows[0], widen=True)
        explainer.counterfactual(rows[0])
        explainer.factors(rows[0])
        forest = explainer._models.reference.forests.free
        sweep(forest, locate(forest.grid, rows))  # Only long tables are swept.
        return {each: len(each.signatures) for each in kernels()}

    before, buffers = forms_after_asking(explainer := whycert.TreeExplainer(model, data=rows)), []
    saved = pickle.dumps(explainer, protocol=5, buffer_callback=buffers.append)
    assert forms_after_asking(pickle.loads(saved, buffers=map(bytes, buffers))) == before


def test_the_command_refuses_to_compile_what_cannot_be_kept(cli, monkeypatch):
    from whycert.compiler import kernel

    monkeypatch.setattr("whycert.kernel_cache._writable_folder", lambda: None)
    monkeypatch.setattr("whycert.precompiling._QUESTIONS", [lambda _: kernel(lambda: 1)()])
    done = cli("compile")
    assert done.code == 2
    assert "Set NUMBA_CACHE_DIR" in done.err


if __name__ == "__main__":
    sys.meta_path.insert(0, NotInABuild())
    whycert.compile_kernels(n_jobs=1)
    every = set(kernels())
    print(len(every), *(each.__name__ for each in every if not each.signatures))
