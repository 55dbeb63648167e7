"""One module a library. Every quirk of a library ends here."""

from importlib import import_module

from whycert.errors import ModelError
from whycert.trees.importers.fidelity import check_copy
from whycert.trees.importers.imported import Imported

# The package that defines a model's class, and the module here whose `copy_model` reads it.
_IMPORTERS = {"sklearn": "scikit_learn"}

SUPPORTED = "a fitted scikit-learn DecisionTree, RandomForest or ExtraTrees classifier"


def import_model(model: object) -> Imported:
    """Copy a model, and check the copy against it. Raise ModelError unless the two agree."""
    if isinstance(model, type):
        raise ModelError(f"Got the class {model.__name__}, not a model. Pass {SUPPORTED}.")
    for ancestor in type(model).__mro__:
        if module := _IMPORTERS.get(ancestor.__module__.partition(".")[0]):
            return _checked_copy(model, module)
    raise ModelError(f"{type(model).__name__} is not supported. Pass {SUPPORTED}.")


def _checked_copy(model: object, module: str) -> Imported:
    copy_model = import_module(f"{__name__}.{module}").copy_model
    try:
        imported: Imported = copy_model(model)
        check_copy(imported)
    except ModelError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise ModelError(
            f"This {type(model).__name__} cannot be read or run ({error!r:.200}). If another "
            "version of its library saved it, load it under that version or train it again."
        ) from error
    return imported
