"""The same values give the same model, whatever holds them."""

import datetime
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from every_estimator import ESTIMATORS, assert_learns, fit, noisy_table, scores, stopping_early
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse
from searching import examples

import fastboost as fb

Hist = fb.HistGradientBoostingRegressor
NUMBERS = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]
TIMES = ["M8[s]", "M8[ms]", "M8[us]", "M8[ns]", "m8[s]", "m8[us]", "m8[ns]"]
SPARSE = [
    getattr(sparse, f"{layout}_{kind}")
    for layout in ("csr", "csc", "coo", "lil", "dok", "bsr", "dia")
    for kind in ("array", "matrix")
]


def random_values(dtype, n_rows, n_distinct, rng):
    """Spread over the type's whole range, with its ends and zero among them."""
    if dtype == "text":
        words = ["", " ", "é", "None", "nan", *(f"w{i}" for i in range(n_distinct))]
        return np.append("word", rng.choice(words, n_rows - 1))
    if (dtype := np.dtype(dtype)).kind == "b":
        return rng.random(n_rows) < 0.3
    if dtype.kind in "Mm":
        pool = 1_700_000_000 + rng.integers(-n_distinct, n_distinct, n_distinct)
    elif dtype.kind == "f":
        info = np.finfo(dtype)
        pool = [0, -0.0, np.inf, -np.inf, info.max, info.tiny, *rng.normal(size=n_distinct)]
    else:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        pool = [0, 0, low, high, high - 1, *rng.integers(low, high, n_distinct, dtype).tolist()]
    return rng.choice(np.array(pool, dtype), n_rows)


def objects(column):
    """Python's own scalars, or NumPy's for times, with None for gaps."""
    values = list(column.data) if column.dtype.kind in "Mm" else column.data.tolist()
    return [None if gap else value for value, gap in zip(values, column.mask, strict=True)]


def arrow_table(columns, text=pa.string(), chunked=False):  # noqa: B008
    def convert(column):
        array = pa.array(column.data, mask=column.mask)
        if column.dtype.kind != "U":
            return array
        return array.dictionary_encode() if text is None else array.cast(text)

    def part(rows):
        return pa.table({f"c{j}": convert(column[rows]) for j, column in enumerate(columns)})

    if not chunked:
        return part(slice(None))
    # Each chunk has its own dictionary, one is empty, and the last starts inside its buffer.
    return pa.concat_tables([part(slice(3)), part(slice(0)), part(slice(None)).slice(3)])


