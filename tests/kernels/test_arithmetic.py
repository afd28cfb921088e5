"""exp and log, sums, losses, weighted errors, quantiles and medians, against plain NumPy."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from reference import middle_quantile, quantile
from scipy.special import expit, logsumexp, softmax
from searching import examples

from fastboost import _kernels as kernels
from fastboost._parallel.shards import Shards

ALONE = Shards()
rngs = st.integers(0, 2**32).map(np.random.default_rng)
# Round the edges of vectors and blocks, and enough for threads.
sizes = st.sampled_from([1, 2, 7, 64, 255, 256, 257, 513, 1025, 5000, 70_001])
threads = st.sampled_from([1, 2, 3])


def wide(rng, n, decades):
    return rng.normal(size=n) * 10.0 ** rng.uniform(-decades, decades, n)


def test_exp_and_log_are_within_a_few_ulp():
    rng = np.random.default_rng(0)
    x = np.r_[rng.uniform(-708, 708, 20_000), wide(rng, 20_000, 2).clip(-700, 700), 0]
    assert_allclose(kernels.exp_of(x), np.exp(x), 5e-16)
    x = np.r_[np.abs(wide(rng, 20_000, 300)), 1 + wide(rng, 20_000, 4) * 1e-5, 1]
    assert_allclose(kernels.log_of(x), np.log(x), 7e-16)


def test_exp_and_log_stay_finite():
    assert_allclose(kernels.exp_of([-np.inf, 1e9]), np.exp([-708, 708]))
    assert np.isfinite(kernels.log_of(0.0))


@examples(40)
@given(rngs, sizes, threads, st.sampled_from([0, 10, 280]), st.booleans())
def test_exact_sum(rng, n, n_threads, decades, weighted):
    x, w = wide(rng, n, decades), rng.random(n) if weighted else None
    terms = x * w if weighted else x
    total = kernels.exact_sum(x, w, ALONE, n_threads)
    slack = n * 2.0**-63 * np.abs(terms).max()
    assert total == pytest.approx(math.fsum(terms), rel=1e-15, abs=slack)
    assert kernels.exact_sum(rng.permutation(terms), None, ALONE, 1) == total


def test_sums_of_nothing_and_of_infinity():
    assert kernels.exact_sum(np.empty(0), None, ALONE, 1) == 0
    for bad in np.inf, np.nan:
        x, groups = np.array([1, bad]), np.zeros(2, np.int32)
        assert kernels.exact_sum(x, None, ALONE, 1) == np.inf
        assert np.isnan(kernels.group_sums(x, None, groups, None, 1, ALONE, 1)).all()


@examples(40)
@given(rngs, sizes, threads, st.sampled_from([1, 2, 300]), st.booleans(), st.booleans())
def test_group_sums(rng, n, n_threads, n_groups, weighted, masked):
    x, w = wide(rng, n, 6) * 10.0 ** rng.integers(-200, 200), rng.random(n) if weighted else None
    groups = rng.integers(n_groups, size=n, dtype=np.int32)
    mask = rng.random(n) < 0.5 if masked else None
    terms = x * (w if weighted else 1)
    expected = [
        math.fsum((terms * mask if masked else terms)[groups == g]) for g in range(n_groups)
    ]
    sums = kernels.group_sums(x, w, groups, mask, n_groups, ALONE, n_threads)
    assert_allclose(sums, expected, 1e-15, n * 2.0**-61 * np.abs(terms).max())


def huber(r):
    return np.where(np.abs(r) <= 0.7, r * r / 2, 0.7 * (np.abs(r) - 0.35))


# Each loss's parameter and formula. The derivatives are found from the formula alone.
LOSSES = {
    "SQUARED": (0, lambda y, f: (y - f) ** 2 / 2),
    "ABSOLUTE": (0, lambda y, f: np.abs(y - f)),
    "QUANTILE": (0.3, lambda y, f: np.maximum(0.3 * (y - f), 0.7 * (f - y))),
    "HUBER": (0.7, lambda y, f: huber(y - f)),
    "POISSON": (1, lambda y, f: np.exp(f) - y * f),
    "GAMMA": (2, lambda y, f: f + y * np.exp(-f)),
    "TWEEDIE": (1.3, lambda y, f: np.exp(0.7 * f) / 0.7 + y * np.exp(-0.3 * f) / 0.3),
    "BINOMIAL": (0, lambda y, f: np.logaddexp(0, f) - y * f),
    "EXPONENTIAL": (0, lambda y, f: np.exp((1 - 2 * y) * f)),
    "MULTINOMIAL": (0, lambda y, f: logsumexp(f, axis=0) - f[y, np.arange(len(y))]),
}


@pytest.mark.parametrize("kind", LOSSES)
@examples(12)
@given(rngs, sizes, threads, st.booleans(), st.booleans())
def test_losses_and_their_derivatives(kind, rng, n, n_threads, weighted, newton):
    parameter, formula = LOSSES[kind]
    K = 3 if kind == "MULTINOMIAL" else 1
    y = rng.integers(max(K, 2), size=n, dtype=np.int32)
    if kind not in ("BINOMIAL", "EXPONENTIAL", "MULTINOMIAL"):
        y = rng.uniform(0, 3, n).round(2)
    raw = rng.normal(size=(K, n)).round(2) + 0.005  # away from the kinks
    w, mask = rng.random(n) if weighted else np.ones(n), rng.random(n) < 0.5
    stats, details, row_losses = np.empty((K, n, 2), np.float32), np.empty((K, n)), np.empty(n)
    sums = kernels.row_pass(
        kernels.LossKind[kind], np.full(K, parameter, float), y, w if weighted else None, raw,
        ALONE, n_threads, stats=stats, details=details, newton=newton, gradient_unit=4,
        with_loss=True, mask=mask, row_losses=row_losses,
    )  # fmt: skip
    loss = formula(y, raw).ravel()
    assert_allclose(row_losses, loss, 1e-13, 1e-14)
    assert_allclose(sums, [w @ loss, w @ (loss * mask), w @ mask], 1e-11)
    curved = kind not in ("ABSOLUTE", "QUANTILE", "HUBER")
    for k, step in enumerate(np.eye(K)[:, :, None] * 1e-3):
        up, down = formula(y, raw + step).ravel(), formula(y, raw - step).ravel()
        hessian = (up - 2 * loss + down) / 1e-6
        assert_allclose(4 * stats[k, :, 0], w * (up - down) / 2e-3, 1e-5, 1e-5)
        assert_allclose(stats[k, :, 1], w * (hessian if newton and curved else 1), 1e-5, 1e-6)
        assert_allclose(details[k], hessian if curved else y - raw[k], 1e-5, 1e-6)


@examples(40)
@given(rngs, sizes, threads, st.sampled_from([1, 3, 20]), st.sampled_from([1, 1e4]))
def test_probabilities_and_error_rates(rng, n, n_threads, K, scale):
    raw = rng.normal(size=(K, n)).round(1) * scale
    expected = softmax(raw, axis=0).T if K > 1 else expit(np.c_[-raw[0], raw[0]])
    assert_allclose(kernels.probabilities(raw, n_threads), expected, 1e-13, 1e-300)
    y = rng.integers(max(K, 2), size=n, dtype=np.int32)
    wrong, _, _ = kernels.row_pass(
        kernels.LossKind.ERROR_RATE, np.zeros(K), y, None, raw, ALONE, n_threads, with_loss=True
    )
    assert wrong == (expected.argmax(axis=1) != y).sum()


@examples(60)
@given(rngs, st.sampled_from([0, 1, 15, 16, 17, 32, 1000]), st.integers(0, 63), st.booleans())
def test_packed_integers_add_exactly(rng, n, least_shift, running):
    values = rng.integers(-(2**63), 2**63, n) >> rng.integers(least_shift, 64, n)
    values, sums = values.cumsum() if running else values, rng.integers(-(2**63), 2**63, n)
    expected, packed = sums + values, kernels.pack_integers(values)
    kernels.add_packed(packed.tobytes(), sums)
    assert_array_equal(sums, expected)
    with pytest.raises(ValueError, match=f"not {n} packed"):
        kernels.add_packed(packed[:-1], sums)


def test_packed_integers_take_the_bytes_of_their_differences():
    assert len(kernels.pack_integers(np.zeros(1600, np.int64))) == 108
    assert len(kernels.pack_integers(np.arange(1600) * -128)) == 108 + 1600
    assert len(kernels.pack_integers(np.arange(1600) * 128)) == 108 + 3200


@examples(40)
@given(rngs, sizes, threads, st.sampled_from([1, 2, 9]), st.sampled_from([-1, 0, 2]))
def test_weighted_error_and_reweighting(rng, n, n_threads, n_leaves, positive):
    w, y = np.abs(wide(rng, n, 8)), rng.integers(3, size=n, dtype=np.int32)
    leaves = rng.integers(n_leaves, size=n, dtype=np.int32)
    classes = rng.integers(-3, 3, n_leaves, dtype=np.int32)  # ~k is any class but k
    missed = np.where(classes[leaves] >= 0, y != classes[leaves], y == ~classes[leaves])
    sums = kernels.weighted_error(w, y, leaves, classes, ALONE, n_threads)
    assert_allclose(sums, [math.fsum(w[missed]), math.fsum(w)], 1e-14)
    factors, stats = rng.uniform(0.1, 9, (n_leaves, 2)), np.empty((n, 2), np.float32)
    expected = np.maximum(w * factors[leaves, missed.astype(int)], 1e-5)
    kernels.reweight(w, y, leaves, classes, factors, 1e-5, positive, stats, n_threads)
    assert_array_equal(w, expected)
    labels = y if positive < 0 else 1 * (y == positive)
    assert_array_equal(stats, np.c_[labels, w].astype(np.float32))
    units = rng.uniform(0.5, 2, 3 if positive < 0 else 2)
    kernels.reweight(w, y, leaves, classes, factors, 1e-5, positive, stats, n_threads, units)
    assert_allclose(stats, np.c_[labels, w / units[labels]], 1e-7)


@examples(40)
@given(rngs, sizes, threads, st.sampled_from(["LINEAR", "SQUARE", "EXPONENTIAL"]))
def test_regression_error_and_reweighting(rng, n, n_threads, loss):
    w, y, values = rng.random(n), rng.normal(size=n), rng.normal(size=5)
    leaves, losses = rng.integers(5, size=n, dtype=np.int32), np.empty(n)
    kind = kernels.RelativeLoss[f"{loss}_LOSS"]
    sums = kernels.regression_error(w, y, 0.5, leaves, values, kind, losses, ALONE, n_threads)
    e = np.abs(y - values[leaves]) / np.abs(y - values[leaves]).max()
    assert_allclose(losses, {"LINEAR": e, "SQUARE": e * e}.get(loss, 1 - np.exp(-e)), 0, 1e-6)
    assert_allclose(sums, [w @ losses, w.sum()], 1e-12)
    stats, expected = np.empty((n, 2), np.float32), w * np.exp(2 * losses - 1)
    kernels.reweight_regression(w, losses, y, 2, -1, 0.5, 8, stats, n_threads)
    assert_allclose(w, expected, 1e-14)
    assert_allclose(stats, np.c_[w * (0.5 - y) / 8, w], 1e-6)


@examples(100)
@given(
    rngs, sizes, threads, st.sampled_from([1, 3, 100]), st.sampled_from([0, 0.1, 0.5, 0.9, 1]),
    st.sets(st.sampled_from(["weighted", "masked", "magnitudes", "tied"])),
)  # fmt: skip
def test_group_quantiles(rng, n, n_threads, n_groups, q, options):
    x = rng.normal(size=n).round() if "tied" in options else wide(rng, n, 100)
    w = rng.uniform(0.1, 1, n) if "weighted" in options else None
    mask = rng.random(n) < 0.5 if "masked" in options else None
    groups, magnitudes = rng.integers(n_groups, size=n, dtype=np.int32), "magnitudes" in options
    found = kernels.group_quantiles(x, w, groups, mask, n_groups, q, ALONE, n_threads, magnitudes)
    x, w = np.abs(x) if magnitudes else x, np.ones(n) if w is None else w
    for group in range(n_groups):
        rows = (groups == group) & (True if mask is None else mask)
        assert found[group] == (middle_quantile(x[rows], w[rows], q) if rows.any() else 0)


@pytest.mark.parametrize("n_groups", [1, 40, 3000])
def test_group_quantiles_on_a_large_team(n_groups):
    rng = np.random.default_rng(0)
    x, groups = rng.normal(size=100_000), rng.integers(n_groups, size=100_000, dtype=np.int32)
    expected = [np.median(x[groups == group]) for group in range(n_groups)]
    found = kernels.group_quantiles(x, None, groups, None, n_groups, 0.5, ALONE, 24)
    assert_array_equal(found, expected)


@examples(40)
@given(rngs, sizes, threads)
def test_clip_deviations(rng, n, n_threads):
    x, centres, groups = rng.normal(size=n), rng.normal(size=4), rng.integers(0, 4, n, np.int32)
    expected = np.clip(x - centres[groups], -0.5, 0.5)
    kernels.clip_deviations(x, groups, centres, 0.5, n_threads)
    assert_array_equal(x, expected)


@examples(40)
@given(rngs, st.sampled_from([1, 31, 33, 70]), st.integers(1, 20), st.booleans())
def test_weighted_and_running_medians(rng, n, n_stages, tied):
    x = wide(rng, n_stages * n, 0 if tied else 300).reshape(n_stages, n)
    x, votes = x.round() if tied else x, rng.integers(1, 3 if tied else 2**40, n_stages)
    running = kernels.RunningMedians(n)
    for stage in range(1, n_stages + 1):
        expected = [quantile(row, votes[:stage], 0.5) for row in x[:stage].T]
        assert_array_equal(running.add(x[stage - 1], votes[stage - 1], 2), expected)
        assert_array_equal(kernels.weighted_medians(x[:stage], votes[:stage], 2), expected)
    with pytest.raises(ValueError, match="positive votes"):
        running.add(x[0], 0, 1)


def test_sampled_rows_depend_only_on_the_seed_and_their_number():
    whole, tail, other = (np.empty(n, bool) for n in (100_000, 60_000, 100_000))
    kernels.sample_rows(whole, 0.3, 5, 0, 2)
    kernels.sample_rows(tail, 0.3, 5, 40_000, 1)
    kernels.sample_rows(other, 0.3, kernels.derive_seed(5, 1), 0, 1)
    assert_array_equal(whole[40_000:], tail)
    shares = [whole.mean(), (whole & other).mean(), (whole[1:] & whole[:-1]).mean()]
    assert_allclose(shares, [0.3, 0.09, 0.09], atol=0.005)
