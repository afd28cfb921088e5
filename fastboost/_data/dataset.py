"""A table that is binned once, for many fits or for more rows than memory could hold raw."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np

from .._parallel.shards import Shards
from .._parallel.threads import Team, thread_count
from .binned_table import BinnedTable
from .reference import FittedEstimator
from .streaming import Batch, BatchReader, Reference
from .table import Table
from .targets import as_values


class Dataset:
    """Binned rows, at one byte a value, to pass as `X` to any estimator.

    A fit gives the same model as on the raw rows. It uses the Dataset's targets and weights unless
    it is given others.

    Parameters
    ----------
    X : data frame, array or sparse matrix
    y, sample_weight : array-like, optional
    reference : Dataset or fitted estimator, optional
        The training Dataset, whose bins a validation or test Dataset must use. For new rows to
        continue training on, pass the model: they then get bins of their own, and also keep their
        side of each of its thresholds, at up to two bytes a value.
    max_bins : int, optional
        By default 255, or that of a Dataset that is the reference.
    categorical_features : default="from_dtype"
        As for the estimators. A reference decides it.
    offset_column : str or int, optional
        The column that holds the offsets, whose exact values are kept. A fit then uses them.
    n_jobs : int, optional
    progress : bool, default=True
        Whether a read that takes more than a few seconds shows a progress bar.

    Attributes
    ----------
    y, sample_weight : ndarray or None
    shape : tuple
    """

    _offset_column: int | str | None = None
    _offsets: np.ndarray | None = None

    def __init__(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        reference: "Dataset | FittedEstimator | None" = None,
        max_bins: int | None = None,
        categorical_features: Any = "from_dtype",
        offset_column: int | str | None = None,
        n_jobs: int | None = None,
        progress: bool = True,
    ) -> None:
        source = (
            X if isinstance(X, Source) else Source.of([Batch(Table(X, n_jobs), y, sample_weight)])
        )
        if max_bins is not None and not (isinstance(max_bins, Integral) and 2 <= max_bins <= 65535):
            raise ValueError(f"max_bins must be an integer from 2 to 65535, got {max_bins!r}.")
        by_dtype = isinstance(categorical_features, str)
        if by_dtype and categorical_features != "from_dtype":
            raise ValueError(
                "categorical_features must be 'from_dtype', None or a list of columns."
            )
        given: Reference = None
        if isinstance(reference, Dataset):
            reference._check_max_bins(max_bins)
            given, given_offsets = reference._table, reference._offset_column
        elif isinstance(reference, FittedEstimator):
            given = reference._as_reference()
            given_offsets = given.offset_column
        elif reference is not None:
            raise TypeError(
                f"reference must be a Dataset or a fitted model, got {type(reference).__name__}."
            )
        if given is not None:
            if not by_dtype:
                raise ValueError("With a reference, categorical_features comes from it.")
            offset_column = given_offsets if offset_column is None else offset_column
        team = Team(thread_count(n_jobs), source.shards)
        reader = BatchReader(source.batches, team, progress, offset_column)
        reader.read(categorical_features, max_bins or 255, given, source.sample_rows)
        self._table: BinnedTable = reader.table
        self.y: np.ndarray | None = reader.y
        self.sample_weight: np.ndarray | None = reader.weights
        self._offset_column, self._offsets = reader.offset_column, reader.offsets

    @classmethod
    def from_batches(
        cls,
        batches: Iterable[Any] | Callable[[], Iterable[Any]],
        *,
        target: str | Sequence[str] | None = None,
        weight: str | None = None,
        **options: Any,
    ) -> Self:
        """From batches of rows, of which one is held at a time.

        Parameters
        ----------
        batches : iterable, or a function that returns one
            It is read three to six times, and must give the same batches each time. A batch is
            `X`, `(X, y)` or `(X, y, sample_weight)`.
        target, weight : str, optional
            The columns of data frames that hold `y` (a list for several) and `sample_weight`.
        **options
            As for `Dataset`.
        """
        if isinstance(batches, Iterator):
            raise TypeError(
                "The batches are read several times, so pass a list, or a function that returns "
                "a new iterator, and not an iterator."
            )

        def read() -> Iterator[Batch]:
            for number, batch in enumerate(batches() if callable(batches) else batches):
                parts = batch if isinstance(batch, tuple) else (batch,)
                if not 1 <= len(parts) <= 3:
                    raise ValueError(f"Batch {number} must be X, (X, y) or (X, y, sample_weight).")
                X, y, weights = (*parts, None, None)[:3]
                if (target is not None and y is not None) or (
                    weight is not None and weights is not None
                ):
                    raise ValueError(
                        f"Batch {number} has its own y or weights, so `target` or `weight` cannot "
                        "name a column for them."
                    )
                if target is not None:
                    X, y = _pop(X, target, number)
                if weight is not None:
                    X, weights = _pop(X, weight, number)
                yield Batch(Table(X), y, weights)

        return cls(Source(read), **options)

    @classmethod
    def from_parquet(
        cls,
        source: Any,
        *,
        target: str | Sequence[str] | None = None,
        weight: str | None = None,
        columns: Sequence[str] | None = None,
        filesystem: Any = None,
        **options: Any,
    ) -> Self:
        """From Parquet files or an Arrow dataset, in order. Needs pyarrow.

        Parameters
        ----------
        source : path, list of paths or pyarrow.dataset.Dataset
            A path or URI is a file, a folder or a glob. Its files are read in natural order, so
            `part.2` before `part.10`. Folders named `key=value` become columns, if they lie below
            the folder that all the paths start from.
        target, weight : str, optional
            The columns that hold `y` (a list for several) and `sample_weight`.
        columns : list of str, optional
            The columns of `X`. By default, all others.
        filesystem : pyarrow or fsspec filesystem, optional
            Where the paths are.
        **options
            As for `Dataset`.
        """
        from .parquet import parquet_batches  # pyarrow is optional

        read = parquet_batches(source, filesystem, columns, _listed(target) + _listed(weight))
        return cls.from_batches(read, target=target, weight=weight, **options)

    def _check_max_bins(self, max_bins: int | None) -> None:
        if max_bins not in (None, own := self._table.max_bins):
            raise ValueError(f"max_bins={max_bins}, but the Dataset was made with {own}.")

    def _as_table(self) -> Table:
        table = copy(self._table)
        table.source = self
        return table

    @property
    def shape(self) -> tuple[int, int]:
        return self._table.n_rows, self._table.n_columns

    def __len__(self) -> int:
        return self._table.n_rows

    def __getitem__(self, rows: Any) -> Self:
        """Some of the rows, with the same bins.

        At least half of the rows, in their order, make a view, which shares this Dataset's bins and
        tiles. Any other choice is a copy.
        """
        if isinstance(rows, tuple) and len(rows) == 2 and rows[1] is Ellipsis:
            rows = rows[0]  # as scikit-learn's searches index
        part = copy(self)
        part._table = self._table.take(rows)
        part.y = None if self.y is None else self.y[rows]
        part._offsets = None if self._offsets is None else self._offsets[rows]
        part.sample_weight = None if self.sample_weight is None else self.sample_weight[rows]
        return part

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        raise TypeError(
            "A Dataset holds bins and not values, so only fastboost's trees can read it."
        )

    def __repr__(self) -> str:
        return f"<Dataset: {len(self):,} rows, {self.shape[1]:,} columns>"


@dataclass
class Source:
    """Batches for a Dataset, which may be one of several shards."""

    batches: Callable[[], Iterable[Batch]]
    shards: Shards | None = None
    sample_rows: int | None = None  # how many the edges are found from, if not the usual number

    @classmethod
    def of(cls, batches: list[Batch], shards: Shards | None = None) -> "Source":
        return cls(lambda: batches, shards)


def _listed(names: str | Sequence[str] | None) -> list[str]:
    return [] if names is None else [names] if isinstance(names, str | int) else list(names)


def _pop(X: Any, names: str | Sequence[str], number: int) -> tuple[Any, np.ndarray]:
    """A data frame without some columns, and their values."""
    table, listed = Table(X), _listed(names)
    for name in listed:
        if name not in (table.names or ()):
            raise ValueError(f"Column {name!r} is missing from batch {number}.")
    frame = nw.from_native(table.source, eager_only=True)
    gaps = len(listed) > 1  # only several targets may have any
    columns = [
        as_values(frame.get_column(name).to_native(), f"column {name!r} of batch {number}", gaps)
        for name in listed
    ]
    return frame.drop(listed).to_native(), columns[0] if len(listed) == 1 else np.stack(columns, 1)
