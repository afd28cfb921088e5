"""Dask arrays and data frames: their partitions, and lazy predictions."""

from typing import Any

import numpy as np

from .._data.table import is_dask


def by_rows(collection: Any) -> Any:
    """With whole rows in each partition."""
    is_array = hasattr(collection, "chunks")
    return collection.rechunk({1: -1}) if is_array and collection.ndim > 1 else collection


def _lengths(collection: Any) -> tuple[int, ...] | None:
    """Of its partitions, if they are known without computing."""
    lengths = getattr(collection, "chunks", [[np.nan]])[0]
    return None if np.isnan(sum(lengths)) else tuple(lengths)


def _delayed(collection: Any) -> list[Any]:
    parts = collection.to_delayed()
    return parts.ravel().tolist() if isinstance(parts, np.ndarray) else parts


def partitions(X: Any, *vectors: Any) -> list[tuple[Any, ...]]:
    """Delayed pieces of X, each beside the same rows of each vector, or None for one that is."""
    import dask
    import dask.array as da

    X = by_rows(X)
    if X.ndim != 2:
        raise ValueError(f"Expected 2D array, got {X.ndim}D array instead.")
    columns, lengths = [_delayed(X)], _lengths(X)
    for vector in vectors:
        if vector is None:
            columns.append([None] * len(columns[0]))
            continue
        vector = (
            by_rows(vector)
            if is_dask(vector)
            else da.from_array(np.asarray(vector), -1, name=False)
        )
        own = _lengths(vector)
        if vector.npartitions != X.npartitions or (own and own != lengths):
            lengths = lengths or dask.compute(*map(dask.delayed(len), columns[0]))
            if own is None:
                vector = vector.to_dask_array() if hasattr(vector, "index") else vector
                vector = vector.compute_chunk_sizes()
            if len(vector) != sum(lengths):
                raise ValueError(
                    "Found input variables with inconsistent numbers of samples: "
                    f"[{sum(lengths)}, {len(vector)}]"
                )
            vector = vector.rechunk({0: lengths})
        columns.append(_delayed(vector))
    return list(zip(*columns, strict=True))


def _predict_part(
    booster: Any, method: str, part: tuple[Any, Any], empty: np.ndarray
) -> np.ndarray:
    X, offset = part
    return booster._predict(getattr(booster, method), X, offset) if len(X) else empty


def predict_lazily(booster: Any, method: str, X: Any, offset: Any) -> Any:
    """A Dask array with a chunk for each of X's. `method` turns raw scores into predictions."""
    import dask
    import dask.array as da

    booster._read(
        X._meta if hasattr(X, "columns") else np.empty((0, *X.shape[1:])), may_be_empty=True
    )
    empty = getattr(booster, method)(booster._fitted().start(1))[:0]
    parts = partitions(X, offset)
    shared = dask.delayed(booster._snapshot(), traverse=False)
    return da.concatenate(
        [
            da.from_delayed(
                dask.delayed(_predict_part)(shared, method, part, empty),
                (length, *empty.shape[1:]),
                meta=empty,
            )
            for part, length in zip(parts, _lengths(X) or [np.nan] * len(parts), strict=True)
        ]
    )
