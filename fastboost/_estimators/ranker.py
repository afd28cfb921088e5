"""Newton boosting that orders the rows of each query."""

import re
from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.utils._param_validation import StrOptions

from .._data.targets import Targets, hold_out, read_numbers, read_vector, read_weights
from .._objectives.ranking import LambdaLoss, Queries, gains_of
from .._parallel.shards import Shards
from .._parallel.threads import Team
from .._training.loop import Rule
from .._training.stopping import Reading
from .._training.validation import Watched
from .docs import shared_docs
from .hist_gradient_boosting import HistGradientBoosting
from .metrics import Metric, user_weights
from .ranges import at_least
from .training import Training, own_targets

METRIC_NAME = re.compile(r"(ndcg|map)(?:@([1-9][0-9]*))?")


@shared_docs
@dataclass(eq=False, repr=False)
class HistGradientBoostingRanker(HistGradientBoosting):
    """LambdaMART: gradient boosting of scores that put each query's most relevant rows first.

    `eval_metric` and `scoring` take "loss" (1 - `score`), "ndcg", "map", "ndcg@k", "map@k" or a
    function, which also gets the keyword `qid`. `validation_fraction` counts queries.

    Parameters
    ----------
    loss : {"lambdarank", "pairwise"}, default="lambdarank"
        Whether a pair of rows counts by the change in NDCG from swapping it, or all count alike.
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
        "loss": [StrOptions({"lambdarank", "pairwise"})],
        "ndcg_at": [at_least(Integral, 1), None],
        "truncation_level": [at_least(Integral, 1), None],
        "label_gain": [StrOptions({"exponential", "linear"}), "array-like"],
    }

    def fit(  # type: ignore[override]
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        qid: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        qid_val: Any = None,
        sample_weight_val: Any = None,
        offset: Any = None,
        offset_val: Any = None,
        eval_set: Any = None,
        callbacks: Any = None,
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
        y, y_val = own_targets(X, y, None)[0], own_targets(X_val, y_val, None)[0]
        if qid_val is not None and X_val is None:
            raise ValueError("qid_val is provided, but X_val was not provided.")
        return super().fit(
            X, (y, qid), sample_weight,
            X_val=X_val, y_val=None if y_val is None else (y_val, qid_val),
            sample_weight_val=sample_weight_val, offset=offset, offset_val=offset_val,
            eval_set=_join_targets(eval_set), callbacks=callbacks,
        )  # fmt: skip

    def _read_targets(self, y: Any, name: str, n_rows: int) -> np.ndarray:
        """From (grades, qid), a row of grades and one of query numbers, to be split together."""
        grades = read_numbers(y[0], name, n_rows)
        gains_of(grades, self.label_gain, name)
        return np.stack(
            [grades, _number_queries(y[1], re.sub("y(?=_val$|$)", "qid", name), n_rows)]
        )

    def _split(
        self, y: np.ndarray, chosen: np.ndarray | None, seed: int, shards: Shards
    ) -> tuple[np.ndarray, np.ndarray]:
        assert self.validation_fraction is not None
        rows = np.arange(y.shape[1]) if chosen is None else chosen
        numbers = y[1, rows].astype(np.intp)
        held = np.bincount(numbers) > 0
        queries = np.flatnonzero(held)
        try:
            held[queries] = hold_out(queries, self.validation_fraction, 0, seed, shards)
        except ValueError:
            raise ValueError(
                f"validation_fraction={self.validation_fraction} of {len(queries)} queries leaves "
                "none to train on. Pass X_val, or set early_stopping=False."
            ) from None
        return rows[~held[numbers]], rows[held[numbers]]

    def _needs_one_machine(self) -> str | None:
        return type(self).__name__

    def _make_loss(self, y: np.ndarray) -> LambdaLoss:
        return LambdaLoss(self.loss == "pairwise", self.truncation_level, self.ndcg_at)

    def _make_rule(self, training: Training) -> Rule:
        # All rows are now chosen, so the query numbers can leave the targets.
        for rows in (training.train, training.validation, *training.eval_sets.values()):
            if rows is not None:
                rows.targets = Queries(rows.targets, self.label_gain)
        return super()._make_rule(training)

    def _own_metric(self, metric: Any) -> Metric | None:
        if callable(metric):
            return lambda _, rows: float(
                metric(rows.targets.y, rows.raw[0].copy(), **_keywords(rows))
            )
        if metric == "loss":
            return None
        measure = _named_measure(metric)
        return lambda _, rows: measure(rows)

    def _stopping_gauge(self, training: Training) -> Callable[[], Reading]:
        if self.scoring == "loss":
            return super()._stopping_gauge(training)

        def call_scorer(watched: Watched) -> float:
            with training.predicting(watched):
                return float(
                    self.scoring(self, watched.rows.X, watched.targets.y, **_keywords(watched))
                )

        # A rule has a sample and raw scores, which is all that a named metric reads.
        train: Any = training.rule
        measure: Callable[[Any], float]
        if callable(self.scoring):
            measure, train = call_scorer, training.watch(training.train)
        else:
            own = f"ndcg@{self.ndcg_at}" if self.ndcg_at else "ndcg"
            measure = _named_measure(own if self.scoring is None else self.scoring)
        validation = training.validation and training.watch(training.validation)
        scores = self._train_scores = list(getattr(self, "train_score_", ()))

        def score() -> Reading:
            scores[training.n_stages :] = [measure(train)]
            return Reading.of(measure(validation) if validation else scores[-1], False)

        return score

    def _training_error(self, rule: Any) -> float:
        return self._loss.mean(rule.targets, rule.raw)

    def _response(self, raw: np.ndarray, n_stages: int | None = None) -> np.ndarray:
        return raw[0]

    def predict(self, X: Any, offset: Any = None) -> np.ndarray:
        """Each row's score. Within a query, a higher one ranks first."""
        return self._predict(self._response, X, offset)

    def staged_predict(self, X: Any, offset: Any = None) -> Iterator[np.ndarray]:
        """`predict` after each stage."""
        return (self._response(raw) for raw in self._staged_raw(X, offset))

    def score(
        self, X: Any, y: Any, qid: Any = None, sample_weight: Any = None, offset: Any = None
    ) -> float:
        """The mean over the queries, which `qid` must give, of the NDCG at `ndcg_at`."""
        raw = self._raw(X, offset)[0]
        targets = self._read_targets((y, qid), "y", len(raw))
        weights = read_weights(sample_weight, "sample_weight", len(raw))
        rows = np.arange(len(raw)) if weights is None else np.flatnonzero(weights)
        if not len(rows):
            raise ValueError("sample_weight must contain at least one non-zero number.")
        targets = Targets.of(targets, 0, weights, rows, Team(self._threads(len(raw))))
        return Queries(targets, self.label_gain).measure(raw[rows], self.ndcg_at)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.positive_only = True
        return tags


