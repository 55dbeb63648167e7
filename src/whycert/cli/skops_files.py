"""Opens skops files, trusting only a fixed list of types."""

import io
import json
import sys
import zipfile
from inspect import isfunction
from pathlib import Path
from typing import Any

import sklearn.metrics

from whycert.cli.tree_checks import check_trees
from whycert.display import listing
from whycert.errors import ModelError
from whycert.trees.importers import other_steps

_TRUSTED = [
    # skops distrusts these because their indices go unchecked. `check_trees` does that.
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.tree._tree.Tree",
    # Other libraries' models, which open their own formats
    "catboost.core.CatBoost",
    "catboost.core.CatBoostClassifier",
    "catboost.core.CatBoostRegressor",
    "lightgbm.basic.Booster",
    "lightgbm.sklearn.LGBMClassifier",
    "lightgbm.sklearn.LGBMRegressor",
    "xgboost.core.Booster",
    "xgboost.sklearn.XGBClassifier",
    "xgboost.sklearn.XGBRFClassifier",
    "xgboost.sklearn.XGBRFRegressor",
    "xgboost.sklearn.XGBRegressor",
    # Plain parts of Pipelines, searches, thresholds and calibrators
    "builtins.object",
    "collections.OrderedDict",
    "functools.partial",
    "imblearn.ensemble._bagging.BalancedBaggingClassifier",
    "imblearn.ensemble._easy_ensemble.EasyEnsembleClassifier",
    "imblearn.ensemble._forest.BalancedRandomForestClassifier",
    "imblearn.ensemble._weight_boosting.RUSBoostClassifier",
    "imblearn.pipeline.Pipeline",
    *(f"numpy.{kind}" for kind in ("dtype", "floating", "integer", "number")),
    "numpy.clip",
    *(
        f"optbinning.binning.{path}"
        for kind in ("", "Continuous", "Multiclass")
        for path in (
            f"{kind.lower()}{'_' * bool(kind)}binning.{kind}OptimalBinning",
            f"binning_statistics.{kind}BinningTable",
        )
    ),
    "sklearn.utils._bunch.Bunch",
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.calibration._SigmoidCalibration",
    "sklearn.calibration._TemperatureScaling",
    "sklearn.compose._column_transformer._RemainderColsList",
    "sklearn.compose._column_transformer.make_column_selector",
    *(f"sklearn.metrics._scorer._{kind}Scorer" for kind in ("", "Curve")),
    *(
        f"sklearn.model_selection._search_successive_halving.Halving{kind}SearchCV"
        for kind in ("Grid", "Random")
    ),
    *(f"sklearn.utils._metadata_requests.{kind}MetadataRequest" for kind in ("", "Method")),
    "sklearn.utils.validation.check_array",
    # A tuned threshold asks its metric which label is the positive one.
    *(
        f"{metric.__module__}.{metric.__name__}"
        for metric in vars(sklearn.metrics).values()
        if isfunction(metric) and metric.__module__.endswith(("._classification", "._ranking"))
    ),
]
# Attributes that serve only in fitting: scorers, splitters, callbacks and a search's candidates.
# They can be of any type, the user's own too, so they are left out and not trusted.
_FOR_FITTING = {
    *("cv", "_checked_cv_orig", "scoring", "scorer_", "_scorer", "score_func"),
    *(
        "param_grid",
        "param_distributions",
        "cv_results_",
        "best_params_",
        "callbacks",
        "eval_metric",
    ),
}
_LIBRARIES = ("sklearn.", "imblearn.", "xgboost.", "lightgbm.")
_SAMPLERS = (
    "imblearn.over_sampling.",
    "imblearn.under_sampling.",
    "imblearn.combine.",
    "imblearn.base",
)


def load(path: Path) -> Any:
    """The model in a file. If need be, it is loaded without the parts that no prediction uses."""
    skops = _import_skops()
    try:
        model = skops.load(path, trusted=_TRUSTED)
    except skops.exceptions.UntrustedTypesFoundException:
        saved = _for_predicting(path)
        untrusted = skops.get_untrusted_types(data=saved)
        trusted = [*_TRUSTED, *filter(other_steps.is_known, untrusted)]
        if any(name.startswith("pyarrow.") for name in untrusted):
            raise ModelError(
                f"{path} lacks some of the model's labels, because skops does not save text that "
                "pandas keeps in Arrow. Save the model with joblib, and pass --trust-pickle."
            ) from None
        if types := sorted(set(untrusted) - set(trusted)):
            raise ModelError(
                f"{path} holds types that are not trusted: {listing(types)}. Save the model "
                "without them; or, if you trust its author, save it with joblib and pass "
                "--trust-pickle."
            ) from None
        model = skops.loads(saved, trusted=trusted)
    check_trees(model)
    return model


def _for_predicting(path: Path) -> bytes:
    saved = io.BytesIO()
    with zipfile.ZipFile(path) as archive, zipfile.ZipFile(saved, "w") as pruned:
        for name in archive.namelist():
            content = archive.read(name)
            if name == "schema.json":
                content = json.dumps(json.loads(content, object_hook=_pruned)).encode()
            pruned.writestr(name, content)
    return saved.getvalue()


def _pruned(node: dict[str, Any]) -> dict[str, Any]:
    """A node of skops's schema, less what serves only in fitting."""
    module = node.get("__module__")
    if node.get("__loader__") != "ObjectNode" or not str(module).startswith(_LIBRARIES):
        return node
    if str(module).startswith(_SAMPLERS):
        return _plain("passthrough")
    if node.get("content", {}).get("__loader__") == "DictNode":
        attributes = node["content"]["content"]
        attributes.update({name: _plain(None) for name in _FOR_FITTING & attributes.keys()})
        if attributes.get("refit", {}).get("__loader__") == "FunctionNode":
            attributes["refit"] = _plain(True)
    return node


def _plain(value: str | bool | None) -> dict[str, Any]:
    kind = {"__class__": "str", "__module__": "builtins", "__loader__": "JsonNode"}
    return kind | {"content": json.dumps(value), "is_json": True}


def _import_skops() -> Any:
    # skops walks all of scikit-learn, whose adapters would spend a second importing these.
    adapters = (f"sklearn.externals.array_api_compat.{name}" for name in ("torch", "dask", "cupy"))
    hidden = [name for name in adapters if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        import skops.io
    finally:
        for name in hidden:
            del sys.modules[name]
    return skops.io
