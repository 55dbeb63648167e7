"""The checker accepts no proof of a false statement, whatever the proof or its file holds."""

import ast
import io
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from support.libraries import fitted, forest
from support.made_forests import made_forest
from support.through_library import numbers

import whycert
from whycert import checker
from whycert.checker import files, refutation
from whycert.checker.__main__ import main
from whycert.checker.ranges import InvalidProofError, complement, minima
from whycert.checker.refutation import ProofStep, Refutation
from whycert.checker.statement import COST_LIMIT, Statement
from whycert.trees.audit.models import model_of
from whycert.trees.audit.proofs import Beats
from whycert.trees.search.budget import Budget
from whycert.trees.search.proving.driver import prove


class Question:
    """A random statement about a made forest, and by brute force the rows that contradict it."""

    def __init__(self, made, random):
        axes = [np.unique(column) for column in made.rows.T]
        axes = [
            np.sort(random.choice(axis, min(len(axis), random.integers(1, 7)), False))
            for axis in axes
        ]
        axes = [np.roll(axis, int(np.isnan(axis[-1]))) for axis in axes]
        sizes = list(map(len, axes))
        self.values, features = np.concatenate(axes), np.arange(4).repeat(sizes)
        costs = random.integers(0, 4, (random.integers(3), len(features))) * (COST_LIMIT // 6)
        orders = random.permutation(4)[: 2 * random.integers(2)].reshape(-1, 2)
        winner, *losers = random.permutation(len(made.forest.trees.base))
        beats = [Beats(made.forest, winner, loser).without_bands() for loser in losers]
        goals = np.array([(at, *labels) for at, (_, *labels) in enumerate(beats)])
        self.models = [model_of(goal.forest) for goal in beats]

        # Up to two tables of three entries, each with a range on two features.
        starts, count = np.cumsum([0, *sizes[:-1]]), 3 * random.choice([0, 0, 1, 2])
        entries = np.stack([np.full(count, random.integers(len(goals))), np.arange(count) // 3])
        ranges = [
            (entry, *starts[at] + np.sort(random.integers(sizes[at], size=2)) + [0, 1])
            for entry in range(count)
            for at in np.sort(random.permutation(4)[:2])
        ]
        tables = entries, np.zeros(count), np.array(ranges, np.int64).reshape(-1, 3).T
        given = features, self.values, self.values, costs, orders, goals
        self.statement = Statement(*given, *tables)

        chosen = np.indices(sizes).reshape(4, -1).T + starts
        rows = self.values[chosen]
        labels = dict(zip(map(bytes, np.nan_to_num(made.rows, nan=-1)), made.labels, strict=True))
        wins = np.array([labels[bytes(row)] == winner for row in np.nan_to_num(rows, nan=-1)])
        wins &= (costs[:, chosen].sum(axis=2) <= COST_LIMIT).all(axis=0)
        for lesser, greater in orders:
            wins &= ~(rows[:, lesser] > rows[:, greater])
        fits = np.ones((count, len(chosen)), bool)
        for entry, start, stop in ranges:
            fits[entry] &= ((start <= chosen) & (chosen < stop)).any(axis=1)
        wins &= fits.reshape(-1, 3, len(chosen)).any(axis=1).all(axis=0)
        self.solutions = set(map(tuple, chosen[wins].tolist()))

    def begin(self):
        return Refutation(self.statement, self.models)

    def search(self, accepts):
        state = self.begin()
        attempt = prove(state, np.zeros(len(self.values)), accepts, Budget(10**8))
        return state.box is None, attempt


def random_step(state, random):
    width, statement = len(state.box.options), state.statement
    ends = np.arange(len(state.goals) + 1) * width
    keys = np.union1d(ends, random.integers(0, ends[-1], random.integers(40)))
    scale = 1 << int(random.integers(1, 36))
    return ProofStep(
        random.integers(0, 300, len(statement.goals)),
        random.integers(0, 1 << int(random.integers(1, 14)), len(statement.costs)),
        keys,
        random.integers(0, scale, len(keys) - 1),
        int(random.integers(width)),
        bool(random.integers(2)),
    )


def test_a_proof_is_found_exactly_when_brute_force_finds_no_row():
    proved = possible = 0
    for seed in range(150):
        made, random = made_forest(seed), np.random.default_rng(seed)
        for _ in range(4):
            question = Question(made, random)
            is_whole, attempt = question.search(lambda own, q=question: tuple(own) in q.solutions)
            assert not (is_whole and question.solutions), seed
            proved, possible = proved + is_whole, possible + (attempt.solution is not None)
            # Only a near tie under a link, or an order on a value that may be missing, stays open.
            statement = question.statement
            is_plain = not (made.forest.trees.link_error or statement.orders.size)
            assert is_whole or attempt.solution is not None or not is_plain, seed
    assert min(proved, possible) > 150


def test_no_steps_lose_a_solution():
    """Neither the search's own steps, when it will not stop at a row, nor random ones."""
    tried = 0
    for seed in range(150):
        made, random = made_forest(seed), np.random.default_rng([seed, 1])
        if not (question := Question(made, random)).solutions:
            continue
        tried += 1
        assert not question.search(lambda _: False)[0]
        state = question.begin()
        for _ in range(12):
            state.apply(random_step(state, random))
            boxes = [state.box.options, *(box.options[kept] for box, kept, *_ in state._open)]
            boxes = [set(options.tolist()) for options in boxes]
            assert all(any(box >= set(own) for box in boxes) for own in question.solutions), seed
    assert tried > 40


def test_the_operations_on_ranges():
    random = np.random.default_rng(0)
    values, (starts, stops) = (
        random.integers(0, 99, 70),
        np.sort(random.integers(0, 70, (2, 300)), 0),
    )
    least = [values[start : stop + 1].min() for start, stop in zip(starts, stops, strict=True)]
    assert minima(values, starts, stops + 1).tolist() == least
    ranges = np.array([[0, 0, 0, 1, 1], [2, 1, 6, 0, 2], [3, 4, 7, 3, 5]])
    left = complement(ranges, np.array([0, 0, 5, 0, 0]), np.array([5, 5, 9, 5, 5]))
    assert left.T.tolist() == [[0, 0, 1, 1], [0, 4, 5, 1], [0, 5, 6, 2], [0, 7, 9, 2], [1, 5, 5, 3]]


@pytest.fixture(scope="module")
def kept(tmp_path_factory):
    """A folder of proofs, and the arrays of the longest, which is that a row is nearest."""
    X, y = numbers()
    explainer = whycert.TreeExplainer(fitted(forest().set_params(n_estimators=30), X, y), data=X)
    folder = tmp_path_factory.mktemp("proofs")
    for result in (*explainer.counterfactuals(X.dropna()[:6]), explainer.reason(X[:1])):
        verdict = explainer.verify(result, proofs=folder)
        assert verdict.proofs
        assert all((folder / name).exists() for name in verdict.proofs)
    proofs = [dict(np.load(path)) for path in sorted(folder.glob("proof-*"))]
    return folder, max(proofs, key=lambda saved: len(saved["steps"]) * len(saved["costs"]))


def status(folder, content):
    path = folder / "changed.npz"
    np.savez(path, **content) if isinstance(content, dict) else path.write_bytes(content)
    return main([str(path)])


def test_kept_proofs_are_checked_with_numpy_alone(kept):
    program = (
        "import runpy, sys; sys.modules.update(dict.fromkeys(['numba', 'sklearn', 'scipy', "
        "'pandas', 'whycert.trees'])); runpy.run_module('whycert.checker', run_name='__main__')"
    )
    command = [sys.executable, "-c", program, kept[0], "--show"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout.endswith(f"{len(list(kept[0].glob('proof-*')))} confirmed\n")
    assert "There is no row where:" in done.stdout


def test_the_checker_is_short_and_shares_no_code():
    sources = [path.read_text("utf-8") for path in Path(checker.__file__).parent.glob("*.py")]
    code = re.sub(r'(?s)""".*?"""|#[^\n]*', "", "".join(sources))
    assert sum(bool(line.strip()) for line in code.splitlines()) <= 535
    nodes = [node for source in sources for node in ast.walk(ast.parse(source))]
    modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    assert all(name.startswith("whycert.checker.") for name in modules if "whycert" in name)


def test_no_mutation_proves_a_false_statement(kept):
    folder, saved = kept
    assert len(saved["steps"]) > 2
    assert status(folder, saved) == 0
    # Without costs, the options hold rows that get the other label.
    false, random = saved | {"costs": saved["costs"] * 0}, np.random.default_rng(0)
    assert status(folder, false) == 3
    for _ in range(150):
        name = random.choice(["steps", "numbers"])
        array = saved[name].copy()
        places = random.integers(array.size, size=random.choice([1, 3, 100]))
        array.ravel()[places] = random.choice([0, 1, -1, 2**43, 2**62, -(2**63), 2**63 - 1])
        assert status(folder, false | {name: array}) in (3, 4)


def test_a_damaged_proof_is_never_confirmed(kept):
    folder, saved = kept
    np.savez_compressed(content := io.BytesIO(), **saved)
    whole = content.getvalue()
    for size in range(0, len(whole), len(whole) // 20):
        assert status(folder, whole[:size]) == 3
    middle = whole.index(b"numbers.npy") + 200
    assert status(folder, whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :]) == 3
    for name in saved.keys() - {"claim", "names"}:
        assert status(folder, {key: own for key, own in saved.items() if key != name}) == 3
    for changes in (
        {"steps": saved["steps"][:-1]},
        {"steps": np.tile(saved["steps"], (2, 1)), "numbers": np.tile(saved["numbers"], 2)},
        {"numbers": saved["numbers"].astype(float)},
        {"numbers": saved["numbers"].astype(object)},
        {"goals": saved["goals"][:, [0, 2, 1]]},
        {"goals": saved["goals"] - 2},
        {"highs": saved["highs"] + 1e9},
        {"costs": saved["costs"] + 2**62},
        {"models": np.array(["../elsewhere"])},
        {"models": np.array(["0" * 32])},
    ):
        assert status(folder, saved | changes) == 3, changes.keys()


def test_a_proof_of_the_first_version_says_what_to_do(kept, capsys):
    folder, saved = kept
    old = {key: own for key, own in saved.items() if key not in ("entries", "charges", "ranges")}
    assert status(folder, old | {"version": np.array(1)}) == 3
    assert "Run `whycert verify --proofs` again" in capsys.readouterr().out


def test_what_is_not_checked_is_shown_short(kept, capsys):
    folder, saved = kept
    for texts in (np.array(["ab" * 10**4]), np.array([], str), np.full((50, 50), "a")):
        np.savez(folder / "changed.npz", **saved | {"claim": texts, "names": texts})
        assert main([str(folder / "changed.npz"), "--show"]) == 0
        assert max(map(len, capsys.readouterr().out.splitlines())) < 300


def test_a_malformed_table_is_rejected(kept):
    """The first table allows every row. Read as they stand, the others might allow too few."""
    folder, saved = kept
    stop = int(saved["features"].searchsorted(1))
    statement = {name: saved[name] for name in ("features", "lows", "highs", "costs", "orders")}
    model, goals = files._model(folder, str(saved["models"][0])), saved["goals"][[0, 0]]

    def begin(entries=((0,), (0,)), charges=(0.0,), ranges=((0,), (0,), (stop,))):
        tables = map(np.array, (entries, charges, ranges))
        return Refutation(Statement(*statement.values(), goals, *tables), [model])

    assert begin().box is not None
    for changes in (
        {"entries": [[0, 0, 0], [0, 1, 0]], "charges": [0.0] * 3},
        # A row would have to fit one entry of the table as it prints, and both as it is checked.
        {"entries": [[0, 1], [0, 0]], "charges": [0.0] * 2},
        {"entries": [[-1], [0]]},
        {"entries": [[2], [0]]},
        {"charges": [np.nan]},
        {"charges": [0.0, 0.0]},
        {"ranges": [[0, 0], [0, 0], [stop, stop]]},  # It would pay twice.
        {"ranges": [[0], [0], [stop + 1]]},
        {"ranges": [[0], [-1], [stop]]},
        {"ranges": [[1], [0], [stop]]},
    ):
        with pytest.raises(InvalidProofError):
            begin(**changes)


def test_a_changed_or_malformed_model_is_rejected(kept, tmp_path):
    folder, saved = kept
    name = saved["models"][0]
    model = dict(np.load(folder / f"model-{name}.npz"))
    np.savez(tmp_path / f"model-{name}.npz", **model | {"scores": model["scores"] * 0})
    assert status(tmp_path, saved) == 3
    for changes in (
        {"children": model["children"] * 0},  # a cycle
        {"children": model["children"][:, [0, 0]]},
        {"scores": model["scores"] * np.nan},
        {"cuts": model["cuts"][::-1].copy()},
        # Their differences overflow to counts that are not negative, and crash `np.repeat`.
        {"cut_starts": np.array([0, 2**63 - 1, -2, len(model["cuts"])])},
        {"lefts": model["lefts"] + [[0], [0], [10**6]]},
        {"divisor": np.array(-1.0)},
    ):
        name = files.digest(model | changes)
        np.savez(tmp_path / f"model-{name}.npz", **model | changes)
        assert status(tmp_path, saved | {"models": np.array([name])}) == 3, changes.keys()


def test_a_proof_past_a_limit_is_not_settled(kept, monkeypatch):
    folder, saved = kept
    for module, name in (
        (refutation, "MOST_WORK"),
        (refutation, "MOST_HELD"),
        (files, "MOST_BYTES"),
    ):
        with monkeypatch.context() as patch:
            patch.setattr(module, name, 1000)
            assert status(folder, saved) == 4


def test_an_array_cannot_claim_more_room_than_its_file_has(tmp_path):
    header = io.BytesIO()
    shape = {"descr": "<i8", "fortran_order": False, "shape": (10**7, 10**7)}
    np.lib.format.write_array_header_1_0(header, shape)
    with zipfile.ZipFile(tmp_path / "proof.npz", "w") as archive:
        archive.writestr("steps.npy", header.getvalue())
    with pytest.raises(InvalidProofError, match="cannot be read"):
        files.check(tmp_path / "proof.npz")
