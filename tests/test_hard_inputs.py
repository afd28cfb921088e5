"""Tables that often get a wrong answer, a crash or a needless refusal from boosting libraries."""

import mmap
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from every_estimator import assert_learns, every_estimator, fit, noisy_table, scores
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.inspection import partial_dependence

import fastboost as fb

TEXT_COLUMNS = {
    "pandas string": lambda v: pd.DataFrame({"c": pd.array(v, "string")}),
    "pandas object": lambda v: pd.DataFrame({"c": pd.Series(v, dtype=object)}),
    "pandas category": lambda v: pd.DataFrame({"c": pd.Categorical(v)}),
    "polars string": lambda v: pl.DataFrame({"c": v}),
    "polars category": lambda v: pl.DataFrame({"c": pl.Series(v, dtype=pl.Categorical)}),
    "polars enum": lambda v: pl.DataFrame({"c": pl.Series(v, dtype=pl.Enum(sorted(set(v))))}),
    "arrow string": lambda v: pa.table({"c": v}),
    "arrow dictionary": lambda v: pa.table({"c": pa.array(v).dictionary_encode()}),
}


def column(values, repeats=40):
    return np.repeat(values, repeats)[:, None]


@every_estimator
def test_levels_are_matched_by_value_and_unseen_ones_are_missing(kind):
    X = pd.DataFrame({"c": pd.Categorical(["a", "b", "c", "d", None] * 40)})
    y = np.tile([0, 1, 0, 0, 1], 40)
    model = fit(kind, X, y)
    assert_learns(model, X, y)
    later = pd.Categorical(["d", "b", "new"], categories=["new", "unused", "d", "b"])
    assert_array_equal(scores(model, pd.DataFrame({"c": later})), scores(model, X)[[3, 1, 4]])


@every_estimator
@pytest.mark.parametrize("n_levels", [6, 5000])
def test_text_columns_are_categorical(kind, n_levels):
    codes = np.tile(np.arange(n_levels), 12 if n_levels > 100 else 40)
    values, y = [f"level {code}" for code in codes.tolist()], codes % 2
    tables = [make(values) for make in TEXT_COLUMNS.values()]
    model = fit(kind, tables[0], y)
    assert_learns(model, tables[0], y)
    expected = scores(model, tables[0])
    for table in tables[1:]:
        assert_array_equal(scores(model, table), expected)


@every_estimator
def test_nulls_and_masks_are_missing(kind):
    absent = np.arange(120) % 3 == 0
    for dtype, values in [
        ("Int64", np.arange(120) % 2),
        ("boolean", np.arange(120) % 2 == 0),
        ("Float32", np.arange(120, dtype=np.float32) % 2),
    ]:
        with_nan = np.where(absent, np.nan, values)[:, None]
        reference = fit(kind, with_nan, absent)
        assert_learns(reference, with_nan, absent)
        arrow = pa.table({"x": pa.array(values, mask=absent)})
        for X in [
            pd.DataFrame({"x": pd.Series(values, dtype=dtype).mask(absent)}),
            arrow,
            pl.from_arrow(arrow),
            np.ma.masked_array(values, absent)[:, None],
        ]:
            assert_array_equal(scores(fit(kind, X, absent), X), scores(reference, with_nan))


@every_estimator
def test_datetimes_compare_across_units_and_zones(kind):
    times = pd.Series(pd.date_range("2024-03-30", periods=100, freq="h", tz="Europe/Paris"))
    y = np.arange(100) >= 47
    model = fit(kind, pd.DataFrame({"t": times.dt.as_unit("s")}), y)
    for unit, zone in [("s", "UTC"), ("ms", "Asia/Tokyo"), ("us", "UTC"), ("ns", "America/Lima")]:
        frame = pd.DataFrame({"t": times.dt.as_unit(unit).dt.tz_convert(zone)})
        arrow = pa.table(frame)
        for X in frame, frame.astype(object), arrow, pl.from_arrow(arrow):
            assert_learns(model, X, y)


@every_estimator
def test_durations_compare_across_units(kind):
    spans, y = np.arange(-50, 50).astype("m8[h]"), np.arange(100) >= 47
    model = fit(kind, spans[:, None], y)
    for unit in "m", "s", "ms", "us", "ns":
        assert_learns(model, spans.astype(f"m8[{unit}]")[:, None], y)


