"""The order of imports, over the whole package and its tests. Imports inside functions count."""

import ast
import subprocess
import sys
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

TESTS = Path(__file__).parent
SOURCE = TESTS.parent / "src"

# A part imports only from earlier lines, and so never from another part on its own line.
ORDER = [
    ["errors", "display", "uncompiled", "checker", "processors"],
    ["kernel_cache"],
    ["compiler", "stored", "workers", "features", "wording"],
    ["cluster", "trees.model", "verdicts"],
    ["trees.kernels", "trees.results"],
    ["trees.search", "trees.importers"],
    ["trees.claims"],
    ["trees.queries"],
    ["trees.reasons", "trees.recourse", "trees.checks"],
    ["trees.factors", "trees.short_rules"],
    ["trees.api", "trees.audit"],
    ["trees.explainer", "subspace"],
    ["evaluation", "precompiling"],
    ["report"],
    ["cli"],
]
# These parts take less still from the tree side.
ONLY = {
    "trees.claims": {"trees.model", "trees.kernels", "trees.results", "trees.importers"},
    "trees.search": {"trees.model", "trees.kernels"},
    "trees.importers": {"trees.model", "trees.kernels"},
    "subspace": set(),
}


def imports_of(path):
    """Each dotted name that a file imports."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def part_of(module):
    names = module.split(".")[1:]
    return ".".join(names[: 2 if names[0] == "trees" else 1])


@pytest.fixture(scope="module")
def graph():
    """Each module, with the package's modules that it imports."""
    paths = {
        ".".join(path.relative_to(SOURCE).with_suffix("").parts): path
        for path in SOURCE.rglob("*.py")
        if path.stem != "__init__"
    }
    found = {}
    for module, path in paths.items():
        names = {name for name in imports_of(path) if name.startswith("whycert.")}
        found[module] = {name if name in paths else name.rpartition(".")[0] for name in names}
        found[module] &= paths.keys()
    return found


def test_each_part_imports_only_from_earlier_ones(graph):
    rank = {part: at for at, parts in enumerate(ORDER) for part in parts}
    assert set(map(part_of, graph)) <= rank.keys(), "give each new part its place in ORDER"
    wrong = []
    for module, imported in graph.items():
        own = part_of(module)
        for other in imported:
            part = part_of(other)
            is_barred = part.startswith("trees.") and part not in ONLY.get(own, [part])
            if part != own and (rank[part] >= rank[own] or is_barred):
                wrong.append(f"{module} imports {other}")
    assert not wrong


def test_no_modules_import_each_other(graph):
    assert len(list(TopologicalSorter(graph).static_order())) == len(graph)


def test_the_internal_form_and_the_results_load_with_only_numpy(graph):
    modules = [module for module in graph if part_of(module) in ("trees.model", "trees.results")]
    program = (
        f"import sys, numpy; before = set(sys.modules); import {', '.join(modules)}; "
        "print(*{name.partition('.')[0] for name in sys.modules.keys() - before})"
    )
    done = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    )
    assert set(done.stdout.split()) - sys.stdlib_module_names <= {"whycert", "numpy"}


def test_no_test_file_imports_another():
    wrong = [
        f"{path.name} imports {name}"
        for path in TESTS.rglob("*.py")
        for name in imports_of(path)
        if any(piece.startswith("test_") or piece == "conftest" for piece in name.split("."))
    ]
    assert not wrong


def test_no_class_name_means_two_things():
    names = Counter(
        node.name
        for path in SOURCE.rglob("*.py")
        for node in ast.parse(path.read_text("utf-8")).body
        if isinstance(node, ast.ClassDef) and not node.name.startswith("_")
    )
    assert [name for name, count in names.items() if count > 1] == []
