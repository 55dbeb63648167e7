"""Opens a saved model without running code from the file."""

import warnings
import zipfile
from pathlib import Path
from typing import Any

import skops.io
from sklearn.exceptions import InconsistentVersionWarning
from skops.io.exceptions import UntrustedTypesFoundException

from whycert.display import listing
from whycert.errors import ModelError
from whycert.trees.importers.kinds import SUPPORTED

_TRUSTED = [
    # skops distrusts these because their indices go unchecked. The importer checks them first.
    "sklearn.tree._tree.Tree",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    # Plain parts of Pipelines and calibrators
    "builtins.object",
    "numpy.dtype",
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.calibration._SigmoidCalibration",
    "sklearn.calibration._TemperatureScaling",
    "sklearn.compose._column_transformer.make_column_selector",
    "sklearn.feature_selection._univariate_selection.f_classif",
]


def load_model(path: Path) -> Any:
    """Load a skops file that holds only types from a fixed list."""
    with path.open("rb") as file:
        if not zipfile.is_zipfile(file):
            raise ModelError(
                f"{path} is not a skops file. Pickle and joblib files are not opened, because "
                "they can run any code. Save the model with skops.io.dump(model, 'model.skops')."
            )
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", InconsistentVersionWarning)
            return skops.io.load(path, trusted=_TRUSTED)
    except UntrustedTypesFoundException:
        types = sorted(set(skops.io.get_untrusted_types(file=path)) - set(_TRUSTED))
        raise ModelError(
            f"{path} holds types that are not trusted: {listing(types)}. Save {SUPPORTED}."
        ) from None
    except InconsistentVersionWarning as saved:
        raise ModelError(
            f"{path} was saved by scikit-learn {saved.original_sklearn_version}, and version "
            f"{saved.current_sklearn_version} may decide differently. "
            f"Run: pip install scikit-learn=={saved.original_sklearn_version}"
        ) from None
    except Exception as error:
        raise ModelError(
            f"{path} will not load ({error!r:.200}). It is damaged, or from another version of "
            "scikit-learn or skops. Save it again under the versions installed here."
        ) from error
