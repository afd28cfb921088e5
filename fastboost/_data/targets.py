"""Targets, weights, offsets and queries: reading them, and summing over their rows."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.utils.validation import column_or_1d

from .. import _kernels as kernels
from .._parallel.threads import Team
from .column import as_array, is_missing
from .frames import decode_arrow, unwrap_arrow
from .picking import classes_by_block

MAX_TARGET = 1e100


@dataclass(eq=False)
class Targets:
    """All that is known of some rows, apart from their columns.

    A row may lack some of several targets, which are then NaN. So is whatever is computed from
    them, and the sums, means and quantiles below then leave out the values that are NaN.
    """

    y: np.ndarray  # int8 or int32 class numbers; or float64, with a row for each output if several
    n_classes: int  # 0 for float targets
    weights: np.ndarray | None  # positive and at most 1; None if all are equal
    weight_unit: float  # the user's weight that 1 stands for
    team: Team
    offset: np.ndarray | None = None  # with a row for each output, or one for all
    qid: np.ndarray | None = None  # the number of each row's query
    name: str = "y"  # what the user calls them
    has_gaps: bool = False  # whether a target may be NaN, on any shard
    bounds: np.ndarray | None = None  # of the times of events, where `y` has typical logarithms

    # While columns are encoded: for each output and row, the gradient and Hessian at its first
    # score. The levels' means then come from these, where y is not what is left to explain.
    first_gradients: np.ndarray | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        self.n_rows = self.y.shape[-1]
        self.first_row = self.team.shards.offset(self.n_rows)
        self.total_rows = self.team.shards.count(self.n_rows)
        self.total_weight = float(self.total_rows)
        if self.weights is not None:
            self.total_weight = self.sum(self.weights, weighted=False)

    @classmethod
    def of(
        cls,
        y: np.ndarray,
        n_classes: int,
        weights: np.ndarray | None,
        rows: np.ndarray | None,
        team: Team,
        offset: np.ndarray | None = None,
        qid: np.ndarray | None = None,
        name: str = "y",
        has_gaps: bool = False,
        bounds: np.ndarray | None = None,
    ) -> "Targets":
        """From the user's weights, for the given rows or for all."""
        if rows is not None:
            y, weights, offset, qid, bounds = (
                None if each is None else each.take(rows, axis=-1)
                for each in (y, weights, offset, qid, bounds)
            )
        unit = 1.0
        if weights is not None:
            unit = team.shards.max(weights.max(initial=0))
            if unit == team.shards.min(weights.min(initial=np.inf)):
                weights = None
            else:
                unit = power_of_two_above(unit)
                weights = weights / unit
        return cls(y, n_classes, weights, unit, team, offset, qid, name, has_gaps, bounds)

    def take(self, rows: np.ndarray | None, weights: np.ndarray | None = None) -> "Targets":
        """Some of the rows, or all. `weights` replaces those of all rows."""
        weights = self.user_weights if weights is None else weights
        return Targets.of(
            self.y, self.n_classes, weights, rows, self.team, self.offset, self.qid, self.name,
            self.has_gaps, self.bounds,
        )  # fmt: skip

    @property
    def wide_y(self) -> np.ndarray:
        """With class numbers as int32, for kernels that need that and for users' arithmetic."""
        return self.y.astype(np.int32) if self.y.dtype == np.int8 else self.y

    @cached_property
    def events(self) -> np.ndarray:
        """1 where a row's event has come, and 0 where it is censored."""
        assert self.bounds is not None
        return 1.0 * (self.bounds[1] < np.inf)

    @cached_property
    def known(self) -> np.ndarray | None:
        """Whether each target is given, or None if all are."""
        return ~np.isnan(self.y) if self.has_gaps else None

    @property
    def output_weights(self) -> np.ndarray:
        """For each output, the weight of the rows that have its target."""
        # This waits for the other shards. Python 3.11's cached_property would hold one lock for
        # all instances meanwhile, and so shut out the shards that share this process.
        if "_output_weights" not in vars(self):
            self._output_weights = np.array([self._weight_of(y) for y in np.atleast_2d(self.y)])
        return self._output_weights

    @property
    def known_weight(self) -> float:
        """The mean of `output_weights`, by which a sum of losses is divided."""
        return float(self.output_weights.mean()) if self.has_gaps else self.total_weight

    def _weight_of(self, values: np.ndarray) -> float:
        return self.sum(1.0 - np.isnan(values)) if self.has_gaps else self.total_weight

    def count(self, values: np.ndarray) -> int:
        """How many rows of all shards have a value."""
        if not self.has_gaps:
            return self.total_rows
        return self.team.shards.count(np.count_nonzero(~np.isnan(values)))

    def _filled(self, values: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(values), 0.0, values) if self.has_gaps else values

    def check_every_output_is_known(self) -> None:
        if self.has_gaps and not self.output_weights.all():
            columns = np.flatnonzero(self.output_weights == 0).tolist()
            raise ValueError(f"Column(s) {columns} of {self.name} are NaN in every training row.")

    @property
    def user_weights(self) -> np.ndarray | None:
        """As the user gave them, or None if they are all 1."""
        if self.weights is not None:
            return self.weights * self.weight_unit
        return None if self.weight_unit == 1 else np.full(self.n_rows, self.weight_unit)

    def sum(self, values: np.ndarray, weighted: bool = True) -> float:
        values, weights = self._filled(values), self.weights if weighted else None
        return kernels.exact_sum(values, weights, self.team.shards, self.team.n_threads)

    def of_output(self, k: int) -> "Targets":
        """With only that output's targets. Several quantiles share theirs."""
        return self if self.y.ndim == 1 else replace(self, y=self.y[k])

    @property
    def lightest(self) -> float:
        weights = self.weights
        return 1.0 if weights is None else self.team.shards.min(weights.min(initial=np.inf))

    def weights_within(self, factor: float) -> bool:
        """Whether no row's weight is so many times below the mean."""
        return self.lightest * factor >= self.total_weight / self.total_rows

    def mean(self, values: np.ndarray) -> float:
        return self.sum(values) / (self._weight_of(values) or np.nan)

    def group_sums(
        self, values: np.ndarray, groups: np.ndarray, n_groups: int, mask: np.ndarray | None = None
    ) -> np.ndarray:
        values = self._filled(values)
        return kernels.group_sums(
            values, self.weights, groups, mask, n_groups, self.team.shards, self.team.n_threads
        )

    def class_shares(self) -> np.ndarray:
        if self.weights is None:
            counts = classes_by_block(self.y, self.n_classes, self.team).sum(axis=0)
            return self.team.shards.sum(counts) / self.total_rows
        return (
            self.group_sums(np.ones(self.n_rows), self.wide_y, self.n_classes) / self.total_weight
        )

    def quantiles(
        self,
        values: np.ndarray,
        quantile: float,
        groups: np.ndarray | None = None,
        n_groups: int = 1,
        mask: np.ndarray | None = None,
        magnitudes: bool = False,
    ) -> np.ndarray:
        team = self.team
        if self.has_gaps:
            mask = ~np.isnan(values) if mask is None else mask & ~np.isnan(values)
            values = self._filled(values)
        return kernels.group_quantiles(
            values, self.weights, groups, mask, n_groups, quantile,
            team.shards, team.n_threads, magnitudes,
        )  # fmt: skip

    def extremes(self) -> tuple[float, float]:
        """The least target and the greatest."""
        shards = self.team.shards
        low = np.fmin.reduce(self.y, axis=None, initial=np.inf)
        return shards.min(low), shards.max(np.fmax.reduce(self.y, axis=None, initial=-np.inf))

    def spread(self) -> float:
        """A power of two above the range of the targets."""
        low, high = self.extremes()
        return power_of_two_above(high - low)


