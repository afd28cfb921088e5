"""Quantities and times that a file has left as text."""

import io
import json
import pickle

import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pytest
from every_estimator import every_estimator, fit, scores
from numpy.testing import assert_allclose, assert_array_equal

import fastboost as fb
from fastboost._data import text as rule
from fastboost._estimators import storing
from fastboost._formats import archive
from fastboost.compat import LGBMRegressor

N = 900
rng = np.random.default_rng(0)
CENTS = rng.integers(-200_000, 200_000_000, N) // rng.choice([1, 100, 1000], N)
AMOUNTS = CENTS / 100
WHOLE = rng.integers(90_000, size=N)
MOMENTS = pd.Timestamp("2022") + pd.to_timedelta(rng.integers(900 * 86400, size=N), "s")
DAYS = MOMENTS.normalize()
GAPS = rng.random(N) < 0.05


def swapped(text, group="."):
    return text.translate(str.maketrans({",": group, ".": ","}))


def amounts(spell):
    return AMOUNTS, [spell(x) for x in AMOUNTS]


def times(clean, form):
    return clean, clean.strftime(form).tolist()


SPELLINGS = {
    "decimals": amounts(str),
    "exponents": amounts("{:.10E}".format),
    "thousands": amounts("{:,.2f}".format),
    "whole thousands": (WHOLE, [f"{x:,}" for x in WHOLE]),
    "lakhs": (WHOLE + 1e5, [f"1,{x // 1000:02},{x % 1000:03}" for x in WHOLE]),
    "apostrophes": amounts(lambda x: f"CHF {x:,.2f}".replace(",", "'")),
    "decimal comma": amounts(lambda x: swapped(f"{x:.2f}")),
    "three decimals": (WHOLE % 2000 / 1000, [swapped(f"{x % 2000 / 1000:.3f}") for x in WHOLE]),
    "thousands points": amounts(lambda x: swapped(f"{x:,.2f} €")),
    "thousands spaces": amounts(lambda x: swapped(f"{x:,.2f}", "\u202f")),
    "dollars": amounts(lambda x: f"${x:,.2f}".replace("$-", "-$")),
    "reais": amounts(lambda x: swapped(f"R$ {x:,.2f}")),
    "some dollars": amounts(lambda x: f"${x}" if int(x) % 3 else f" {x} "),
    "rupees": amounts(lambda x: f"{'-' * int(x < 0)}Rs.{abs(x)}"),
    "percent": amounts("{}%".format),
    "weights": (WHOLE, [f"{x} kg" for x in WHOLE]),
    "distances": (WHOLE, [swapped(f"{x:,} km") for x in WHOLE]),
    "heavy weights": ((1000 + WHOLE) / 1000, [f"{1 + x / 1000:.3f} t" for x in WHOLE]),
    "areas": amounts("{} m2".format),
    "brackets": amounts(lambda x: f"(${-x})" if x < 0 else f"${x}"),
    "trailing minus": amounts(lambda x: f"{-x}-" if x < 0 else str(x)),
    "minus sign": amounts(lambda x: str(x).replace("-", "\u2212")),
    "full width": amounts(lambda x: "".join(chr(0xFEE0 + ord(c)) for c in str(x))),
    "iso": times(MOMENTS, "%Y-%m-%dT%H:%M:%S"),
    "zones": (MOMENTS, MOMENTS.tz_localize("UTC").tz_convert("America/St_Johns").astype(str)),
    "fractions": times(MOMENTS + pd.to_timedelta(WHOLE, "us"), "%Y/%m/%d %H:%M:%S.%f UTC"),
    "day first": times(DAYS, "%d/%m/%Y"),
    "month first": (DAYS, [f"{x.month}/{x.day}/{x.year}" for x in DAYS]),
    "points": times(MOMENTS.floor("min"), "%d.%m.%y %H:%M"),
    "short years": times(DAYS, "%d-%m-%y"),
    "short years first": times(DAYS, "%y-%m-%d"),
    "twelve hours": times(MOMENTS, "%m/%d/%Y %I:%M:%S %p"),
    "names": times(DAYS, "%d-%b-%y"),
    "long names": times(DAYS, "%A, %B %d, %Y"),
    "ctime": times(MOMENTS, "%a %b %d %H:%M:%S +0000 %Y"),
    "quarters": (DAYS.to_period("Q").to_timestamp(), DAYS.to_period("Q").astype(str)),
    "logs": times(MOMENTS, "%d/%b/%Y:%H:%M:%S +0000"),
    "compact": times(MOMENTS, "%Y%m%dT%H%M%SZ"),
    "clock first": times(MOMENTS.floor("min"), "%H:%M %d %m %Y"),
    "hours": times(MOMENTS.floor("h"), "%Y. %m. %d. - %I %p"),
    "months": times(DAYS.to_period("M").to_timestamp(), "%b-%Y"),
    "far years": times(
        pd.DatetimeIndex(DAYS.to_numpy("M8[D]") - (10**5 * (WHOLE % 4)).astype("m8[D]")), "%d %b %Y"
    ),
}


