"""Learning to rank: queries, their metrics, and losses. The arithmetic is in `ranking.pxi`."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any, Self, Unpack
from weakref import WeakKeyDictionary, proxy

import numpy as np

from .. import _kernels as kernels
from .._data.targets import Targets
from .._model.stage import Stage
from .base import SAFE_STEP, Objective, RowOutputs

LN_2 = 0.6931471805599453
MAX_EXPONENTIAL_GRADE = 31


def gains_of(grades: np.ndarray, label_gain: Any, name: str) -> np.ndarray:
    """What a row of each grade is worth at the top of a ranking."""
    if grades.min() < 0:
        raise ValueError(f"{name} must hold relevance grades of 0 or more, got {grades.min():g}.")
    whole = np.floor(grades)
    if not isinstance(label_gain, str):
        table = np.asarray(label_gain)
        numeric = table.ndim == 1 and table.dtype.kind in "biuf"
        if not (numeric and (np.diff(table, prepend=0, append=1e100) >= 0).all()):
            raise ValueError("label_gain must list finite gains that are 0 or more and never fall.")
        if grades.max() >= len(table) or (grades != whole).any():
            raise ValueError(
                f"label_gain lists {len(table)} gains: {name} must hold whole numbers below that."
            )
        return table.astype(float)[whole.astype(np.intp)]
    if label_gain == "linear":
        return grades
    if grades.max() > MAX_EXPONENTIAL_GRADE:
        raise ValueError(
            f"{name} holds the grade {grades.max():g}, but exponential gains allow at most "
            f"{MAX_EXPONENTIAL_GRADE}. Try label_gain='linear'."
        )
    return np.ldexp(kernels.exp_of(LN_2 * (grades - whole)), whole.astype(np.intc)) - 1


class Queries:
    """The rows of each query, and what their grades are worth."""

    _known: WeakKeyDictionary[Targets, dict[str, "Queries"]] = WeakKeyDictionary()

    @classmethod
    def of(cls, targets: Targets, label_gain: Any) -> "Queries":
        """Every stage and metric asks again, so they are kept for as long as the targets are."""
        known, key = cls._known.setdefault(targets, {}), str(np.asarray(label_gain).tolist())
        if key not in known:
            known[key] = cls(proxy(targets), label_gain)
        return known[key]

    def __init__(self, targets: Targets, label_gain: Any) -> None:
        if targets.qid is None:
            raise ValueError("The metrics ndcg, map and pre are only for rankers.")
        self.targets, self.qid = targets, targets.qid
        sizes = np.bincount(self.qid)
        sizes = sizes[sizes > 0]
        self.starts = np.append(0, np.cumsum(sizes))
        grouped = (self.qid[1:] >= self.qid[:-1]).all()
        self.rows = None if grouped else np.argsort(self.qid, kind="stable")
        self.gains = gains_of(targets.y, label_gain, targets.name)
        self._grouped_gains = self._grouped(self.gains)
        self._discounts = LN_2 / kernels.log_of(np.arange(sizes.max()) + 2)
        self._best: dict[tuple[int | None, bool], np.ndarray] = {}

    def _grouped(self, values: np.ndarray) -> np.ndarray:
        return values if self.rows is None else values[self.rows]

    @cached_property
    def _query_weights(self) -> np.ndarray:
        sizes = np.diff(self.starts)
        if self.targets.weights is None:
            return np.ones(len(sizes))
        return np.bincount(self.qid, self.targets.weights)[np.bincount(self.qid) > 0] / sizes

    def limit(self, n_rows: int | None) -> int:
        return min(n_rows or self.targets.n_rows, self.targets.n_rows)

    def rank(
        self,
        raw: np.ndarray,
        gains: np.ndarray | None = None,
        discounts: np.ndarray | None = None,
        **outputs: Any,
    ) -> np.ndarray:
        """kernels.rank_pass on these queries, by default with the gains and discounts of DCG."""
        gains = self._grouped_gains if gains is None else gains
        discounts = self._discounts if discounts is None else discounts
        n_threads = self.targets.team.n_threads
        return kernels.rank_pass(
            self.starts, self.rows, gains, discounts, raw, n_threads, **outputs
        )

    def best(self, cutoff: int | None, precision: bool = False) -> np.ndarray:
        """Each query's DCG, or summed precision, in the best order."""
        key = cutoff, precision
        if key not in self._best:
            self._best[key] = self.rank(self.gains, cutoff=self.limit(cutoff), precision=precision)
        return self._best[key]

    def measure(
        self,
        raw: np.ndarray,
        cutoff: int | None,
        precision: bool = False,
        empty: float = 1.0,
        **outputs: Any,
    ) -> float:
        """The mean NDCG, or average precision. A query with nothing relevant counts as `empty`."""
        found = self.rank(raw, cutoff=self.limit(cutoff), precision=precision, **outputs)
        best = self.best(cutoff, precision)
        return self._mean(np.divide(found, best, out=np.full(len(best), empty), where=best > 0))

    @cached_property
    def relevant(self) -> np.ndarray:
        """1 or 0 for each row, query by query."""
        return (self._grouped_gains > 0).astype(float)

    def precision(self, raw: np.ndarray, cutoff: int | None) -> float:
        """The mean share of relevant rows among the first."""
        limit, ones = self.limit(cutoff), np.ones(len(self._discounts))
        hits = self.rank(raw, self.relevant, ones, cutoff=limit)
        return self._mean(hits / np.minimum(np.diff(self.starts), limit))

    def _mean(self, values: np.ndarray) -> float:
        total, weights = self.targets.sum, self._query_weights
        return total(values * weights, weighted=False) / total(weights, weighted=False)