def power_of_two_above(size: float) -> float:
    """Dividing by a power of two changes no digits."""
    return math.ldexp(1.0, min(max(math.frexp(size)[1], -1000), 1023))


def as_values(values: Any, name: str, gaps: bool = False) -> np.ndarray:
    """Targets, weights or the like from any container.

    The nulls that NumPy would hide are refused, or with `gaps`, become NaN.
    """
    if type(values) is np.ndarray:
        return values
    values = unwrap_arrow(values)
    if nw.dependencies.is_pandas_dataframe(values) and values.shape[1]:
        return np.stack([as_values(column, name, gaps) for _, column in values.items()], axis=1)
    if hasattr(type(values), "column_names") and values.shape[1]:  # an Arrow table or record batch
        return np.stack([as_values(column, name, gaps) for column in values.columns], axis=1)
    if nw.dependencies.is_pyarrow_chunked_array(values):
        values = decode_arrow(values)
    series = nw.from_native(values, series_only=True, pass_through=True)
    if np.ma.is_masked(values) or (isinstance(series, nw.Series) and series.null_count()):
        if not gaps:
            raise ValueError(f"Input {name} contains NaN or missing values.")
        if np.ma.is_masked(values):
            return _nan_at(np.ma.getmaskarray(values), values.data, name)
        return _nan_at(series.is_null().to_numpy(), series.to_numpy(), name)
    return as_array(values, name)


