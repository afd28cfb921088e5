"""Columns that a model computes from the user's own: new numbers, and crosses of categories.

Each formula is written once, in operations that either compute arrays or add nodes to an ONNX
graph. Its fields are what a model file stores.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, TypeAlias

import numpy as np

Vector: TypeAlias = Any  # an array of floats, or a graph's value with the same operators
FORMULAS: dict[str, type["Derived"]] = {}


class Sources(Protocol):
    """The user's columns."""

    def number(self, column: int) -> Vector:
        """With NaN in its gaps."""

    def slot(self, column: int) -> Vector:
        """Each row's slot, as in `Categories`, but NaN for an unknown level."""

    def bounded(self, values: Vector, low: float, high: float, fill: float) -> Vector:
        """Clipped, and with `fill` for NaN."""


@dataclass(frozen=True, eq=False)
class Derived:
    name: ClassVar[str]
    sign: ClassVar[str]  # between the names of its columns
    columns: list[int]

    def __init_subclass__(cls) -> None:
        FORMULAS[cls.name] = cls

    def compute(self, sources: Sources) -> Vector:
        raise NotImplementedError

    @property
    def shares(self) -> np.ndarray:
        """Each of its columns' part of the credit that it gets in an explanation."""
        return np.full(len(self.columns), 1 / len(self.columns))

    def spelled(self, names: list[str]) -> str:
        """Given the names of its columns."""
        return f"({f' {self.sign} '.join(names)})"


class Product(Derived):
    name, sign = "product", "*"

    def compute(self, sources: Sources) -> Vector:
        return sources.number(self.columns[0]) * sources.number(self.columns[1])


class Ratio(Derived):
    name, sign = "ratio", "/"

    def compute(self, sources: Sources) -> Vector:
        # The last factor makes it missing at 0 and at -0, which would give opposite infinities.
        divisor = sources.number(self.columns[1])
        return sources.number(self.columns[0]) / divisor * (divisor / divisor)


@dataclass(frozen=True, eq=False)
class Cross(Derived):
    """A categorical column, with a whole number for each pair of levels."""

    name, sign = "cross", "&"
    sizes: list[int]  # how many of each column's levels it tells apart; all else is one more

    def compute(self, sources: Sources) -> Vector:
        first, second = (
            sources.bounded(sources.slot(j), 0, size, size)
            for j, size in zip(self.columns, self.sizes, strict=True)
        )
        return first * (self.sizes[1] + 1) + second


@dataclass(frozen=True, eq=False)
class Linear(Derived):
    """A weighted sum of columns, each first clipped, and with its gaps filled."""

    name = "linear"
    weights: np.ndarray
    lows: np.ndarray
    highs: np.ndarray
    fills: np.ndarray  # NaN makes the sum missing too
    spreads: np.ndarray  # the columns' standard deviations

    def compute(self, sources: Sources) -> Vector:
        terms = zip(self.columns, self.weights, self.lows, self.highs, self.fills, strict=True)
        parts = (sources.bounded(sources.number(j), *bounds) * w for j, w, *bounds in terms)
        return sum(parts, next(parts))

    @property
    def shares(self) -> np.ndarray:
        """By the variance of each term."""
        sizes = np.abs(self.weights * self.spreads)
        variances = np.square(sizes / sizes.max())
        return variances / variances.sum()

    def spelled(self, names: list[str]) -> str:
        terms = (f"{weight:+.4g} {name}" for weight, name in zip(self.weights, names, strict=True))
        return f"({' '.join(terms)})"
