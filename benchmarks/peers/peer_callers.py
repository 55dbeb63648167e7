"""How PyXAI, treecf, DiCE, SHAP and Anchors are called."""

from typing import Any, ClassVar

import numpy as np

from peers.caller import Answer, Caller
from peers.problem import Floats, Problem


class PyxaiReasons(Caller):
    """`sufficient_reason` for a forest, and `tree_specific_reason` for XGBoost.

    The first is minimal among threshold conditions, for a hard majority vote of the trees. The
    second need not be minimal. A reason's features are those that its conditions mention. With the
    domain theory, PyXAI knows that x < 1 implies x < 2, as the other tools do.
    """

    modules = ("pyxai.Explaining", "pyxai.Learning")
    has_theory: ClassVar[bool] = True

    def __init__(self, problem: Problem) -> None:
        from pyxai import Explaining, Learning
        from pyxai.sources.solvers.MUS.MUSERSolver import MUSERSolver

        # Its solver's large input would stay in /tmp. The worker's own folder is removed.
        MUSERSolver.__init__.__kwdefaults__["filenames"] = "muser-"
        self.is_forest, self.names = problem.is_forest, problem.names
        _, copy = Learning.ModelIO.import_models(problem.model, instances_type="tabular")
        copy.learner_information.feature_names = [*self.names, "label"]
        types = {"numerical": Learning.DEFAULT} if self.has_theory else None
        self.explainer = Explaining.initialize(copy, features_type=types)

    def call(self, row: Floats, label: int, seconds: float) -> Any:
        """See `Caller.call`. Its own time limit would give no answer, so it is not used."""
        if self.is_forest:
            self.explainer.set_instance(row)
            return self.explainer.sufficient_reason()
        # It reads XGBoost's float32 thresholds as short decimals. A value that lies on one, as many
        # do, goes the right way only if it is written alike.
        self.explainer.set_instance(row.astype(np.float32).astype(str).astype(float))
        return self.explainer.tree_specific_reason(seed=1)  # 0 would draw a seed

    def warm_up(self, row: Floats, label: int) -> None:
        """See `Caller.warm_up`."""
        self.explainer.set_instance(row)
        if self.is_forest:
            self.explainer.sufficient_reason(time_limit=1)
        else:
            self.explainer.tree_specific_reason(n_iterations=1, seed=1)

    def read(self, found: Any) -> Answer:
        """See `Caller.read`."""
        if found is None:
            return {"features": None, "proved": False}
        names = self.explainer.to_features(found, eliminate_redundant_features=False, details=True)
        return {
            "features": sorted(map(self.names.index, names)),
            "label": int(self.explainer.target_prediction),
            "proved": self.is_forest,
        }


class PlainPyxaiReasons(PyxaiReasons):
    """PyXAI without the domain theory, which makes it quicker and its reasons longer."""

    has_theory = False


class TreecfGenetic(Caller):
    """treecf's default search, in plain L1."""

    modules = ("treecf", "treecf.backends.exact_rust")
    options: ClassVar[dict[str, Any]] = {"backend": "genetic"}

    def __init__(self, problem: Problem) -> None:
        import treecf

        self.explainer = treecf.Explainer(
            problem.model,
            background=problem.train,
            normalizers=np.ones(problem.train.shape[1]),
            value_policy={f"f{at}": "integer" for at in np.flatnonzero(problem.two_valued)},
        )
        # A forest's tie goes to label 0. XGBoost adds in float32, which treecf does not.
        below, above = (0.5 + 1e-12, 0.5 + 2e-12) if problem.is_forest else (-1e-6, 1e-6)
        self.target_from = {
            0: treecf.Target.raw(op=">=", value=above),
            1: treecf.Target.raw(op="<=", value=below),
        }

    def call(self, row: Floats, label: int, seconds: float) -> Any:
        """See `Caller.call`."""
        target = self.target_from[label]
        return self.explainer.explain(row, target, time_budget_s=seconds, seed=0, **self.options)

    def warm_up(self, row: Floats, label: int) -> None:
        """See `Caller.warm_up`. Both searches share what this builds; the exact one may not end."""
        self.explainer.explain(row, self.target_from[label], time_budget_s=0.5, seed=0)

    def read(self, found: Any) -> Answer:
        """See `Caller.read`."""
        row = found.x_cf.tolist() if hasattr(found, "x_cf") else None
        return {"row": row, "proved": found.proof == "optimal"}


