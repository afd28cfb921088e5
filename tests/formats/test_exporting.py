"""Our estimators' exports predict the same in LightGBM, XGBoost and Treelite, or are refused."""

import numpy as np
import pandas as pd
import pytest
from exchange_tables import array, fit_options, frame, outputs, target
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression

import fastboost as fb
from fastboost._formats import lightgbm as text_format
from fastboost._formats import xgboost as json_format
from fastboost._formats.exchange.errors import CannotExport

lightgbm, xgboost = pytest.importorskip("lightgbm"), pytest.importorskip("xgboost", "3.4")
pytestmark = pytest.mark.filterwarnings("ignore:.*WARNING.*deprecated:UserWarning")

Regressor, Classifier = fb.HistGradientBoostingRegressor, fb.HistGradientBoostingClassifier
BOTH = ["lightgbm", "xgboost"]
FOREST = {"forest": True, "subsample": 0.6}
# A kind of target, an estimator, and the formats that can hold it.
KINDS = [
    ("number", Regressor(), BOTH),
    ("number", Regressor("huber"), BOTH),
    ("number", Regressor("quantile", quantile=0.3), BOTH),
    ("number", Regressor("quantile", quantile=[0.48, 0.5, 0.52]), ["xgboost"]),
    ("number", Regressor("expectile", quantile=[0.3, 0.6]), ["xgboost"]),
    ("number", Regressor("quantile", quantile=[0.6, 0.3]), []),
    ("number", Regressor(drop_rate=0.5, skip_drop=0), BOTH),
    ("number", Regressor(min_samples_leaf=400), BOTH),
    ("number", Regressor(parallel_trees=2, **FOREST), BOTH),
    ("numbers", Regressor(), BOTH),
    ("numbers", Regressor(vector_leaves=True), BOTH),
    ("positive", Regressor("tweedie", tweedie_power=1.2), BOTH),
    ("share", Regressor("cross_entropy"), BOTH),
    ("share", Regressor("cross_entropy_lambda"), ["lightgbm"]),
    ("binary", Classifier(), BOTH),
    ("binary", Classifier("hinge"), ["xgboost"]),
    ("labels", Classifier(), BOTH),
    ("classes", Classifier(parallel_trees=2, subsample=0.6), BOTH),
    ("classes", Classifier(vector_leaves=True, **FOREST), BOTH),
    ("classes", Classifier("one_against_all"), BOTH),
    ("classes", fb.HistGradientBoostingRanker(), BOTH),
    ("times", fb.HistGradientBoostingSurvival(), BOTH),
    ("times", fb.HistGradientBoostingSurvival("aft"), BOTH),
    ("number", fb.GradientBoostingRegressor(init=DummyRegressor(strategy="median")), BOTH),
    ("binary", fb.GradientBoostingClassifier(loss="exponential"), BOTH),
    ("classes", fb.GradientBoostingClassifier(), BOTH),
    *[(kind, fb.LogitBoostClassifier(), BOTH) for kind in ("binary", "classes")],
    *[(kind, fb.AdaBoostClassifier(), BOTH) for kind in ("binary", "classes")],
    *[("binary", fb.AdaBoostClassifier(algorithm=x), BOTH) for x in ("real", "gentle", "SAMME.R")],
    ("classes", fb.AdaBoostClassifier(algorithm="SAMME.R"), BOTH),
    ("classes", fb.AdaBoostClassifier(algorithm="real"), []),
    ("number", fb.AdaBoostRegressor(), []),
]


def fit(model, X, y, stages=4):
    model.set_params(n_jobs=1, random_state=0, **{model._stage_limit: stages})
    return model.fit(X, y, **fit_options(model, len(X)))


def export(library, model, folder, **options):
    path = folder / ("model.txt" if library == "lightgbm" else "model.json")
    getattr(fb, f"to_{library}")(model, path, **options)
    return path


def their_predictions(path, X, **options):
    if path.suffix == ".txt":
        return lightgbm.Booster(model_file=path).predict(X, num_threads=1, **options)
    booster = xgboost.Booster({"nthread": 1}, model_file=path)
    return booster.predict(xgboost.DMatrix(X, enable_categorical=True, nthread=1), **options)


