"""Models that combine several tree models: calibrated folds, votes, stacks and bags."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse

from whycert.errors import ModelError
from whycert.trees.importers.ensemble import NO_LABELS, Coding, Column, Ensemble, Head
from whycert.trees.importers.reading import Reading
from whycert.trees.model.arrays import AS_SUMMED, LEAF, Floats, Mask
from whycert.trees.model.assembly import Joined, require_size
from whycert.trees.model.blend_sums import curve_tables
from whycert.trees.model.blends import Blend, Member
from whycert.trees.model.forest import Arithmetic, Forest

_PROBES, _ROUNDS = 1024, 4  # in the search for a cut-off
_FLOAT32_STEP = float(np.finfo(np.float32).eps)

Response = Callable[[Any, Floats], Floats]  # from a member's head and the outputs to its term


class Scoring(NamedTuple):
    """How a blend's raw score follows from the sum of the responses: see `Blend`."""

    is_probability: bool = True
    divisor: float = 1.0
    offset: float = 0.0


def blended(
    wrapper: Any,
    members: Sequence[Reading],
    wrap: Callable[[list[Any]], Any],
    responses: Sequence[Response],
    scoring: Scoring,
    wrap_heads: Callable[[list[Any]], Any] | None = None,
) -> Reading:
    """The reading of a model whose label rises with the sum of one response from each member.

    `wrap` puts the model's own wrapper around stand-ins for its members, and around their heads
    too, unless `wrap_heads` does.
    """
    kind, regresses = type(wrapper).__name__, not hasattr(wrapper, "classes_")
    labels = NO_LABELS if regresses else np.array(wrapper.classes_)
    for member in members:
        own = member.ensemble
        if len(own.labels) != (1 if regresses else 2) or own.arithmetic.link != AS_SUMMED:
            raise ModelError(
                f"This {kind} combines several models, which is supported for two labels and a "
                "binary objective. Explain one of its members."
            )
        if isinstance(own, Blended):
            raise ModelError(
                f"This {kind} holds a {own.kind} that combines several models itself. Calibrate "
                "each single model, with ensemble=False, and combine them only once."
            )
        member.require_one_score()
    ensemble = Blended(kind, members, responses, labels, scoring)
    ensemble.model = wrap([member.model for member in members])
    ensemble.wrapped_heads = (wrap_heads or wrap)(ensemble.heads)
    steps = (SideBySide(members),) if ensemble.has_steps else ()
    return Reading(ensemble.model, steps, ensemble, ensemble.wrapped_heads, labels, wrapped=True)


class SideBySide:
    """The step that puts one table through each member's own steps."""

    def __init__(self, members: Sequence[Reading]) -> None:
        self.by_member = [member.steps for member in members]
        self.n_features_in_ = members[0].width
        self.feature_names_in_ = members[0].names

    def transform(self, table: Any) -> "Tables":
        """Each member's input."""
        tables = Tables(copy.deepcopy(table) for _ in self.by_member)  # A step may edit its own.
        for at, steps in enumerate(self.by_member):
            for step in steps:
                tables[at] = step.transform(tables[at])
        return tables


class Tables(list[Any]):
    """Tables of equal height. As an array, they stand side by side."""

    @property
    def is_sparse(self) -> bool:
        """Whether they are sparse matrices."""
        if len(kinds := set(map(issparse, self))) > 1:
            raise ModelError(
                "Some of the model's members get a sparse matrix, and others do not. Fit their "
                "ColumnTransformer with sparse_threshold=0."
            )
        return bool(kinds.pop())

    def __array__(self, *_: Any, **__: Any) -> NDArray[Any]:
        return np.hstack([own.toarray() if issparse(own) else np.asarray(own) for own in self])


