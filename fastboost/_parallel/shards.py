"""The one seam between machines: a sum of integers over the shards of a table."""

import pickle
from typing import Any

import numpy as np


class Shards:
    """One of `size` consecutive shards of the rows. This base class is the only shard.

    A subclass overrides `sum`. Every shard makes the same calls in the same order.
    """

    rank = 0
    size = 1
    n_threads: int | None = None  # for this shard, unless n_jobs is set

    def sum(self, values: np.ndarray) -> np.ndarray:
        """The elementwise sum over shards. Values are whole numbers, so order does not matter."""
        return values

    def sum_in_place(self, values: np.ndarray) -> None:
        """The same for contiguous int64 values, where a subclass may need no new memory."""
        values[...] = self.sum(values)

    @property
    def alone(self) -> bool:
        return self.size == 1

    def each(self, value: float, dtype: type = np.int64) -> np.ndarray:
        """Every shard's value."""
        values: np.ndarray = np.zeros(self.size, dtype)
        values[self.rank] = value
        return self.sum(values.view(np.int64)).view(dtype)

    def count(self, n: int) -> int:
        return int(n if self.alone else self.each(n).sum())

    def offset(self, n: int) -> int:
        """The sum of n over earlier shards."""
        return 0 if self.alone else int(self.each(n)[: self.rank].sum())

    def max(self, value: float) -> float:
        return float(value if self.alone else self.each(value, np.float64).max())

    def min(self, value: float) -> float:
        return -self.max(-value)

    def gather(self, values: np.ndarray) -> np.ndarray:
        """All shards' int64 values, joined along the last axis."""
        if self.alone:
            return values
        ends = np.cumsum(self.each(n := values.shape[-1]))
        joined = np.zeros((*values.shape[:-1], ends[-1]), np.int64)
        joined[..., ends[self.rank] - n : ends[self.rank]] = values
        return self.sum(joined)

    def gather_objects(self, value: Any) -> list[Any]:
        """Every shard's value."""
        if self.alone:
            return [value]
        data = pickle.dumps(value)
        words = np.frombuffer(data + bytes(-len(data) % 8), np.int64)
        parts = np.split(self.gather(words), np.cumsum(self.each(len(words)))[:-1])
        return [pickle.loads(part.tobytes()) for part in parts]
