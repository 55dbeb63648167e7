"""The side-by-side benchmark's judge, arithmetic and time limits. No peer is installed here."""

import fcntl
import os
import select
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"

with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(BENCHMARKS)
    from peers import checks, processes
    from peers.cases import MODELS, SETS, Case, coded, on_unit_range
    from peers.checks import judge_counterfactual, refutes_reason
    from peers.comparisons import Comparison
    from peers.measuring import Job, Limits, judged, measure
    from peers.page import details, page
    from peers.problem import Problem
    from peers.records import Check, Results, Row, Run
    from peers.schedule import allowance, planned
    from peers.targets import verdicts
    from peers.tools import TOOLS

HEART, CREDIT = Case("heart", "depth6"), Case("credit", "depth6")

# Stands in for worker.py. On its second row it starts a solver that hangs; on its third it raises.
STAND_IN = """
import json, pathlib, subprocess, sys

for line in sys.stdin:
    name, arguments = json.loads(line)
    reply = {"seconds": 0.25, "wall": 0.25, "features": [0, 1], "label": 1, "proved": True}
    if name == "explain" and arguments[0] == 1:
        subprocess.run([sys.executable, "solver.py"], cwd=pathlib.Path(__file__).parent)
    if name == "explain" and arguments[0] == 2:
        reply = {"error": "ValueError: no"}
    print(json.dumps(reply), flush=True)
"""
# It holds a lock for as long as it lives, and says when it has begun to hang.
SOLVER = """
import fcntl, signal

fcntl.flock(lock := open("lock", "w"), fcntl.LOCK_EX)
with open("hanging", "w") as pipe:
    pipe.write("!")
signal.pause()
"""


@pytest.fixture
def problem():
    """Label 1 needs x0 and x1 above 0.5. x2 is two-valued, and plays no part."""
    grid = [0, 0.25, 0.75, 1]
    X = np.array([[a, b, c] for a in grid for b in grid for c in (0, 1)], float)
    model = DecisionTreeClassifier().fit(X, (X[:, :2] > 0.5).all(axis=1).astype(int))
    return Problem(model, X, np.array([[0.75, 0.75, 0.0]] * 4))


@pytest.fixture
def stand_in(problem, tmp_path, monkeypatch):
    """A job whose time is up when the solver hangs, and never by the clock."""
    os.mkfifo(tmp_path / "hanging")
    hanging = os.open(tmp_path / "hanging", os.O_RDWR)

    def wait(replies, *_):
        ready = select.select([*replies, hanging], [], [])[0]
        return ([] if hanging in ready and os.read(hanging, 1) else ready), [], []

    monkeypatch.setattr(processes, "select", SimpleNamespace(select=wait))
    (tmp_path / "solver.py").write_text(SOLVER)
    problem.save(tmp_path / "problem.pickle")
    (tmp_path / "stand_in.py").write_text(STAND_IN)
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\nexec "{sys.executable}" "{tmp_path / "stand_in.py"}"\n')
    python.chmod(0o755)
    yield Job(Run(HEART, "pyxai"), tmp_path / "problem.pickle", python, tmp_path / "log.txt")
    os.close(hanging)


def run(tool, *rows, case=HEART):
    return Run(case, tool, rows=[Row(seconds, seconds, **own) for seconds, own in rows])


def verdict(runs, work, target):
    found = verdicts(Results("a machine", 20.0, runs=runs))
    (only,) = (own for at, aim, own in found if work in at and target in aim)
    return only


def test_columns_are_filled_and_scaled_by_the_training_rows_alone():
    X = pd.DataFrame(
        {"n": [10, 20, None, 30, 99, None], "word": ["b", "a", "c", None, "c", "a"], "same": 7}
    )
    X.loc[4, "same"] = 8
    train, test = on_unit_range(coded(X)[:4], coded(X)[4:])
    assert train.tolist() == [[0, 0.5, 0], [0.5, 0, 0], [0.5, 1, 0], [1, 0.5, 0]]
    assert test.tolist() == [[1, 1, 0], [0.5, 0, 0]]


def test_drawn_rows_differ_and_keep_two_valued_columns(problem):
    rows = problem.many_rows(50)
    assert len(np.unique(rows, axis=0)) == 50
    assert not rows[:, 2].any()


