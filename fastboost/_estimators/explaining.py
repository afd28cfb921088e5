"""The methods by which every estimator explains itself."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence, Sized
from functools import cached_property
from importlib.util import find_spec
from numbers import Integral
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_scalar

from .._data.column import Column
from .._data.table import Table, UserTable
from .._model.cells import Cells, as_given
from .._model.dependence import Points, read_grid, take_cells
from .._model.describe import column_name, node_table
from .._model.model import Model
from .tree_view import TreeView, tree_views

if TYPE_CHECKING:
    import shap

ColumnKey = int | str  # a position or a name


class Explains(ABC):
    n_jobs: int | None

    @abstractmethod
    def _fitted(self) -> Model: ...

    @abstractmethod
    def _read(self, X: UserTable) -> Table: ...

    @abstractmethod
    def _copy(self) -> Self: ...

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the gain of all splits."""
        return self._fitted().ensemble.importances(None)

    @cached_property
    def estimators_(self) -> np.ndarray | list[TreeView]:
        """A view of each tree, in an array of shape (stages, trees in a stage)."""
        return tree_views(self._copy())

    def trees_to_table(self, max_levels: int | None = 8) -> dict[str, np.ndarray]:
        """Every node of every tree, as a dict of columns that pandas, Polars and Arrow accept.

        Parameters
        ----------
        max_levels : int or None, default=8
            The most categories that one `condition` spells out. None lists them all.
        """
        if max_levels is not None and max_levels < 1:
            raise ValueError(f"max_levels must be at least 1, or None, got {max_levels!r}.")
        model = self._fitted()
        return node_table(model.trees, model.header.names, max_levels)

    # SHAP values.

    def shap_values(self, X: UserTable, background: UserTable | None = None) -> np.ndarray:
        """Each column's part in each row's score, by exact TreeSHAP.

        The shape is (rows, columns), or (rows, columns, outputs) for several outputs. A row's
        values and `expected_value_` add up to a classifier's `decision_function`, or to a
        regressor's prediction before its inverse link. The part of an `offset_column` is its value.

        Parameters
        ----------
        X : table
        background : table, default=None
            Rows whose cells stand in for unknown ones. The values then start from the mean score
            of these rows. By default, an unknown cell follows each split as the training rows did.
        """
        model, others = self._fitted(), self._read_background(background)
        return _without_lone_output(model.shap_values(self._read(X), self.n_jobs, others))

    def shap_interaction_values(self, X: UserTable) -> np.ndarray:
        """`shap_values`, each shared between its column alone and its pairs with the others.

        The shape is (rows, columns, columns), or (rows, columns, columns, outputs). A pair's
        effect is halved between [i, j] and [j, i]. Summing over axis 2 gives `shap_values`.
        """
        model = self._fitted()
        return _without_lone_output(model.shap_interaction_values(self._read(X), self.n_jobs))

    @property
    def expected_value_(self) -> float | np.ndarray:
        """The score that `shap_values` start from: a number, or one for each output."""
        scores = self._fitted().expected_value()
        return float(scores[0]) if len(scores) == 1 else scores

    def explain(self, X: UserTable, background: UserTable | None = None) -> "shap.Explanation":
        """`shap_values` with their rows and names, for the plots of the `shap` package."""
        if find_spec("shap") is None:
            raise ImportError("explain needs shap: pip install 'fastboost-trees[shap]'")
        import shap

        model, table, others = self._fitted(), self._read(X), self._read_background(background)
        starts = np.tile(model.expected_value(others, self.n_jobs), (table.n_rows, 1))
        numbers, shown = _numbers_and_labels(model, model.header.read(table))
        columns = table.names or model.header.names
        names = None if model.labels is None else list(map(str, model.labels.classes.tolist()))
        return shap.Explanation(
            _without_lone_output(model.shap_values(table, self.n_jobs, others)),
            _without_lone_output(starts),
            numbers,
            shown,
            feature_names=[column_name(j, columns) for j in range(table.n_columns)],
            output_names=names if model.n_outputs > 1 else None,
        )

    def _read_background(self, background: UserTable | None) -> Table | None:
        try:
            return None if background is None else self._read(background)
        except (TypeError, ValueError) as error:
            error.add_note("Here X is the background.")
            raise

    # Partial dependence.

    def partial_dependence(
        self,
        X: UserTable,
        columns: ColumnKey | Sequence[ColumnKey],
        *,
        grid: Mapping[ColumnKey, ArrayLike] | None = None,
        max_points: int = 50,
    ) -> tuple[np.ndarray | list[np.ndarray], np.ndarray]:
        """The mean score of X's rows, as one or two columns take each value of a grid.

        The score is the one that `shap_values` share. The means are exact, but come from one pass
        of X through the trees.

        Parameters
        ----------
        X : table
        columns : int or str, or a list of one or two
            Positions or names. The columns may hold numbers, times, text or categories.
        grid : dict, default=None
            The values to try, for any of those columns. The default is from X: its distinct values
            or its quantiles, then its commonest levels, then a gap if it has any.
        max_points : int, default=50
            The most values, and the most levels, in a column's default grid.

        Returns
        -------
        values : ndarray, or a list of them if `columns` is a list
            Each column's grid.
        scores : ndarray
            With an axis for each column, and a last one for the outputs if there are several.
        """
        model, table = self._fitted(), self._read(X)
        listed = listed_columns(columns)
        grids = _grids(model, model.header.read(table), listed, grid, max_points)
        points = Points.product(table.names, grids)
        scores = model.partial_dependence(table, points, list(grids), self.n_jobs)
        values = list(map(as_given, grids.values()))
        scores = _without_lone_output(scores.reshape(*map(len, values), -1))
        return values if listed is columns else values[0], scores


