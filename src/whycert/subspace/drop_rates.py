"""choose_drop_rate: the highest drop rate at which an ensemble keeps a stated accuracy."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Self

from whycert import stored
from whycert.display import counted, html_card, listing, show
from whycert.errors import InputError
from whycert.subspace.ensemble import SubspaceEnsemble
from whycert.subspace.inputs.pieces import plural
from whycert.subspace.models.adapters import adapt
from whycert.subspace.rates import exact_rate
from whycert.subspace.voting import in_order

RATES = 0.95, 0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1


@dataclass(frozen=True)
class DropRateChoice:
    """A drop rate, and the accuracy that was counted at it. `choose_drop_rate` makes one.

    Attributes
    ----------
    tried
        Each drop rate with the ensemble's accuracy, from the highest down to the chosen one.
    base_accuracy
        The base model's on the whole inputs; None if its own labels were the truth.
    """

    tried: tuple[tuple[float, float], ...]
    base_accuracy: float | None
    n_inputs: int

    @property
    def drop_rate(self) -> float:
        """The highest drop rate that kept the accuracy."""
        return self.tried[-1][0]

    @property
    def accuracy(self) -> float:
        """The ensemble's accuracy at that rate, on the inputs that chose it."""
        return self.tried[-1][1]

    def to_dict(self) -> dict[str, Any]:
        """The choice as strict JSON."""
        fields = {"tried": list(map(list, self.tried)), "drop_rate": self.drop_rate}
        return stored.header("drop rate") | vars(self) | fields

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Self:
        """The choice that `to_dict` stored."""
        with stored.opening(saved, "drop rate"):
            tried = tuple((float(rate), float(accuracy)) for rate, accuracy in saved["tried"])
            if tried[-1][0] != saved["drop_rate"]:
                raise ValueError("its entries contradict each other")
            return cls(tried, saved["base_accuracy"], saved["n_inputs"])

    def __str__(self) -> str:
        lines = [f"  {rate}: {accuracy}" for rate, accuracy in self._rows()]
        return "\n".join([self._headline(), *lines, *self._notes()])

    def _repr_html_(self) -> str:
        return html_card(self._headline(), ("Drop rate", "Accuracy"), self._rows(), self._notes())

    def _headline(self) -> str:
        verb = "agrees with the base model on" if self.base_accuracy is None else "is right on"
        return (
            f"At drop rate {show(self.drop_rate)}, the ensemble {verb} {self.accuracy:.1%} of "
            f"{counted(self.n_inputs, 'input')}."
        )

    def _rows(self) -> list[tuple[str, str]]:
        return [(show(rate), f"{accuracy:.1%}") for rate, accuracy in self.tried]

    def _notes(self) -> list[str]:
        base = self.base_accuracy
        notes = [] if base is None else [f"The base model alone is right on {base:.1%}."]
        return [*notes, "This is counted on the inputs that chose the rate. Others may do worse."]


def choose_drop_rate(
    model: Any,
    X: Any,
    y: Iterable[Any] | None = None,
    *,
    accuracy: float = 0.9,
    rates: Iterable[float] = RATES,
    **options: Any,
) -> DropRateChoice:
    """The highest drop rate at which a `SubspaceEnsemble` is right on a stated share of inputs.

    A higher rate certifies more edits, and leaves the base model less to read.

    Parameters
    ----------
    X, y
        Inputs that the model was not trained on, and their labels. Without `y`, the ensemble must
        agree with the base model.
    rates
        The drop rates to try.
    options
        For `SubspaceEnsemble`, such as `features` and `n_samples`.

    Examples
    --------
    >>> def spam_filter(texts):
    ...     return ["spam" if "prize" in text else "ham" for text in texts]
    >>> choose_drop_rate(spam_filter, ["claim your prize right now", "see you soon"]).drop_rate
    0.5
    """
    wanted = exact_rate("accuracy", accuracy)
    ordered = sorted({exact_rate("A rate", rate) for rate in in_order(rates, "rates")})[::-1]
    if not ordered or "drop_rate" in options:
        raise InputError("List the drop rates to try in rates=, or leave that out.")
    shared = map(options.get, ("features", "mask_token", "labels", "batch_size"))
    base = adapt(model, *shared)
    noun, model = base.features.noun, base.neural or model  # A network is loaded only once.
    X = list(X) if isinstance(X, Iterator) else X
    several = base.features.several(X)
    if several is None or not (inputs := list(several)):
        raise InputError(f"X must be a list of {plural(noun)}, with at least one.")
    truth = None if y is None else in_order(y, "y")
    if truth is not None and len(truth) != len(inputs):
        raise InputError(f"X has {len(inputs):,} inputs, but y has {counted(len(truth), 'label')}.")
    if truth and base.labels and not set(truth) & set(base.labels):
        raise InputError(
            f"y holds {truth[0]!r}, but the model's labels are {listing(base.labels)}. Use those."
        )
    splits = (base.features.split(x, f"{noun.capitalize()} {at}") for at, x in enumerate(inputs))
    own = [label for split in splits for label in base.answers(split.whole())]

    def share_right(labels: list[Any]) -> Fraction:
        pairs = zip(labels, own if truth is None else truth, strict=True)
        return Fraction(sum(bool(label == right) for label, right in pairs), len(inputs))

    tried = []
    for rate in map(float, ordered):
        share = share_right(SubspaceEnsemble(model, drop_rate=rate, **options).predict(X))
        tried.append((rate, float(share)))
        if share >= wanted:
            alone = None if truth is None else float(share_right(own))
            return DropRateChoice(tuple(tried), alone, len(inputs))
    rate, best = max(tried, key=lambda each: each[1])
    raise InputError(
        f"No drop rate reaches an accuracy of {float(wanted):g}. The best was {best:.3f}, at "
        f"{rate:g}; the base model alone has {float(share_right(own)):.3f}. Ask for less, or train "
        "it on masked inputs with fine_tune()."
    )
