"""A table that is binned once, for many fits or for more rows than memory could hold raw."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from numbers import Integral
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np

from .._runtime import Team, thread_count
from .._shards import Shards
from .binned_table import BinnedTable
from .streaming import Batch, BatchReader
from .table import Table

PARQUET_BATCH_CELLS = 1 << 23


class Dataset:
    """Binned rows, at one byte a value, to pass as `X` to any estimator.

    A fit gives the same model as on the raw rows. It uses the Dataset's targets and weights unless
    it is given others.

    Parameters
    ----------
    X : data frame, array or sparse matrix
    y, sample_weight : array-like, optional
    reference : Dataset, optional
        The training Dataset, whose bins a validation or test Dataset must use.
    max_bins : int, default=255
    categorical_features : default="from_dtype"
        As for the estimators. A reference decides both.
    n_jobs : int, optional
    progress : bool, default=True
        Whether a read that takes more than a few seconds shows a progress bar.

    Attributes
    ----------
    y, sample_weight : ndarray or None
    shape : tuple
    """

    def __init__(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        reference: "Dataset | None" = None,
        max_bins: int = 255,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        progress: bool = True,
    ) -> None:
        source = X if isinstance(X, Source) else Source.of([Batch(Table(X), y, sample_weight)])
        if not (isinstance(max_bins, Integral) and 2 <= max_bins <= 65535):
            raise ValueError(f"max_bins must be an integer from 2 to 65535, got {max_bins!r}.")
        by_dtype = isinstance(categorical_features, str)
        if by_dtype and categorical_features != "from_dtype":
            raise ValueError(
                "categorical_features must be 'from_dtype', None or a list of columns."
            )
        if reference is not None and not isinstance(reference, Dataset):
            raise TypeError(f"reference must be a Dataset, got {type(reference).__name__}.")
        if reference is not None and (max_bins != 255 or not by_dtype):
            raise ValueError("With a reference, max_bins and categorical_features come from it.")
        reader = BatchReader(source.batches, Team(thread_count(n_jobs), source.shards), progress)
        reader.read(categorical_features, max_bins, None if reference is None else reference._table)
        self._table: BinnedTable = reader.table
        self.y: np.ndarray | None = reader.y
        self.sample_weight: np.ndarray | None = reader.weights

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
            It is read three to five times, and must give the same batches each time. A batch is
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
                X, y, weights = (
                    (*batch, None, None)[:3] if isinstance(batch, tuple) else (batch, None, None)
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
        **options: Any,
    ) -> Self:
        """From Parquet files or an Arrow dataset, in order. Needs pyarrow.

        Parameters
        ----------
        source : path, list of paths or pyarrow.dataset.Dataset
            A path is a file or a folder of them. Folders named `key=value` become columns.
        target, weight : str, optional
            The columns that hold `y` (a list for several) and `sample_weight`.
        columns : list of str, optional
            The columns of `X`. By default, all others.
        **options
            As for `Dataset`.
        """
        import pyarrow as pa
        import pyarrow.dataset as ds

        given = isinstance(source, ds.Dataset)
        if not given:
            paths = (
                os.fspath(source)
                if isinstance(source, str | os.PathLike)
                else list(map(os.fspath, source))
            )
            source = ds.dataset(paths, format="parquet", partitioning="hive")
        schema = source.schema
        labels = [
            *([target] if isinstance(target, str) else target or ()),
            *([weight] if weight else ()),
        ]
        if columns is None:
            index = (schema.pandas_metadata or {}).get("index_columns", [])
            columns = [name for name in schema.names if name not in index]
        wanted = [name for name in columns if name not in labels] + labels
        for name in set(wanted) - set(schema.names):
            raise ValueError(f"The source has no column {name!r}. It has {schema.names}.")
        # Without these, Arrow reads far ahead of the batch in use.
        scan = {
            "batch_size": max(1024, PARQUET_BATCH_CELLS // len(wanted)),
            "batch_readahead": 0,
            "fragment_readahead": 0,
        }

        def read_files() -> Iterator[Any]:
            for file in source.get_fragments():
                # Each file with its own types, so that a clash is reported and not cast away.
                keys = ds.get_partition_keys(file.partition_expression)
                own = pa.schema(
                    [
                        *file.physical_schema,
                        *(
                            schema.field(key)
                            for key in keys
                            if key not in file.physical_schema.names
                        ),
                    ]
                )
                for name in [name for name in wanted if name not in own.names][:1]:
                    raise ValueError(f"Column {name!r} is missing from {file.path}.")
                options = ds.ParquetFragmentScanOptions(pre_buffer=False)
                yield from file.to_batches(own, wanted, fragment_scan_options=options, **scan)

        read = (lambda: source.to_batches(columns=wanted, **scan)) if given else read_files
        return cls.from_batches(read, target=target, weight=weight, **options)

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
        """Some of the rows, with the same bins."""
        if isinstance(rows, tuple) and len(rows) == 2 and rows[1] is Ellipsis:
            rows = rows[0]  # as scikit-learn's searches index
        part = copy(self)
        part._table = self._table.take(rows)
        part.y = None if self.y is None else self.y[rows]
        part.sample_weight = None if self.sample_weight is None else self.sample_weight[rows]
        return part

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        raise TypeError(
            "A Dataset holds bins and not values, so only fastboost's trees can read it."
        )

    def __repr__(self) -> str:
        return f"<Dataset: {len(self):,} rows, {self.shape[1]:,} columns>"


class Source:
    """Batches for a Dataset, which may be one of several shards."""

    def __init__(
        self, batches: Callable[[], Iterable[Batch]], shards: Shards | None = None
    ) -> None:
        self.batches, self.shards = batches, shards

    @classmethod
    def of(cls, batches: list[Batch], shards: Shards | None = None) -> "Source":
        return cls(lambda: batches, shards)


def _pop(X: Any, names: str | Sequence[str], number: int) -> tuple[Any, np.ndarray]:
    """A data frame without some columns, and their values."""
    frame = nw.from_native(Table(X).source, eager_only=True, pass_through=True)
    listed = [names] if isinstance(names, str) else list(names)
    for name in listed:
        if name not in getattr(frame, "columns", ()):
            raise ValueError(f"Column {name!r} is missing from batch {number}.")
    values = np.stack([frame.get_column(name).to_numpy() for name in listed], axis=1)
    return frame.drop(listed).to_native(), values[:, 0] if len(listed) == 1 else values
