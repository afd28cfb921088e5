"""The metrics that depend only on the order of the scores, and so need all rows in one place."""

import itertools
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .. import _kernels as kernels
from .._data.targets import Targets
from .._model.survival import SurvivalLink
from .._objectives.ranking import Queries
from .base import METRICS, Metric, Scores, registered

PARALLEL_SORT_ROWS = 16_384

# Classification.


def _each_output(
    scores: Scores, area: Callable[[Targets, np.ndarray], float], by_weight: bool = True
) -> float:
    """The mean of an area for two classes: over the labels, or over the classes `by_weight`."""
    targets = scores.targets
    if targets.n_classes == 2 and len(scores.raw) == 1:
        return area(targets, scores.raw[0])
    rows, shares, truths = scores.raw, None, np.atleast_2d(targets.y > 0)
    if targets.n_classes:
        rows, shares = scores.predictions, targets.class_shares() if by_weight else None
        truths = targets.y == np.arange(len(rows))[:, None]
    values = []
    for k, (y, row) in enumerate(zip(truths, rows, strict=True)):
        two = replace(targets, y=y.astype(np.int32), n_classes=2, has_gaps=False)
        if targets.known is not None:
            two, row = two.take(np.flatnonzero(targets.known[k])), row[targets.known[k]]
        values.append(area(two, row))
    return float(np.average(values, weights=shares))


class _Side:
    """The rows of one class, from the highest score down."""

    def __init__(self, targets: Targets, scores: np.ndarray, members: np.ndarray) -> None:
        rows = np.flatnonzero(members)
        self.keys, self._totals = -scores.take(rows), None
        self.weights: np.ndarray | int = 1
        if targets.weights is None:
            self.keys.sort()
            return
        order = self.keys.argsort()
        self.keys, self.weights = self.keys.take(order), targets.weights.take(rows.take(order))
        self._totals = np.append(0, self.weights.cumsum())

    @classmethod
    def both(cls, targets: Targets, scores: np.ndarray) -> list["_Side"]:
        """The negative rows and the positive ones."""
        positive = targets.y == 1
        n_threads = targets.team.n_threads if len(scores) >= PARALLEL_SORT_ROWS else 1
        return kernels.map_threads(partial(cls, targets, scores), [~positive, positive], n_threads)

    @property
    def total(self) -> float:
        return float(len(self.keys) if self._totals is None else self._totals[-1])

    def weight_ahead(self, keys: np.ndarray) -> np.ndarray:
        """For each of some sorted keys, the weight ahead of it, and then that with its ties."""
        counts = kernels.count_lower(self.keys, keys)
        return counts if self._totals is None else self._totals.take(counts)


def _roc_area(targets: Targets, scores: np.ndarray) -> float:
    others, hits = _Side.both(targets, scores)
    if not (others.total and hits.total):
        return math.nan
    wins = (hits.weight_ahead(others.keys) * others.weights).sum()
    return float(wins / (2 * others.total * hits.total))


def _ranks(values: np.ndarray, groups: np.ndarray | None = None) -> np.ndarray:
    """Numbers from 0 without gaps, in the order of the groups and then of the values."""
    ranks = np.unique(values, return_inverse=True)[1].astype(np.int64)
    return ranks if groups is None else _ranks(groups * np.int64(len(values)) + ranks)


def _precision_terms(
    hits: np.ndarray, rows: np.ndarray, hits_before: np.ndarray, rows_before: np.ndarray
) -> np.ndarray:
    """For each set of tied scores, its hits times their mean precision.

    Between thresholds, false positives rise with true ones (Davis and Goadrich, 2006).
    """
    growth = np.log1p(np.divide(rows, rows_before, out=np.zeros(len(rows)), where=rows_before > 0))
    share = hits / rows
    return share * (hits + (hits_before - share * rows_before) * growth)


def _precision_area(targets: Targets, scores: np.ndarray) -> float:
    others, hits = _Side.both(targets, scores)
    if not hits.total:
        return math.nan
    firsts = np.flatnonzero(np.append(True, hits.keys[1:] != hits.keys[:-1]))
    keys, own = hits.keys[firsts], np.add.reduceat(hits.weights * np.ones(len(hits.keys)), firsts)
    hits_before, (before, so_far) = hits.weight_ahead(keys)[0], others.weight_ahead(keys)
    terms = _precision_terms(own, own + (so_far - before), hits_before, hits_before + before)
    return float(terms.sum() / hits.total)


def _average_precision(targets: Targets, scores: np.ndarray) -> float:
    """The mean over the positive rows of the precision at their scores; 0 if there are none."""
    others, hits = _Side.both(targets, scores)
    right, wrong = (side.weight_ahead(hits.keys)[1] for side in (hits, others))
    return float((hits.weights * right / (right + wrong)).sum() / (hits.total or 1))


@registered("classification", maximise=True, summable=False)
def auc(scores: Scores) -> float:
    return _each_output(scores, _roc_area)


@registered("classification", maximise=True, summable=False)
def aucpr(scores: Scores, by_weight: bool = True) -> float:
    return _each_output(scores, _precision_area, by_weight)


@registered("classification", maximise=True, summable=False)
def average_precision(scores: Scores) -> float:
    return _each_output(scores, _average_precision)


