"""Three things about boosting, in one picture.

Usage: python examples/boosting_explained.py [picture.png]
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_hastie_10_2
from sklearn.ensemble import BaggingRegressor
from sklearn.tree import DecisionTreeRegressor

from fastboost import AdaBoostClassifier, GradientBoostingRegressor, LogitBoostClassifier


def plot_bound(axes):
    X, y = make_hastie_10_2(2000, random_state=0)
    model = AdaBoostClassifier(n_estimators=1000).fit(X, y)
    errors, stages = model.estimator_errors_, np.arange(1, 1001)
    axes.plot(stages, np.cumprod(2 * np.sqrt(errors * (1 - errors))), label="bound")
    axes.plot(stages, model.train_score_, label="training error")
    axes.set(title="AdaBoost stays under its bound", xlabel="stumps", ylabel="error rate")


def plot_noise(axes):
    X, y = make_hastie_10_2(8000, random_state=0)
    draws, shares = np.random.default_rng(0).random((3, 2000)), [0, 0.05, 0.1, 0.2, 0.3]
    # Real AdaBoost, like LogitBoost, gives each leaf its own value, so mainly the loss differs.
    for name, model in {
        "Real AdaBoost": AdaBoostClassifier(algorithm="real"),
        "LogitBoost": LogitBoostClassifier(),
    }.items():
        model.set_params(n_estimators=400, learning_rate=0.5)
        errors = [
            [
                1 - model.fit(X[:2000], y[:2000] * np.sign(draw - share)).score(X[2000:], y[2000:])
                for draw in draws
            ]
            for share in shares
        ]
        axes.plot(shares, np.mean(errors, axis=1), "o-", label=name)
    axes.set(title="Wrong labels", xlabel="share of labels flipped", ylabel="test error rate")


def plot_bias_and_variance(axes):
    def truth(x):
        return np.sin(6 * x[:, 0])

    rng, grid = np.random.default_rng(0), np.linspace(0, 1, 200)[:, None]
    samples = [(x, truth(x) + rng.normal(0, 0.3, 200)) for x in rng.random((20, 200, 1))]
    models = {
        "stump": DecisionTreeRegressor(max_depth=1),
        "boosted\nstumps": GradientBoostingRegressor(max_depth=1, n_estimators=200),
        "deep tree": DecisionTreeRegressor(),
        "bagged\ndeep trees": BaggingRegressor(n_estimators=20, random_state=0),
    }
    fits = np.array([[m.fit(x, y).predict(grid) for x, y in samples] for m in models.values()])
    bias = ((fits.mean(axis=1) - truth(grid)) ** 2).mean(axis=1)
    axes.bar(list(models), bias, label="squared bias")
    axes.bar(list(models), fits.var(axis=1).mean(axis=1), bottom=bias, label="variance")
    axes.set(title="Boosting cuts bias, bagging variance", ylabel="mean squared error")


figure, panels = plt.subplots(1, 3, figsize=(12, 3.6), layout="constrained")
for plot, panel in zip([plot_bound, plot_noise, plot_bias_and_variance], panels, strict=True):
    plot(panel)
    panel.legend()
    panel.set_ylim(0, 1.2 * panel.get_ylim()[1])  # room for the legend
if len(sys.argv) > 1:
    figure.savefig(sys.argv[1], dpi=80)
else:
    plt.show()