def _number_queries(qid: Any, name: str, n_rows: int) -> np.ndarray:
    """Numbers in the order of first appearance, so that the labels cannot change the model."""
    if qid is None:
        raise ValueError(f"{name} is required: give each row the label of its query.")
    labels = read_vector(qid, name, n_rows)
    # Most tables list a query's rows together, which leaves few labels to sort.
    changes = np.flatnonzero(np.append(True, labels[1:] != labels[:-1]))
    try:
        _, firsts, numbers = np.unique(labels[changes], return_index=True, return_inverse=True)
    except TypeError:
        raise ValueError(f"{name} mixes labels of different types.") from None
    return np.repeat(np.argsort(np.argsort(firsts))[numbers], np.diff(changes, append=n_rows))


def _join_targets(eval_set: Any) -> Any:
    """Each (X, y, qid, ...) as (X, (y, qid), ...)."""

    def join(parts: Any) -> tuple[Any, ...]:
        if not isinstance(parts, tuple | list) or not 3 <= len(parts) <= 5:
            raise ValueError(
                "Each entry of eval_set must be (X, y, qid), optionally with weights and offsets."
            )
        return parts[0], (parts[1], parts[2]), *parts[3:]

    if isinstance(eval_set, dict):
        return {name: join(parts) for name, parts in eval_set.items()}
    if isinstance(eval_set, tuple) and eval_set and not isinstance(eval_set[0], tuple):
        return [join(eval_set)]
    return [join(parts) for parts in eval_set or ()]


def _named_measure(name: Any) -> Callable[[Any], float]:
    match = METRIC_NAME.fullmatch(str(name))
    if match is None:
        raise ValueError(
            f"A ranker's metric must be 'loss', 'ndcg', 'map', 'ndcg@k' or 'map@k' with k at "
            f"least 1, or a function, got {name!r}."
        )
    cutoff, precision = int(match[2]) if match[2] else None, match[1] == "map"
    return lambda rows: rows.targets.measure(rows.raw, cutoff, precision)


def _keywords(watched: Watched) -> dict[str, np.ndarray]:
    assert isinstance(watched.targets, Queries)
    return {"qid": watched.targets.qid, **user_weights(watched)}
