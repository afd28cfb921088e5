"""Dicts and short frames take short cuts, which must never change a prediction or an error."""

import datetime
import pickle
from contextlib import contextmanager
from dataclasses import replace
from decimal import Decimal
from functools import cache
from types import MappingProxyType
from unittest.mock import patch

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from every_estimator import ESTIMATORS, build
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse
from searching import examples
from sklearn.base import is_classifier
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline

import fastboost as fb
from fastboost._data import table as tables
from fastboost._data.records import Records

N = 3000


@cache
def training():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "size": np.where(rng.random(N) < 0.1, np.nan, rng.normal(size=N)),
            "count": rng.integers(-3, 3, N),
            "id": 2**60 + rng.integers(4, size=N),
            "when": pd.to_datetime(rng.integers(10**9, size=N), unit="s"),
            "colour": rng.choice(["red", "green", "7", "True", " ", None], N),
            "shop": [f"shop {i}" for i in rng.integers(200, size=N)],
            "code": pd.Categorical(rng.choice([0, 1, 7, 0.1, np.nan], N)),
            "price": [f"${i}.50" for i in rng.integers(100, size=N)],
            "grade": pd.Categorical(rng.choice(["low", "high"], N), ["low", "high"], ordered=True),
        }
    )
    y = sum(np.sin(3 * pd.factorize(X[name], sort=True)[0]) for name in X) + X["size"].fillna(1)
    return X, (y + (X["when"] > "1985") + (X["price"] > "$5")).to_numpy()


@cache
def fitted():
    model = fb.HistGradientBoostingRegressor(max_iter=40, max_leaf_nodes=60, min_samples_leaf=5)
    assert model.fit(*training()).feature_importances_.all()
    return model


@contextmanager
def the_long_way():
    with (
        patch.multiple(tables, CELL_ROWS=0, BLOCK_ROWS=0),
        patch.object(Records, "cell_rows", lambda _: None),
    ):
        yield


def outcome(X):
    try:
        return fitted().predict(X).tobytes()
    except (ValueError, TypeError) as error:
        return repr(error)


def assert_short_cuts_change_nothing(X):
    found = outcome(X)
    with the_long_way():
        assert outcome(X) == found


CELLS = [
    None, pd.NA, pd.NaT, np.nan, -0.0, 0.1, True, False, np.True_, 1j, [1], b"red",
    2**53, 2**53 + 1, 2**60 + 1, -(2**63), 2**64, 10**400, Decimal("7"), Decimal("0.1"),
    np.float32(0.1), np.float16(7), np.longdouble(1), np.int8(-1), np.uint64(2**63),
    "red", " red ", "\uff52ed", np.str_("red"), "true", "7", "", "nan", "shop 3", "low", "$3",
    "1990-01-01", datetime.date(1990, 1, 1), np.datetime64("1990"), np.timedelta64(1, "s"),
]  # fmt: skip
AWKWARD = st.one_of(
    st.floats(),
    st.integers(-8, 8),
    st.text(" 07.e-rd", max_size=3),
    st.sampled_from(CELLS),
)


@st.composite
def requests(draw):
    X = training()[0]
    rows = X.iloc[draw(st.lists(st.integers(0, N - 1), min_size=1, max_size=3))].to_dict("records")
    name = draw(st.sampled_from(list(X)))
    for row in rows:
        row[name] = draw(st.one_of(AWKWARD, st.just(row[name])))
        row.pop(draw(st.sampled_from(list(X))))
    return rows


@examples(300)
@given(requests())
def test_awkward_cells_in_dicts(rows):
    assert_short_cuts_change_nothing(rows)


NUMBER_TYPES = ["f2", "f4", "g", "i1", "u8", "?", "Int64", "Float32", "boolean", "Sparse[float]"]
OTHER_TYPES = ["category", "string", "string[pyarrow]", "M8[s]", "m8[ms]", "period[D]", object]