def frame(cells):
    return pd.DataFrame({"c": cells})


def marked(cells, marker="?"):
    return frame(np.where(GAPS, marker, np.array(cells, object)))


def ranks(values):
    return pd.Series(values).rank(pct=True).to_numpy()


def trained(X, y=None, **params):
    return fb.HistGradientBoostingRegressor(max_iter=20, **params).fit(X, y)


def through_onnx(model, X):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    exported = fb.to_onnx(model, dtype=np.float64).SerializeToString()
    session = onnxruntime.InferenceSession(exported, options, providers=["CPUExecutionProvider"])
    return session.run(None, {"text": X.fillna("").to_numpy(object)})[0]


def in_batches(X, y, rows, read=pd.read_csv):
    """As a reader gives them that types each batch on its own."""
    files = [(X[i : i + rows].assign(y=y[i : i + rows])) for i in range(0, len(X), rows)]
    batches = [read(io.BytesIO(part.to_csv(index=False).encode())) for part in files]
    parts = [(part[["c"]], y[i * rows : (i + 1) * rows]) for i, part in enumerate(batches)]
    return fb.Dataset.from_batches(parts)


@pytest.mark.parametrize("name", SPELLINGS)
def test_text_gives_the_model_of_the_clean_column(name):
    values, cells = SPELLINGS[name]
    X, clean, y = marked(cells), frame(pd.Series(values).mask(GAPS)), ranks(values)
    expected = trained(clean, y).predict(clean)
    assert np.corrcoef(expected, y)[0, 1] > 0.95
    for model in trained(X, y), trained(fb.Dataset(X, y)), trained(in_batches(X, y, 100)):
        model = pickle.loads(pickle.dumps(model))
        assert_array_equal(model.predict(X), expected)
        assert_array_equal(model.predict(clean), expected)
    assert_array_equal([model.predict(X[i : i + 1])[0] for i in range(40)], expected[:40])


@pytest.mark.parametrize("name", SPELLINGS)
def test_onnx_reads_text_as_predict_does(name):
    values, cells = SPELLINGS[name]
    X = marked(cells)
    model = trained(X[:600], ranks(values)[:600] + GAPS[:600])
    # Each cell with one character changed is mostly another value, and often none.
    changes = zip(cells, WHOLE, rng.choice(list("0123456789012-., e"), N), strict=True)
    changed = [x[: at % len(x)] + new + x[at % len(x) + 1 :] for x, at, new in changes]
    X = frame([*X["c"], *changed, "", None, "inf", "-inf", "1e-05", "(", "0"])
    assert_allclose(through_onnx(model, X), model.predict(X), rtol=1e-12)
    assert len(through_onnx(model, X[:0])) == 0


@every_estimator
def test_every_estimator_reads_text(kind):
    X, y = frame(SPELLINGS["dollars"][1]), ranks(AMOUNTS) // 0.5001
    assert_array_equal(
        scores(fit(kind, X, y), X), scores(fit(kind, frame(AMOUNTS), y), frame(AMOUNTS))
    )


