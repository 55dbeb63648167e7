"""Takes a model apart: the steps before its trees, the trees, and the wrappers after them."""

import threading
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from whycert.errors import ModelError, WhycertError
from whycert.trees.importers.ensemble import Ensemble
from whycert.trees.importers.kinds import SUPPORTED, unsupported
from whycert.trees.importers.other_steps import input_names

# The package that defines a model's class, and the module here whose `read` takes it.
_READERS = {
    "catboost": "libraries.catboost",
    "imblearn": "libraries.scikit_learn",
    "lightgbm": "libraries.lightgbm",
    "sklearn": "libraries.scikit_learn",
    "xgboost": "libraries.xgboost",
}
# These run no library's code, so what they raise is never the model's fault.
_OURS = ("whycert.trees.kernels.", "whycert.trees.model.forest", "whycert.trees.model.grid")
# Warning filters are global. Threads that swapped them out of turn would not put them back.
_FILTERS = threading.RLock()


@dataclass(frozen=True, eq=False)
class Reading:
    """A model as it was when read. Fitting the user's object again does not reach these parts."""

    model: Any  # the real library's objects, put together as the user's are
    steps: tuple[Any, ...]  # fitted transformers, in order
    ensemble: Ensemble
    head: Any  # the model's own wrappers around the ensemble's Head
    labels: NDArray[Any]  # that `model` and `head` predict
    wrapped: bool = False  # whether those change the decision
    cutoffs: tuple[Any, ...] = ()  # between its bands, if the labels are those
    target_transformed: bool = False  # a wrapper maps the library's prediction to another scale

    @classmethod
    def of(cls, ensemble: Ensemble) -> "Reading":
        """The reading of a bare ensemble."""
        return cls(ensemble.model, (), ensemble, ensemble.head(), ensemble.labels)

    @property
    def names(self) -> tuple[str, ...] | None:
        """The names of the model's columns, if it was fitted with any."""
        if not self.steps:
            return self.ensemble.names
        names = input_names(self._first_step)
        is_named = names is not None and all(isinstance(name, str) for name in names)
        return tuple(map(str, names)) if is_named else None

    @property
    def width(self) -> int:
        """How many columns the model takes."""
        if not self.steps:
            return self.ensemble.width
        return len(self.names or ()) or int(self._first_step.n_features_in_)

    @property
    def predicts_its_sum(self) -> bool:
        """Whether it is a regressor with no link, so that its raw score is its prediction."""
        return self.ensemble.predicts_its_score and not self.target_transformed

    @property
    def _first_step(self) -> Any:
        step = self.steps[0]
        while hasattr(step, "steps"):  # A Pipeline may start with "passthrough".
            step = next(part for _, _, part in step._iter())
        return step

    def transform(self, table: Any) -> Any:
        """What the steps hand to the trees."""
        for step in self.steps:
            table = step.transform(table)
        return table

    def inside(self, model: Any, head: Any) -> "Reading":
        """The reading inside a wrapper that decides anew from its scores."""
        self.require_one_score()
        return replace(self, model=model, head=head, wrapped=True)

    def after(self, step: Any, model: Any) -> "Reading":
        """The reading of a model that puts its table through a step, and then to this one."""
        return replace(self, model=model, steps=(step, *self.steps))

    def require_one_score(self) -> None:
        """Refuse a model whose output is more than one number that can be cut."""
        ensemble = self.ensemble
        if len(ensemble.labels) != 2 and not ensemble.regresses:
            raise ModelError(
                "A threshold or calibration needs a model with two labels, and this one has "
                f"{len(ensemble.labels)}. Explain the model without it."
            )
        if len(ensemble.arithmetic.base) > 1 and not (ensemble.averages or self.wrapped):
            raise ModelError(
                "A threshold or calibration needs one score, and this model has one for each of "
                "its two labels. Fit it with a binary objective."
            )


def read_model(model: Any) -> Reading:
    """Read a model by its library's module."""
    if isinstance(model, type):
        raise ModelError(f"Got the class {model.__name__}, not a model. Pass {SUPPORTED}.")
    for ancestor in type(model).__mro__:
        if module := _READERS.get(ancestor.__module__.partition(".")[0]):
            reading: Reading = import_module(f"{__package__}.{module}").read(model)
            return reading
    raise unsupported(model)


@contextmanager
def quietly() -> Iterator[None]:
    """Hide what libraries say of odd rows: probes are extreme, unseen or missing on purpose."""
    with _FILTERS, warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.resetwarnings()  # scikit-learn sets up every filter anew for each tree.
        warnings.simplefilter("ignore")
        yield


@contextmanager
def blaming(name: str) -> Iterator[None]:
    """Report whatever a library raises as a fault of the named model."""
    try:
        with quietly():
            yield
    except (WhycertError, MemoryError):
        raise
    except Exception as error:
        frames = traceback.walk_tb(error.__traceback__)
        if any(frame.f_globals.get("__name__", "").startswith(_OURS) for frame, _ in frames):
            raise
        raise ModelError(
            f"This {name} cannot be read or run ({error!r:.200}). If another version of its "
            "library saved it, load it under that version or train it again."
        ) from error