@dataclass(eq=False)
class RankingLoss(Objective):
    """Its derivatives come from whole queries. The loss reported is 1 - NDCG."""

    label_gain: Any = "exponential"
    truncation_level: int | None = 30
    ndcg_at: int | None = 10

    task = "ranking"
    kind = kernels.LossKind.SQUARED  # only to add each stage to the raw scores
    max_step = SAFE_STEP
    normalises = True  # as in `kernels.rank_pass`

    def _settings(self, queries: Queries) -> dict[str, Any]:
        """What `Queries.rank` needs to write the derivatives."""
        raise NotImplementedError

    def _of_pairs(
        self, queries: Queries, loss: kernels.RankLoss, best: np.ndarray
    ) -> dict[str, Any]:
        scales = np.divide(1, best, out=np.zeros(len(best)), where=best > 1e-300)
        limits = {"truncation": queries.limit(self.truncation_level), "normalises": self.normalises}
        return {"loss": loss, "scales": scales, **limits}

    def bind(self, targets: Targets) -> Self:
        Queries.of(targets, self.label_gain)  # which checks the grades
        return self

    def baseline(self, targets: Targets) -> np.ndarray:
        return np.zeros(1)

    def row_pass(
        self,
        targets: Targets,
        raw: np.ndarray,
        stage: Stage | None = None,
        **outputs: Unpack[RowOutputs],
    ) -> list[float]:
        if stage is not None:
            super().row_pass(targets, raw, stage)
        queries, lambdas = Queries.of(targets, self.label_gain), dict[str, Any]()
        if (stats := outputs.get("stats")) is not None:
            lambdas.update(self._settings(queries), stats=stats, weights=targets.weights)
        with_loss = outputs.get("with_loss")
        if not with_loss or "gains" in lambdas:  # NDCG can share only a pass with its own gains
            queries.rank(raw, **lambdas)
            lambdas = {}
        if not with_loss:
            return []
        return [(1 - queries.measure(raw, self.ndcg_at, **lambdas)) * targets.total_weight]


@dataclass(eq=False)
class LambdaRank(RankingLoss):
    """Logistic losses of pairs of rows, each weighted by the change in NDCG from swapping it."""

    name = "lambdarank"

    def _settings(self, queries: Queries) -> dict[str, Any]:
        best = queries.best(self.truncation_level)
        return self._of_pairs(queries, kernels.RankLoss.NDCG_SWAPS, best)


@dataclass(eq=False)
class Pairwise(RankingLoss):
    """All pairs of unequal gain count alike."""

    name = "pairwise"

    def _settings(self, queries: Queries) -> dict[str, Any]:
        best = queries.best(self.truncation_level)
        return self._of_pairs(queries, kernels.RankLoss.EQUAL_PAIRS, best)


@dataclass(eq=False)
class LambdaMap(RankingLoss):
    """Pairs count by the change in average precision."""

    name = "lambdamap"

    def _settings(self, queries: Queries) -> dict[str, Any]:
        best = queries.best(None, precision=True)
        settings = self._of_pairs(queries, kernels.RankLoss.PRECISION_SWAPS, best)
        return {**settings, "gains": queries.relevant}


@dataclass(eq=False)
class CrossEntropyNdcg(RankingLoss):
    """The cross-entropy between the softmax of a query's scores and its gains, with some noise."""

    random_state: Any = None

    name = "xendcg"

    def _settings(self, queries: Queries) -> dict[str, Any]:
        seed = int(self.random_state) if isinstance(self.random_state, Integral) else 0
        return {"loss": kernels.RankLoss.XE_NDCG, "seed": kernels.derive_seed(seed, 0)}
