"""Binning a table that comes in batches, holding one batch of raw rows at a time.

The batches are read three times: for their types and targets, for the sample that gives the edges,
and to bin them. If the sample misses a value of a column that has few, that takes two more passes.
A column that is text in only some of them takes one more, and so may a model as the reference.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from .. import _kernels as kernels
from .._parallel.threads import Team
from .binned_table import BinnedTable
from .binning import Bins
from .column import BOOLEANS, Column, Declaration, Level, as_words
from .column_types import ColumnTypes, Survey, check_columns
from .cutting import cut, fit_bins
from .edges import EdgeFinder, Edges, Keys
from .features import Features, segment_offsets
from .reference import ModelReference
from .schema import Schema
from .table import MAX_ROWS, Table
from .targets import read_numbers, read_vector, read_weights

QUIET_SECONDS = 3  # before a pass shows its progress
Reference = BinnedTable | ModelReference | None


@dataclass
class Batch:
    table: Table
    y: Any = None
    weights: Any = None


class BatchReader:
    """After `read`, it holds the binned `table`, and the `y` and `weights` of all batches."""

    def __init__(
        self,
        batches: Callable[[], Iterable[Batch]],
        team: Team,
        progress: bool,
        offset_column: int | str | None,
    ) -> None:
        self.offset_column = offset_column  # its position, once a batch has been read
        self._batches, self.team, self._progress = batches, team, progress
        self._starts: np.ndarray | None = None

    def _pass(self, task: str) -> Iterator[tuple[int, Batch]]:
        """Each batch with the number of its first row."""
        starts, start, number = self._starts, 0, 0
        total = None if starts is None else int(starts[-1])
        with tqdm(
            desc=task, total=total, unit=" rows", unit_scale=True,
            delay=QUIET_SECONDS, disable=not self._progress,
        ) as bar:  # fmt: skip
            for number, batch in enumerate(self._batches(), 1):
                stop = start + batch.table.n_rows
                if starts is not None and (number >= len(starts) or stop != starts[number]):
                    raise ValueError(f"Batch {number - 1} changed between two readings.")
                yield start, batch
                bar.update(stop - start)
                start = stop
        if starts is not None and number + 1 != len(starts):
            raise ValueError(
                f"The source gave {len(starts) - 1} batches at first, and then {number}. It must "
                "give the same ones each time it is iterated."
            )

    def read(
        self, categorical: Any, max_bins: int, reference: Reference, sample_rows: int | None
    ) -> None:
        self._survey(categorical, max_bins, reference)
        table = self.table
        finder = EdgeFinder(table.kinds[table.numeric], max_bins, self.team)
        self._has_say = self._rows_with_a_say()
        self._weighted = None if self._has_say is None else np.flatnonzero(self._has_say)
        thresholds = reference.thresholds if isinstance(reference, ModelReference) else {}
        if isinstance(reference, BinnedTable):
            table.edges, table.finer_edges = reference.edges, reference.finer_edges
        elif table.sparse is not None:
            table.edges = self._sparse_edges(finder, sample_rows).limited(table.numeric, thresholds)
        else:
            changed = cut(self, self._weighted, table.n_rows, finder, sample_rows)
            own = finder.edges()
            table.edges = own.limited(table.numeric, thresholds)
            finer = table.edges.joined(table.numeric, thresholds)
            if not np.array_equal(finer.keys, own.keys):
                table.finer_edges, table.codes = finer, None
            elif not len(changed):
                bins = Bins.empty(table.n_rows, len(table.numeric), max_bins + 1)
                assert table.codes is not None
                for j in np.unique(finder.regions["feature"]).tolist():
                    bins.set_dense(j, table.codes[j])
                bins.revise(table.edges, finder.regions, self._found, self.team.n_threads)
                return
        self.bin(table.finer_edges or table.edges, finder.regions[:0])

    def _rows_with_a_say(self) -> np.ndarray | None:
        """A mask of those that shape the edges, if not all do. They need a weight and a target."""
        mask = np.ones(self.table.n_rows, bool) if self.weights is None else self.weights > 0
        if self.y is not None and self.y.ndim == 2 and self.y.dtype.kind == "f":
            mask &= ~np.isnan(self.y).all(axis=1)
        return None if mask.all() else mask

    def _survey(self, categorical: Any, max_bins: int, reference: Reference) -> None:
        sizes, targets, weights, offsets = [], [], [], []
        offset_column = self.offset_column
        # A reference has decided how its text is read, so that is not looked at again.
        given_types = None if reference is None else self._types_of(reference)
        if given_types is not None:
            categorical = list({*given_types.categorical, *given_types.readings})
        for number, (_, batch) in enumerate(self._pass("Reading")):
            table, name = batch.table, f"batch {number}"
            if isinstance(reference, ModelReference):
                reference.check_columns(table)
            found = Survey.of(table, categorical)
            if number == 0:
                survey, given = found, (batch.y is None, batch.weights is None)
                self.table = BinnedTable(table, max_bins)
            elif table.sparse is not None or self.table.sparse is not None:
                raise ValueError("A sparse table must be given whole, not in batches.")
            else:
                survey.merge(found, name, "batch 0")
            if given != (batch.y is None, batch.weights is None):
                raise ValueError(f"Only one of batch 0 and {name} has targets, or weights.")
            sizes.append(table.n_rows)
            try:
                if batch.y is not None:
                    y = read_vector(batch.y, "y", table.n_rows, several=True, gaps=True)
                    targets.append(y.copy())
                if batch.weights is not None:
                    weights.append(
                        np.array(read_weights(batch.weights, "sample_weight", table.n_rows))
                    )
                if offset_column is not None:
                    self.offset_column = table.position(offset_column, "offset_column")
                    column = table.numbers(self.offset_column)
                    offsets.append(read_numbers(column, "offset_column", table.n_rows))
            except ValueError as error:
                raise ValueError(f"In {name}: {error}") from None
        if not sizes:
            raise ValueError("The source gave no batches.")
        self._starts = segment_offsets(np.array(sizes))
        table = self.table
        table.n_rows = int(self._starts[-1])
        if table.n_rows > MAX_ROWS:
            raise ValueError(f"The batches have {table.n_rows} rows, but the limit is {MAX_ROWS}.")
        self.y, self.weights = _join(targets, "y"), _join(weights, "sample_weight")
        self.offsets = _join(offsets, "offset_column")
        survey = survey.joined(self.team.shards)
        types = given_types or survey.decide(self._tables, self.team.shards)
        if isinstance(reference, BinnedTable):
            check_columns(survey.names, reference.names_or_numbers, "this Dataset", "the reference")
            table.max_bins = reference.max_bins
        table.kinds, table.times, table.readings = types.kinds, types.times, types.readings
        table.numeric = np.setdiff1d(np.arange(table.n_columns), types.categorical)
        self._schema = Schema(types.kinds, types.times, {}, types.readings)

    def _types_of(self, reference: BinnedTable | ModelReference) -> ColumnTypes:
        if isinstance(reference, BinnedTable):
            return ColumnTypes.of(reference, "from_dtype", self.team.shards)
        schema = reference.schema
        return ColumnTypes(schema.kinds, schema.times, schema.readings, list(schema.categories))

    def _tables(self) -> Iterator[Table]:
        return (batch.table for _, batch in self._pass("Reading text"))

    def _features(self, batch: Batch, start: int, rows: np.ndarray | None) -> Features:
        """The numeric columns of those of the rows, counted over all batches, that are in this."""
        if rows is not None:
            first, stop = np.searchsorted(rows, [start, start + batch.table.n_rows])
            rows = rows[first:stop] - start
        return self._schema.features(
            batch.table, self.table.numeric, rows, n_threads=self.team.n_threads
        )

    def _sparse_edges(self, finder: EdgeFinder, sample_rows: int | None) -> Edges:
        (batch,) = self._batches()
        features = self._features(batch, 0, self._weighted)
        native = np.zeros(len(features.dense), int)
        reread = partial(self._features, batch, 0)
        return fit_bins(features, native, finder, reread, None, sample_rows)[0]

    def sample(self, rows: np.ndarray | None) -> Keys:
        ids, n_rows = np.arange(len(self.table.numeric)), self.table.n_rows
        keys, filled = np.empty((len(ids), n_rows if rows is None else len(rows)), np.int64), 0
        for start, batch in self._pass("Sampling"):
            part = self._features(batch, start, rows).dense_keys(ids)
            if part.shape == keys.shape:  # a lone batch needs no copy
                keys = part
            else:
                keys[:, filled : filled + part.shape[1]] = part
            filled += part.shape[1]
        return Keys(filled, ids, lambda chosen, _: keys[chosen], ids[:0], None)

    def all_keys(self) -> Iterator[Keys]:
        for start, batch in self._pass("Counting rare values"):
            yield Keys.of(self._features(batch, start, self._weighted))

    def bin(self, edges: Edges, regions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Fill the table's codes.

        Returns the kernels.Finding of each numeric column's weighted rows, and the values found in
        the regions, of which only the weighted ones count.
        """
        table, n_threads = self.table, self.team.n_threads
        n_numeric, most_bins = len(table.numeric), edges.n_bins.max(initial=table.max_bins + 1)
        findings, found = np.zeros(n_numeric, np.uint8), [np.empty(0, kernels.FOUND)]
        if table.codes is None and table.sparse is None:
            table.codes = Bins.empty(table.n_rows, n_numeric, most_bins).new_codes(n_numeric)
        coders = {
            j: _LevelCoder() for j in np.setdiff1d(range(table.n_columns), table.numeric).tolist()
        }
        for start, batch in self._pass("Binning"):
            for j, coder in coders.items():
                coder.add(batch.table.column(j))
            if table.codes is None:
                continue
            bins = Bins.empty(batch.table.n_rows, n_numeric, most_bins)
            features = self._features(batch, start, None)
            batch_findings = bins.fill(features, edges, n_threads)
            found.append(bins.collect(features, regions, n_threads))
            found[-1]["position"] += start
            if self._has_say is not None:
                found[-1]["count"] = self._has_say[found[-1]["position"]]
            for j, codes in bins.dense.items():
                table.codes[j, start : start + bins.n_rows] = codes
            if self._weighted is not None and edges.values is not None:
                features = self._features(batch, start, self._weighted)
                batch_findings = Bins.empty(features.n_rows, n_numeric, most_bins).fill(
                    features, edges, n_threads
                )
            findings |= batch_findings
        table.categorical = {j: coder.column(self.team) for j, coder in coders.items()}
        self._found = np.concatenate(found)
        return findings, self._found


