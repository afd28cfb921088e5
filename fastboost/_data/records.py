"""Rows as dicts from column names to cells, as a service receives them."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from functools import cached_property
from importlib.util import find_spec
from typing import Any

import narwhals.stable.v2 as nw

from .column import Column, from_objects
from .table import Table, UserTable


class Records(Table):
    """Their columns are the fitted ones, whose `positions` are given. An absent key is a gap."""

    def __init__(self, X: UserTable, names: list[str] | None, positions: Mapping[str, int]) -> None:
        if names is None:
            raise ValueError(
                "X is a dict, or a list of them, but the model was fitted without column names. "
                "Pass an array, or fit on a data frame whose columns are named with text."
            )
        self._rows: list[Sequence[Any]] = []
        for record in X if isinstance(X, list | tuple) else (X,):
            if not (isinstance(record, Mapping) and record.keys() <= positions.keys()):
                record = _respelled(record, len(self._rows), names)
            self._rows.append(list(map(record.get, names)))
        self.names, self.n_rows, self.n_columns = names, len(self._rows), len(names)
        self.matrix = self.mask = self.sparse = None
        self._columns = {}

    def cell_rows(self) -> list[Sequence[Any]]:
        return self._rows

    def column(self, index: int) -> Column:
        if index not in self._columns:
            cells = [row[index] for row in self._rows]
            self._columns[index] = from_objects(cells, self.name(index))
        return self._columns[index]

    @cached_property
    def source(self) -> UserTable:
        """A data frame, for another library's estimator."""
        backend: Any = next(filter(find_spec, ["pandas", "polars", "pyarrow"]), "pandas")
        columns = zip(self.names_or_numbers, map(list, zip(*self._rows, strict=True)), strict=True)
        return nw.from_dict(dict(columns), backend=backend).to_native()


def _respelled(record: object, number: int, names: list[str]) -> Mapping[str, Any]:
    """LightGBM's files have underscores for the spaces in names. Any other key is refused."""
    if not isinstance(record, Mapping):
        raise TypeError(f"X starts with a dict, but row {number} is a {type(record).__name__}.")
    spelled = {x.replace(" ", "_") if isinstance(x, str) else x: record[x] for x in record}
    if len(spelled) == len(record) and spelled.keys() <= set(names):
        return spelled
    unknown = [
        f"{key!r} (the nearest is {get_close_matches(str(key), names, 1, 0)[0]!r})"
        for key in [key for key in record if key not in names][:5]
    ]
    raise ValueError(f"Row {number} of X has keys that are no fitted column: {', '.join(unknown)}.")
