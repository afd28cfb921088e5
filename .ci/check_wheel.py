"""Check an installed wheel, alone and beside other copies of OpenMP. Run it outside a checkout."""

import os
import platform
import re
import subprocess
import sys
import sysconfig
from importlib.metadata import files
from importlib.util import find_spec

import fastboost

OURS = "from fastboost import HistGradientBoostingRegressor as Model"
PEERS = {
    "sklearn": "from sklearn.ensemble import HistGradientBoostingRegressor as Model",
    "lightgbm": "from lightgbm import LGBMRegressor as Model",
    "xgboost": "from xgboost import XGBRegressor as Model",
    # PyTorch has no trees, so it only starts its threads before a fit of ours.
    "torch": f"import torch; torch.rand(2000, 2000).sin().sum(); {OURS}",
}
DATA = """
import hashlib, numpy
X = numpy.random.default_rng(0).random((20_000, 8))
y = X[:, 0] * X[:, 1]
"""
FIT = """
predictions = Model(random_state=0).fit(X, y).predict(X)
assert numpy.abs(predictions - y).mean() < 0.02
print("digest", hashlib.sha256(predictions.tobytes()).hexdigest())
"""


def digests(imports, **environment):
    """Import and train each model in turn, in one fresh process."""
    code = DATA + "".join(line + FIT for line in imports)
    output = subprocess.check_output(
        [sys.executable, "-P", "-c", code], env=os.environ | environment, text=True, timeout=600
    )
    return re.findall(r"digest (\w+)", output)


def check_contents():
    paths = files("fastboost-trees")
    built = {match[1] for path in paths if (match := re.match(r"kernels_(\w+)\.", path.name))}
    x86 = platform.machine().lower() in ("x86_64", "amd64")
    assert built == ({"baseline", "v3", "v4"} if x86 else {"baseline"}), built
    assert any(re.match("libgomp|libomp|vcomp", path.name) for path in paths), "OpenMP is missing"
    if sysconfig.get_config_var("Py_GIL_DISABLED"):
        assert not sys._is_gil_enabled()


def check_predictions():
    (expected,) = digests([OURS], OMP_NUM_THREADS="1")
    for level in fastboost._kernels.LEVELS:
        assert digests([OURS], FASTBOOST_CPU=level) == [expected], level
    for name, theirs in PEERS.items():
        if find_spec(name):
            assert digests([OURS, theirs, OURS])[::2] == [expected, expected], name
            assert digests([theirs, OURS, theirs])[1] == expected, name
            print(f"Trains before and after {name}")
    print(f"Predictions: {expected}")


if __name__ == "__main__":
    fastboost.show_config()
    check_contents()
    check_predictions()
