import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

import fastboost

rng = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "age": rng.integers(18, 90, 5000),
        "income": np.where(rng.random(5000) < 0.1, np.nan, rng.lognormal(10, 1, 5000)),
        "region": rng.choice(["north", "south", "east"], 5000),
    }
)
years = rng.uniform(0.1, 1, 5000)
claims = rng.poisson(years * X["age"] / 30 * np.where(X["region"] == "south", 2, 1))
X_train, X_test, y_train, y_test = train_test_split(X, claims > 1, random_state=0)

model = fastboost.HistGradientBoostingClassifier().fit(X_train, y_train)
print(model.score(X_test, y_test), model.feature_importances_)

model = fastboost.HistGradientBoostingClassifier(
    max_iter=1000, keep_best=True, eval_metric=["log_loss", "auc"]
)
model.fit(X_train, y_train, X_val=X_test, y_val=y_test, eval_set={"train": (X_train, y_train)})
print(model.n_iter_, model.evals_result_["train"]["auc"][-1])

model = fastboost.AdaBoostClassifier(n_estimators=40)
model.fit(X_train, y_train, callbacks=[fastboost.Checkpoint("model.fastboost", every=20)])

model = fastboost.load("model.fastboost").set_params(warm_start=True, n_estimators=60)
model.fit(X_train, y_train)

model = fastboost.HistGradientBoostingRegressor("poisson", monotonic_cst={"age": 1})
model.fit(X, claims, offset=np.log(years))
per_year, expected = model.predict(X), model.predict(X, offset=np.log(years))

model = fastboost.HistGradientBoostingClassifier(sampling="gradient", subsample=0.3)
model.fit(X_train, y_train)

request = {"region": "south", "age": 41}
print(model.predict(pd.DataFrame([request], columns=model.feature_names_in_)))