def listed_columns(columns: ColumnKey | Sequence[ColumnKey]) -> Sequence[ColumnKey]:
    return [columns] if isinstance(columns, str) or not isinstance(columns, Sized) else columns


def _without_lone_output(values: np.ndarray) -> np.ndarray:
    return values[..., 0] if values.shape[-1] == 1 else values


def _numbers_and_labels(model: Model, table: Table) -> tuple[np.ndarray, np.ndarray | None]:
    """The table as floats; and if it has categories, a copy with their names in their columns."""
    schema, labels = model.trees.schema, {}
    numbers = np.empty((table.n_rows, table.n_columns))
    for j in range(table.n_columns):
        cells = Cells.of(schema, table, j)
        numbers[:, j] = cells.numbers()
        if j in schema.encoded:
            # As one more level, since shap cannot put a label at NaN.
            numbers[cells.codes < 0, j], labels[j] = len(cells.levels), cells.labels()
    if not labels:
        return numbers, None
    shown = numbers.astype(object)
    shown[:, list(labels)] = np.column_stack(list(labels.values()))
    return numbers, shown


def _grids(
    model: Model,
    table: Table,
    columns: Sequence[object],
    given: Mapping[ColumnKey, ArrayLike] | None,
    max_points: int,
) -> dict[int, Column]:
    """By the position of each column, in the user's order."""
    check_scalar(max_points, "max_points", Integral, min_val=1)
    schema = model.sum_of_trees().schema
    positions = [table.position(column, "columns") for column in columns]
    if not 1 <= len(positions) == len(set(positions)) <= 2:
        raise ValueError(f"columns must be one column, or two different ones, got {columns!r}.")
    if not isinstance(given, Mapping | None):
        raise TypeError("grid must be a dict from a column's name or position to its values.")
    grids = {}
    for column, values in (given or {}).items():
        if (j := table.position(column, "grid")) not in positions:
            raise ValueError(f"grid has values for {column!r}, which is not one of the columns.")
        grids[j] = read_grid(model.header, values, column)
    for j in set(positions) - set(grids):
        rows = Cells.of(schema, table, j).typical_rows(max_points)
        grids[j] = take_cells(table.column(j), rows)
    return {j: grids[j] for j in positions}
