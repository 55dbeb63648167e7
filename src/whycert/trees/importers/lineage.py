"""What a model's steps do with each of its columns. `steps.trace_columns` fills it in."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any

from whycert.trees.importers.ensemble import Column
from whycert.trees.importers.floats import around


class Shape(Enum):
    """How a column depends on its source, between the bends found so far."""

    SAME = auto()
    RISING = auto()
    CONSTANT = auto()


@dataclass(frozen=True)
class Trace:
    """A column inside the model, and the one column of the user's table that it comes from."""

    source: int
    shape: Shape = Shape.SAME

    @property
    def constant(self) -> "Trace":
        """A column made from this one, which changes only at a bend or with a label."""
        return replace(self, shape=Shape.CONSTANT)


Traces = list[Trace]


@dataclass(frozen=True)
class Bends:
    """Thresholds on a step's input columns, across which its output may do anything."""

    step: Any
    columns: dict[int, tuple[int, list[float]]]  # by position: the source, and the thresholds
    curved: frozenset[int]  # the sources that have been through a curve by then
    only_if_sparse: bool = False


@dataclass
class Lineage:
    """What the steps and trees do with each source column."""

    traces: list[Trace] = field(default_factory=list)  # of the trees' input
    bends: list[Bends] = field(default_factory=list)  # in the order of the steps
    floors: list[Bends] = field(default_factory=list)  # a step takes only numbers above these
    labels: dict[int, list[Any]] = field(default_factory=lambda: defaultdict(list))  # looked up
    partial: set[int] = field(default_factory=set)  # training had more labels than those
    markers: dict[int, list[Any]] = field(default_factory=lambda: defaultdict(list))  # imputed
    routes: dict[int, list[object]] = field(default_factory=lambda: defaultdict(list))  # of NaNs
    makes_narrow_floats: bool = False
    read: set[int] = field(default_factory=set)
    as_number: set[int] = field(default_factory=set)
    computed: set[int] = field(default_factory=set)  # in the dtype in which it arrives
    curved: set[int] = field(default_factory=set)  # by a function whose rounding can fall
    scaled_lookups: set[int] = field(default_factory=set)
    as_objects: set[int] = field(default_factory=set)  # even if they are numbers
    native: dict[int, Column] = field(default_factory=dict)  # looked up by the trees' library

    def visit(self, place: object, traces: Iterable[Trace]) -> None:
        """Note where some columns go. Numbers on one route may all be missing, or none may."""
        for trace in traces:
            self.routes[trace.source].append((place, trace.shape))

    def look_up(self, trace: Trace, labels: Iterable[Any], *, partial: bool = False) -> None:
        """Note that a column's value is looked up among labels."""
        self.read.add(trace.source)
        if trace.shape is Shape.SAME:
            self.labels[trace.source].extend(labels)
            self.partial.update([trace.source] * partial)
        elif trace.shape is Shape.RISING:
            self.scaled_lookups.add(trace.source)

    def take_numbers(self, traces: Sequence[Trace]) -> None:
        """Note that some columns' values count as numbers."""
        self.read.update(trace.source for trace in traces)
        self.as_number.update(s.source for s in traces if s.shape is not Shape.CONSTANT)

    def compute(self, traces: Sequence[Trace]) -> Traces:
        """Note that a rising function is applied to some columns, and return its results."""
        self.take_numbers(traces)
        self.computed.update(trace.source for trace in traces)
        return [replace(s, shape=Shape.RISING) if s.shape is Shape.SAME else s for s in traces]

    def curve(
        self, step: Any, traces: Traces, floor: float | None = None, first: int = 0
    ) -> Traces:
        """As `compute`, for a function that rounds inexactly and may need numbers above a floor.

        The traces are the step's input columns from its `first` on.
        """
        placed = enumerate(traces, first)
        varying = {at: s.source for at, s in placed if s.shape is not Shape.CONSTANT}
        if floor is not None:
            columns = {at: (own, [floor]) for at, own in varying.items()}
            self.floors.append(Bends(step, columns, frozenset(self.curved)))
        self.curved.update(varying.values())
        return self.compute(traces)

    def bend(
        self, step: Any, traces: Traces, values: Sequence[Any], *, only_if_sparse: bool = False
    ) -> None:
        """Note that a step treats each column differently at and past each of its values."""
        columns = {
            at: (trace.source, [edge for v in own for kind in "dfe" for edge in around(v, kind)])
            for at, (trace, own) in enumerate(zip(traces, values, strict=True))
            if trace.shape is not Shape.CONSTANT and len(own)
        }
        self.bends.append(Bends(step, columns, frozenset(self.curved), only_if_sparse))

    def end_in(self, columns: Sequence[Column]) -> None:
        """Note how the trees' library takes the last traces."""
        self.read.update(trace.source for trace in self.traces)
        self.visit("trees", self.traces)
        for column in columns:
            trace = self.traces[column.source]
            if column.labels is None:
                self.take_numbers([trace])
                continue
            self.look_up(trace, column.labels)
            if trace.shape is Shape.SAME:
                self.native[trace.source] = column