@every_estimator
def test_changed_columns_are_named(kind):
    X, y = noisy_table()
    frame = pd.DataFrame(X, columns=["age", "height", "mass", "reach"])
    model = fit(kind, frame, y)
    with pytest.raises(ValueError, match="same order as they were in fit"):
        model.predict(frame[["height", "age", "mass", "reach"]])
    with pytest.raises(ValueError, match="now missing:\n- mass"):
        model.predict(frame.drop(columns="mass"))
    with pytest.raises(ValueError, match="unseen at fit time:\n- extra"):
        model.predict(frame.assign(extra=1))
    repeated = frame[["age", "height", "mass", "mass"]]
    with pytest.raises(ValueError, match="more than one column named 'mass'"):
        model.predict(repeated)
    with pytest.raises(ValueError, match="more than one column named 'mass'"):
        fit(kind, repeated, y)


@every_estimator
@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize(
    "names", [["a[0] <1>", 'x, "y": {z}', "年齢", "عمر"], ["*", "^.*$", "", " "]]
)
def test_any_names_are_accepted(kind, make, names):
    X, y = noisy_table()
    frame = make(dict(zip(names, X.T.copy(), strict=True)))
    model = fit(kind, frame, y)
    assert model.feature_names_in_.tolist() == names
    assert_array_equal(scores(model, frame), scores(fit(kind, X, y), X))


@every_estimator
@pytest.mark.parametrize(
    ("first", "dtype"),
    [
        (1_700_000_000, "i8"),
        (1_700_000_000, "f8"),
        (1_700_000_000, "M8[s]"),
        (1_700_000_000 * 10**9, "i8"),
        (1_700_000_000 * 10**9, "M8[ns]"),
        (-(2**63) + 1, "i8"),
        (2**64 - 4, "u8"),
    ],
)
def test_neighbouring_large_values_are_separable(kind, first, dtype):
    X, y = column(np.array([first + i for i in range(4)], dtype)), np.repeat([0, 1, 1, 1], 40)
    assert_learns(fit(kind, X, y), X, y)
    mixed = pd.DataFrame({"id": X[:, 0], "other": 0.5})
    assert_learns(fit(kind, mixed, y), mixed, y)


@every_estimator
@pytest.mark.parametrize(
    "values",
    [
        [-np.inf, 0, 1, np.inf, np.nan],
        [-np.inf, -1.7976931348623157e308, 1e300, 1.0000001e300, 1.7976931348623157e308, np.inf],
        [-1e-300, 0, 5e-324, 1e-300, 1.0000001e-300],
    ],
)
def test_extreme_values_are_ordered_and_distinct(kind, values):
    X = column(values)
    for cut in range(1, len(values)):
        y = np.arange(len(X)) >= 40 * cut
        assert_learns(fit(kind, X, y), X, y)


@every_estimator
def test_empty_and_constant_columns_are_ignored(kind):
    X, y = noisy_table()
    padded = np.column_stack([np.full(len(X), np.nan), X, np.full(len(X), 7)])
    model = fit(kind, padded, y)
    assert_array_equal(model.feature_importances_[[0, -1]], 0)
    padded[:, [0, -1]] = X[:, :2]
    assert_array_equal(scores(model, padded), scores(fit(kind, X, y), X))


@every_estimator
@pytest.mark.parametrize("value", [np.nan, 7.0])
def test_a_table_with_nothing_to_split_predicts_the_usual_target(kind, value):
    X, y = np.full((100, 2), value), np.arange(100) < 95
    model = fit(kind, X, y)
    assert np.ptp(scores(model, X)) == 0
    assert model.predict(X)[0] > 0.5


@every_estimator
@pytest.mark.parametrize("cut", [30, 70])
def test_a_first_nan_goes_to_the_larger_child(kind, cut):
    X, y = column(np.arange(100.0), 2), np.arange(200) >= 2 * cut
    assert_learns(fit(kind, X, y), [[np.nan]], [cut < 50])


@every_estimator
def test_missingness_is_learned(kind):
    X, y = noisy_table()
    X[y == 1, 2] = np.nan
    assert_learns(fit(kind, X, y), X, y)


