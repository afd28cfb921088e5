"""Ridge regressions as derived columns, which give trees a slanted direction to split along."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .._data.derived import Linear
from .._data.wide_table import WideTable

TAIL = 0.001  # the share of a column's values that is clipped at each end
PENALTY_ROWS = 3
STEPS, MOST_DEVIATIONS = 256, 64  # in a standard deviation, and in a value, when it is rounded


def standardising(table: WideTable, columns: Sequence[int]) -> Linear | None:
    """The sum of those of the columns that vary, each over its standard deviation."""
    found = {}
    for j in columns:
        values = table.number(j)
        if len(values := np.sort(values[np.isfinite(values)])):
            low, high = values[[n := int(TAIL * len(values)), -1 - n]]
            with np.errstate(over="ignore", invalid="ignore"):
                clipped = np.clip(values, low, high)
                mean, spread = clipped.mean(), clipped.std()
            if low < high and 0 < spread < np.inf:
                found[j] = 1 / spread, low, high, mean, spread
    return (
        Linear(list(found), *np.array(list(zip(*found.values(), strict=True)))) if found else None
    )


class Ridge:
    """Regresses gradients on standardised columns.

    The values are rounded to whole numbers, whose sums are exact. So no linear algebra library's
    threads or instructions can change a digit.
    """

    def __init__(self, table: WideTable, terms: Linear, stats: np.ndarray) -> None:
        """`stats` has a gradient and a Hessian for each output and row."""
        self._terms, hessians = terms, stats[..., 1].mean(axis=0)
        roots = np.sqrt(np.maximum(hessians / (hessians.mean() or 1), 1e-12))
        parts = zip(terms.columns, terms.lows, terms.highs, terms.fills, terms.spreads, strict=True)
        columns = [
            (table.bounded(table.number(j), low, high, mean) - mean) / spread * roots
            for j, low, high, mean, spread in parts
        ]
        responses = [-g / roots for g in stats[..., 0]]
        responses = [r / (np.sqrt(np.square(r).mean()) or 1) for r in responses]
        values = np.clip([*columns, *responses], -MOST_DEVIATIONS, MOST_DEVIATIONS)
        self._values = np.rint(STEPS * values)

    def weights(self, rows: np.ndarray) -> np.ndarray:
        """From some of the rows, with shape (outputs, columns)."""
        n, values = len(self._terms.columns), self._values[:, rows]
        system = values[:n] @ values.T
        system[range(n), range(n)] += PENALTY_ROWS * STEPS**2
        for k in range(n):  # Gauss-Jordan elimination, which needs no pivoting after the penalty
            pivot = system[k] / system[k, k]
            system -= system[:, k, None] * pivot
            system[k] = pivot
        return system[:, n:].T * self._terms.weights

    def formula(self, weights: np.ndarray) -> Linear:
        return replace(self._terms, weights=weights)
