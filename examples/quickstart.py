"""Train gradient boosting and AdaBoost on a real table and on a million generated rows."""

import time

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

import fastboost


def generated_table(n_rows=1_000_000, n_columns=28):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, n_columns), np.float32)
    score = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + np.abs(X[:, 3]) - X[:, 4:10].sum(axis=1) / 2
    return X, score + 0.3 * rng.standard_normal(n_rows) > 0.8


fastboost.show_config()
tables = {"breast cancer": load_breast_cancer(return_X_y=True), "generated": generated_table()}
for name, (X, y) in tables.items():
    print(f"\n{name}: {len(X):,} rows, {X.shape[1]} columns")
    X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
    for model in (
        fastboost.HistGradientBoostingClassifier(random_state=0),
        fastboost.AdaBoostClassifier(n_estimators=100),
    ):
        start = time.perf_counter()
        model.fit(X_train, y_train)
        seconds = time.perf_counter() - start
        accuracy = model.score(X_test, y_test)
        print(f"  {type(model).__name__:31} accuracy {accuracy:.3f}   fitted in {seconds:.2f} s")
