"""Opens a saved model. No code from the file runs, unless the user trusts a pickle."""

import json
import re
import warnings
import zipfile
from importlib import import_module
from pathlib import Path
from typing import Any

from sklearn.exceptions import InconsistentVersionWarning

from whycert.cli import skops_files, ubjson
from whycert.cli.sources import require_file, unpacked_size
from whycert.errors import InputError, ModelError, WhycertError
from whycert.trees.importers.ensemble import Unrecorded

MOST_MODEL_BYTES = 2**32  # once unpacked

_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
# Each format, by a file's first bytes. The first match counts.
_FORMATS = {
    "skops": rb"PK\x03\x04",
    "cbm": rb"CBM1",
    "lightgbm": rb"\s*tree\r?\n",
    "ubjson": rb"\{L",
    "json": rb"\s*\{",
    "dump": rb'\s*(\[\s*"?\{\s*\\?"nodeid|booster\[0\]:|0:(\[|leaf=))',
    # 136 bytes of sizes, then the length and name of the objective
    "binary": rb"(?s)(binf)?.{137}\x00{7}(binary|multi|reg|rank|count|survival):",
}
_REFUSED = {
    "dump": "is XGBoost's dump of some trees, which lacks the base score and the objective. Save "
    "the model with save_model('model.json'), not dump_model().",
    "binary": "is in XGBoost's old binary format, which releases since 3.1 cannot read. Load it "
    "under an earlier release, and save it with save_model('model.json').",
    None: "is not a skops, XGBoost, LightGBM or CatBoost model file. If it is a pickle or "
    "joblib file, opening it can run any code: pass --trust-pickle if you trust its author, "
    "or save the model with skops.io.dump(model, 'model.skops').",
}


def load_model(path: Path, *, trust_pickle: bool) -> Any:
    """Load a model in whichever format its first bytes show."""
    return load_with_losses(path, trust_pickle=trust_pickle, rounds=None)[0]


def load_with_losses(
    path: Path, *, trust_pickle: bool, rounds: str | None
) -> tuple[Any, Unrecorded]:
    """Load a model, and tell what its file does not record."""
    require_file(path)
    with path.open("rb") as file:
        start = file.read(256).removeprefix(_BYTE_ORDER_MARK)
    kind = next((kind for kind, first in _FORMATS.items() if re.match(first, start)), None)
    if kind in _REFUSED and not (kind is None and trust_pickle):
        raise ModelError(f"{path} {_REFUSED[kind]}")
    try:
        if unpacked_size(path) > MOST_MODEL_BYTES:
            raise ModelError(
                f"{path} holds over {MOST_MODEL_BYTES:,} bytes, which is the limit. Fit fewer or "
                "shallower trees."
            )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            warnings.simplefilter("error", InconsistentVersionWarning)
            return _load(path, kind, rounds)
    except WhycertError:
        raise
    except EOFError:
        raise ModelError(f"{path} is truncated: it was cut short. Copy or save it again.") from None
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


def _load(path: Path, kind: str | None, rounds: str | None) -> tuple[Any, Unrecorded]:
    """Raises EOFError if the file ends early."""
    parsed: Any = {}
    if kind in ("json", "ubjson"):
        saved = path.read_bytes().removeprefix(_BYTE_ORDER_MARK).lstrip()
        parsed = _parse_json(saved) if kind == "json" else ubjson.loads(saved)
        if "learner" in parsed:
            from whycert.cli import xgboost_files

            return xgboost_files.load(saved, parsed, rounds)
        if "features_info" not in parsed:
            raise ModelError(
                f"{path} is JSON, but not a model that XGBoost or CatBoost saved. Save it with "
                "save_model(), not dump_model()."
            )
    if rounds is not None:
        raise InputError(f"--rounds is for XGBoost's own files. Leave it out for {path}.")
    if kind == "lightgbm":
        from whycert.cli import lightgbm_files

        return lightgbm_files.load(path.read_text(encoding="utf-8-sig", errors="replace"))
    if kind == "skops":
        if not zipfile.is_zipfile(path):  # An archive's index comes last.
            raise EOFError
        return skops_files.load(path), Unrecorded.NOTHING
    if kind is None:
        return import_module("joblib").load(path), Unrecorded.NOTHING
    from whycert.cli import catboost_files

    return catboost_files.load(path, parsed), Unrecorded.NOTHING


def _parse_json(saved: bytes) -> Any:
    try:
        return json.loads(saved.decode(errors="surrogateescape"))
    except json.JSONDecodeError:
        if saved.count(b"{") > saved.count(b"}"):
            raise EOFError from None
        raise
