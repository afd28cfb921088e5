"""Sets of rows to train or evaluate on, from the arguments that users give."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._parallel.threads import Team
from .._sklearn import take_rows
from .dataset import Dataset
from .header import Header
from .labels import Labels
from .picking import as_bits, hold_out, rows_in
from .table import Table, UserTable, indexable
from .targets import Targets, as_values, read_numbers, read_queries, read_vector, read_weights
from .times import as_records, log_times, read_bounds


@dataclass(frozen=True)
class Inputs:
    """One set of rows as a user gave it. The vectors may be in any container."""

    X: UserTable
    y: Any = None
    weights: Any = None
    offset: Any = None
    qid: Any = None
    prefix: str = ""  # to the names of its arguments, in errors
    suffix: str = ""

    def name(self, argument: str) -> str:
        return self.prefix + argument + self.suffix

    def with_own_targets(self) -> "Inputs":
        """With a Dataset's targets, where no others are given."""
        if not isinstance(self.X, Dataset):
            return self
        y = self.X.y if self.y is None else self.y
        weights = self.X.sample_weight if self.weights is None else self.weights
        return replace(self, y=y, weights=weights)


@dataclass(frozen=True, eq=False)
class RowSet:
    """Some rows of a table, with their targets, and the way in which both were read."""

    header: Header
    labels: Labels | None
    table: Table
    members: np.ndarray | None  # a bit for each of the table's rows, or None for all
    targets: Targets

    @property
    def chosen(self) -> np.ndarray | None:
        """The ascending rows, or None for all. Kept, they would be a tenth of a fit's memory."""
        if self.members is None:
            return None
        return rows_in(self.members, self.table.n_rows, self.targets.team)

    @cached_property
    def X(self) -> UserTable:
        """In the user's container."""
        X = indexable(self.table)
        return X if self.members is None else take_rows(X, self.chosen)

    @property
    def y(self) -> np.ndarray:
        """With the user's labels, and a row for each row."""
        if self.targets.bounds is not None:
            return as_records(self.targets.bounds)
        y = self.targets.y
        return y.T if self.labels is None or self.targets.has_gaps else self.labels.decode(y)

    def take(self, positions: np.ndarray | None, weights: np.ndarray | None = None) -> "RowSet":
        """As `Targets.take`. The positions must ascend."""
        members = self.members
        if positions is not None:
            rows = positions if (chosen := self.chosen) is None else chosen[positions]
            members = as_bits(rows, self.table.n_rows, self.targets.team)
        return replace(self, members=members, targets=self.targets.take(positions, weights))

    def weighted_by(self, factors: np.ndarray) -> "RowSet":
        own = self.targets.user_weights
        weights = factors if own is None else factors * own
        return self.take(_weighted_rows(weights, "class_weight", self.targets.team), weights)

    def hold_out(self, size: float, seed: int) -> np.ndarray:
        """A mask of validation rows: a share or a count of the rows, or of whole queries."""
        targets, team = self.targets, self.targets.team
        if targets.bounds is not None:  # events are shared out as a class would be
            return hold_out(targets.events.astype(np.int32), size, 2, seed, team)
        if targets.qid is None:
            return hold_out(targets.y, size, targets.n_classes, seed, team)
        held = np.bincount(targets.qid) > 0
        queries = np.flatnonzero(held)
        try:
            held[queries] = hold_out(queries, size, 0, seed, team)
        except ValueError:
            raise ValueError(
                f"validation_fraction={size} of {len(queries)} queries leaves none to train on. "
                "Pass X_val, or set early_stopping=False."
            ) from None
        return held[targets.qid]


