"""A fitted model, which needs nothing else to predict and to explain itself."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.dummy import DummyClassifier, DummyRegressor

from .. import _kernels as kernels
from .._data.header import Header
from .._data.labels import Labels
from .._data.reference import ModelReference
from .._data.table import Table, UserTable, indexable
from .._parallel.threads import thread_count
from .dependence import raw_dependence
from .ensemble import Ensemble, TreeEnsemble
from .links import Arithmetic, Link, Logit
from .shap import expected_raw, raw_interactions, raw_shap_values

CSR_TYPES = sparse.csr_array, sparse.csr_matrix
VALUES_AT_ONCE = 1 << 16  # in the temporaries that rescale SHAP values


class NotASumOfTrees(ValueError, AttributeError):
    """Also an AttributeError, so that `hasattr(model, "expected_value_")` is False."""


@dataclass(frozen=True, eq=False)
class InitialModel:
    """Another library's fitted estimator, whose predictions the stages add to."""

    estimator: Any
    link: Link
    classifies: bool

    def raw(self, table: Table) -> np.ndarray:
        X, estimator = indexable(table), self.estimator
        if self.classifies:
            return self.link.to_raw(np.asarray(estimator.predict_proba(X), float).T)
        return self.link.to_raw(np.asarray(estimator.predict(X), float).reshape(1, -1))

    @property
    def is_constant(self) -> bool:
        is_dummy = isinstance(self.estimator, DummyRegressor | DummyClassifier)
        return is_dummy and self.estimator.strategy != "stratified"


