"""Features as tables of bin numbers."""

from dataclasses import dataclass, field

import numpy as np

from .. import _kernels as kernels
from .edges import Edges
from .features import Features, absent_key, address, rows_within, stored_values


@dataclass
class Bins:
    """A table of bin numbers, stored by column."""

    n_rows: int
    code_size: int  # in bytes; a dense feature that needs 2 has them in any case
    columns: np.ndarray  # kernels.BIN_COLUMN records
    dense: dict[int, np.ndarray] = field(default_factory=dict)
    # The stored entries of sparse features: their rows and bins, and where each feature's start.
    sparse_rows: np.ndarray | None = None
    sparse_codes: np.ndarray | None = None
    sparse_starts: np.ndarray | None = None

    @classmethod
    def empty(cls, n_rows: int, n_features: int, most_bins: int) -> "Bins":
        return cls(n_rows, 1 + (most_bins > 256), np.zeros(n_features, kernels.BIN_COLUMN))

    @classmethod
    def of(cls, features: Features, edges: Edges, n_threads: int) -> "Bins":
        most_bins = np.delete(edges.n_bins, features.dense_ids).max(initial=0)
        bins = cls.empty(features.n_rows, len(features.dense), most_bins)
        bins.fill(features, edges, n_threads)
        return bins

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(f"u{self.code_size}")

    def new_codes(self, n_features: int, code_size: int | None = None) -> np.ndarray:
        """Room for dense features, one to a padded row."""
        stride = (self.n_rows + 63) // 64 * 64 | 64  # odd in cache lines, to spread over the sets
        dtype = np.dtype(f"u{code_size or self.code_size}")
        return kernels.aligned_zeros(n_features * stride, dtype).reshape(n_features, stride)

    def _add_dense(self, ids: np.ndarray, code_size: int) -> np.ndarray:
        """Give these features `new_codes`, and return those."""
        codes = self.new_codes(len(ids), code_size)
        self.dense.update(zip(ids.tolist(), codes[:, : self.n_rows], strict=True))
        self.columns["codes"][ids] = address(codes) + np.arange(len(ids)) * codes.strides[0]
        self.columns["length"][ids], self.columns["code_size"][ids] = self.n_rows, code_size
        return codes

    def set_dense(self, feature: int, codes: np.ndarray) -> None:
        self.dense[feature] = codes
        self.columns[feature] = address(codes), 0, self.n_rows, 0, codes.itemsize

    def borrow(self, other: "Bins", ids: np.ndarray) -> None:
        """Make the features of another table these features of this one, without a copy."""
        self.columns[ids] = other.columns
        self.dense.update((int(ids[j]), codes) for j, codes in other.dense.items())
        if other.sparse_starts is not None:
            self.sparse_rows, self.sparse_codes = other.sparse_rows, other.sparse_codes
            self.sparse_starts = np.zeros(len(self.columns), np.int64)
            self.sparse_starts[ids] = other.sparse_starts

    def codes_of(self, feature: int) -> np.ndarray:
        """The feature's codes for all rows, which are a new array if it is sparse."""
        if feature in self.dense:
            return self.dense[feature]
        assert self.sparse_starts is not None
        assert self.sparse_rows is not None and self.sparse_codes is not None
        column, start = self.columns[feature], self.sparse_starts[feature]
        stored = slice(start, start + column["length"])
        codes = np.full(self.n_rows, column["default_bin"], self.dtype)
        codes[self.sparse_rows[stored]] = self.sparse_codes[stored]
        return codes

    def fill(
        self, features: Features, edges: Edges, n_threads: int, only: np.ndarray | None = None
    ) -> np.ndarray:
        """Bin the features, or `only` some dense ones. Returns each one's kernels.Finding."""
        findings = np.zeros(len(self.columns), np.uint8)
        ids = features.dense_ids if only is None else np.intersect1d(features.dense_ids, only)
        is_wide = edges.n_bins[ids] > 256**self.code_size
        for part, code_size in (ids[~is_wide], self.code_size), (ids[is_wide], 2):
            if len(part):
                codes = self._add_dense(part, code_size)
                findings[part] = kernels.bin_columns(
                    features.dense[part], part, features.rows, self.n_rows, edges, codes, n_threads
                )
        if features.binned and only is None:
            findings[list(features.binned)] = kernels.Finding.MISSING_VALUE  # they may have some
            self._adopt(features, edges, n_threads)
        if (matrix := features.sparse_matrix) is not None:
            ids, values = features.sparse_ids, stored_values(matrix)
            offsets, absent = matrix.indptr.astype(np.int64), absent_key(features.sparse_gaps)
            self.sparse_rows = np.ascontiguousarray(matrix.indices, np.int32)
            self.sparse_codes = np.empty(matrix.nnz, self.dtype)
            findings[ids], self.columns["default_bin"][ids] = kernels.bin_segments(
                values.dense, offsets, absent, ids, edges, self.sparse_codes, n_threads
            )
            self.sparse_starts = np.zeros(len(self.columns), np.int64)
            self.sparse_starts[ids] = starts = offsets[:-1]
            self.columns["codes"][ids] = address(self.sparse_codes) + starts * self.code_size
            self.columns["rows"][ids] = address(self.sparse_rows) + starts * 4
            self.columns["length"][ids] = np.diff(matrix.indptr)
            self.columns["code_size"][ids] = self.code_size
        return findings

    def collect(self, features: Features, regions: np.ndarray, n_threads: int) -> np.ndarray:
        """The values that `fill` put in the regions' bins, as kernels.FOUND records."""
        if not len(regions):
            return np.empty(0, kernels.FOUND)
        stored = Features(features.n_rows, features.rows, features.dense.copy())
        if (matrix := features.sparse_matrix) is not None:
            stored.set_dense(features.sparse_ids, matrix.data, matrix.indptr[:-1].astype(np.int64))
        sizes, positions, keys = kernels.collect_regions(
            self, stored.dense, features.rows, regions, n_threads
        )
        columns = self.columns[regions["feature"]]
        with_zeros = np.flatnonzero(columns["default_bin"] == regions["bin"])
        found = np.zeros(len(keys) + len(with_zeros), kernels.FOUND)
        values, zeros = found[: len(keys)], found[len(keys) :]
        values["region"] = np.repeat(np.arange(len(regions)), sizes)
        values["position"], values["key"], values["count"] = positions, keys, 1
        zeros["region"], zeros["position"] = with_zeros, -1
        zeros["count"] = self.n_rows - columns["length"][with_zeros]
        return found

    def revise(self, edges: Edges, regions: np.ndarray, found: np.ndarray, n_threads: int) -> None:
        """Go from provisional edges to the final ones, given the values found in the regions."""
        if len(regions):
            firsts = np.flatnonzero(np.diff(regions["feature"], prepend=-1, append=-1))
            kernels.revise_bins(self, edges, regions, firsts, found, n_threads)

    def _adopt(self, features: Features, edges: Edges, n_threads: int) -> None:
        """Take the features that are already bins, without a copy if their edges and rows serve."""
        rows = rows_within(features.binned_rows, features.rows)
        rows = None if rows is None else rows.astype(np.intp, copy=False)  # as `take` needs them

        def convert(feature: int) -> np.ndarray:
            (codes, own), wanted = features.binned[feature], edges.of(feature)
            codes = codes if rows is None else codes.take(rows)
            if np.array_equal(own, wanted):
                return codes.astype(self.dtype, copy=False)
            if not np.isin(wanted, own).all():
                raise ValueError(
                    "This Dataset's bins are not those that the model is trained on. Make it with "
                    "the training Dataset, or the fitted model, as its reference."
                )
            return (
                np.append(np.searchsorted(wanted, own), len(wanted)).astype(self.dtype).take(codes)
            )

        ids = list(features.binned)
        for feature, codes in zip(ids, kernels.map_threads(convert, ids, n_threads), strict=True):
            self.set_dense(feature, codes)