def assert_agree(path, found, expected):
    tolerance = 1e-10 if path.suffix == ".txt" else 1e-5
    assert_allclose(found, expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(("kind", "model", "libraries"), KINDS)
def test_every_estimator(kind, model, libraries, tmp_path):
    (X, score), unseen = frame(), frame(1)[0]
    fit(model, X, target(kind, score))
    for library in BOTH:
        if library not in libraries:
            with pytest.raises(CannotExport, match=r"link|rising order|median"):
                export(library, model, tmp_path)
            continue
        path = export(library, model, tmp_path)
        expected = model.predict(unseen) if "hinge" in repr(model) else outputs(model, unseen)
        assert_agree(path, their_predictions(path, unseen), expected)
        if "hinge" not in repr(model):
            assert_agree(path, outputs(fb.load(path), unseen), expected)


@pytest.fixture(scope="module")
def many_levels():
    X, y = frame(n_rows=12_000, n_levels=3000)
    model = fit(Regressor(early_stopping=False), X, y, 6)
    features = model._model.trees.forest.splits["feature"]
    assert features.max() >= X.shape[1], "no split is on a level's mean"
    return model, frame(1, 3000, n_levels=3000)[0]


@pytest.mark.parametrize("library", BOTH)
def test_thousands_of_levels_and_their_means(library, many_levels, tmp_path):
    model, unseen = many_levels
    unseen["city"] = unseen["city"].cat.reorder_categories(unseen["city"].cat.categories[::-1])
    unseen.loc[:20, "city"] = "é 2999"  # which is declared, but has no training rows
    path = export(library, model, tmp_path)
    assert_agree(path, their_predictions(path, unseen), model.predict(unseen))
    assert_agree(path, fb.load(path).predict(unseen), model.predict(unseen))


def test_an_undeclared_level_is_a_null_to_lightgbm_and_an_error_to_xgboost(many_levels, tmp_path):
    model, rows = many_levels
    novel, null = (rows.assign(city=pd.Categorical([x] * len(rows))) for x in ("new", None))
    path = export("lightgbm", model, tmp_path)
    assert_agree(path, their_predictions(path, novel), model.predict(null))
    with pytest.raises(xgboost.core.XGBoostError, match="new"):
        their_predictions(export("xgboost", model, tmp_path), novel)


@pytest.mark.parametrize("library", BOTH)
def test_their_explanations_and_leaves_are_ours(library, many_levels, tmp_path):
    model, rows = many_levels
    path, rows, fitted = export(library, model, tmp_path), rows[:200], model._model
    asked = {"pred_contrib" if library == "lightgbm" else "pred_contribs": True}
    parts = their_predictions(path, rows, **asked)
    assert_agree(path, parts[:, :-1], model.shap_values(rows))
    assert_agree(path, parts[:, -1], model.expected_value_)
    ids = (text_format if library == "lightgbm" else json_format).leaf_ids(fitted)
    leaves = ids[fitted.leaves(rows) + fitted.trees.forest.leaf_offsets[:-1]]
    assert_array_equal(their_predictions(path, rows, pred_leaf=True), leaves)


def test_xgboost_gets_each_classs_parallel_trees_together(tmp_path):
    X, score = frame()
    model = fit(Classifier(parallel_trees=2, subsample=0.6), X, target("classes", score))
    fitted, path = model._model, export("xgboost", model, tmp_path)
    ids = json_format.leaf_ids(fitted)[fitted.leaves(X) + fitted.trees.forest.leaf_offsets[:-1]]
    found = their_predictions(path, X, pred_leaf=True)
    assert_array_equal(found, ids[:, json_format.tree_order(fitted)])
    sliced = xgboost.Booster(model_file=path)[:2].predict(
        xgboost.DMatrix(X, enable_categorical=True)
    )
    assert_agree(path, sliced, list(model.staged_predict_proba(X))[1])


def test_gains_covers_and_inner_values_are_those_that_the_libraries_would_store(tmp_path):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 5, (500, 3)).astype(float)
    y = X @ [3, 2, 1] + rng.normal(size=500) > 12
    model = fit(Classifier(max_depth=2, learning_rate=0.3), X, y, 2)
    shared = {"learning_rate": 0.3, "max_depth": 2, "n_estimators": 2, "n_jobs": 1, "reg_lambda": 0}

    def assert_same_nodes(ours, theirs, columns):
        for column in columns:
            tables = (booster.trees_to_dataframe()[column].dropna() for booster in (ours, theirs))
            assert_allclose(*map(np.sort, tables), rtol=2e-3, atol=1e-5)

    ours = lightgbm.Booster(model_file=export("lightgbm", model, tmp_path))
    theirs = lightgbm.LGBMClassifier(verbose=-1, **shared).fit(X, y).booster_
    assert_same_nodes(ours, theirs, ["split_gain", "value", "weight", "count"])
    ours = xgboost.Booster(model_file=export("xgboost", model, tmp_path))
    theirs = xgboost.XGBClassifier(min_child_weight=0, **shared).fit(X, y).get_booster()
    assert_same_nodes(ours, theirs, ["Gain", "Cover"])