@registered("classification", maximise=True, summable=False)
def auc_mu(scores: Scores, costs: np.ndarray | None = None) -> float:
    """The mean over all pairs of classes of the AUC between them (Kleiman and Page, 2019).

    `costs` is a square matrix of what it costs to confuse two classes. None is 1 for all.
    """
    targets, raw = scores.targets, scores.raw
    if len(raw) == 1 or not targets.n_classes:
        return auc(scores)
    members, areas = [np.flatnonzero(targets.y == k) for k in range(len(raw))], []
    for a, b in itertools.combinations(range(len(raw)), 2):
        rows = np.append(members[a], members[b])
        if costs is None:
            leads = raw[a, rows] - raw[b, rows]
        else:
            gaps = costs[a] - costs[b]
            leads = (gaps[a] - gaps[b]) * (gaps[:, None] * raw[:, rows]).sum(axis=0)
        pair = targets.take(rows)
        areas.append(_roc_area(replace(pair, y=pair.y == a), leads))
    return float(np.mean(areas))


# Ranking.


def _ranking(
    scores: Scores, precision: bool, cutoff: int | None, label_gain: Any, empty: float = 1.0
) -> float:
    return Queries.of(scores.targets, label_gain).measure(scores.raw[0], cutoff, precision, empty)


for _name, _precision in ("ndcg", False), ("map", True):
    _function = partial(_ranking, precision=_precision, cutoff=None, label_gain="exponential")
    METRICS[_name] = Metric(_name, _function, "ranking", maximise=True, summable=False)


@registered("ranking", maximise=True, summable=False)
def pre(scores: Scores, cutoff: int | None = None, label_gain: Any = "exponential") -> float:
    return Queries.of(scores.targets, label_gain).precision(scores.raw[0], cutoff)


def _beaten(
    keys: np.ndarray, limits: np.ndarray, ranks: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each row, the weight of the rivals that it outranks, and that of all its rivals.

    Its rivals are the rows whose key is below its limit. A tie counts half.
    """
    order, asking = np.argsort(keys, kind="stable"), np.argsort(limits, kind="stable")
    counts = np.searchsorted(keys[order], limits[asking]).astype(np.int64)
    wins, rivals = np.empty((2, len(keys)))
    wins[asking] = kernels.weigh_lower_ranks(ranks[order], weights[order], counts, ranks[asking])
    rivals[asking] = np.append(0, np.cumsum(weights[order]))[counts]
    return wins, rivals


def _mean_where(values: np.ndarray, divisors: np.ndarray, valid: np.ndarray) -> float:
    return float(np.mean(values[valid] / divisors[valid])) if valid.any() else math.nan


def query_auc(scores: Scores) -> float:
    """The mean share of a query's pairs that are in order, over queries of three rows or more.

    A pair of equal grades, or of equal scores, counts half.
    """
    qid = scores.targets.qid
    assert qid is not None
    sizes, grades = np.bincount(qid), _ranks(scores.targets.y, qid)
    wins, rivals = _beaten(grades, grades, _ranks(scores.raw[0], qid), np.ones(len(qid)))
    # Every row of an earlier query has counted as a beaten rival.
    surplus = np.bincount(qid, 2 * wins - rivals - (np.cumsum(sizes) - sizes)[qid])
    return 0.5 + _mean_where(surplus, sizes * (sizes - 1), sizes > 2)


def query_aucpr(scores: Scores) -> float:
    """The mean of `aucpr` over the queries that have both relevant and other rows."""
    qid, relevant = scores.targets.qid, scores.targets.y > 0
    assert qid is not None
    ranks = _ranks(-scores.raw[0], qid)
    hits, rows = np.bincount(ranks, relevant), np.bincount(ranks)
    queries = np.empty(len(rows), np.intp)
    queries[ranks] = qid
    firsts = np.searchsorted(queries, queries)
    hits_before, rows_before = np.cumsum(hits) - hits, np.cumsum(rows) - rows
    terms = _precision_terms(
        hits, rows, hits_before - hits_before[firsts], rows_before - rows_before[firsts]
    )
    totals = np.bincount(qid, relevant)
    mixed = (totals > 0) & (totals < np.bincount(qid))
    return _mean_where(np.bincount(queries, terms), totals, mixed)


# Survival.


def concordance_index(bounds: np.ndarray, risks: np.ndarray, weights: np.ndarray | None) -> float:
    """Of the pairs of events in a known order, the share whose first has the higher risk."""
    lower, upper = _ranks(bounds.ravel()).reshape(2, -1)
    # Unless it is seen, an event comes strictly after its lower bound.
    starts = 2 * lower + (lower < upper)
    weights = np.ones(len(risks)) if weights is None else weights / (weights.max() or 1)
    wins, rivals = _beaten(-starts, -2 * upper, _ranks(risks), weights)
    total = (weights * rivals).sum()
    return float((weights * wins).sum() / total) if total else math.nan


@registered("survival", maximise=True, summable=False)
def concordance(scores: Scores) -> float:
    targets, link = scores.targets, scores.link
    assert targets.bounds is not None and isinstance(link, SurvivalLink)
    return concordance_index(targets.bounds, link.risks(scores.raw[0]), targets.weights)
