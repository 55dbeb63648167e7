"""The greatest change that one feature can cause, by Veritas and by CP-SAT.

Each takes an XGBoost model of numeric columns with no missing values. It stops once its bound is
within 1% of its best pair of rows, or after so many seconds of CPU, and returns both numbers.
"""

import json
import math
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import pairwise

from ortools.sat.python import cp_model

GAP = 0.01
_UNITS = 1e6  # CP-SAT takes whole numbers.
_MOST_BYTES = 2 * 2**30


def trees_testing(model, feature):
    """The trees that split on a feature. Both peers are spared the others, which cancel."""
    saved = json.loads(model.get_booster().save_raw("json"))
    return [
        tree
        for tree in saved["learner"]["gradient_booster"]["model"]["trees"]
        if any(
            at == feature and left >= 0
            for at, left in zip(tree["split_indices"], tree["left_children"], strict=True)
        )
    ]


def by_veritas(trees, feature, width, seconds):
    """Its two-instance search: the model, less a copy that has its own value of the feature."""
    import veritas

    ensemble = veritas.AddTree(1, veritas.AddTreeType.REGR)
    for saved in trees:
        tree = ensemble.add_tree()
        pending = [(0, tree.root())]
        while pending:
            at, node = pending.pop()
            if saved["left_children"][at] < 0:
                tree.set_leaf_value(node, 0, saved["split_conditions"][at])
                continue
            tree.split(node, saved["split_indices"][at], saved["split_conditions"][at])
            pending += [(saved["left_children"][at], tree.left(node))]
            pending += [(saved["right_children"][at], tree.right(node))]
    names = veritas.FeatMap([f"x{at}" for at in range(width)])
    for at in set(range(width)) - {feature}:
        names.use_same_id_for(names.get_index(f"x{at}", 0), names.get_index(f"x{at}", 1))
    config = veritas.Config(veritas.HeuristicType.MAX_OUTPUT)
    config.max_memory = _MOST_BYTES
    search = config.get_search(ensemble.concat_negated(names.transform(ensemble, 1)))
    stop, found, bound = time.process_time() + seconds, 0.0, math.inf
    while time.process_time() < stop and bound > (1 + GAP) * found:
        reason = search.steps(200)
        if search.num_solutions():
            found = search.get_solution(0).output
        bound = max(found, search.current_bounds().top_of_open)
        if reason in (veritas.StopReason.OUT_OF_MEMORY, veritas.StopReason.NO_MORE_OPEN):
            break
    return found, bound


def by_cp_sat(trees, feature, width, seconds):
    """A Boolean for each leaf of each copy, and for each threshold; on one worker."""
    model, objective = cp_model.CpModel(), []
    tests = defaultdict(lambda: defaultdict(lambda: model.new_bool_var("")))

    def leaves(tree, at, sign):
        value = tree["split_conditions"][at]
        if tree["left_children"][at] < 0:
            objective.append((pick := model.new_bool_var("")) * round(sign * value * _UNITS))
            return [pick]
        column = tree["split_indices"][at]
        goes_left = tests[width if column == feature and sign < 0 else column][value]
        left, right = (leaves(tree, tree[f"{s}_children"][at], sign) for s in ("left", "right"))
        model.add_at_most_one([*left, ~goes_left])
        model.add_at_most_one([*right, goes_left])
        return left + right

    for tree in trees:
        for sign in (1, -1):
            model.add_exactly_one(leaves(tree, 0, sign))
    for own in tests.values():
        for lower, higher in pairwise(sorted(own)):
            model.add_implication(own[lower], own[higher])
    model.maximize(sum(objective))
    solver, stop = cp_model.CpSolver(), time.process_time() + seconds
    solver.parameters.num_workers, solver.parameters.relative_gap_limit = 1, GAP
    solver.parameters.linearization_level = 2  # It puts the at-most-one rows into the relaxation.
    with ThreadPoolExecutor(1) as pool:
        run = pool.submit(solver.solve, model)
        while not wait([run], 0.1).done:
            if time.process_time() > stop:
                solver.stop_search()
    if run.result() not in (cp_model.OPTIMAL, cp_model.FEASIBLE):
        return 0.0, math.inf
    return solver.objective_value / _UNITS, solver.best_objective_bound / _UNITS