@pytest.mark.parametrize("library", BOTH)
@pytest.mark.parametrize(
    ("kind", "model"),
    [
        ("number", Regressor(**FOREST)),
        ("numbers", Regressor(vector_leaves=True)),
        ("positive", Regressor("poisson")),
        ("binary", Classifier()),
        ("classes", Classifier(parallel_trees=2, subsample=0.6)),
    ],
)
def test_codes_in_an_array_also_through_treelite(library, kind, model, tmp_path):
    (X, score), unseen = array(), array(1)[0]
    fit(model.set_params(categorical_features=[4]), X, target(kind, score))
    path, expected = export(library, model, tmp_path), outputs(model, unseen)
    assert_agree(path, their_predictions(path, unseen), expected)
    if library == "lightgbm" and kind == "numbers":
        return  # Treelite reads several outputs of LightGBM only as classes
    treelite = pytest.importorskip("treelite")
    loaded = getattr(treelite.frontend, f"load_{library}_model")(path)
    found = treelite.gtil.predict(loaded, unseen, nthread=1)
    assert_allclose(found.reshape(expected.shape), expected, rtol=1e-6, atol=1e-5)


@pytest.mark.parametrize("library", BOTH)
def test_coded_columns_overrides_the_type_that_was_fitted(library, tmp_path):
    X, y = array()
    numbers = pd.DataFrame(X, columns=[*"abcde"]).fillna({"e": 3}).astype({"e": int})
    typed = numbers.astype({"e": "category"})
    for fitted, given, coded in (typed, numbers, ["e"]), (numbers, typed, []):
        model = fit(Regressor(categorical_features=["e"]), fitted, y)
        for rows, options in (fitted, {}), (given, {"coded_columns": coded}):
            path = export(library, model, tmp_path, **options)
            assert_agree(path, their_predictions(path, rows), model.predict(rows))
    with pytest.raises(ValueError, match="coded_columns has 'z'"):
        export(library, model, tmp_path, coded_columns=["z"])


@pytest.mark.parametrize("library", BOTH)
def test_splits_that_part_off_only_the_gaps(library, tmp_path):
    rng, largest = np.random.default_rng(0), np.finfo(np.float32).max
    numbers = rng.choice([np.nan, -largest, 0, largest], 2000)
    levels = pd.Categorical(rng.choice([None] * 20 + [*map(str, range(60))], 2000))
    X = pd.DataFrame({"number": numbers, "level": levels})
    model = fit(Regressor(), X, X.isna() @ [3, 1])
    path = export(library, model, tmp_path)
    assert_agree(path, their_predictions(path, X), model.predict(X))


@pytest.mark.parametrize("library", BOTH)
@pytest.mark.parametrize("dtype", ["category", object])
def test_each_spelling_of_a_level_or_of_a_null_is_written(library, dtype, tmp_path):
    cells = np.tile(["", "a", "a ", " b", "b", "c"], 50)
    X = pd.DataFrame({"x": cells}, dtype=dtype)
    model = fit(Regressor(), X, np.tile([9, 1, 1, 5, 5, 0], 50))
    path = export(library, model, tmp_path)
    assert_agree(path, their_predictions(path, X.astype("category")), model.predict(X))


def test_neighbouring_float32s_stay_apart(tmp_path):
    X = (1 + np.arange(200) % 20 * 2.0**-23).astype(np.float32)[:, None]
    model = fit(Regressor(min_samples_leaf=1), X, np.arange(200) % 20)
    path = export("xgboost", model, tmp_path)
    assert_agree(path, their_predictions(path, X), model.predict(X))