class _LevelCoder:
    """One numbering of a column's levels, over all batches and shards."""

    def __init__(self) -> None:
        self._numbers: dict[Level | None, int] = {}
        self._parts: list[np.ndarray] = []
        self._has_text = False
        self._declaration: Declaration | None = None

    def add(self, column: Column) -> None:
        self._has_text |= column.has_text
        self._declaration = Declaration.join([self._declaration, column.declaration])
        numbers, column = self._numbers, as_words(column)
        known = [numbers.setdefault(level, len(numbers)) for level in column.levels or ()]
        self._parts.append(self._recode(column.values, known, len(numbers)))

    def column(self, team: Team) -> Column:
        numbers: dict[Level | None, int] = {}
        for levels in team.shards.gather_objects(list(self._numbers)):
            for level in levels:
                numbers.setdefault(level, len(numbers))
        known = [numbers[level] for level in self._numbers]
        codes = [self._recode(part, known, len(numbers)) for part in self._parts]
        joined = list(numbers)
        if not team.shards.max(self._has_text):  # booleans are words only beside other text
            joined = [BOOLEANS.get(x.lower(), x) if isinstance(x, str) else x for x in joined]
        declaration = Declaration.join(team.shards.gather_objects(self._declaration))
        return Column(np.concatenate(codes), levels=joined, declaration=declaration)

    @staticmethod
    def _recode(codes: np.ndarray, numbers: list[int], n_levels: int) -> np.ndarray:
        return np.array([*numbers, -1], np.min_scalar_type(-1 - n_levels))[codes]


def _join(parts: list[np.ndarray], name: str) -> np.ndarray | None:
    filled = [part for part in parts if len(part)] or parts
    if len({(part.dtype.kind in "biuf", part.shape[1:]) for part in filled}) > 1:
        raise ValueError(f"The batches disagree on the type or the columns of {name}.")
    return np.concatenate(filled) if filled else None
