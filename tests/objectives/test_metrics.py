"""The less common metrics against their definitions, pair by pair."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, rel_entr
from searching import examples
from sklearn.metrics import average_precision_score, roc_auc_score

from fastboost import _kernels as kernels
from fastboost import _metrics as metrics
from fastboost._data.targets import Targets
from fastboost._model.links import Identity, Logit, Softmax
from fastboost._parallel.threads import Team

rng = np.random.default_rng(0)
QID = rng.permutation(np.repeat([0, 1, 2, 4, 5, 6], [1, 2, 3, 9, 30, 55]))
GRADES = rng.integers(0, 3, 100) * (QID != 4)
RAW, WEIGHTS = rng.normal(size=(3, 100)).round(1), rng.uniform(0.1, 1, 100)
QUERIES = [query == QID for query in np.unique(QID)]


def scores_of(y, raw, link=None, weights=None, qid=None):
    n_classes = 3 if isinstance(link, Softmax) else 0
    y = y.astype(np.int32 if n_classes else float)
    targets = Targets(y, n_classes, weights, 1.0, Team(1), qid=qid)
    return metrics.Scores(targets, np.atleast_2d(raw), link or Identity())


RANKED = scores_of(GRADES, RAW[0], qid=QID)


@pytest.mark.parametrize("costs", [None, np.array([[0.0, 1, 4], [2, 0, 1], [8, 1, 0]])])
def test_auc_mu(costs):
    matrix, areas, raw = 1 - np.eye(3) if costs is None else costs, [], (10 * RAW).round()
    for a, b in itertools.combinations(range(3), 2):
        rows, normal = np.isin(GRADES, [a, b]), matrix[b] - matrix[a]
        truth, leads = GRADES[rows] == a, normal @ raw[:, rows]
        areas.append(roc_auc_score(truth, leads, sample_weight=WEIGHTS[rows]))
    found = metrics.auc_mu.using(costs=costs)(scores_of(GRADES, raw, Softmax(), WEIGHTS))
    assert found == pytest.approx(np.mean(areas))


def test_kullback_leibler():
    y, p = GRADES / 2, expit(RAW[0])
    expected = np.average(rel_entr(y, p) + rel_entr(1 - y, 1 - p), weights=WEIGHTS)
    assert metrics.kullback_leibler(scores_of(y, RAW[0], Logit(), WEIGHTS)) == pytest.approx(
        expected
    )


@pytest.mark.parametrize("cutoff", [1, 5, None])
def test_precision_shares_out_the_places_of_tied_scores(cutoff):
    values = []
    for rows in QUERIES:
        scores, top = RAW[0, rows], min(cutoff or 100, rows.sum())
        above, tied = (scores > scores[:, None]).sum(1), (scores == scores[:, None]).sum(1)
        values.append(np.clip((top - above) / tied, 0, 1) @ (GRADES[rows] > 0) / top)
    assert metrics.METRICS["pre"].using(cutoff=cutoff)(RANKED) == pytest.approx(np.mean(values))


@pytest.mark.parametrize("name", ["ndcg", "map"])
def test_a_query_with_nothing_relevant_may_count_as_zero(name):
    share, metric = np.mean([not GRADES[rows].any() for rows in QUERIES]), metrics.METRICS[name]
    assert 0 < share == pytest.approx(metric(RANKED) - metric.using(empty=0.0)(RANKED))


def test_a_ranker_s_auc():
    values = []
    for rows in (np.flatnonzero(rows) for rows in QUERIES if rows.sum() > 2):
        a, b = np.array([*itertools.combinations(rows, 2)]).T
        values.append((np.sign((GRADES[a] - GRADES[b]) * (RAW[0, a] - RAW[0, b])).mean() + 1) / 2)
    assert metrics.query_auc(RANKED) == pytest.approx(np.mean(values))


def test_a_ranker_s_aucpr():
    mixed = [rows for rows in QUERIES if 0 < np.mean(GRADES[rows] > 0) < 1]
    values = [metrics.aucpr(scores_of(GRADES[rows], RAW[0, rows])) for rows in mixed]
    assert metrics.query_aucpr(RANKED) == pytest.approx(np.mean(values))


SORTED = st.lists(st.sampled_from([-np.inf, -1, -0.0, 0, 1, 2, np.inf]), max_size=12).map(np.sort)


@examples(100)
@given(SORTED, SORTED)
def test_merging_counts_as_a_search_does(values, limits):
    values, limits = values.astype(float), limits.astype(float)
    expected = [values.searchsorted(limits, side).tolist() for side in ("left", "right")]
    assert kernels.count_lower(values, limits).tolist() == expected


@pytest.mark.parametrize("n_rows", [50, 16_383, 16_384])
@pytest.mark.parametrize("digits", [0, 9])
@pytest.mark.parametrize("spread", [None, 1, 9])
def test_areas_under_curves(n_rows, digits, spread):
    rng = np.random.default_rng(0)
    y = (rng.random(n_rows) < 0.3).astype(np.int32)
    raw = (y + rng.normal(size=n_rows)).round(digits)
    weights = spread and 10 ** rng.uniform(-2 * spread, 0, n_rows)
    scores = metrics.Scores(Targets(y, 2, weights, 1.0, Team(2)), raw[None], Logit())
    assert metrics.auc(scores) == pytest.approx(roc_auc_score(y, raw, sample_weight=weights))
    expected = average_precision_score(y, raw, sample_weight=weights)
    assert metrics.average_precision(scores) == pytest.approx(expected)
    if digits and n_rows > 50 and spread != 9:  # the two differ only within large steps
        assert metrics.aucpr(scores) == pytest.approx(expected, abs=1e-3)