@pytest.mark.parametrize(("loss", "size"), [("cross_entropy", 1e-9), ("gamma", 1e-20)])
def test_a_first_score_that_base_score_cannot_hold(loss, size, tmp_path):
    X, score = frame()
    model = fit(Regressor(loss), X, size * target("share", score))
    path = export("xgboost", model, tmp_path)
    assert_agree(path, their_predictions(path, X, output_margin=True), model._model.raw(X)[0])


STEPS = np.arange(200) % 10


@pytest.mark.parametrize(
    ("column", "model", "libraries", "message"),
    [
        (pd.to_datetime(STEPS, unit="D"), Regressor(), BOTH, "'x' holds times"),
        ([f"${step}.50" for step in STEPS], Regressor(), BOTH, "'x' holds text that spells"),
        (2**60 + STEPS, Regressor(), BOTH, "'x' holds integers that are too large"),
        (STEPS - 3, Regressor(categorical_features=["x"]), BOTH, "'x' has the level -3"),
        (STEPS, Regressor(offset_column="x"), BOTH, "offset_column 'x'"),
        (STEPS, fb.GradientBoostingRegressor(init=LinearRegression()), BOTH, "init=Linear"),
        (STEPS * 1e-40, Regressor(), ["lightgbm"], "'x' has values below 1e-35"),
        (1.7e9 + STEPS, Regressor(), ["xgboost"], "'x' has values near 1.7e.09 that a float32"),
        (pd.Categorical(STEPS / 4), Regressor(), ["xgboost"], "'x' are not all text or all"),
    ],
)
def test_what_a_format_cannot_hold_is_named(column, model, libraries, message, tmp_path):
    fit(model, pd.DataFrame({"x": column, "other": 1.0}), STEPS**2)
    for library in libraries:
        with pytest.raises(CannotExport, match=message):
            export(library, model, tmp_path)
    assert not list(tmp_path.iterdir())
    assert len(text_format.to_document(model._model, lenient=True).trees) == 4
    assert len(json_format.trees_of(json_format.to_document(model._model, lenient=True))) == 4


def test_codes_whose_sets_would_fill_the_disk_are_refused(tmp_path):
    codes = np.arange(4000) % 200
    model = Regressor(categorical_features=[0], min_samples_leaf=1)
    fit(model, 16_000_000 + codes[:, None], np.sin(codes), 6)
    with pytest.raises(CannotExport, match="large codes"):
        export("lightgbm", model, tmp_path)


def test_names_stay_text(tmp_path):
    names = ["a b", 'say "x"', "line\nTree=0", "é=1", "pandas_categorical:"]
    X, y = array()
    model = fit(Regressor(), X := pd.DataFrame(X, columns=names), y)
    path = export("lightgbm", model, tmp_path)
    written = lightgbm.Booster(model_file=path).dump_model()["feature_names"]
    assert written == ["a_b", "say__x_", "line_Tree=0", *names[3:]]
    assert_agree(path, fb.load(path).predict(X.set_axis(written, axis=1)), model.predict(X))
    assert xgboost.Booster(model_file=export("xgboost", model, tmp_path)).feature_names == names


def test_thresholds_of_separate_fits_may_meet(tmp_path):
    X = np.random.default_rng(0).integers(1, 100, (2000, 2)).astype(float)
    y, first = np.sin(X).sum(axis=1), {"verbose": -1, "num_threads": 1}
    model = fb.from_lightgbm(lightgbm.train(first, lightgbm.Dataset(X, y), 10))
    model.set_params(warm_start=True, max_iter=20).fit(X, y)
    # The new bins lie just beside the old ones at a single place.
    model.set_params(max_iter=22).fit(X + 1e-9 * (X == 50), y + 9 * (X[:, 0] > 50))
    path = export("xgboost", model, tmp_path)
    assert_agree(path, their_predictions(path, X), model.predict(X))


def test_one_pair_of_close_values_that_a_tree_parts_is_refused(tmp_path):
    X = np.tile(np.r_[np.arange(200), 50 + 1e-9, 50 + 2e-9], 3)[:, None]
    model = Regressor(min_samples_leaf=1, max_leaf_nodes=None, max_iter=1)
    with pytest.raises(CannotExport, match="near 50 that a float32"):
        export("xgboost", model.fit(X, np.arange(len(X)) % 202), tmp_path)