def _nan_at(missing: np.ndarray, array: np.ndarray, name: str) -> np.ndarray:
    numbers, given = np.full(array.shape, np.nan), array[~missing]
    try:
        if array.dtype.kind not in "Mmc":
            numbers[~missing] = given
            return numbers
    except (TypeError, ValueError, OverflowError):
        pass
    raise ValueError(f"Input {name} contains NaN or missing values.")


def read_vector(
    values: Any, name: str, n_rows: int, several: bool = False, gaps: bool = False
) -> np.ndarray:
    """One value for each row, or with `several`, a row of them.

    None may be missing, except with `gaps` from a row of several numbers, where it becomes NaN.
    """
    if values is None:
        raise ValueError(f"This estimator requires {name} to be passed, but the target y is None.")
    if sparse.issparse(values):
        raise TypeError(f"Sparse data was passed for {name}, but dense data is required.")
    array = as_values(values, name, gaps)
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported, as in {name}.")
    if array.ndim == 2 and array.shape[1] == 1:
        array = column_or_1d(array, warn=not several)
    if array.ndim != 1 and not (several and array.ndim == 2 and array.shape[1]):
        raise ValueError(f"{name} should be a 1d array, got an array of shape {array.shape}.")
    if len(array) != n_rows:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: {name}.shape == "
            f"{array.shape}, expected {(n_rows, *array.shape[1:])} as X has {n_rows} rows."
        )
    if _has_missing(values, array, name):
        if not gaps or array.ndim == 1 or array.dtype.kind not in "fO":
            raise ValueError(f"Input {name} contains NaN or missing values.")
        if array.dtype.kind == "O":
            array = _nan_at(np.vectorize(is_missing)(array), array, name)
    if array.dtype.kind == "f" and np.isinf(array).any():
        raise ValueError(f"Input {name} contains infinity.")
    return array


def _has_missing(values: Any, array: np.ndarray, name: str) -> bool:
    if array.dtype.kind in "US" and isinstance(values, list | tuple):
        array = np.array(values, object)  # among text, NumPy had spelled NaN out
    if array.dtype.kind not in "OT":
        return array.dtype.kind in "fMm" and bool(np.isnan(array).any())
    try:
        return any(map(is_missing, set(array.flat)))
    except TypeError as error:
        raise TypeError(f"{name} must hold single values ({error}).") from None


def read_numbers(
    values: Any,
    name: str,
    n_rows: int,
    several: bool = False,
    limit: float = MAX_TARGET,
    gaps: bool = False,
) -> np.ndarray:
    """Finite float64 values, or the NaN of `gaps`, with the rows along the last axis."""
    array = read_vector(values, name, n_rows, several, gaps)
    if array.dtype.kind in "Mm":  # whose numbers would depend on their unit
        raise ValueError(f"{name} must hold numbers, but has dtype {array.dtype}.")
    try:
        array = np.require(array.T, np.float64, ["C", "A"])
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{name} must hold numbers: {error}") from None
    given = array[~np.isnan(array)] if gaps and array.ndim == 2 else array
    if not max(given.max(initial=0), -given.min(initial=0)) <= limit:
        raise ValueError(f"Input {name} contains NaN, infinity or a value beyond {limit:g}.")
    return array


def read_offsets(values: Any, name: str, n_rows: int) -> np.ndarray:
    return np.atleast_2d(read_numbers(values, name, n_rows, several=True))


def read_queries(qid: Any, name: str, n_rows: int) -> np.ndarray:
    """Numbers in the order of first appearance, so that the labels cannot change the model."""
    if qid is None:
        raise ValueError(f"{name} is required: give each row the label of its query.")
    labels = read_vector(qid, name, n_rows)
    # Most tables list a query's rows together, which leaves few labels to sort.
    changes = np.flatnonzero(np.append(True, labels[1:] != labels[:-1]))
    try:
        _, firsts, numbers = np.unique(labels[changes], return_index=True, return_inverse=True)
    except TypeError:
        raise ValueError(f"{name} mixes labels of different types.") from None
    return np.repeat(np.argsort(np.argsort(firsts))[numbers], np.diff(changes, append=n_rows))


def read_weights(weights: Any, name: str, n_rows: int) -> np.ndarray | None:
    if weights is None:
        return None
    if np.isscalar(weights) or getattr(weights, "shape", None) == ():
        weights = np.full(n_rows, weights)
    array = read_numbers(weights, name, n_rows, limit=1e300)
    if array.min(initial=0) < 0:
        raise ValueError(f"Negative values in data passed to `{name}`.")
    return array
