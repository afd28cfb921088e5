"""Programs that import the other libraries by their own names. Each runs in a new process."""

import pickle
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest

from fastboost import compat

PROGRAM = """
import multiprocessing, sys, warnings
import joblib
import lightgbm.callback
from xgboost.callback import EarlyStopping
from beside_the_script import libraries

if __name__ == "__main__":
    import fastboost.compat
    warnings.simplefilter("error")
    fastboost.compat.install()
    assert lightgbm.callback is fastboost.compat.lightgbm.callback
    assert EarlyStopping is fastboost.compat.xgboost.callback.EarlyStopping
    print(sys.argv[1:], libraries(), *joblib.Parallel(2)([joblib.delayed(libraries)()]), sep="\\n")
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(pool.apply(libraries))
    sys.exit(3)
"""
LIBRARIES = """
def libraries():
    import lightgbm, xgboost.callback
    return lightgbm.__name__, xgboost.callback.__name__
"""
OURS = "('fastboost.compat.lightgbm', 'fastboost.compat.xgboost.callback')"


def python(folder, *arguments):
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)


def test_a_script_and_its_workers_import_ours(tmp_path):
    (folder := tmp_path / "scripts").mkdir()
    (folder / "program.py").write_text(PROGRAM)
    (folder / "beside_the_script.py").write_text(LIBRARIES)
    done = python(tmp_path, "-m", "fastboost.compat", "scripts/program.py", "-m", "--help")
    assert done.stdout.splitlines() == ["['-m', '--help']", OURS, OURS, OURS], done.stderr
    assert done.returncode == 3


def test_a_module_can_be_run(tmp_path):
    (tmp_path / "tool.py").write_text(f"{LIBRARIES}\nimport sys\nprint(libraries(), sys.argv[1:])")
    assert (
        python(tmp_path, "-m", "fastboost.compat", "-m", "tool", "-x").stdout == f"{OURS} ['-x']\n"
    )


def test_a_pickle_opens_without_the_stand_ins(tmp_path):
    program = """
import copy, pickle, lightgbm, numpy
X = numpy.arange(200.0)[:, None]
model = copy.copy(lightgbm.LGBMRegressor(n_estimators=3).fit(X, X[:, 0]))
assert type(model.booster_).__module__ == "lightgbm.basic"
pickle.dump((model, model.predict(X)), open("model.pickle", "wb"))
"""
    (tmp_path / "program.py").write_text(program)
    assert python(tmp_path, "-m", "fastboost.compat", "program.py").stderr == ""
    model, expected = pickle.loads((tmp_path / "model.pickle").read_bytes())
    assert type(model) is compat.LGBMRegressor
    assert np.array_equal(model.predict(np.arange(200.0)[:, None]), expected)


@pytest.mark.skipif(not find_spec("lightgbm"), reason="needs the real library")
def test_a_late_call_warns_and_replaces_idle_workers(tmp_path):
    program = """
import joblib, lightgbm, fastboost.compat
in_worker = lambda function: joblib.Parallel(2)([joblib.delayed(function)()])[0]
print(lightgbm.__name__, in_worker(lambda: __import__("lightgbm").__name__))
fastboost.compat.install()
print(libraries(), in_worker(libraries))
"""
    done = python(tmp_path, "-c", LIBRARIES + program)
    assert done.stdout.splitlines() == ["lightgbm lightgbm", f"{OURS} {OURS}"], done.stderr
    assert "The real lightgbm is already imported" in done.stderr
    assert "xgboost" not in done.stderr
