"""One Dask graph that gives each partition of X beside the same rows of its targets and weights.

Dask optimises each collection by itself. A step that X and y share, such as a shuffle, would then
run once for each of them, and could put their rows in different orders. In this graph it runs once.
"""

import re
import uuid
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .._data.table import is_dask
from .._data.targets import as_values
from .lineage import are_aligned, is_frame, unfuse, with_shared_source

Graph = dict[Hashable, Any]

PREDICT = "fastboost-predict"  # begins the name of a lazy prediction
_REORDERS = re.compile("shuffle|(?<!rechunk-)merge|join")  # in the names of Dask's tasks
_APART = (
    "X and {} were shuffled or merged apart, so their rows cannot be paired. Dask does so when it "
    "makes arrays of a data frame. Pass data frames and series, or persist() the frame first."
)


@dataclass
class _Partitions:
    collection: Any
    graph: Graph
    keys: list[Hashable]
    lengths: tuple[int, ...] | None  # if they are known without computing
    reorderings: set[str]  # the steps in which a data frame's rows change places
    from_frame: bool

    @classmethod
    def of(cls, collection: Any) -> "_Partitions":
        from dask.core import flatten

        if not is_frame(collection) and collection.ndim > 1:
            collection = collection.rechunk({1: -1})
        fused = dict(collection.__dask_graph__())
        graph = unfuse(fused)
        steps = {str(key[0] if isinstance(key, tuple) else key) for key in graph}
        # An array was made from a frame if it has fused tasks. Our predictions may have been too.
        predicted = any(step.startswith(PREDICT) for step in steps)
        from_frame = is_frame(collection) or len(graph) > len(fused) or predicted
        reorderings = set(filter(_REORDERS.search, steps)) if from_frame else set()
        keys = list(flatten(collection.__dask_keys__()))
        return cls(collection, graph, keys, known_lengths(collection), reorderings, from_frame)


def known_lengths(collection: Any) -> tuple[int, ...] | None:
    """The number of rows in each partition, if Dask knows them without computing."""
    if is_frame(collection) or np.isnan(collection.shape[0]):
        return None
    return tuple(collection.chunks[0])


def add_task(graph: Graph, step: str, *task: Any) -> Hashable:
    """Add a function and its arguments' keys, under a new key."""
    key = f"{step}-{uuid.uuid4().hex}"
    graph[key] = task
    return key


def paired_parts(graph: Graph, X: Any, **vectors: Any) -> list[Hashable]:
    """Add a task for each partition of X, which gives a tuple of it and its rows of each vector."""
    import dask.array as da

    if X.ndim != 2:
        raise ValueError(f"Expected 2D array, got {X.ndim}D array instead.")
    lazy = {"X": X, **{name: vector for name, vector in vectors.items() if is_dask(vector)}}
    all_frames = len(lazy) > 1 and all(map(is_frame, lazy.values()))
    if all_frames:
        lazy = dict(zip(lazy, with_shared_source(list(lazy.values())), strict=True))
    else:
        # Arrays and predictions come from optimised frames, so only those share their steps.
        lazy = {name: rows.optimize() if is_frame(rows) else rows for name, rows in lazy.items()}
    table = _Partitions.of(lazy["X"])
    graph.update(table.graph)
    columns = [table.keys]
    for name, given in vectors.items():
        vector = lazy.get(name, given)
        if not is_dask(vector):
            vector = as_values(vector, name, gaps=True)
            if vector.ndim == 0:  # None, or one weight for all rows
                columns.append([given] * len(table.keys))
                continue
            vector = da.from_array(vector, -1, name=False)
        columns.append(_beside(graph, table, vector, name, all_frames))
    return [add_task(graph, "pair", tuple, list(part)) for part in zip(*columns, strict=True)]


def _beside(
    graph: Graph, table: _Partitions, vector: Any, name: str, shares_steps: bool
) -> list[Hashable]:
    """The keys of a vector's pieces, cut where the table's partitions are."""
    own = _Partitions.of(vector)
    graph.update(own.graph)
    apart = table.reorderings ^ own.reorderings
    if apart and not shares_steps and table.from_frame and own.from_frame:
        # Two such steps agree if they have the same partitions, except for a shuffle on disk.
        if len(own.keys) != len(table.keys) or any("diskshuffle" in step for step in apart):
            raise ValueError(_APART.format(name))
        pairs = zip(table.keys, own.keys, strict=True)
        return [add_task(graph, "check", partial(_as_long, name), *pair) for pair in pairs]
    if table.lengths and own.lengths:
        _check_total(name, sum(table.lengths), sum(own.lengths))
        own = _Partitions.of(vector.rechunk({0: table.lengths}))
        graph.update(own.graph)
        return own.keys
    if are_aligned(table.collection, vector):
        return own.keys
    lengths = list(table.lengths or (add_task(graph, "length", n_rows, key) for key in table.keys))
    pieces = add_task(graph, "cut", partial(_cut, name), own.keys, lengths)
    return [add_task(graph, "piece", list.__getitem__, pieces, i) for i in range(len(lengths))]


def n_rows(part: Any) -> int:
    return part.shape[0]  # a sparse matrix has no len()


def _as_long(name: str, X: Any, vector: Any) -> Any:
    if n_rows(X) != n_rows(vector):
        raise ValueError(_APART.format(name))
    return vector


def _check_total(name: str, expected: int, found: int) -> None:
    if found != expected:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: X has {expected} rows, "
            f"but {name} has {found}."
        )


def join_values(name: str, parts: Sequence[Any]) -> np.ndarray:
    """A vector from its pieces. Empty ones are left out, as their type may be a guess."""
    filled = [part for part in parts if n_rows(part)] or parts
    return np.concatenate([as_values(part, name, gaps=True) for part in filled])


def _cut(name: str, parts: Sequence[Any], lengths: list[int]) -> list[np.ndarray]:
    values = join_values(name, parts)
    _check_total(name, sum(lengths), len(values))
    return np.split(values, np.cumsum(lengths)[:-1])
