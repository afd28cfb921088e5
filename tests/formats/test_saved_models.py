"""What each release pickled and saved still opens, gives the same, saves again and trains on."""

import json
import pickle
import tarfile

import numpy as np
import pytest
import user_code
from saved_models import (
    ARCHIVE,
    MODELS,
    PREDICTIONS,
    TABLES,
    TARGETS,
    dataset,
    fit,
    load,
    plain,
    probe,
    questions,
    save,
    staged_scores,
    wrapper_of,
)
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import fastboost as fb
from fastboost.compat import lightgbm as lgb
from fastboost.compat import xgboost as xgb

pytestmark = [
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning"),
    pytest.mark.filterwarnings("ignore:With a custom objective"),
]


def read_archives():
    """The bytes and the recorded facts of every member, under names like "v1/adaboost.pickle"."""
    contents, facts = {}, {}
    for path in sorted(MODELS.glob(f"v*/{ARCHIVE}")):
        with tarfile.open(path) as archive:
            members = {member.name: archive.extractfile(member).read() for member in archive}
        expected = json.loads(members.pop("expected.json"))
        contents |= {f"{path.parent.name}/{name}": data for name, data in members.items()}
        facts |= {f"{path.parent.name}/{name}": known for name, known in expected.items()}
    return contents, facts


CONTENTS, FACTS = read_archives()
FITTED = [name for name in CONTENTS if name.count("/") == 1]


def members(part):
    names = [name for name in CONTENTS if part in name]
    assert names
    return names


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.fastboost"


def opened(name, path):
    if name.endswith(".pickle"):
        return pickle.loads(CONTENTS[name])
    path.write_bytes(CONTENTS[name])
    return load(path, FACTS[name]["wrapper"])


def assert_agrees(found, recorded, where):
    """A dict may have gained keys, and another platform's functions may round otherwise."""
    if isinstance(recorded, dict):
        assert recorded.keys() <= found.keys(), where
        for key in recorded:
            assert_agrees(found[key], recorded[key], f"{where}/{key}")
    elif isinstance(recorded, list):
        assert len(found) == len(recorded), where
        for ours, theirs in zip(found, recorded, strict=True):
            assert_agrees(ours, theirs, where)
    elif isinstance(recorded, float):
        assert found == pytest.approx(recorded, rel=1e-12, abs=1e-13, nan_ok=True), where
    else:
        assert (found, type(found)) == (recorded, type(recorded)), where


def assert_answers(thing, name):
    asked = questions(thing, probe(FACTS[name]["table"]))
    for question, recorded in FACTS[name]["answers"].items():
        assert_agrees(plain(asked[question]()), recorded, question)


@pytest.mark.parametrize("name", FITTED + members("/read_only/"))
def test_it_gives_what_it_gave_and_pickles_again(name, path):
    thing = opened(name, path)
    assert_answers(thing, name)
    assert_answers(pickle.loads(pickle.dumps(thing)), name)


@pytest.mark.parametrize("name", [name for name in FITTED if FACTS[name]["saves"]])
def test_it_saves_again(name, path):
    model, X = opened(name, path), probe(FACTS[name]["table"])
    save(model, path)
    loaded = load(path, wrapper_of(model))
    original = model.estimator_ if isinstance(model, lgb.LGBMModel) else model
    if name.endswith(".fastboost"):
        assert_answers(loaded, name)
    for method in [method for method in PREDICTIONS if hasattr(original, method)]:
        assert plain(getattr(loaded, method)(X)) == plain(getattr(original, method)(X))


def raw_scores_by_stage(model, X):
    if isinstance(model, lgb.LGBMModel):
        ends = range(1, model.n_iter_ + 1)
        return [model.predict(X, raw_score=True, num_iteration=end) for end in ends]
    if isinstance(model, xgb.XGBModel):
        ends = range(1, model.get_booster().num_boosted_rounds() + 1)
        return [model.predict(X, output_margin=True, iteration_range=(0, end)) for end in ends]
    return staged_scores(model, X)


