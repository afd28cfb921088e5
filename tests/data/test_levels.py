"""A value is one level, however it was typed."""

import datetime
import unicodedata

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastboost as fb

DAYS = [datetime.date(2024, 1, day) for day in (1, 2, 3)]
FORMS = {
    "numbers": ([0, 7, 2.5], ["0", "7", "2.5"]),
    "padded codes": ([0, 7, 25], ["000", "007", "025"]),
    "booleans": ([True, False], ["True", "False"]),
    "capitals": (["true", "false"], ["TRUE", "FALSE"]),
    "floats": (np.float32([0.1, 0.7, 2.3]).tolist(), [0.1, 0.7, 2.3]),
    "dates": (DAYS, [str(day) for day in DAYS]),
    "blanks": (["Oslo", "Lima"], [" Oslo", "Lima\t"]),
    "accents": (["Malmö", "León"], [unicodedata.normalize("NFD", x) for x in ("Malmö", "León")]),
}


def frame(values, dtype=None):
    return pd.DataFrame({"c": pd.Series(values, dtype=dtype)})


def fit(X, y):
    model = fb.HistGradientBoostingRegressor(learning_rate=1, max_iter=5, categorical_features=[0])
    return model.fit(X, y)


@pytest.mark.parametrize("name", FORMS)
def test_a_fit_on_one_form_knows_the_other(name):
    y = np.arange(len(FORMS[name][0]))
    for first, second in FORMS[name], FORMS[name][::-1]:
        model = fit(frame(first * 30), np.tile(y, 30))
        assert_allclose(model.predict(frame(second)), y, atol=1e-3)


@pytest.mark.parametrize("name", FORMS)
def test_two_forms_in_one_column_are_one_level(name):
    first, second = FORMS[name]
    n = 30 * len(first)
    y = np.arange(2 * n) % len(first) + 9 * (np.arange(2 * n) >= n)  # the form tells much of it
    batches = [(frame(first * 30), y[:n]), (frame(second * 30), y[n:])]
    for model in (
        fit(frame(first * 30 + second * 30, object), y),
        fit(fb.Dataset.from_batches(batches, categorical_features=[0]), None),
    ):
        assert_allclose(model.predict(frame(first)), np.arange(len(first)) + 4.5, atol=1e-3)
        assert_array_equal(model.predict(frame(second)), model.predict(frame(first)))


def test_whole_numbers_that_a_float32_cannot_tell_apart_stay_apart():
    model = fit(frame([2.0**24, None] * 30), [1, 0] * 30)
    assert_allclose(model.predict(frame([2.0**24, 2.0**24 + 1])), [1, 0], atol=1e-3)


@pytest.mark.parametrize(
    ("first", "later", "message"),
    [
        (["a", "b"], [1], "held text during fit, but now holds numbers"),
        (["True", "?"], [7], "held text during fit, but now holds numbers"),
        (["a", "b"], DAYS, "held text during fit, but now holds times"),
        ([1, 2], ["a"], "held numbers during fit, but now holds text"),
        ([1, 2], DAYS, "held numbers during fit, but now holds times"),
        (DAYS[:2], [20240101], "held times during fit, but now holds numbers"),
        (DAYS[:2], ["1/1/2024"], "held times during fit, but now holds text"),
    ],
)
def test_a_change_of_type_that_loses_every_level_is_refused(first, later, message):
    with pytest.raises(ValueError, match=f"'c' {message}"):
        fit(frame(first * 30), [0, 1] * 30).predict(frame(later))


@pytest.mark.parametrize(
    ("first", "later"),
    [
        (["a", "b"], ["7"]),
        (["1", "2"], ["a"]),
        (["1", "2"], ["2024-01-01"]),
        (["True", "?"], [False]),
        (["1", "a"], [5]),
        (DAYS[:2], ["2030-01-01"]),
    ],
)
def test_a_new_level_is_no_change_of_type(first, later):
    model = fit(frame(first * 30), [0, 1] * 30)
    assert model.predict(frame(later)) == model.predict(frame([None]))


@pytest.mark.parametrize("blank", ["", " "])
def test_a_blank_that_is_not_learned_is_a_null_in_a_categorical_too(blank):
    words = [blank, *[None] * 40, *(f"w{number % 40}" for number in range(400))]
    y = [9 * (word is None) for word in words]
    for dtype in "string", "category":
        X = pd.DataFrame({"word": pd.Series(words, dtype=dtype)})
        model = fb.HistGradientBoostingRegressor(max_iter=5).fit(X, y)
        assert model.predict(X)[0] == model.predict(X)[1]
