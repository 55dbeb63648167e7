"""Opens a saved model. No code from the file runs, unless the user trusts a pickle."""

import json
import re
import sys
import warnings
import zipfile
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from sklearn.exceptions import InconsistentVersionWarning

from whycert.cli.sources import require_file, unpacked_size
from whycert.cli.tree_checks import check_trees
from whycert.display import listing
from whycert.errors import ModelError, WhycertError

MOST_MODEL_BYTES = 2**32  # once unpacked

_TRUSTED = [
    # skops distrusts these because their indices go unchecked. `check_trees` does that.
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.tree._tree.Tree",
    # Other libraries' classifiers, which open their own formats
    "catboost.core.CatBoostClassifier",
    "lightgbm.basic.Booster",
    "lightgbm.sklearn.LGBMClassifier",
    "xgboost.core.Booster",
    "xgboost.sklearn.XGBClassifier",
    "xgboost.sklearn.XGBRFClassifier",
    # Plain parts of Pipelines, searches, thresholds and calibrators
    "builtins.object",
    "collections.OrderedDict",
    "functools.partial",
    "numpy.dtype",
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.calibration._SigmoidCalibration",
    "sklearn.calibration._TemperatureScaling",
    "sklearn.compose._column_transformer.make_column_selector",
    *(f"sklearn.feature_selection._univariate_selection.{name}" for name in ("chi2", "f_classif")),
    *(
        f"sklearn.metrics._classification.{name}_score"
        for name in ("accuracy", "balanced_accuracy", "f1", "precision", "recall")
    ),
    *(f"sklearn.metrics._ranking.{name}_score" for name in ("average_precision", "roc_auc")),
    *(
        f"sklearn.metrics._scorer._{kind}Scorer"
        for kind in ("", "Curve", "Multimetric", "Passthrough")
    ),
    *(
        f"sklearn.model_selection._split.{kind}"
        for kind in ("KFold", "StratifiedKFold", "ShuffleSplit", "StratifiedShuffleSplit")
    ),
    *(f"sklearn.utils._metadata_requests.{kind}MetadataRequest" for kind in ("", "Method")),
    "sklearn.utils.validation.check_array",
]


def load_model(path: Path, *, trust_pickle: bool) -> Any:
    """Load a model in whichever format its first bytes show."""
    require_file(path)
    if unpacked_size(path) > MOST_MODEL_BYTES:
        raise ModelError(
            f"{path} holds over {MOST_MODEL_BYTES:,} bytes, which is the limit. Fit fewer or "
            "shallower trees."
        )
    load = _loader(path, trust_pickle)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            warnings.simplefilter("error", InconsistentVersionWarning)
            return load(path)
    except WhycertError:
        raise
    except InconsistentVersionWarning as saved:
        raise ModelError(
            f"{path} was saved by scikit-learn {saved.original_sklearn_version}, and version "
            f"{saved.current_sklearn_version} may decide differently. "
            f"Run: pip install scikit-learn=={saved.original_sklearn_version}"
        ) from None
    except ModuleNotFoundError as absent:
        raise ModelError(
            f"{path} needs the module {absent.name!r}. Install the version that saved the file."
        ) from None
    except Exception as error:
        raise ModelError(
            f"{path} will not load ({error!r:.200}). It is damaged, or from another version of "
            "its library. Install the version that saved it, or save it again under this one."
        ) from error


def _loader(path: Path, trust_pickle: bool) -> Callable[[Path], Any]:
    with path.open("rb") as file:
        start = file.read(64).removeprefix(b"\xef\xbb\xbf").lstrip()
    if start.startswith(b"PK") and zipfile.is_zipfile(path):
        return _load_skops
    if start.startswith(b"CBM1"):
        return _load_catboost
    if re.match(rb"tree\r?\n", start):
        return _load_lightgbm
    if start.startswith(b"{"):
        return _load_json if re.match(rb'{\s*"', start) else _load_xgboost
    if trust_pickle:
        return import_module("joblib").load  # type: ignore[no-any-return]
    raise ModelError(
        f"{path} is not a skops, XGBoost, LightGBM or CatBoost model file. If it is a pickle or "
        "joblib file, opening it can run any code: pass --trust-pickle if you trust its author, "
        "or save the model with skops.io.dump(model, 'model.skops')."
    )


def _load_skops(path: Path) -> Any:
    # skops walks all of scikit-learn, whose adapters would spend a second importing these.
    adapters = (f"sklearn.externals.array_api_compat.{name}" for name in ("torch", "dask", "cupy"))
    hidden = [name for name in adapters if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        import skops.io
    finally:
        for name in hidden:
            del sys.modules[name]
    from skops.io.exceptions import UntrustedTypesFoundException

    try:
        model = skops.io.load(path, trusted=_TRUSTED)
    except UntrustedTypesFoundException:
        types = sorted(set(skops.io.get_untrusted_types(file=path)) - set(_TRUSTED))
        raise ModelError(
            f"{path} holds types that are not trusted: {listing(types)}. Save the model without "
            "them; or, if you trust its author, save it with joblib and pass --trust-pickle."
        ) from None
    check_trees(model)
    return model


def _load_json(path: Path) -> Any:
    saved = json.loads(path.read_text(encoding="utf-8-sig", errors="surrogateescape"))
    if "learner" in saved:
        return _load_xgboost(path)
    if "features_info" in saved:
        return _load_catboost(path, "json")
    raise ModelError(
        f"{path} is JSON, but not a model that XGBoost or CatBoost saved. Save it with "
        "save_model(), not dump_model()."
    )


def _load_xgboost(path: Path) -> Any:
    import xgboost

    saved = bytearray(path.read_bytes().removeprefix(b"\xef\xbb\xbf"))
    booster = xgboost.Booster(model_file=saved)
    if json.loads(booster.attr("scikit_learn") or "{}").get("_estimator_type") != "classifier":
        return booster
    classifier = xgboost.XGBClassifier()  # Unlike a Booster, it stops at the best iteration.
    classifier.load_model(saved)
    return classifier


def _load_lightgbm(path: Path) -> Any:
    import lightgbm

    text = path.read_text(encoding="utf-8-sig")
    if "\nend of parameters" not in text:
        raise ModelError(f"{path} is cut short. Copy or save it again.")
    # With this line, LightGBM parses on several threads, where any fault ends the process.
    return lightgbm.Booster(model_str=re.sub(r"\ntree_sizes=.*", "", text, count=1))


def _load_catboost(path: Path, kind: str = "cbm") -> Any:
    import catboost

    return catboost.CatBoost().load_model(str(path), format=kind)
