"""What a model's steps do with each of its columns. `steps.trace` fills it in."""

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
class Strand:
    """A column inside the model, and the one column of the user's table that it comes from."""

    source: int
    shape: Shape = Shape.SAME

    @property
    def constant(self) -> "Strand":
        """A column made from this one, which changes only at a bend or with a label."""
        return replace(self, shape=Shape.CONSTANT)


Strands = list[Strand]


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

    strands: list[Strand] = field(default_factory=list)  # of the trees' input
    bends: list[Bends] = field(default_factory=list)  # in the order of the steps
    floors: list[Bends] = field(default_factory=list)  # a step takes only numbers above these
    labels: dict[int, list[Any]] = field(default_factory=lambda: defaultdict(list))  # looked up
    partial: set[int] = field(default_factory=set)  # training had more labels than those
    markers: dict[int, list[Any]] = field(default_factory=lambda: defaultdict(list))  # imputed
    routes: dict[int, list[object]] = field(default_factory=lambda: defaultdict(list))  # of gaps
    makes_narrow_floats: bool = False
    read: set[int] = field(default_factory=set)
    as_number: set[int] = field(default_factory=set)
    computed: set[int] = field(default_factory=set)  # in the dtype in which it arrives
    curved: set[int] = field(default_factory=set)  # by a function whose rounding can fall
    scaled_lookups: set[int] = field(default_factory=set)
    as_objects: set[int] = field(default_factory=set)  # even if they are numbers
    native: dict[int, Column] = field(default_factory=dict)  # looked up by the trees' library

    def visit(self, place: object, strands: Iterable[Strand]) -> None:
        """Note where some columns go. Numbers on one route may all be missing, or none may."""
        for strand in strands:
            self.routes[strand.source].append((place, strand.shape))

    def look_up(self, strand: Strand, labels: Iterable[Any], *, partial: bool = False) -> None:
        """Note that a column's value is looked up among labels."""
        self.read.add(strand.source)
        if strand.shape is Shape.SAME:
            self.labels[strand.source].extend(labels)
            self.partial.update([strand.source] * partial)
        elif strand.shape is Shape.RISING:
            self.scaled_lookups.add(strand.source)

    def take_numbers(self, strands: Sequence[Strand]) -> None:
        """Note that some columns' values count as numbers."""
        self.read.update(strand.source for strand in strands)
        self.as_number.update(s.source for s in strands if s.shape is not Shape.CONSTANT)

    def compute(self, strands: Sequence[Strand]) -> Strands:
        """Note that a rising function is applied to some columns, and return its results."""
        self.take_numbers(strands)
        self.computed.update(strand.source for strand in strands)
        return [replace(s, shape=Shape.RISING) if s.shape is Shape.SAME else s for s in strands]

    def curve(self, step: Any, strands: Strands, floor: float | None = None) -> Strands:
        """As `compute`, for a function that rounds inexactly and may need numbers above a floor."""
        varying = {at: s.source for at, s in enumerate(strands) if s.shape is not Shape.CONSTANT}
        if floor is not None:
            columns = {at: (own, [floor]) for at, own in varying.items()}
            self.floors.append(Bends(step, columns, frozenset(self.curved)))
        self.curved.update(varying.values())
        return self.compute(strands)

    def bend(
        self, step: Any, strands: Strands, values: Sequence[Any], *, only_if_sparse: bool = False
    ) -> None:
        """Note that a step treats each column differently at and past each of its values."""
        columns = {
            at: (strand.source, [edge for v in own for kind in "dfe" for edge in around(v, kind)])
            for at, (strand, own) in enumerate(zip(strands, values, strict=True))
            if strand.shape is not Shape.CONSTANT and len(own)
        }
        self.bends.append(Bends(step, columns, frozenset(self.curved), only_if_sparse))

    def end_in(self, columns: Sequence[Column]) -> None:
        """Note how the trees' library takes the last strands."""
        self.read.update(strand.source for strand in self.strands)
        self.visit("trees", self.strands)
        for column in columns:
            strand = self.strands[column.source]
            if column.labels is None:
                self.take_numbers([strand])
                continue
            self.look_up(strand, column.labels)
            if strand.shape is Shape.SAME:
                self.native[strand.source] = column