@dataclass
class RowReader:
    """Reads the training rows first, which settle how all other rows must look."""

    header: Header
    team: Team
    classifies: bool = False
    several: bool = False  # whether y may have several columns
    ranks: bool = False
    labels: Labels | None = None  # if they are known already
    reads_times: bool = False  # whether y holds censored times of events
    _first: tuple[tuple[int, ...], bool] | None = None  # y's shape of row, and if it had offsets

    def read(self, inputs: Inputs, as_table: Callable[[UserTable], Table]) -> RowSet:
        """`as_table` makes the front end's own checks of the columns."""
        inputs = inputs.with_own_targets()
        name = inputs.name
        if self._first is not None:
            _require_both(inputs.X, name("X"), inputs.y, name("y"))
            _require_both(inputs.y, name("y"), inputs.X, name("X"))
            _require_both(self._first[1] or None, "offset", inputs.offset, name("offset"))
        table = self.header.read(as_table(inputs.X))
        weights = read_weights(inputs.weights, name("sample_weight"), table.n_rows)
        chosen = _weighted_rows(weights, name("sample_weight"), self.team)
        if self.reads_times:
            bounds = read_bounds(inputs.y, name("y"), table.n_rows)
            y = log_times(bounds, self.team.shards)
        else:
            bounds, y = None, self._read_y(inputs.y, name("y"), table.n_rows, weights)
        self._first = self._first or (y.shape[:-1], inputs.offset is not None)
        if y.shape[:-1] != self._first[0]:
            raise ValueError(f"{name('y')} has another number of columns than y.")
        has_gaps = y.ndim == 2 and self.team.shards.count(np.isnan(y).any()) > 0
        if has_gaps:
            chosen = _rows_with_targets(y, chosen, name("y"), self.team)
        targets = Targets.of(
            y,
            0 if self.labels is None else self.labels.n_classes,
            weights,
            chosen,
            self.team,
            self.header.offsets(table, inputs.offset, name("offset")),
            read_queries(inputs.qid, name("qid"), table.n_rows) if self.ranks else None,
            name("y"),
            has_gaps,
            bounds,
        )
        members = None if chosen is None else as_bits(chosen, table.n_rows, self.team)
        return RowSet(self.header, self.labels, table, members, targets)

    def _read_y(self, y: Any, name: str, n_rows: int, weights: np.ndarray | None) -> np.ndarray:
        if not self.classifies:
            return read_numbers(y, name, n_rows, self.several, gaps=True)
        y = read_labels(y, name, n_rows, self.several, gaps=True)
        self.labels = self.labels or Labels.of(y, weights, self.team.shards)
        return self.labels.encode(y, name, weights)


def read_labels(y: Any, name: str, n_rows: int, several: bool, gaps: bool = False) -> np.ndarray:
    """One column of labels is a vector, with scikit-learn's warning."""
    if several and y is not None:
        several = (y.shape if hasattr(y, "shape") else as_values(y, name, gaps).shape)[1:] != (1,)
    return read_vector(y, name, n_rows, several, gaps)


def _require_both(given: object, given_name: str, needed: object, needed_name: str) -> None:
    if given is not None and needed is None:
        raise ValueError(f"{given_name} is provided, but {needed_name} was not provided.")


def _rows_with_targets(
    y: np.ndarray, chosen: np.ndarray | None, name: str, team: Team
) -> np.ndarray | None:
    """Those of the chosen rows that have any target. The others are like rows of zero weight."""
    has_target = ~np.isnan(y).all(axis=0)
    rows = np.flatnonzero(has_target) if chosen is None else chosen[has_target[chosen]]
    if not team.shards.count(len(rows)):
        raise ValueError(f"Input {name} contains only NaN or missing values.")
    return None if len(rows) == len(has_target) else rows


def _weighted_rows(weights: np.ndarray | None, name: str, team: Team) -> np.ndarray | None:
    """Rows of zero weight take no part, not even in the bins or the counts."""
    if weights is None:
        return None
    if not team.shards.count(count := np.count_nonzero(weights)):
        raise ValueError(f"{name} must contain at least one non-zero number: all are zero.")
    return None if count == len(weights) else np.flatnonzero(weights)