class Blended(Ensemble):
    """The members' trees end to end. Their columns and outputs are too."""

    wrapped_heads: Any

    def __init__(
        self,
        kind: str,
        members: Sequence[Reading],
        responses: Sequence[Response],
        labels: NDArray[Any],
        scoring: Scoring,
    ) -> None:
        self.kind, self.labels, self._responses = kind, labels, responses
        self._scoring, self.averages = scoring, scoring.is_probability
        self._parts = parts = [member.ensemble for member in members]
        self.regresses = parts[0].regresses
        self.has_steps = any(member.steps for member in members)
        self.names = min(parts, key=lambda part: part.underscores_names).names
        self.width = sum(part.width for part in parts) if self.has_steps else parts[0].width
        self.largest = min(part.largest for part in parts)
        for flag in ("minds_sparsity", "absent_is_missing", "integers_as_float32", "reads_codes"):
            setattr(self, flag, any(getattr(part, flag) for part in parts))
        self.underscores_names = all(part.underscores_names for part in parts)
        self._columns = _slices([part.column_count for part in parts])
        outputs = _slices([len(part.arithmetic.base) for part in parts])
        trees = _slices([len(part.trees.roots) for part in parts])
        self._members = tuple(
            Member(span, own, part.arithmetic.divisor, part.arithmetic.precision)
            for span, own, part in zip(trees, outputs, parts, strict=True)
        )
        self.heads = [_on_outputs(*own) for own in zip(members, outputs, strict=True)]
        self.arithmetic = Arithmetic(sum((part.arithmetic.base for part in parts), ()))

    def trees_for(self, *, sparse: bool) -> Joined:
        """See `Ensemble`."""
        parts = [part.trees_for(sparse=sparse) for part in self._parts]
        spans, leaves = (
            _slices([len(getattr(p, name)) for p in parts]) for name in ("nodes", "scores")
        )
        require_size(spans[-1].stop)
        nodes = np.concatenate([part.nodes for part in parts]).astype(parts[0].nodes.dtype)
        scores = np.zeros((leaves[-1].stop, len(self.arithmetic.base)))
        for at, part in enumerate(parts):
            own, is_split = nodes[spans[at]], part.nodes["feature"] != LEAF
            own["feature"] += self._columns[at].start * is_split
            own["left"] += spans[at].start * is_split
            own["right"] += spans[at].start * is_split
            own["leaf"] += leaves[at].start * ~is_split
            member = self._members[at]
            scores[leaves[at], member.outputs] = part.scores.astype(member.precision)
        roots = np.concatenate(
            [p.roots + np.int32(s.start) for p, s in zip(parts, spans, strict=True)]
        )
        thresholds, depths = (
            np.concatenate([getattr(p, name) for p in parts]) for name in ("thresholds", "depths")
        )
        return Joined(nodes, thresholds, roots, depths, scores)

    @property
    def combined(self) -> Sequence[int]:
        """See `Ensemble`."""
        pairs = zip(self._parts, self._columns, strict=True)
        return [span.start + at for part, span in pairs for at in part.combined]

    def with_codes(self, codes: Mapping[int, Floats]) -> Ensemble:
        """See `Ensemble`."""
        own = copy.copy(self)
        own._parts = [
            part.with_codes({at: codes[span.start + at] for at in part.combined})
            if part.combined
            else part
            for part, span in zip(self._parts, self._columns, strict=True)
        ]
        return own

    def columns(self, coding: Coding) -> list[Column]:
        """See `Ensemble`."""
        columns, first = [], 0
        for part in self._parts:
            columns += [
                replace(own, source=first + own.source)
                for own in part.columns(coding.from_column(first))
            ]
            first += part.width * self.has_steps
        return columns

    def needs_cells(self) -> bool:
        """See `Ensemble`."""
        return any(part.needs_cells() for part in self._parts)

    def encode(self, table: Any) -> Floats:
        """See `Ensemble`."""
        tables = table if self.has_steps else [table] * len(self._parts)
        return np.hstack([part.encode(own) for part, own in zip(self._parts, tables, strict=True)])

    @property
    def predicts_its_score(self) -> bool:
        """See `Ensemble`."""
        return self.regresses

    def owner(self, column: int) -> tuple[Ensemble, int]:
        """See `Ensemble`."""
        at = next(at for at, span in enumerate(self._columns) if column < span.stop)
        return self._parts[at], column - self._columns[at].start

    def head(self) -> Any:
        """See `Ensemble`."""
        return self.wrapped_heads

    def with_levels(self, forest: Forest, reading: Reading) -> Forest:
        """The forest that decides as the model does, with any threshold around it."""
        curves = [partial(self._curve, at) for at in range(len(self._members))]
        ends, rising = self._ends(forest)
        decide = partial(_positions, reading.head, reading.labels)

        def along(shares: Floats) -> tuple[Floats, NDArray[np.intp]]:
            """The value and label on the line from every member's worst to every member's best."""
            own = ends[:, :1] + np.outer(ends[:, 1] - ends[:, 0], shares)
            outputs = np.hstack([self._outputs(at, line) for at, line in enumerate(own)])
            return np.sum(
                [curve(line) for curve, line in zip(curves, own, strict=True)], axis=0
            ), decide(outputs)

        tables = curve_tables([*map(forest.member, self._members)], curves, rising)
        # A threshold may be on the first label's probability. That is near 1 where the curves are
        # small, so its rounding is not in proportion to them.
        near_one = _FLOAT32_STEP * (len(curves) + 2) * self._scoring.divisor * self.averages
        levels = []
        for cutoff in range(len(reading.labels) - 1):
            low, high = 0.0, 1.0
            for _ in range(_ROUNDS):
                values, labels = along(shares := np.linspace(low, high, _PROBES))
                first = int(np.append(labels > cutoff, True).argmax())
                low, high = shares[max(first - 1, 0)], shares[min(first, _PROBES - 1)]
            below, above = np.concatenate([[-np.inf], values, [np.inf]])[first : first + 2]
            near = tables.slack_near(max(abs(below), abs(above)))
            slack = near if self.regresses else max(tables.slack, near_one)
            levels.append((below - slack, above + slack))
        digest = (
            *np.ravel(levels).round(4).clip(-1e300, 1e300),
            *along(np.linspace(0, 1, 65))[0].round(6),
            *reading.cutoffs,
        )
        blend = Blend(
            members=self._members,
            curves=tuple(curves),
            tables=tables,
            judge=decide,
            divisor=self._scoring.divisor,
            is_probability=self.averages,
            offset=self._scoring.offset,
            levels=np.reshape(levels, (-1, 2)),
            kind=self.kind,
            digest=digest,
        )
        return replace(forest, arithmetic=Arithmetic(forest.arithmetic.base, blend=blend))

    def extremes(self, forest: Forest) -> Floats:
        """The outputs where every member is at its worst, and where every one is at its best."""
        return np.hstack([self._outputs(at, own) for at, own in enumerate(self._ends(forest)[0])])

    def _ends(self, forest: Forest) -> tuple[Floats, Mask]:
        """By member, its last output at its curve's bottom and top, and whether that rises."""
        least, most = replace(forest, arithmetic=Arithmetic(forest.arithmetic.base)).sum_ranges()
        ends = np.array([[least[m.outputs][-1], most[m.outputs][-1]] for m in self._members])
        ends /= [[member.divisor] for member in self._members]
        heights = np.array([self._curve(at, own) for at, own in enumerate(ends)])
        if not np.isfinite(heights).all():
            raise ModelError(
                f"A member of this {self.kind} may predict NaN or infinity: its trees' leaves can "
                "add up to more than its link or its target's transformer inverts. Explain each "
                "member, or fit that one with fewer or smaller steps."
            )
        rising = heights[:, 0] <= heights[:, 1]
        return np.where(rising[:, None], ends, ends[:, ::-1]), rising

    def _outputs(self, at: int, last: Floats) -> Floats:
        """A member's outputs, given the last. Two outputs are probabilities."""
        member = self._members[at]
        if member.outputs.stop - member.outputs.start == 2:
            # Temperature scaling takes a whole table for logits if one entry is outside 0 to 1.
            return np.column_stack([1 - last.clip(0, 1), last.clip(0, 1)])
        return last.astype(member.precision).astype(np.float64)[:, None]

    def _curve(self, at: int, last: Floats) -> Floats:
        outputs = np.zeros((len(last), len(self.arithmetic.base)))
        outputs[:, self._members[at].outputs] = self._outputs(at, last)
        return np.asarray(self._responses[at](self.heads[at], outputs), np.float64)


@dataclass(frozen=True, eq=False)
class _OnOutputs:
    method: Callable[[Floats], Floats]
    outputs: slice

    def __call__(self, outputs: Floats) -> Floats:
        return self.method(outputs[:, self.outputs])


@dataclass(frozen=True, eq=False)
class _Term:
    predict: _OnOutputs


def _on_outputs(member: Reading, outputs: slice) -> Head | _Term:
    """A member's head, on the whole blend's outputs."""
    if member.ensemble.regresses:
        return _Term(_OnOutputs(member.head.predict, outputs))
    margins = getattr(member.head, "decision_function", None)
    probabilities = _OnOutputs(member.head.predict_proba, outputs)
    return Head(member.labels, probabilities, margins and _OnOutputs(margins, outputs))


def _positions(head: Any, labels: NDArray[Any], outputs: Floats) -> NDArray[np.intp]:
    if not len(outputs):
        return np.empty(0, np.intp)
    return np.asarray((np.asarray(head.predict(outputs))[:, None] == labels).argmax(axis=1))


def _slices(sizes: Sequence[int]) -> list[slice]:
    return [slice(*ends) for ends in pairwise(np.cumsum([0, *sizes]).tolist())]