def two_more_stages(model, n_stages, table, target, start=None):
    """A wrapper continues from `start`, which is the model or its file."""
    if isinstance(model, lgb.LGBMModel | xgb.XGBModel):
        keyword = "init_model" if isinstance(model, lgb.LGBMModel) else "xgb_model"
        fresh = clone(model).set_params(n_estimators=2)
        if "early_stopping_round" in fresh.get_params():  # which may drop the second
            fresh.set_params(early_stopping_round=0)
        return fit(fresh, table, target, **{keyword: start or model})
    limit = "max_iter" if hasattr(model, "max_iter") else "n_estimators"
    return fit(model.set_params(warm_start=True, **{limit: n_stages + 2}), table, target)


# The code that a model file leaves out, by the case's name.
LEFT_OUT = {
    "gradient_custom": {"loss": user_code.SquaredLoss()},
    "hist_code": {"loss": user_code.SquaredLoss(), "eval_metric": user_code.worst_error},
    "hist_custom": {"loss": user_code.LogLoss()},
}


@pytest.mark.parametrize("name", [name for name in FITTED if "/auto" not in name])  # no warm start
def test_it_trains_on(name, path):
    model, table, target = opened(name, path), FACTS[name]["table"], FACTS[name]["target"]
    case, suffix = name.partition("/")[2].split(".")
    before, start = raw_scores_by_stage(model, probe(table)), None
    left_out = LEFT_OUT.get(case.removesuffix("_loaded"))
    if left_out and (suffix == "fastboost" or case.endswith("_loaded")):
        with pytest.raises(ValueError, match="set it again"):
            two_more_stages(model, len(before), table, target)
        model.set_params(**left_out)
    if case.startswith(("lgbm", "xgb")) and suffix == "fastboost":
        model, start = pickle.loads(CONTENTS[name.replace(".fastboost", ".pickle")]), path
        before = raw_scores_by_stage(model, probe(table))[: len(before)]
    longer = two_more_stages(model, len(before), table, target, start)
    after = raw_scores_by_stage(longer, probe(table))
    assert len(after) == len(before) + 2
    assert_agrees(plain(after[:-2]), plain(before), "the earlier stages")
    assert np.isfinite(after[-1]).all()
    # Two more votes need not move a median, or a verdict that all learners share.
    assert case in ("foreign_median", "foreign_discrete") or not np.array_equal(
        after[-1], before[-1]
    )


@pytest.mark.parametrize("name", members("/unfitted/"))
def test_an_unfitted_estimator_fits(name):
    model, facts = pickle.loads(CONTENTS[name]), FACTS[name]
    assert_agrees(plain(model.get_params(deep=False)), facts["parameters"], "parameters")
    X = probe(facts["table"])
    with pytest.raises(NotFittedError):
        model.predict(X)
    twin = fit(clone(model), facts["table"], facts["target"])
    assert plain(fit(model, facts["table"], facts["target"]).predict(X)) == plain(twin.predict(X))


@pytest.mark.parametrize("name", members("/datasets/"))
def test_a_dataset_holds_its_rows(name):
    table = name.rpartition("/")[2].removesuffix(".pickle")
    old, new = pickle.loads(CONTENTS[name]), dataset(table)
    assert old.shape == new.shape
    assert_agrees(plain([old.y, old.sample_weight]), plain([new.y, new.sample_weight]), "y")
    for rows in old, pickle.loads(pickle.dumps(old)):
        model = fb.HistGradientBoostingRegressor(max_iter=30, random_state=0).fit(rows)
        assert model.feature_importances_.all()
        assert plain(model.predict(rows[::2])) == plain(model.predict(TABLES[table][::2]))


@pytest.mark.parametrize("name", members("/checkpoint."))
def test_a_checkpoint_saves(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = fb.HistGradientBoostingRegressor(max_iter=3)
    model.fit(TABLES["numbers"], TARGETS["number"], callbacks=[pickle.loads(CONTENTS[name])])
    assert fb.load("checkpoint.fastboost").n_iter_ == 2


@pytest.mark.parametrize("name", members("/lightgbm_callbacks."))
def test_used_callbacks_work_again(name):
    callbacks = pickle.loads(CONTENTS[name])
    model = fit(lgb.LGBMRegressor(n_estimators=5), "numbers", "number", callbacks=callbacks)
    assert model.best_iteration_ > 0
    assert callbacks[2].eval_result == model.evals_result_


@pytest.mark.parametrize("name", members("/names."))
def test_classes_and_functions_are_the_public_ones(name):
    for public_name, value in pickle.loads(CONTENTS[name]).items():
        assert value is getattr(fb, public_name)
