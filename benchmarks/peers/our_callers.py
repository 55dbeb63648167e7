"""How whycert is called: with its defaults, and with the real model's replay included."""

from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from peers.caller import Answer, Caller
from peers.problem import Floats, Problem

_UNLIMITED = 10**15


class Whycert(Caller):
    """One of the explainer's questions. It is not told the time limit."""

    modules = ("whycert.trees.explainer",)
    methods: ClassVar[tuple[str, str]]  # for a row, and for a table

    def __init__(self, problem: Problem) -> None:
        import whycert
        from peers.loading import LoadingClock

        self.problem, self.options = problem, self.options_for(problem)
        self.explainer = whycert.TreeExplainer(problem.model, data=problem.train)
        self.loading = LoadingClock()

    def options_for(self, problem: Problem) -> dict[str, Any]:
        """What makes the question the one that the peers answer."""
        return {}

    def call(self, row: Floats, label: int, seconds: float) -> Any:
        """See `Caller.call`."""
        return getattr(self.explainer, self.methods[0])(row, **self.options)

    def call_batch(self, rows: Floats) -> Any:
        """Explain many rows in one call."""
        return getattr(self.explainer, self.methods[1])(rows, **self.options)

    def verify(self, found: Any, seconds: float) -> Answer:
        """The verdict on a stored result, with no limit but time, and the size of its proofs."""
        folder = Path("proofs")  # in the worker's own folder
        verdict = self.explainer.verify(
            found.to_dict(), budget=_UNLIMITED, timeout=seconds, proofs=folder
        )
        size = sum((folder / name).stat().st_size for name in verdict.proofs)
        return {"status": verdict.status, "size": size}

    def loading_seconds(self) -> float:
        """See `Caller.loading_seconds`. A warm-up cannot reach kernels that only hard rows need."""
        return self.loading.seconds


class Reasons(Whycert):
    """A minimal sufficient reason."""

    methods = ("reason", "reasons")

    def read(self, found: Any) -> Answer:
        """See `Caller.read`."""
        features = [found.domain.names.index(name) for name in found.features]
        return {"features": features, "label": int(found.prediction), "proved": found.minimal}


class Z3Reasons(Reasons):
    """The MUC paper's encoding. Only time limits it."""

    def call(self, row: Floats, label: int, seconds: float) -> Any:
        """See `Caller.call`."""
        return self.explainer.reason(row, solver="z3", budget=_UNLIMITED, timeout=seconds)


class WidenedRules(Reasons):
    """A reason, with each of its values widened to a range."""

    def options_for(self, problem: Problem) -> dict[str, Any]:
        """See `Whycert.options_for`."""
        return {"widen": True}

    def read(self, found: Any) -> Answer:
        """See `Caller.read`."""
        return super().read(found) | {"proved": found.minimal and found.rule.widest}


class Counterfactuals(Whycert):
    """The nearest row that has another label."""

    methods = ("counterfactual", "counterfactuals")

    def read(self, found: Any) -> Answer:
        """See `Caller.read`."""
        row = None if found.row is None else list(found.row.values())
        return {"row": row, "proved": found.status == "optimal"}


class Radii(Counterfactuals):
    """The L-infinity distance to another label."""

    methods = ("radius", "radii")

    def options_for(self, problem: Problem) -> dict[str, Any]:
        """See `Whycert.options_for`."""
        return {"norm": "linf", "scale": None}

    def read(self, found: Any) -> Answer:
        """See `Caller.read`."""
        return {"witness": super().read(found.nearest)["row"], "proved": found.exact}


class Factors(Whycert):
    """Exact Shapley values, with both shares and the proof that they can reverse the label."""

    methods = ("factors", "factors_table")

    def options_for(self, problem: Problem) -> dict[str, Any]:
        """See `Whycert.options_for`."""
        return {"against": problem.references}

    def read(self, found: Any) -> Answer:
        """See `Caller.read`. Its values push towards the row's own label."""
        return {
            "values": [value * (2 * int(found.prediction) - 1) for value in found.shapley_values]
        }


class ShortRules(Whycert):
    """A short rule with a precision of 95%, and the proved reason that it is drawn from."""

    methods = ("short_rule", "short_rules")

    def read(self, found: Any) -> Answer:
        """See `Caller.read`."""
        return {"covered": np.flatnonzero(found.covers(self.problem.test)).tolist()}