class TreecfExact(TreecfGenetic):
    """treecf's branch and bound. Only time limits it, and it then returns its best row."""

    options: ClassVar[dict[str, Any]] = {"backend": "exact", "node_budget": 10**15}


class DiceRandom(Caller):
    """DiCE's default method for scikit-learn models, asked for one row."""

    modules = ("dice_ml",)

    def __init__(self, problem: Problem) -> None:
        import dice_ml
        import pandas as pd

        self.names, self.frame = problem.names, pd.DataFrame
        table = pd.DataFrame(problem.train, columns=self.names)
        # Left alone, it reads a column's step from the digits of its mode, which scaling scrambles.
        decimals = np.where(problem.two_valued, 0, 2).tolist()
        data = dice_ml.Data(
            dataframe=table.assign(label=problem.model.predict(problem.train)),
            continuous_features=self.names,
            continuous_features_precision=dict(zip(self.names, decimals, strict=True)),
            outcome_name="label",
        )
        model = dice_ml.Model(model=problem.model, backend="sklearn")
        self.explainer = dice_ml.Dice(data, model, method="random")

    def call(self, row: Floats, label: int, seconds: float) -> Any:
        """See `Caller.call`. It takes only frames, and raises if it finds nothing."""
        query = self.frame([row], columns=self.names)
        try:
            return self.explainer.generate_counterfactuals(
                query, total_CFs=1, desired_class="opposite", random_seed=0
            )
        except Exception as error:
            if "No counterfactuals found" in str(error):
                return None
            raise

    def read(self, found: Any) -> Answer:
        """See `Caller.read`. The sparse row is the nearer of the two that it keeps."""
        if found is None:
            return {"row": None, "proved": False}
        sparse = found.cf_examples_list[0].final_cfs_df_sparse
        return {"row": sparse[self.names].to_numpy(float)[0].tolist(), "proved": False}


class ShapValues(Caller):
    """SHAP's interventional `TreeExplainer`, against every one of the reference rows."""

    modules = ("shap",)

    def __init__(self, problem: Problem) -> None:
        import shap

        masker = shap.maskers.Independent(problem.references, max_samples=len(problem.references))
        self.explainer = shap.TreeExplainer(
            problem.model, masker, feature_perturbation="interventional"
        )

    def call(self, row: Floats, label: int, seconds: float) -> Any:
        """See `Caller.call`."""
        return self.explainer.shap_values(row[None], check_additivity=False)[0]

    def read(self, found: Any) -> Answer:
        """See `Caller.read`. A forest has a column for each label."""
        return {"values": (found if found.ndim == 1 else found[:, 1]).tolist()}


class Anchors(Caller):
    """Anchors with its defaults, asked for a precision of 95%."""

    modules = ("anchor.anchor_tabular",)

    def __init__(self, problem: Problem) -> None:
        from anchor.anchor_tabular import AnchorTabularExplainer

        class WithConditions(AnchorTabularExplainer):
            def add_names_to_exp(self, row: Any, found: dict[str, Any], mapping: Any) -> None:
                found["conditions"] = [
                    mapping[at] for at in found["feature"]
                ]  # before they are text
                super().add_names_to_exp(row, found, mapping)

        categories = {int(at): ["0", "1"] for at in np.flatnonzero(problem.two_valued)}
        self.problem = problem
        self.explainer = WithConditions(["0", "1"], problem.names, problem.train, categories)

    def call(self, row: Floats, label: int, seconds: float) -> Any:
        """See `Caller.call`."""
        np.random.seed(0)  # noqa: NPY002  It draws from the global generator.
        return self.explainer.explain_instance(row, self.problem.model.predict, threshold=0.95)

    def warm_up(self, row: Floats, label: int) -> None:
        """See `Caller.warm_up`. It builds nothing on a first call, which may not end."""

    def read(self, found: Any) -> Answer:
        """See `Caller.read`."""
        bins = self.explainer.disc.discretize(self.problem.test)
        is_met, tests = np.ones(len(bins), bool), {"eq": np.equal, "leq": np.less_equal}
        for feature, test, value in found.exp_map["conditions"]:
            is_met &= tests.get(test, np.greater)(bins[:, feature], value)
        return {"covered": np.flatnonzero(is_met).tolist()}