@pytest.mark.parametrize(
    ("features", "label", "refuted"),
    [([0, 1], 1, False), ([0, 2], 1, True), ([], 1, True), ([0, 1, 2], 0, True)],
)
def test_only_a_wrong_reason_is_refuted(problem, features, label, refuted):
    assert refutes_reason(problem, problem.test[0], features, label) is refuted


def test_the_attack_climbs_to_what_sampling_would_miss():
    class AllHigh:
        def predict_proba(self, X):
            share = (X > 0.5).sum(axis=1) / 39
            return np.column_stack([1 - share, share])

        def predict(self, X):
            return self.predict_proba(X).argmax(axis=1)

    train = np.random.default_rng(0).random((200, 20))
    assert refutes_reason(Problem(AllHigh(), train, train), np.zeros(20), [], 0)


@pytest.mark.parametrize(
    ("new", "distance", "refuted"),
    [
        ([0.5, 0.75, 0], 0.25, False),
        ([0.625, 0.75, 1], 1.125, True),
        ([0.5, 0.75, 0.5], 0.75, True),
        ([-3, 0.75, 0], 0.75, False),
    ],
)
def test_a_counterfactual_is_measured_and_replayed(problem, new, distance, refuted):
    assert judge_counterfactual(problem, problem.test[0], np.array(new)) == (distance, refuted)


def test_a_fraction_that_the_row_came_with_refutes_nothing(problem):
    row, new = problem.test[0].copy(), np.array([0.5, 0.75, 0])
    row[2] = new[2] = 0.125
    assert problem.two_valued[2]
    assert judge_counterfactual(problem, row, new) == (0.25, False)


def test_a_radius_is_its_greatest_change_and_is_replayed(problem):
    row = problem.test[0]
    assert checks.judge_radius(problem, row, np.array([0.5, 0.625, 0])) == (0.25, False)
    assert checks.judge_radius(problem, row, np.array([0.625, 0.75, 0.5])) == (0.5, True)


def test_shapley_values_must_add_up_to_the_lead_over_the_references(problem):
    forest = RandomForestClassifier(1, bootstrap=False, max_features=None)
    forest.fit(problem.train, problem.model.predict(problem.train))
    problem = Problem(forest, problem.train, problem.test)
    for last, judgement in ((-0.25, (1.25, False)), (0.25, (1.25, True))):
        values = np.array([0.5, 0.5, last])
        assert checks.judge_shapley_values(problem, problem.test[0], values) == judgement


def test_a_short_rule_is_counted_without_its_own_row(problem):
    test = np.array([[1, 1, 0], [1, 0, 0], [0.75, 1, 0], [1, 1, 1]])
    assert checks.judge_short_rule(Problem(problem.model, test, test), 0, [0, 1, 2]) == (2, 1)


def test_a_late_answer_counts_as_the_limit_and_is_kept(problem):
    reply = {"seconds": 21.0, "wall": 22.0, "row": [0.5, 0.75, 0], "proved": False}
    assert judged(reply, problem, 0, 20.0) == Row(20.0, 22.0, timed_out=True, size=0.25)