@examples(150)
@given(requests(), st.sampled_from([*NUMBER_TYPES, *OTHER_TYPES]), st.integers(0, 8))
@pytest.mark.filterwarnings("ignore")
def test_awkward_columns_in_short_frames(rows, dtype, j):
    frame = pd.DataFrame(rows, columns=list(training()[0]), dtype=object)
    assert_short_cuts_change_nothing(frame)
    try:
        frame = frame.infer_objects().astype({frame.columns[j]: dtype})
        assert_short_cuts_change_nothing(frame)
        others = pa.Table.from_pandas(frame), pl.from_pandas(frame)
    except (ValueError, TypeError, OverflowError, NotImplementedError, pl.exceptions.PolarsError):
        return  # that library cannot hold these cells
    for other in others:
        assert_short_cuts_change_nothing(other)


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_rows_have_the_same_bits_in_every_container_and_batch(library):
    X, model = training()[0], fitted()
    whole = model.predict(X)
    for n in 1, 32, 33:
        assert_array_equal(model.predict(library(X[:n])), whole[:n])
    assert_array_equal(model.predict(X.to_dict("records")), whole)


def test_a_time_that_python_cannot_hold():
    frame = pl.from_pandas(training()[0][:1]).with_columns(
        when=pl.lit(2**62).cast(pl.Datetime("ms"))
    )
    for X in frame, frame.to_arrow():
        assert isinstance(outcome(X), bytes)
        assert_short_cuts_change_nothing(X)


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("n_rows", [33, 8192, 8193])
def test_columns_of_one_type_are_read_together(library, n_rows):
    rng, types = np.random.default_rng(0), ["f4", "f8", "i8", "?"] * 5
    columns = {
        f"x{j}": (2 * rng.normal(size=n_rows)).round().astype(t) for j, t in enumerate(types)
    }
    columns["x2"] += 2**60
    X, y = library(columns), sum(np.sin(x % 5) for x in columns.values())
    model = fb.HistGradientBoostingRegressor(max_iter=20, min_samples_leaf=1)
    found = model.fit(X, y).predict(X)
    with the_long_way():
        assert_array_equal(model.fit(X, y).predict(X), found)


METHODS = [
    "predict", "predict_proba", "predict_log_proba", "decision_function", "apply", "shap_values",
    "shap_interaction_values", "staged_predict", "staged_predict_proba", "staged_decision_function",
]  # fmt: skip


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_every_method_takes_dicts(kind):
    X, y = training()
    model = build(kind, 3)
    y = y > 1 if is_classifier(model) else y
    model.fit(X[:300], y[:300])
    frame, rows = X[:40], X[:40].to_dict("records")
    for name in METHODS:
        if hasattr(model, name) and not (kind is fb.AdaBoostRegressor and "shap" in name):
            method = getattr(model, name)
            assert_array_equal(list(method(rows)), list(method(frame)))
            assert_array_equal(list(method(rows[0])), list(method(frame[:1])))
    assert model.score(rows, y[:40]) == model.score(frame, y[:40])


def test_rankers_survival_models_and_offsets_take_dicts():
    X, y = (part[:200] for part in training())
    rows, grades, qid = X.to_dict("records"), (y > 1) * 1, np.arange(200) // 10
    ranker = fb.HistGradientBoostingRanker(max_iter=3).fit(X, grades, qid=qid)
    assert ranker.score(rows, grades, qid) == ranker.score(X, grades, qid)
    times = pd.DataFrame({"seen": y > 0, "time": np.exp(y)})
    survival = fb.HistGradientBoostingSurvival(max_iter=3).fit(X, times)
    assert survival.score(rows, times) == survival.score(X, times)
    exposed = fb.HistGradientBoostingRegressor(max_iter=3, offset_column="count").fit(X, y)
    assert_array_equal(exposed.predict(rows), exposed.predict(X))
    with pytest.raises(ValueError, match="offset_column 'count'"):
        exposed.predict({"size": 1})


def test_another_librarys_estimator_gets_a_frame():
    X, y = training()
    learner = make_pipeline(make_column_transformer(("passthrough", ["count"])), LinearRegression())
    model = fb.GradientBoostingRegressor(n_estimators=2, init=learner).fit(X, y)
    assert_array_equal(model.predict(X[:2].to_dict("records")), model.predict(X[:2]))


def test_absent_keys_are_gaps_and_order_is_free():
    model, gaps = fitted(), dict.fromkeys(training()[0])
    expected = model.predict(pd.DataFrame([gaps | {"colour": "red", "size": 1.0}, gaps]))
    assert_array_equal(
        model.predict([MappingProxyType({"colour": "red", "size": 1}), {}]), expected
    )
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict({}), expected[1:])