def test_lightgbm_programs_read_text():
    X, y = marked(SPELLINGS["percent"][1]), ranks(AMOUNTS)
    assert LGBMRegressor(n_estimators=40).fit(X[:600], y[:600]).score(X[600:], y[600:]) > 0.9


def codes_and_quantities():
    """Whole numbers with a trend, a few of which are also codes with an effect of their own."""
    is_code = np.arange(N) % 3 == 0
    values = np.where(is_code, 5001 + 8000 * (WHOLE % 11), WHOLE)
    return marked(values.astype(str)), values / 90_000 + is_code * ~GAPS


def test_whole_numbers_are_both_a_number_and_a_level():
    X, y = codes_and_quantities()
    model = trained(X, y, learning_rate=0.5)
    later = frame(["45001", "49000", "10", "89999"])
    assert_allclose(model.predict(later), [1.5, 0.54, 0, 1], atol=0.15)
    assert_array_equal(model.predict(later.astype(int)), model.predict(later))
    assert_allclose(
        through_onnx(model, pd.concat([X, later])), model.predict(pd.concat([X, later]))
    )
    assert model.feature_importances_.tolist() == [1]
    conditions = pd.DataFrame(model.trees_to_table())
    on_numbers = conditions["condition"].str.startswith("c <= ")
    assert on_numbers.any() and conditions["condition"].str.contains("'45001'").any()
    assert_array_equal(conditions["threshold"].notna(), on_numbers)


def test_a_constraint_holds_on_numbers_that_may_be_codes():
    X, y = codes_and_quantities()
    grid = frame(np.arange(40_000, 50_000).astype(str))
    assert (np.diff(trained(X, y).predict(grid)) < 0).any()
    steps = np.diff(trained(X, y, monotonic_cst=[1]).predict(grid))
    assert steps.min() == 0 < steps.max()


@pytest.mark.parametrize(
    "levels",
    [
        ["3.1", "3.10", "3.9", "3.11"],
        ["1", "01", "2", "3"],
        ["1.5", "2.5", "3.5", "none", "unlimited"],
        ["250.8", "428", "V57", "E88", "250.1"],
        ["2024-01-01", "2024-02-01", "2024-03-01", "never", "pending"],
        ["9:30", "12:00", "4:15 pm", "0:00"],
        ["1.2.10", "1.3.10", "2.1.11", "2.1.12"],
    ],
)
@pytest.mark.parametrize("make", [frame, lambda cells: np.array(cells)[:, None]])
def test_cells_that_may_be_codes_stay_apart(levels, make):
    y = np.arange(len(levels)) % 2 + np.arange(len(levels))[::-1] * 2
    model = trained(make(levels * 40), np.tile(y, 40), learning_rate=1)
    assert_allclose(model.predict(make(levels)), y, atol=1e-3)
    assert_allclose(through_onnx(model, frame(levels)), y, atol=1e-3)
    assert model.predict(make(["3.13rc1"])) == model.predict(make([None]))


def test_a_time_of_day_is_ordered():
    X, y = frame(MOMENTS.strftime("%I:%M:%S %p")), (MOMENTS - DAYS) / pd.Timedelta("1D")
    model = trained(X[:600], y[:600], learning_rate=0.5)
    assert model.score(X[600:], y[600:]) > 0.99
    assert_allclose(through_onnx(model, X), model.predict(X))


@pytest.mark.parametrize("read", [pd.read_csv, pl.read_csv])
@pytest.mark.parametrize("rows", [30, 450])
@pytest.mark.parametrize(
    "cells",
    [WHOLE % 50, WHOLE, AMOUNTS, WHOLE % 2 == 0, [f"{x % 90:03}" for x in WHOLE]],
    ids=["codes", "whole", "decimals", "booleans", "padded"],
)
def test_batches_that_a_reader_typed_differently(cells, rows, read):
    y = ranks(cells) + pd.factorize(np.array(cells))[0] % 3
    X = frame(np.where(np.isin(np.arange(N), [500, 501, 890]), "?", np.array(cells).astype(str)))
    assert_array_equal(trained(in_batches(X, y, rows, read)).predict(X), trained(X, y).predict(X))