def test_an_overrun_is_killed_with_its_solver_and_later_rows_still_run(stand_in):
    first, hung, failed, last = measure(stand_in, Limits(4, 0.5, 30), float("inf")).rows
    assert first == last == Row(0.25, 0.25, size=2, proved=True)
    assert (hung.seconds, hung.timed_out, hung.size) == (0.5, True, None)
    assert failed.error == "ValueError: no"
    with stand_in.python.with_name("lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # This returns only if the solver is dead.


def test_a_spent_allowance_still_gives_one_row(stand_in):
    assert len(measure(stand_in, Limits(4, 5, 30), 0).rows) == 1


def test_a_tool_that_cannot_start_is_reported(stand_in):
    stand_in.python.write_text("#!/bin/sh\nexit 1\n")
    made = measure(stand_in, Limits(4, 5, 30), 60)
    assert (made.rows, made.refusal) == ([], "Its process died.")
    assert "| PyXAI | heart, forest, depth 6 | Its process died. |" in details(
        Results("a machine", 5, runs=[made])
    )


def test_whycert_goes_first_and_only_peers_are_short_of_time():
    runs = planned(SETS, list(MODELS), list(TOOLS), large=True)
    assert len({each.key for each in runs}) == len(runs)
    is_ours = [TOOLS[each.tool].title == "whycert" for each in runs]
    assert is_ours == sorted(is_ours, reverse=True)
    assert allowance("reason", -5, 2, 10) == float("inf")
    assert allowance("pyxai", -5, 2, 10) == 0
    assert 0 < allowance("pyxai", 100, 2, 10) < allowance("pyxai", 100, 2, 1) < 100


def test_only_rows_that_both_ran_are_compared():
    ours = run("reason", (1, {"size": 3}), (2, {"size": 5}), (1, {"size": 9}), (99, {"size": 9}))
    theirs = run("pyxai", (4, {"size": 4}), (18, {"size": 1, "refuted": True}), (1, {"error": "x"}))
    compared = Comparison.of(ours, theirs)
    assert compared.speed_up == pytest.approx(6)
    assert (compared.sizes, compared.worse, compared.is_bound) == ([(3, 4)], [False], False)


def test_each_case_weighs_the_same_and_a_time_out_makes_a_bound():
    runs = [run("reason", *[(0.01, {})] * 3), run("pyxai", *[(0.2, {})] * 3)]
    runs += [run("reason", (0.01, {}), case=CREDIT)]
    runs += [run("pyxai", (20, {"timed_out": True}), case=CREDIT)]
    assert verdict(runs, "forests", "100 times") == (
        "20.0 times without time-outs, over 200 times with them",
        True,
    )
    assert verdict(runs, "Z3", "times") is None
    runs[0].batch_seconds, runs[2].batch_seconds = 0.004, 0.001
    assert verdict(runs, "Tables of reasons", "100 times") == ("50.0 times on 1 cases", False)
    runs[0].cold_seconds, runs[1].cold_seconds = 2.0, 3.0
    line = "| Reasons | PyXAI | 1 of 2 | 20.0 | 20.0 | 50.0 | 50.0 | over 200 | 1.50 |"
    assert line in page(Results("a machine", 20.0, runs=runs))


def test_a_proof_counts_as_confirmed_only_if_that_was_in_time():
    outcomes = [("confirmed", 1), ("confirmed", 11), ("not settled", 1), ("refuted", 1)]
    rows = [(1, {"proved": True, "check": Check(*own, size=1)}) for own in outcomes]
    runs = [run("reason", *rows, (1, {"proved": True}), (1, {}))]
    assert verdict(runs, "proved reasons", "confirmed") == ("1 of 5", False)
    assert verdict(runs, "Any row", "refuted") == ("2 confirmed, 1 not settled, 1 refuted", False)


@pytest.mark.parametrize(
    ("own", "met"),
    [
        ({"size": 0.2000001}, True),
        ({"size": 0.201}, False),
        ({}, False),
        ({"size": 0.1, "refuted": True}, False),
    ],
)
def test_a_farther_or_lacking_counterfactual_misses_the_target(own, met):
    runs = [run("counterfactual", (1, own)), run("treecf-exact", (1, {"size": 0.2}))]
    assert verdict(runs, "treecf exact", "never farther")[1] is met


def test_the_command_measures_saves_and_renders_again(tmp_path):
    X = pd.DataFrame(np.random.default_rng(0).integers(4, size=(80, 3)), columns=list("abc"))
    (tmp_path / "tabular").mkdir()
    X.assign(label=(X.a + X.b > 3).astype(int)).to_csv(tmp_path / "tabular/heart.csv", index=False)
    command = [sys.executable, BENCHMARKS / "side_by_side.py", tmp_path, "--work", tmp_path]
    chosen = ["--sets", "heart", "--models", "depth6", "--tools", "reason", "--rows", "3"]
    chosen += ["--limit", "1e6", "--setup-limit", "1e6"]
    subprocess.run([*command, *chosen], check=True, capture_output=True)

    (made,) = Results.load(tmp_path / "results.json").runs
    assert [(row.proved, row.is_valid) for row in made.rows] == [(True, True)] * 3
    assert [row.check.status for row in made.rows] == ["confirmed"] * 3
    assert min(*made.times, made.cold_seconds, made.predict_seconds) > 0
    assert (tmp_path / "results.png").read_bytes().startswith(b"\x89PNG")
    again = subprocess.run([*command, "--render"], check=True, capture_output=True, text=True)
    assert again.stdout == (tmp_path / "results.md").read_text()
    assert "| 99% confirmed within 10 s | 3 of 3 | met |" in again.stdout
    assert "| heart, forest, depth 6 | whycert | 3 | 0 |" in (tmp_path / "details.md").read_text()
