"""Short digests of a fit's rows, by which a warm start knows whether it has the same ones.

They are the same from any container, and at any number of threads and shards. Columns are hashed
as bins, which is quick, and is all that a Dataset keeps.
"""

import hashlib

import numpy as np

from .. import _kernels as kernels
from .binning import Bins
from .edges import Edges
from .targets import Targets


def of_targets(targets: Targets) -> str:
    """It covers y, the weights, the offsets, the queries and the bounds of times."""
    parts = targets.y, targets.weights, targets.offset, targets.qid, targets.bounds
    vectors = [() if part is None else np.atleast_2d(part) for part in parts]
    first_row, team = targets.first_row, targets.team
    sums = [
        kernels.hash_numbers(vector, first_row, team.n_threads)
        for part in vectors
        for vector in part
    ]
    sizes = np.array([targets.total_rows, *map(len, vectors)])
    unit = np.array([targets.weight_unit], float).view(np.int64)
    return _digest(sizes, unit, team.shards.sum(np.array(sums, np.int64)))


def of_bins(bins: Bins, edges: Edges, targets: Targets, rows: np.ndarray | None = None) -> str:
    """`rows` says which of the bins' rows the targets belong to, if not all."""
    rows, team = None if rows is None else rows.astype(np.int64), targets.team
    sums = kernels.hash_bins(bins, rows, targets.first_row, team.n_threads)
    return _digest(team.shards.sum(sums.astype(np.int64)) % 2**32, edges.offsets, edges.keys)


def _digest(*integers: np.ndarray) -> str:
    return hashlib.sha256(np.concatenate(integers, dtype="<i8").data).hexdigest()[:16]
