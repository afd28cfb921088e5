import tempfile
from pathlib import Path

import fastboost
from sklearn.datasets import load_iris

X, y = load_iris(return_X_y=True)
model = fastboost.HistGradientBoostingClassifier(max_iter=10).fit(X, y)

with tempfile.TemporaryDirectory() as folder:
    path = Path(folder) / "iris.fastboost"
    model.save(path)
    loaded = fastboost.load(path)

assert (loaded.predict_proba(X) == model.predict_proba(X)).all()
loaded.set_params(warm_start=True, max_iter=20).fit(X, y)