@every_estimator
@pytest.mark.parametrize("flagged", [slice(None, 105), slice(-105, None)])
def test_a_rare_flag_in_sorted_data_is_found(kind, flagged):
    X = np.zeros((210_000, 1), np.float32)
    X[flagged] = 1
    assert_learns(fit(kind, X, X[:, 0]), [[0], [1]], [0, 1])


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def unaligned(X):
    moved = np.empty(X.nbytes + 1, np.uint8)[1:].view(X.dtype).reshape(X.shape)
    moved[:] = X
    return moved


LAYOUTS = {
    "uint8": lambda X: X.astype(np.uint8),
    "float16": lambda X: X.astype(np.float16),
    "big-endian float16": lambda X: X.astype(">f2"),
    "big-endian float32": lambda X: X.astype(">f4"),
    "big-endian int16": lambda X: X.astype(">i2"),
    "read-only": read_only,
    "unaligned": unaligned,
    "Fortran": np.asfortranarray,
    "strided": lambda X: X.repeat(2, axis=0).repeat(3, axis=1)[::2, ::3],
    "backwards": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
}


@every_estimator
def test_any_layout_gives_the_same_model_and_is_untouched(kind):
    X, y = noisy_table()
    expected = scores(fit(kind, X, y), X)
    for name, make in LAYOUTS.items():
        table = make(X)
        assert_array_equal(scores(fit(kind, table, y), table), expected, name)
        assert_array_equal(table, X, name)


def peak_bytes(action):
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "make",
    [
        np.asarray,
        np.asfortranarray,
        lambda X: X.astype(np.float16),
        lambda X: X > 100,
        lambda X: np.ma.masked_equal(X, 3),
        pd.DataFrame,
        lambda X: pl.from_numpy(X, orient="row"),
        lambda X: pa.table({f"x{j}": x for j, x in enumerate(X.T.copy())}),
    ],
)
def test_narrow_tables_are_not_widened(make):
    cells = np.random.default_rng(0).integers(0, 200, (200_000, 100), np.uint8)
    X, y = make(cells), cells[:, 0] > 100
    model = fb.HistGradientBoostingClassifier(max_iter=1, early_stopping=False, n_jobs=1)
    # The bins take two bytes a cell, and a float32 copy would take four more.
    assert peak_bytes(lambda: model.fit(X, y).predict(X)) < 4.5 * cells.size


def scrambled(X, container):
    """Each value as two entries that sum to it, in no order, with the zeros stored too."""
    lines = X if container is sparse.csr_array else X.T
    n, width = lines.shape
    order = np.random.default_rng(0).permutation(2 * width)
    data = np.hstack([lines - 1, np.ones_like(lines)])[:, order]
    return container(
        (data.ravel(), np.tile(order % width, n), 2 * width * np.arange(n + 1)), shape=X.shape
    )


@every_estimator
@pytest.mark.parametrize("container", [sparse.csr_array, sparse.csc_array])
def test_untidy_sparse_tables_give_the_dense_model(kind, container):
    X, y = noisy_table()
    X = np.where(X % 3 == 0, X - 24, 0)
    X[::7, 1] = np.nan
    table = scrambled(X, container)
    before = [array.copy() for array in (table.data, table.indices, table.indptr)]
    model, expected = fit(kind, table, y), scores(fit(kind, X, y), X)
    assert_array_equal(scores(model, table), expected)
    assert_array_equal(scores(model, X), expected)
    for array, copy in zip((table.data, table.indices, table.indptr), before, strict=True):
        assert_array_equal(array, copy)


@every_estimator
def test_more_than_two_billion_cells_stay_sparse(kind):
    n = 50_000
    y = np.arange(n) >= n - 100
    columns = np.where(y, n - 1, np.arange(n) % 1000)
    X = sparse.csr_array((np.ones(n), (np.arange(n), columns)), shape=(n, n))
    assert peak_bytes(lambda: assert_learns(fit(kind, X, y, stages=30), X, y)) < n * n / 25


@every_estimator
@pytest.mark.parametrize("order", ["C", "F"])
def test_cells_more_than_two_gigabytes_apart_are_read(kind, order):
    # Pages that are never written take no memory.
    whole = np.ndarray((2**16, 2**16), np.uint8, mmap.mmap(-1, 2**32), order=order)
    X, y = whole[511::512, 8191::8192], np.arange(128) >= 100
    X[:], X[:, -1] = 0, y
    assert_learns(fit(kind, X, y), X, y)