def test_bad_requests():
    model = fitted()
    with pytest.raises(ValueError, match=r"Row 1 .* 'color' \(the nearest is 'colour'\), 3 "):
        model.predict([{"size": 1}, {"size": 1, "color": "red", 3: 4}])
    with pytest.raises(TypeError, match="row 1 is a list"):
        model.predict([{}, [1]])
    with pytest.raises(TypeError, match="column 'size'"):
        model.predict({"size": [1, 2]})
    with pytest.raises(ValueError, match="'size' held numbers during fit"):
        model.predict({"size": "large"})
    with pytest.raises(ValueError, match="fitted without column names"):
        fb.HistGradientBoostingRegressor(max_iter=1).fit([[0], [1]], [0, 1]).predict({"x0": 1})


def test_a_key_may_have_the_spaces_that_a_lightgbm_file_lost(tmp_path):
    X = pd.DataFrame({"net pay": np.arange(100.0), "age": 1.0})
    model = fb.HistGradientBoostingRegressor(max_iter=3).fit(X, X["net pay"])
    fb.to_lightgbm(model, tmp_path / "model.txt")
    imported = fb.from_lightgbm(tmp_path / "model.txt")
    assert_array_equal(imported.predict(X.to_dict("records")), imported.predict(X))
    with pytest.raises(ValueError, match="'net pay'"):
        imported.predict({"net pay": 1, "net_pay": 2})


@cache
def fitted_to_sparse_rows(gaps):
    X = np.random.default_rng(0).integers(-2, 3, (300, 6)) * [1, 0, 1, 1, 0, 1.0]
    X[::5, 0] = np.nan
    model = fb.HistGradientBoostingRegressor(max_iter=9).fit(
        X, np.sin(np.nan_to_num(X, nan=9)).sum(1)
    )
    return replace(model._model, header=replace(model._model.header, sparse_gaps=gaps))


ENTRIES = st.lists(
    st.tuples(st.integers(0, 5), st.sampled_from([0, 1, -2, 0.1, np.nan, np.inf])), max_size=4
)


@examples(300)
@given(
    st.lists(ENTRIES, min_size=1, max_size=3),
    st.sampled_from(["f4", "f8", "i1", "?"]),
    st.booleans(),
)
@pytest.mark.filterwarnings("ignore")
def test_a_few_sparse_rows(rows, dtype, gaps):
    columns, values = np.array([entry for row in rows for entry in row]).reshape(-1, 2).T
    starts = np.cumsum([0, *map(len, rows)])
    X = sparse.csr_array((values.astype(dtype), columns.astype("i4"), starts), (len(rows), 6))
    model = fitted_to_sparse_rows(gaps)
    used = [[j for j, _ in row if j not in (1, 4)] for row in rows]
    if all(len(set(row)) == len(row) for row in used):
        assert_array_equal(model.quick_raw(X, 1), model.raw(X))
    else:
        assert model.quick_raw(X, 1) is None  # repeated entries must be summed first


@pytest.mark.parametrize(
    ("part", "value"), [("indices", 6), ("indices", -1), ("indptr", 99), ("indptr", -1)]
)
def test_damaged_sparse_rows_take_the_way_that_refuses_them(part, value):
    X = sparse.csr_array(np.ones((2, 6)))
    getattr(X, part)[1] = value
    assert fitted_to_sparse_rows(False).quick_raw(X, 1) is None


@pytest.mark.parametrize(
    "dtype", [*NUMBER_TYPES, *OTHER_TYPES[:-2], "M8[ns]", "m8[ns]", "datetime64[ns, UTC]"]
)
def test_a_short_frame_of_one_type(dtype):
    X = pd.DataFrame({"x": np.arange(99) % 2})
    model = fb.HistGradientBoostingRegressor(max_iter=1).fit(X, X["x"])
    frame = X[:2].astype(dtype)
    if dtype[:2] in ("M8", "m8", "da"):
        with pytest.raises(ValueError, match="now holds times"):
            model.predict(frame)
    else:
        assert_array_equal(model.predict(frame), model.predict(X)[:2])
