"""Arithmetic on a row's columns. A formula is parsed into a tree, and never run as code."""

import ast
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from whycert.display import listing
from whycert.errors import InputError
from whycert.features.domain import Domain, Numeric

Floats = NDArray[np.float64]
Interval = tuple[Floats, Floats]  # NaN where nothing is known

_MOST_CHARACTERS, MOST_DEPTH = 2000, 100
_LIBRARY_ERROR = 1e-14  # bounds the relative error of a function that is not correctly rounded
_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "**"}
_ROUGH: dict[str, Any] = {
    name: getattr(np, name) for name in ("log", "log1p", "log2", "log10", "exp")
}
_RISING: dict[str, Any] = _ROUGH | {"sqrt": np.sqrt, "floor": np.floor, "ceil": np.ceil}
_UNARY: dict[str, Any] = _RISING | {"abs": np.abs}
_BINARY: dict[str, Callable[..., Any]] = {
    **{"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "**": np.power},
    **{"min": np.minimum, "max": np.maximum},
    "round": lambda values, places: np.round(values, int(places)),
}
_FUNCTIONS = [name for name in (*_UNARY, *_BINARY) if name.isidentifier()]


@dataclass(frozen=True)
class Formula:
    """An operator or function with its `arguments`; or a "number" or "column" with its `value`."""

    operator: str
    arguments: tuple["Formula", ...] = ()
    value: Any = None  # a column's is its position

    @cached_property
    def columns(self) -> list[int]:
        """The positions of the columns that it reads."""
        if self.operator == "column":
            return [self.value]
        return sorted({at for each in self.arguments for at in each.columns})

    @cached_property
    def size(self) -> int:
        """The number of its parts."""
        return 1 + sum(each.size for each in self.arguments)

    @cached_property
    def depth(self) -> int:
        """The most operations that it nests."""
        return max((1 + each.depth for each in self.arguments), default=0)

    def at(self, columns: Any) -> Floats:
        """Its values, given those of each column by position. NaN where it is undefined."""
        if not self.arguments:
            own = columns[self.value] if self.operator == "column" else self.value
            return np.asarray(own, np.float64)
        with np.errstate(all="ignore"):
            function = _UNARY.get(self.operator) or _BINARY[self.operator]
            return np.asarray(function(*(each.at(columns) for each in self.arguments)))

    def over(self, lows: Any, highs: Any) -> Interval:
        """Bounds on its values where each column lies between two, by interval arithmetic.

        Rounding is monotone, so the same operations on the ends bound the rounded values.
        """
        if not self.arguments:
            return self.at(lows), self.at(highs)
        with np.errstate(all="ignore"):
            low, high = _interval(self.operator, *(a.over(lows, highs) for a in self.arguments))
            if self.operator in (*_ROUGH, "**"):
                low, high = low - _LIBRARY_ERROR * abs(low), high + _LIBRARY_ERROR * abs(high)
        unknown = np.isnan(low) | np.isnan(high)
        return np.where(unknown, np.nan, low), np.where(unknown, np.nan, high)

    def substituted(self, formulas: Mapping[int, "Formula"]) -> "Formula":
        """The formula with some columns replaced by their own formulas."""
        if self.operator == "column":
            return formulas.get(self.value, self)
        arguments = tuple(each.substituted(formulas) for each in self.arguments)
        return Formula(self.operator, arguments, self.value)

    def linear_terms(self) -> dict[int | None, float] | None:
        """Each column's factor, with the constant under None; or None if it is not linear."""
        if not self.columns:
            return {None: float(self.at(()))}
        if self.operator == "column":
            return {self.value: 1.0}
        if self.operator not in ("+", "-", "*", "/"):
            return None
        left, right = (each.linear_terms() for each in self.arguments)
        if left is None or right is None:
            return None
        if self.operator in "+-":
            sign = 1 if self.operator == "+" else -1
            return {key: left.get(key, 0) + sign * right.get(key, 0) for key in left | right}
        if self.operator == "*" and list(left) == [None]:
            left, right = right, left
        if list(right) != [None] or (self.operator == "/" and not right[None]):
            return None
        return {key: float(_BINARY[self.operator](own, right[None])) for key, own in left.items()}


def _interval(operator: str, *ends: Interval) -> Interval:
    low, high = ends[0]
    if operator in _RISING:
        return _RISING[operator](low), _RISING[operator](high)
    if operator == "abs":
        return np.maximum(np.maximum(low, -high), 0), np.maximum(-low, high)
    function, (other_low, other_high) = _BINARY[operator], ends[1]
    corners = np.broadcast_arrays(*(function(a, b) for a in ends[0] for b in ends[1]))
    if operator == "**":  # The exponent is a number, and the power is monotone on each side of 0.
        through_zero = np.where(other_low < 0, np.nan, function(0.0, other_low))
        corners = (*corners, np.where((low <= 0) & (high >= 0), through_zero, corners[0]))
    elif operator == "/":
        corners = (*corners, np.where((other_low <= 0) & (other_high >= 0), np.nan, corners[0]))
    return np.min(corners, axis=0), np.max(corners, axis=0)


def parse_formula(what: str, text: Any, domain: Domain) -> Formula:
    """The formula in a text. A name that is not an identifier stands between backticks."""
    reader = _Reader(what, text, domain)
    return reader.formula(reader.tree)


def parse_comparison(what: str, text: Any, domain: Domain) -> list[Formula]:
    """Formulas that are all at most 0 exactly when a comparison such as "a + b <= 3" holds."""
    reader, found = _Reader(what, text, domain), list[Formula]()
    tree = reader.tree
    if not isinstance(tree, ast.Compare) or not all(
        isinstance(sign, ast.LtE | ast.GtE | ast.Eq) for sign in tree.ops
    ):
        raise reader.fault("it must compare two sums by <=, >= or ==")
    sides = [reader.formula(side) for side in (tree.left, *tree.comparators)]
    for left, sign, right in zip(sides, tree.ops, sides[1:], strict=False):
        found += [Formula("-", (left, right))] * (not isinstance(sign, ast.GtE))
        found += [Formula("-", (right, left))] * (not isinstance(sign, ast.LtE))
    return found


class _Reader:
    def __init__(self, what: str, text: Any, domain: Domain) -> None:
        self._what, self._text, self._domain = what, text, domain
        if not isinstance(text, str) or len(text) > _MOST_CHARACTERS:
            raise self.fault(f"it must be a text of at most {_MOST_CHARACTERS:,} characters")
        self._quoted: dict[str, str] = {}
        try:
            plain = re.sub("`([^`]*)`", self._placeholder, text).strip()
            self.tree = ast.parse(plain, mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise self.fault(
                "it does not parse. Put a name with spaces or signs between backticks"
            ) from None

    def fault(self, cause: str) -> InputError:
        return InputError(f"{self._what} is {self._text!r:.200}, but {cause}.")

    def formula(self, node: ast.expr, depth: int = 0) -> Formula:
        def inner(*nodes: ast.expr) -> tuple[Formula, ...]:
            return tuple(self.formula(each, depth + 1) for each in nodes)

        if depth > MOST_DEPTH:
            raise self.fault(f"it may nest at most {MOST_DEPTH} operations")
        match node:
            case ast.Constant(int() | float() as value) if abs(value) < 1e308:
                return Formula("number", value=float(value))
            case ast.Name(name):
                return self._column(self._quoted.get(name, name))
            case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, operand):
                factor = Formula("number", value=-1.0 if isinstance(sign, ast.USub) else 1.0)
                return Formula("*", (factor, *inner(operand)))
            case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
                return self._checked(Formula(_OPERATORS[type(sign)], inner(left, right)))
            case ast.Call(ast.Name("round"), [argument], []):
                return Formula("round", (*inner(argument), Formula("number", value=0.0)))
            case ast.Call(ast.Name(name), arguments, []) if name in _FUNCTIONS:
                if len(arguments) != (count := 1 + (name in _BINARY)):
                    raise self.fault(f"{name} takes {count} and is given {len(arguments)}")
                return self._checked(Formula(name, inner(*arguments)))
        raise self.fault(
            f"it may hold only columns, numbers, + - * / ** and {', '.join(_FUNCTIONS)}"
        )

    def _placeholder(self, match: re.Match[str]) -> str:
        self._quoted[key := f"_quoted_{len(self._quoted)}_"] = match[1]
        return f" {key} "

    def _column(self, name: str) -> Formula:
        names = self._domain.names
        if name not in names:
            raise self.fault(f"the model has no {name!r}. It has {listing(names, most=30)}")
        if not isinstance(self._domain.features[names.index(name)], Numeric):
            raise self.fault(f"the model reads no number from {name!r}")
        return Formula("column", value=names.index(name))

    def _checked(self, formula: Formula) -> Formula:
        if formula.operator in ("**", "round"):
            last = formula.arguments[1]
            if last.columns or not math.fabs(last.at(())) <= 100:
                raise self.fault(f"{formula.operator} needs a number from -100 to 100 second")
        return formula
