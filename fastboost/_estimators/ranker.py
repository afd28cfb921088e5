"""Newton boosting that orders the rows of each query."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from .._data.rows import Inputs, RowReader
from .._data.table import UserTable
from .._metrics import METRICS, Scores
from .._model.model import Model
from .._parallel.threads import Team, thread_count
from .._sklearn import StrOptions, at_least
from .base import Callbacks
from .docs import shared_docs
from .hist_gradient_boosting import HistGradientBoosting
from .losses import registered_losses


@shared_docs
@dataclass(eq=False, repr=False)
class HistGradientBoostingRanker(HistGradientBoosting):
    """LambdaMART: gradient boosting of scores that put each query's most relevant rows first.

    `eval_metric` and `scoring` take "loss" (1 - `score`), "ndcg", "map", "pre", any of those
    three with "@k", or a function, which also gets the keyword `qid`. `validation_fraction` counts
    queries.

    Parameters
    ----------
    loss : {"lambdarank", "lambdamap", "pairwise", "xendcg"}, default="lambdarank"
        A pair of rows counts by the change in NDCG or in average precision from swapping it, or
        all count alike. "xendcg" is a cross-entropy over the whole query, and has no pairs.
    ndcg_at : int or None, default=10
        How many of a query's first rows `score` and early stopping look at. None is all.
    truncation_level : int or None, default=30
        Learn from the pairs with a row among so many of a query's first. None is all pairs,
        whose number is quadratic in the size of a query.
    label_gain : {"exponential", "linear"} or array-like, default="exponential"
        What a row of grade y is worth: 2^y - 1, y, or `label_gain[y]`.
    {hist}
    {common}

    Attributes
    ----------
    n_iter_ : int
    do_early_stopping_ : bool
    train_score_, validation_score_ : ndarray of shape (n_iter_ + 1,)
        With early stopping: the score before the first stage and after each. Losses are negated.
    is_categorical_ : ndarray or None
    evals_result_ : dict
    """

    loss: Any = "lambdarank"
    _: KW_ONLY
    ndcg_at: int | None = 10
    truncation_level: int | None = 30
    label_gain: Any = "exponential"

    _parameter_constraints = {
        **HistGradientBoosting._parameter_constraints,
        "loss": [registered_losses("ranking")],
        "ndcg_at": [at_least(Integral, 1), None],
        "truncation_level": [at_least(Integral, 1), None],
        "label_gain": [StrOptions({"exponential", "linear"}), "array-like"],
    }
    _task = "ranking"

    def fit(  # type: ignore[override]
        self,
        X: UserTable,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        qid: ArrayLike | None = None,
        X_val: UserTable | None = None,
        y_val: ArrayLike | None = None,
        qid_val: ArrayLike | None = None,
        sample_weight_val: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        offset_val: ArrayLike | None = None,
        eval_set: Any = None,
        callbacks: Callbacks = None,
    ) -> Self:
        """Fit the ensemble.

        Parameters
        ----------
        X : data frame, array or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
            Each row's relevance grade, 0 or more. Higher is better.
        sample_weight : array-like of shape (n_samples,), optional
            Multiplies each row's gradient. In metrics, a query has the mean weight of its rows.
            A row of weight zero is left out altogether.
        qid : array-like of shape (n_samples,)
            Required. Each row's query, as labels of any one type and in any order.
        X_val, y_val, qid_val, sample_weight_val : optional
            The rows to stop early on, instead of a share of the queries.
        offset, offset_val : array-like of shape (n_samples,), optional
            Added to each row's score. Give the prediction methods one too.
        eval_set : list or dict of (X, y, qid), optional
            Rows on which to record each `eval_metric` after every stage. Weights and offsets may
            follow as a fourth and fifth item.
        callbacks : list of callable, optional
            Each gets a `fastboost.Progress` after every stage, and ends training by returning True.
        """
        validation = Inputs(X_val, y_val, sample_weight_val, offset_val, qid_val)
        return self._fit(Inputs(X, y, sample_weight, offset, qid), validation, eval_set, callbacks)

    def _needs_one_machine(self) -> str | None:
        return type(self).__name__

    def predict(self, X: UserTable, offset: ArrayLike | None = None) -> np.ndarray:
        """Each row's score. Within a query, a higher one ranks first."""
        return self._predict(Model.values, X, offset)

    def staged_predict(self, X: UserTable, offset: ArrayLike | None = None) -> Iterator[np.ndarray]:
        """`predict` after each stage."""
        return self._staged(Model.values, X, offset)

    def score(
        self,
        X: UserTable,
        y: ArrayLike,
        qid: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> float:
        """The mean over the queries, which `qid` must give, of the NDCG at `ndcg_at`."""
        raw, model = self._raw(X, offset), self._model
        reader = RowReader(model.header, Team(thread_count(self.n_jobs, raw.size)), ranks=True)
        rows = reader.read(Inputs(X, y, sample_weight, qid=qid), self._read)
        raw = raw if rows.chosen is None else raw.take(rows.chosen, axis=1)
        ndcg = METRICS["ndcg"].using(cutoff=self.ndcg_at, label_gain=self.label_gain)
        return ndcg(Scores(rows.targets, raw, model.link))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.positive_only = True
        return tags
