"""A DMatrix's rows, as one objective trains on them and as its metrics score them."""

from dataclasses import dataclass, replace

import numpy as np

from ..._data.table import Table
from ..._data.targets import Targets, read_numbers, read_weights
from ..._data.times import log_times, right_censored
from ..._metrics import Scores, is_binary
from ..._model.links import Link, Softmax
from ..._parallel.threads import Team
from .._files import widened
from .._options import Options
from .._reading import Data, read_group, read_offset
from ._matrix import DMatrix
from ._objectives import RANKING_LOSSES, SURVIVAL, objective_name


def table_of(matrix: DMatrix, n_columns: int) -> Table:
    """A sparse matrix may lack the model's last columns, as a LibSVM file often does."""
    table = matrix._table
    if table.sparse is None or table.names or table.n_columns >= n_columns:
        return table
    return Table(widened(table.sparse.tocsr(), n_columns))


def margins_of(matrix: DMatrix) -> np.ndarray | None:
    return read_offset(matrix._fields.get("base_margin"), matrix.num_row())


def has_targets(matrix: DMatrix) -> bool:
    return not matrix._fields.keys().isdisjoint(["label", "label_lower_bound"])


def read_data(matrix: DMatrix, options: Options, n_columns: int, needs_y: bool = True) -> Data:
    """A ranking objective takes a matrix without queries as one query."""
    name, fields, n_rows = objective_name(options), matrix._fields, matrix.num_row()
    if not n_rows:
        raise ValueError("X has 0 sample(s) while a minimum of 1 is required.")
    if needs_y and not has_targets(matrix):
        raise ValueError("The DMatrix has no labels.")
    y, bounds = read_numbers(fields.get("label", np.zeros(n_rows)), "label", n_rows, True), None
    if name in SURVIVAL and has_targets(matrix):
        bounds = _bounds(matrix, y)
        y = bounds[0]
    elif needs_y and "label" not in fields:
        raise ValueError(f"objective={name!r} needs labels, but the DMatrix has only bounds.")
    group, weights = fields.get("group"), fields.get("weight")
    if group is None and name in RANKING_LOSSES:
        group = np.array([n_rows])
    if group is not None:
        sizes, group = group, read_group(group, "group or qid", n_rows)
        if weights is not None and len(weights) == len(sizes):
            weights = np.repeat(weights / (weights.mean() or 1), sizes)
        elif weights is not None and name in RANKING_LOSSES:
            raise ValueError("Under a ranking objective, there must be one weight for each query.")
    X = table_of(matrix, n_columns) if matrix._bins is None else matrix._bins
    return Data(X, y, read_weights(weights, "weight", n_rows), margins_of(matrix), group, bounds)


def _bounds(matrix: DMatrix, y: np.ndarray) -> np.ndarray:
    """Without bounds, the labels are times that are negated where censored."""
    lower, upper = (matrix._fields.get(f"label_{end}_bound") for end in ("lower", "upper"))
    if lower is None:
        return right_censored(np.abs(y), y > 0)
    if upper is None or not lower.shape == upper.shape == y.shape:
        raise ValueError("label_lower_bound and label_upper_bound must each have a time a row.")
    if not (upper >= np.maximum(lower, 0)).all():
        raise ValueError("label_upper_bound must be at least 0, and at least label_lower_bound.")
    return np.array([np.maximum(lower, 0), upper])


@dataclass(eq=False)
class Truth:
    """What a matrix's scores are compared with. Rows of weight zero do not count."""

    targets: Targets
    counted: np.ndarray | None

    @classmethod
    def of(cls, data: Data, link: Link, n_outputs: int, team: Team) -> "Truth":
        y, n_classes, weights = data.y, 0, data.weights
        if data.bounds is not None:
            y = log_times(data.bounds, team.shards)
        elif isinstance(link, Softmax):
            if y.ndim > 1 or not np.isin(y, np.arange(n_outputs)).all():
                raise ValueError(f"With num_class={n_outputs}, y must hold 0 to {n_outputs - 1}.")
            y, n_classes = y.astype(np.int32), n_outputs
        elif y.ndim > 1 and len(y) != n_outputs:
            raise ValueError(f"The labels have {len(y)} columns, but the model has {n_outputs}.")
        elif link.gives_odds and n_outputs == 1 and is_binary(y):
            y, n_classes = y.astype(np.int32), 2
        counted = None if weights is None or weights.all() else np.flatnonzero(weights)
        if counted is not None and not len(counted):
            raise ValueError("The weights must contain at least one non-zero number.")
        qid = None if data.group is None else data.qid
        targets = Targets.of(y, n_classes, weights, counted, team, qid=qid, bounds=data.bounds)
        return cls(targets, counted)

    def scores(self, raw: np.ndarray, link: Link) -> Scores:
        return Scores(
            self.targets, raw if self.counted is None else raw.take(self.counted, 1), link
        )


def without_targets(data: Data, training: Data) -> Data:
    """All the rows, whatever their weights and labels, for a run to keep their scores."""
    n_rows = data.y.shape[-1]
    bounds = None if training.bounds is None else np.ones((2, n_rows))
    group = None if training.group is None else np.array([n_rows])
    y = np.zeros((*training.y.shape[:-1], n_rows))
    return replace(data, y=y, weights=None, group=group, bounds=bounds)
