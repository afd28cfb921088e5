"""Times and numbers that a file has left as text."""

import io
import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import fastboost as fb

rng = np.random.default_rng(0)
CLEAN = pd.DataFrame(
    {
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(90, size=900), "D"),
        "moment": pd.date_range("2024-03-20", periods=900, freq="h", tz="Europe/Oslo"),
        "size": rng.random(900).round(3),
        "count": rng.integers(200, size=900),
        "shop": rng.choice(["north", "south", "east"], 900),
    }
).mask(rng.random((900, 5)) < 0.05)
y = CLEAN.drop(columns="shop").rank(pct=True).sum(axis=1) + (CLEAN["shop"] == "east")


def fit(X, **params):
    return fb.HistGradientBoostingRegressor(max_iter=10, **params).fit(X, y)


def as_text(frame, gap=""):
    whole = frame.astype({"count": "Int64"})
    return io.StringIO(whole.to_csv(index=False, na_rep=gap))


@pytest.mark.parametrize("read", [pd.read_csv, pl.read_csv])
def test_a_csv_file_gives_the_model_of_the_clean_table(read):
    clean = CLEAN.assign(shop=CLEAN["shop"].fillna("none"))
    X = read(as_text(clean, gap=" "))
    expected = fit(clean).predict(clean)
    assert fit(clean).feature_importances_.min() > 0.01
    for model in fit(X), fit(clean), fit(fb.Dataset(X)):
        assert_array_equal(model.predict(X), expected)
        assert_array_equal(model.predict(clean), expected)


def test_a_json_request():
    model, row = fit(CLEAN), CLEAN.dropna()[:1]
    request = pd.DataFrame(json.loads(row.to_json(orient="records", date_format="iso")))
    assert_array_equal(model.predict(request), model.predict(row))
    with pytest.raises(ValueError, match=r"'day' held datetimes.*ISO 8601"):
        model.predict(request.assign(day="3/1/2024"))
    for dicts in request.to_dict("records"), request.to_dict("records")[0]:
        with pytest.raises(ValueError, match="data frame"):
            model.predict(dicts)


def test_a_word_among_numbers_is_named():
    X = pd.read_csv(as_text(CLEAN, gap="?"))[["size"]]
    with pytest.raises(ValueError, match=r"'size' holds numbers, apart from '\?'"):
        fit(X)
    assert fit(X, categorical_features=["size"]).is_categorical_.all()
    assert fit(X.astype("category")).is_categorical_.all()


@pytest.mark.parametrize("levels", [["007", "12", "40"], ["1.0", "2.5", "beta"], ["2024-01", "x"]])
def test_codes_stay_categories(levels):
    assert fit(pd.DataFrame({"code": np.resize(levels, 900)})).is_categorical_.all()


def test_blanks_around_a_level_are_forgiven():
    padded = CLEAN.assign(shop=" " + CLEAN["shop"])
    assert_array_equal(fit(CLEAN).predict(padded), fit(CLEAN).predict(CLEAN))
    assert_array_equal(fit(padded).predict(CLEAN), fit(CLEAN).predict(CLEAN))