def table_with_many_levels():
    """The first column makes several features, which must not shift the others' numbers."""
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(400, size=4000), rng.random(4000), rng.random(4000)])
    y = X[:, 0] % 2 + np.sin(6 * X[:, 1]) * (1 + X[:, 0] % 2) + X[:, 1] * X[:, 2]
    return X, y > 0.8


@pytest.mark.parametrize(
    "kind", [fb.HistGradientBoostingClassifier, fb.HistGradientBoostingRegressor]
)
def test_constraints_number_the_users_columns(kind):
    X, y = table_with_many_levels()
    grid = np.stack(np.meshgrid(range(8), np.linspace(0, 1, 20), [0.1, 0.9], indexing="ij"), -1)

    def on_grid(**constraints):
        model = fit(kind, X, y, categorical_features=[0], **constraints)
        return scores(model, grid.reshape(-1, 3)).reshape(8, 20, 2)

    steps = np.diff(on_grid(monotonic_cst=[0, -1, 0]), axis=1)
    assert steps.max() <= 0 < -steps.min()
    level_effects = np.diff(on_grid(interaction_cst=[[0, 1], [2]]), axis=0)
    assert_allclose(np.diff(level_effects, axis=2), 0, atol=1e-9)
    assert np.abs(np.diff(level_effects, axis=1)).max() > 0.01
    with pytest.raises(ValueError, match=r"[Cc]ategorical"):
        on_grid(monotonic_cst=[1, 0, 0])


@every_estimator
def test_partial_dependence_numbers_the_users_columns(kind):
    X = table_with_many_levels()[0].round(1)
    model = fit(kind, X, X[:, 2] > 0.5, categorical_features=[0])
    flat, rising = (
        partial_dependence(model, X[:100], [j], grid_resolution=4)["average"][0] for j in (1, 2)
    )
    assert rising[-1] - rising[0] > 0.4
    assert np.ptp(flat) < 0.05 * np.ptp(rising)


@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize("jump", [10, -10])
@pytest.mark.parametrize("loss", ["squared_error", "huber"])
def test_a_monotone_column_leaves_its_missing_values_free(direction, jump, loss):
    x = np.tile([0, 1, 2, np.nan], 100)
    y = np.nan_to_num(direction * x, nan=jump)
    model = fb.HistGradientBoostingRegressor(loss, monotonic_cst=[direction]).fit(x[:, None], y)
    assert_allclose(model.predict(x[:, None]), y, 0, 0.01)


@pytest.mark.parametrize("seed", range(5))
def test_monotone_columns_with_gaps(seed):
    """The model is monotone, and predicts the scores that it was trained to."""
    rng = np.random.default_rng(seed)
    X = np.where(rng.random((2000, 3)) < 0.2, np.nan, rng.normal(size=(2000, 3)).round(1))
    y = np.sin(2 * np.nan_to_num(X, nan=rng.normal(size=3))).sum(axis=1) + 3 * np.isnan(X[:, 0])
    model = fb.HistGradientBoostingRegressor(
        monotonic_cst=[1, -1, 0], early_stopping=True, validation_fraction=None
    ).fit(X, y)
    assert np.mean((model.predict(X) - y) ** 2) / 2 == pytest.approx(-model.train_score_[-1])
    for step in [0.3, 0, 0], [0, -0.3, 0], [9, -9, 0]:
        assert (model.predict(X + step) >= model.predict(X) - 1e-12).all()
        assert (model.predict(X - step) <= model.predict(X) + 1e-12).all()


@pytest.mark.parametrize("lightest", [0.05, 1e-6])
def test_light_rows_of_a_large_table_keep_their_digits(lightest):
    rng = np.random.default_rng(0)
    group = rng.integers(8, size=60_000)
    y, w = np.sin(group) + rng.normal(size=60_000), np.where(group < 4, lightest, 1)
    model = fb.HistGradientBoostingRegressor(
        max_iter=1, learning_rate=1, min_hessian=0, early_stopping=False
    ).fit(group[:, None], y, w)
    means = np.bincount(group, y) / np.bincount(group)
    assert_allclose(model.predict(np.arange(8)[:, None]), means, 0, 0.01)