def pandas_frame(columns, text):
    def convert(column):
        if column.dtype.kind == "U":
            return pd.Series(objects(column), dtype=text)
        if column.dtype.kind in "biu" and column.mask.any():
            return pd.Series(pd.array(column.data)).mask(column.mask)
        return pd.Series(
            column.filled(np.array(None, column.dtype)) if column.mask.any() else column.data
        )

    frame = pd.DataFrame({f"c{j}": convert(column) for j, column in enumerate(columns)})
    return frame.set_axis(np.arange(len(frame))[::-1] // 2)


def rows_of(columns):
    return list(zip(*map(objects, columns), strict=True))


MIXED = {
    "pandas": lambda columns: pandas_frame(columns, "string"),
    "pandas categories": lambda columns: pandas_frame(columns, "category"),
    "pandas objects": lambda columns: pd.DataFrame(rows_of(columns), dtype=object),
    "pandas on Arrow": lambda columns: arrow_table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "pandas on Arrow dictionaries": lambda columns: arrow_table(columns, None, True).to_pandas(
        types_mapper=pd.ArrowDtype
    ),
    "polars": lambda columns: pl.from_arrow(arrow_table(columns, chunked=True), rechunk=False),
    "polars categories": lambda columns: pl.from_arrow(arrow_table(columns, None)),
    "Arrow": lambda columns: arrow_table(columns, pa.large_string(), True),
    "Arrow views": lambda columns: arrow_table(columns, pa.string_view()),
    "Arrow dictionaries": lambda columns: arrow_table(columns, None, True),
    "record batch": lambda columns: arrow_table(columns, None).to_batches()[0],
    "object array": lambda columns: np.array(rows_of(columns), object),
    "lists": rows_of,
}


@dataclass
class Case:
    columns: list
    kind: type
    y: np.ndarray
    weights: np.ndarray | None
    parameters: dict

    def check(self, tables):
        """Each table gives the first one's model, and the first one's predictions."""
        expected = None
        for name, X in tables.items():
            model = fit(self.kind, X, self.y, self.weights, **self.parameters)
            if expected is None:
                first, expected = model, (scores(model, X), model.feature_importances_)
                assert np.isfinite(expected[0]).all()
            assert_array_equal(scores(model, X), expected[0], name)
            assert_array_equal(model.feature_importances_, expected[1], name)
            assert_array_equal(scores(first, X), expected[0], name)


@st.composite
def cases(draw, dtypes):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n_rows = draw(st.sampled_from([200, 12, 65, 1500]))
    columns = [
        np.ma.masked_array(
            random_values(dtype, n_rows, draw(st.sampled_from([3, 40, 400])), rng),
            (rng.random(n_rows) < draw(st.sampled_from([0, 0.2, 0.9]))) & (np.arange(n_rows) > 0),
            shrink=False,
        )
        for dtype in draw(dtypes)
    ]
    kind = draw(st.sampled_from(ESTIMATORS))
    y = rng.permutation(n_rows) % draw(st.integers(2, 3))
    weights = draw(st.sampled_from([None, rng.random(n_rows), np.arange(1, n_rows + 1) % 5]))
    numbered = [j for j, column in enumerate(columns) if rng.random() < 0.5]
    parameters = {
        "stages": 3,
        "max_bins": draw(st.sampled_from([255, 2, 17, 256, 65535])),
        "max_depth": draw(st.integers(2, 6)),
        "min_samples_leaf": draw(st.sampled_from([1, 5])),
        "categorical_features": draw(st.sampled_from(["from_dtype", None, numbered])),
        **draw(st.sampled_from([{}, stopping_early(kind)])),
    }
    if kind is fb.AdaBoostClassifier:
        parameters["algorithm"] = "real"  # discrete stages refuse to start at chance level
    return Case(columns, kind, y, weights, parameters)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@examples(40)
@given(cases(st.lists(st.sampled_from(4 * ["text"] + NUMBERS + TIMES), min_size=1, max_size=4)))
def test_mixed_columns(case):
    case.check({name: make(case.columns) for name, make in MIXED.items()})


@pytest.mark.filterwarnings("ignore:X has feature names", "ignore:Constructing a DIA")
@examples(40)
@given(cases(st.sampled_from(NUMBERS).map(lambda dtype: 3 * [dtype])), st.sampled_from(SPARSE))
def test_numeric_matrices(case, sparse_type):
    masked = np.ma.column_stack(case.columns)
    case.check({"masked": masked, "Fortran": masked.T.copy().T, "Arrow": arrow_table(case.columns)})
    X = masked.filled(0)
    tables = {
        "array": X,
        "swapped": X.astype(X.dtype.newbyteorder()),
        "strided": np.asfortranarray(X[::-1])[::-1],
        "lists": X.tolist(),
    }
    if X.dtype != np.float16:  # which SciPy does not store
        tables["sparse"] = sparse_type(X)
        tables["sparse frame"] = pd.DataFrame(X).astype(pd.SparseDtype(X.dtype, X.dtype.type(0)))
    case.check(tables)


@pytest.mark.parametrize("dtype", ["U", "S", "T", "O", "g"])
def test_arrays_of_text_that_spells_numbers_are_numbers(dtype):
    X, y = noisy_table()
    X[::9, 0] = np.nan
    text = X.astype(str).astype(dtype)
    assert_array_equal(fit(Hist, text, y).predict(text), fit(Hist, X, y).predict(X))


@pytest.mark.parametrize("dtype", ["U", "S", "T", "O"])
def test_arrays_of_other_text_are_categories(dtype):
    X, y = np.tile(["1", "01", "x", "1_0"], 40)[:, None], np.tile([0, 1, 0, 1], 40)
    model = fit(Hist, X.astype(dtype), y)
    assert_learns(model, X, y)
    assert_learns(model, X[1:2].astype(dtype), [1])


DAYS = [datetime.date(2024, 1, 1) + datetime.timedelta(i) for i in range(100)]
PRICES = [Decimal(i) / 4 for i in range(100)]


@pytest.mark.parametrize(
    "make",
    [
        lambda: pd.DataFrame({"x": DAYS}),
        lambda: pl.DataFrame({"x": DAYS}),
        lambda: pa.table({"x": DAYS}),
        lambda: pa.table({"x": pa.array(DAYS, pa.date64())}),
        lambda: pa.table({"x": DAYS}).to_pandas(types_mapper=pd.ArrowDtype),
        lambda: pd.DataFrame({"x": pd.period_range("2024-01", periods=100, freq="M")}),
        lambda: pd.DataFrame({"x": pd.to_datetime(np.arange(100) + 17 * 10**17)}).astype(object),
        lambda: pd.DataFrame({"x": np.arange(3000, 3100).astype("M8[Y]").astype("M8[s]")}),
        lambda: pd.DataFrame({"x": PRICES}),
        lambda: pl.DataFrame({"x": PRICES}),
        lambda: pa.table({"x": PRICES}),
        lambda: pa.table({"x": [Decimal(17 * 10**17 + i) for i in range(100)]}),
        lambda: pl.DataFrame({"x": pl.Series(range(100), dtype=pl.Int128)}),
        lambda: pd.DataFrame({"x": pd.arrays.SparseArray(np.arange(100.0))}),
        lambda: [[2**53 + i, 0.5] for i in range(100)],
        lambda: [[10**30 * i] for i in range(100)],
    ],
)
def test_other_ordered_types(make):
    X, y = make(), np.arange(100) > 40
    assert_learns(fit(Hist, X, y), X, y)


@pytest.mark.parametrize("max_bins", [255, 1000, 65535])
def test_large_sparse_and_dense_tables_agree_and_keep_rare_values(max_bins):
    rng, n = np.random.default_rng(0), 130_000
    X = np.zeros((n, 16), np.float32)
    X[:, 0] = rng.normal(size=n) * (rng.random(n) < 0.3)
    X[:, 1] = rng.integers(-2, 3, n) * (rng.random(n) < 0.1)
    X[rng.integers(n, size=50), 0] = np.nan
    X[rng.integers(n, size=3), 0] = np.inf
    rare = rng.choice(n, 14, replace=False)  # some of which the sample for the bins will miss
    X[rare, np.arange(2, 16)] = np.tile([1, -1], 7)
    y = np.nan_to_num(X[:, 0], posinf=9) + X[:, 1] + 1000 * X[:, 2:].any(axis=1)
    parameters = {"max_bins": max_bins, "min_samples_leaf": 1, "early_stopping": False}
    model = fit(Hist, X, y, stages=3, learning_rate=1, **parameters)
    assert np.abs(model.predict(X[rare]) - y[rare]).max() < 1
    for table in sparse.csr_array(X), sparse.csc_array(X):
        other = fit(Hist, table, y, stages=3, learning_rate=1, **parameters)
        assert_array_equal(other.predict(table), model.predict(X))


@pytest.mark.parametrize("max_bins", [256, 257, 5000, 65535])
def test_every_bin_can_be_split_off(max_bins):
    X = np.append(np.arange(max_bins), np.nan)[:, None]
    for cut in 1, 255, max_bins - 1, max_bins:
        y = np.arange(len(X)) >= cut
        model = fit(fb.AdaBoostClassifier, X, y, stages=1, max_bins=max_bins)
        assert_array_equal(model.predict(X), y)