def test_a_batch_or_a_later_call_never_decides_again():
    order = np.argsort(DAYS.day, kind="stable")  # the first third of the rows are in doubt
    X, y = frame(DAYS[order].strftime("%m/%d/%Y")), ranks(DAYS[order])
    dataset = in_batches(X, y, 100)
    model, expected = trained(dataset), trained(frame(DAYS[order]), y).predict(frame(DAYS[order]))
    assert_array_equal(model.predict(X[:100]), expected[:100])
    assert_array_equal(model.predict(fb.Dataset(X[:100], reference=dataset)), expected[:100])
    model.set_params(warm_start=True, max_iter=30).fit(X[:300], y[:300])
    assert model.score(X[:300], y[:300]) > 0.99


@pytest.mark.parametrize("n_words", [N // 2 * 9, N // 2 * 11])
def test_batches_of_ids_count_towards_the_reading(n_words):
    """One batch is clearly words, and so is not looked at until the other calls for it."""
    words, prices = [f"id{i}" for i in range(n_words)], [f"${i}.5" for i in range(5 * N)]
    y = np.arange(n_words + 5 * N) / N
    batches = [(frame(words), y[:n_words]), (frame(prices), y[n_words:])]
    later = frame(["$1.25", "$4000.25"])
    for model in trained(frame(words + prices), y), trained(fb.Dataset.from_batches(batches)):
        assert (np.ptp(model.predict(later)) > 1) == (n_words < 5 * N)


def test_ids_are_not_all_parsed(monkeypatch):
    seen, by_shape = [], rule.by_shape
    monkeypatch.setattr(rule, "by_shape", lambda cells: seen.append(len(cells)) or by_shape(cells))
    trained(frame([f"user{i}" for i in range(20_000)]), np.arange(20_000))
    assert 0 < sum(seen) <= rule.SAMPLE_ROWS


def reading_of(cells):
    X = frame(cells)
    return fb.Dataset(X)._table.readings.get(0)


def test_both_sides_of_each_threshold():
    fractions = [f"{i}.5" for i in range(rule.MAX_CODES + 1)]
    words = [f"w{'x' * i}" for i in range(rule.MAX_WORDS + 1)]
    assert reading_of([*fractions[:-1], "0.50"]).levels == "all"
    assert reading_of([*fractions, "0.50"]).levels == "none"
    assert reading_of(fractions[:40] + words[:-1] * 5).levels == "others"
    assert reading_of(fractions[:40] + words * 5) is None
    assert reading_of(["1.5"] * 51 + words[:2] * 25) and not reading_of(
        ["1.5"] * 50 + words[:2] * 25
    )
    assert reading_of(["1.5"] * 95 + ["2.5 kg"] * 5).spelling.suffix == "kg"
    assert reading_of(["1.5"] * 96 + ["2.5 kg"] * 4).spelling.suffix == ""
    assert reading_of(["1"] * 90 + ["2.5"] * 10 + ["?"]).levels == "all"
    assert reading_of(["1"] * 89 + ["2.5"] * 11 + ["?"]).levels == "none"


def test_dates_in_doubt_are_refused_unless_they_are_categories():
    X, y = frame([f"{1 + i % 12:02}/{1 + i % 7:02}/2024" for i in range(N)]), WHOLE
    with pytest.raises(ValueError, match=r"'c' holds dates whose day.*'08/01/2024'.*Convert"):
        trained(X, y)
    assert trained(X, y, categorical_features=["c"]).is_categorical_.all()
    assert trained(X.astype("category"), y).is_categorical_.all()
    years = frame([f"01/01/{2000 + i % 20}" for i in range(N)])
    assert trained(years, np.arange(N) % 20).predict(frame(["01/01/2030"])) > 17


def test_categorical_features_overrides_a_reading():
    X, y = codes_and_quantities()
    for rows in X, fb.Dataset(X):
        model = trained(rows, y, categorical_features=["c"])
        assert np.ptp(model.predict(frame(["10", "89999"]))) == 0


@pytest.mark.parametrize(
    ("first", "later"),
    [
        ("dollars", SPELLINGS["thousands points"][1]),
        ("decimals", SPELLINGS["decimal comma"][1]),
        ("decimals", DAYS),
        ("decimals", [f"id{i}" for i in range(40)]),
        ("day first", SPELLINGS["month first"][1]),
        ("day first", WHOLE),
        ("iso", ["3/1/2024"]),
    ],
)
def test_another_spelling_at_prediction_is_refused(first, later):
    values, cells = SPELLINGS[first]
    with pytest.raises(ValueError, match=r"'c' held \w+ during fit, but now holds cells such as"):
        trained(marked(cells), ranks(values)).predict(frame(later))


def test_a_json_request_for_a_model_of_datetimes():
    X = frame(MOMENTS.tz_localize("UTC").tz_convert("Europe/Oslo"))
    model = trained(X, ranks(MOMENTS))
    request = pd.DataFrame(json.loads(X[:5].to_json(orient="records", date_format="iso")))
    assert_array_equal(model.predict(request), model.predict(X[:5]))
    with pytest.raises(ValueError, match=r"'c' held datetimes.*ISO 8601"):
        model.predict(request.assign(c="3/1/2024"))
    assert_array_equal(model.predict(request.to_dict("records")), model.predict(X[:5]))


def test_iso_times_that_only_python_reads_are_not_exported():
    X, y = frame(MOMENTS.strftime("%Y-%m-%dT%H%M%S")), ranks(MOMENTS)
    model = trained(X, y)
    assert_array_equal(model.predict(X), trained(frame(MOMENTS), y).predict(X))
    with pytest.raises(ValueError, match="column 'c' holds times"):
        fb.to_onnx(model)


def test_onnx_knows_each_spelling_that_a_level_had():
    X, y = frame(["Oslo", " Oslo", "Lima", None] * 30), [1, 1, 0, 0] * 30
    model = pickle.loads(pickle.dumps(trained(X, y, learning_rate=1)))
    assert_allclose(through_onnx(model, X), y, atol=1e-3)


def test_many_words_beside_dates_are_explained():
    cells = np.where(WHOLE % 5, DAYS.astype(str), [f"w{'x' * (x % 40)}" for x in WHOLE // 5])
    X, y = frame(cells), np.where(WHOLE % 5, ranks(DAYS), 2 + WHOLE // 5 % 2)
    model = trained(X, y, learning_rate=0.5, min_samples_leaf=2)
    assert model.score(X, y) > 0.98
    assert_allclose(through_onnx(model, X), model.predict(X))
    assert_allclose(model.shap_values(X)[:, 0] + model.expected_value_, model.predict(X))
    conditions = " ".join(model.trees_to_table()["condition"])
    assert "c <= 2023-" in conditions and "no known level" in conditions and "'wx" in conditions


def test_a_column_of_numbers_takes_bare_numbers_and_booleans_as_text():
    model = trained(frame([True, False] * 40), [1, 0] * 40, learning_rate=1)
    assert_allclose(model.predict(frame(["True", " false", "1.0"])), [1, 0, 1], atol=1e-3)
    with pytest.raises(ValueError, match=r"'c' held numbers .* text, such as 'maybe'"):
        model.predict(frame(["True", "maybe"]))


@pytest.mark.parametrize(
    ("field", "value", "problem"),
    [
        ("notation", "roman", "notation or unit"),
        ("notation", "dates", "notation or unit"),
        ("prefix", "1", "notation or unit"),
        ("levels", "some", "levels are unknown"),
        ("levels", "all", "levels are wrong"),
        ("column", 1, "absent column"),
        ("mixed", 0, "mixed is a int"),
    ],
)
def test_a_wrong_reading_in_a_file_is_named(field, value, problem, tmp_path):
    model = trained(frame(SPELLINGS["dollars"][1]), AMOUNTS)
    fields = storing.store(model, model._model, model._history)
    fields["columns"]["readings"][0][field] = value
    (tmp_path / "model").write_bytes(archive.pack(fields))
    with pytest.raises(ValueError, match=problem):
        fb.load(tmp_path / "model")