@dataclass(frozen=True, eq=False)
class Model:
    """Raw scores have a row for each output. What is made from them has a row for each row."""

    header: Header
    ensemble: Ensemble
    link: Link
    labels: Labels | None = None
    initial: InitialModel | None = None

    @property
    def n_stages(self) -> int:
        return self.ensemble.n_stages

    @property
    def n_outputs(self) -> int:
        return len(self.ensemble.baseline)

    @cached_property
    def has_separate_probabilities(self) -> bool:
        """Whether a classifier's outputs each have their own, which need not sum to 1."""
        multilabel = self.labels is not None and self.labels.multilabel
        return multilabel or (isinstance(self.link, Logit) and self.n_outputs > 1)

    @property
    def trees(self) -> TreeEnsemble:
        if not isinstance(self.ensemble, TreeEnsemble):
            raise AttributeError("This model is not made of fastboost's trees.")
        return self.ensemble

    def stages(self, stop: int, start: int = 0, with_baseline: bool = True) -> Self:
        """The model of some consecutive stages."""
        ensemble = self.ensemble.stages(start, stop)
        if not with_baseline:
            ensemble = replace(ensemble, baseline=np.zeros(self.n_outputs))
        return replace(self, ensemble=ensemble, link=self.link.after(ensemble.scales))

    def as_reference(self) -> ModelReference:
        if not isinstance(trees := self.ensemble, TreeEnsemble):
            raise ValueError("A Dataset holds bins, which only fastboost's trees can read.")
        if trees.schema.derived:
            raise ValueError("A Dataset holds bins, from which this model cannot derive columns.")
        header = self.header
        return ModelReference(trees.schema, trees.thresholds, header.offset_column, header.read)

    # Raw scores.

    def _threads(self, n_rows: int, n_jobs: int | None) -> int:
        return thread_count(n_jobs, n_rows * (self.n_stages + self.header.n_columns))

    def _start(self, table: Table, offset: object) -> np.ndarray:
        offsets = self.header.offsets(table, offset)
        if self.initial is not None:
            offsets = self.initial.raw(table) + (0 if offsets is None else offsets)
        return self.ensemble.start(table.n_rows, offsets)

    @cached_property
    def _array_predictor(self) -> kernels.Predictor | None:
        is_plain = self.header.takes_plain_arrays and self.initial is None
        return self.ensemble.array_predictor() if is_plain else None

    def __getstate__(self) -> dict[str, object]:
        return {stored.name: getattr(self, stored.name) for stored in fields(self)}

    def quick_raw(self, X: UserTable, n_jobs: int | None) -> np.ndarray | None:
        """A short cut to `raw` for an X that needs no checks, or else None."""
        if type(X) is np.ndarray and (predictor := self._array_predictor) is not None:
            return predictor.predict_array(X, self._threads, n_jobs)
        if type(X) in CSR_TYPES and (predictor := self._array_predictor) is not None:
            return predictor.predict_sparse(X, np.nan if self.header.sparse_gaps else 0.0)
        return None

    def raw(self, X: UserTable, offset: object = None, n_jobs: int | None = None) -> np.ndarray:
        table = self.header.read(X)
        n_threads = self._threads(table.n_rows, n_jobs)
        return self.ensemble.add_to(self._start(table, offset), table, n_threads)

    def staged_raw(
        self, X: UserTable, offset: object = None, n_jobs: int | None = None
    ) -> Iterator[tuple[Self, np.ndarray]]:
        """After each stage, the model so far and its raw scores."""
        table = self.header.read(X)
        n_threads = self._threads(table.n_rows, n_jobs)
        scores = self.ensemble.add_in_stages(self._start(table, offset), table, n_threads)
        return ((self.stages(n), raw) for n, raw in enumerate(scores, 1))

    def leaves(self, X: UserTable, n_jobs: int | None = None) -> np.ndarray:
        """Each row's leaf in each tree, with shape (rows, trees)."""
        trees, table = self.trees, self.header.read(X)
        return trees.apply(table, self._threads(table.n_rows, n_jobs)).T

    # What users see.

    def values(self, raw: np.ndarray, n_jobs: int | None = None) -> np.ndarray:
        """Predicted values; for a classifier, the probability of each class or label."""
        if self.labels is None:
            return by_row(self.link.response(raw))
        if len(self.labels.classes) == 1:
            return np.ones((raw.shape[1], 1))
        n_threads = 1 if raw.size < 1000 else thread_count(n_jobs, raw.size)
        if self.has_separate_probabilities:
            return self.link.response(raw, Arithmetic(n_threads)).T
        return kernels.probabilities(self.link.logits(raw), n_threads)

    def decisions(self, raw: np.ndarray, n_jobs: int | None = None) -> np.ndarray:
        return by_row(self.link.decision(raw))

    def classes(self, raw: np.ndarray, n_jobs: int | None = None) -> np.ndarray:
        assert self.labels is not None
        return self.labels.likeliest(self.link.logits(raw))

    # Explanations, on the scale of `decisions`.

    def why_not_a_sum(self) -> str | None:
        """What keeps the raw score from being a constant plus a sum of trees, if anything."""
        if self.ensemble.median_votes is not None:
            return "AdaBoost.R2 predicts the weighted median of its stages"
        if not isinstance(self.ensemble, TreeEnsemble):
            return "this model's base learners are not fastboost's trees"
        if self.initial is not None and not self.initial.is_constant:
            return f"this model adds the predictions of init={self.initial.estimator!r}"
        return None

    def sum_of_trees(self) -> TreeEnsemble:
        if reason := self.why_not_a_sum():
            raise NotASumOfTrees(f"This explanation needs a sum of trees, but {reason}.")
        return self.trees

    def _explaining_threads(self, table: Table, n_jobs: int | None) -> int:
        return thread_count(
            n_jobs, table.n_rows * (len(self.trees.forest.splits) + table.n_columns)
        )

    def constant_start(self) -> np.ndarray | float:
        """What a constant initial model adds to the baseline."""
        if self.initial is None:
            return 0.0
        return self.initial.raw(Table(np.zeros((1, self.header.n_columns))))

    def _as_decision_parts(self, values: np.ndarray) -> np.ndarray:
        """Rescale parts of the raw score, whose last axis is the outputs, in place."""
        # The decision is an affine map of the raw score. Its linear part maps the parts.
        cells, zero = values.reshape(-1, self.n_outputs), np.zeros((self.n_outputs, 1))
        if (intercept := self.link.decision(zero)) is not zero:
            step = max(1, VALUES_AT_ONCE // self.n_outputs)
            for start in range(0, len(cells), step):
                raw = cells[start : start + step].T
                raw[:] = self.link.decision(raw) - intercept
        return values

    def expected_value(
        self, background: UserTable | None = None, n_jobs: int | None = None
    ) -> np.ndarray:
        """For each output, the score that the SHAP values start from."""
        trees = self.sum_of_trees()
        if background is None:
            raw = expected_raw(trees)[:, None] + self.constant_start()
        else:
            raw = self.raw(background, None, n_jobs).mean(axis=1, keepdims=True)
        return self.link.decision(raw)[:, 0]

    def shap_values(
        self, X: UserTable, n_jobs: int | None = None, background: UserTable | None = None
    ) -> np.ndarray:
        """With shape (rows, columns, outputs)."""
        trees, table = self.sum_of_trees(), self.header.read(X)
        others = None if background is None else self.header.read(background)
        values = raw_shap_values(trees, table, self._explaining_threads(table, n_jobs), others)
        if (offsets := self.header.offsets(table, None)) is not None:
            usual = 0 if others is None else np.mean(self.header.offsets(others, None))
            values[:, self.header.offset_column] += offsets.T - usual
        return self._as_decision_parts(values)

    def shap_interaction_values(self, X: UserTable, n_jobs: int | None = None) -> np.ndarray:
        """With shape (rows, columns, columns, outputs)."""
        trees, table = self.sum_of_trees(), self.header.read(X)
        values = raw_interactions(trees, table, self._explaining_threads(table, n_jobs))
        if (offsets := self.header.offsets(table, None)) is not None:
            values[:, self.header.offset_column, self.header.offset_column] += offsets.T
        return self._as_decision_parts(values)

    def partial_dependence(
        self, X: UserTable, points: Table, columns: list[int], n_jobs: int | None = None
    ) -> np.ndarray:
        """For each of the points, the mean score of X's rows with its values in those columns."""
        trees, table = self.sum_of_trees(), self.header.read(X)
        raw = raw_dependence(trees, table, points, columns, self._explaining_threads(table, n_jobs))
        if self.header.offset_column in columns:
            raw += self.header.offsets(points, None)
        elif (offsets := self.header.offsets(table, None)) is not None:
            raw += offsets.mean()
        return self.link.decision(raw + self.constant_start()).T


def by_row(scores: np.ndarray) -> np.ndarray:
    """From a row for each output: a vector, or a column for each."""
    return scores[0] if len(scores) == 1 else scores.T
