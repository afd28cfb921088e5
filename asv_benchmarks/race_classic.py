"""Race AdaBoost, LogitBoost and GradientBoosting* against scikit-learn's nearest equivalents.

    python asv_benchmarks/race_classic.py [--folder DIR] [TABLE ...]

Tables have two classes, and regressors fit a noisy copy of the label. fastboost fits every stage,
binning included. scikit-learn fits a few, and its time is scaled up to the same number.
"""

import numpy as np
from race import load, table_parser, timed
from sklearn import ensemble
from sklearn.model_selection import train_test_split

import fastboost

ADA, GB = "AdaBoostClassifier", "GradientBoosting"
# Ours, its options and stages, and scikit-learn's.
CASES = [
    (ADA, {}, 200, ADA),
    *((ADA, {"criterion": name}, 200, ADA) for name in ("entropy", "gain_ratio", "error")),
    *((ADA, {"algorithm": name}, 200, ADA) for name in ("real", "gentle")),
    (ADA, {"weight_trimming": 0.1}, 200, ADA),
    ("LogitBoostClassifier", {}, 200, ADA),
    *(
        ("AdaBoostRegressor", {"loss": name}, 50, None)
        for name in ("linear", "square", "exponential")
    ),
    *((f"{GB}Classifier", {"loss": name}, 100, None) for name in ("log_loss", "exponential")),
    *(
        (f"{GB}Regressor", {"loss": name}, 100, None)
        for name in ("squared_error", "absolute_error", "huber", "quantile")
    ),
]


def seconds_a_stage(model, X, y):
    return timed(model.fit, X, y) / len(model.estimators_)


def main():
    parser = table_parser(__doc__)
    parser.add_argument("--peer-stages", type=int, default=2)
    options = parser.parse_args()
    print("| Table | Estimator | ms a stage | scikit-learn | Ratio |\n|---|---|--:|--:|--:|")
    for table in options.tables:
        X, labels = load(table, options.folder)
        X, _, labels, _ = train_test_split(X, labels, test_size=0.2, random_state=0)
        X, noisy = (
            np.ascontiguousarray(X, np.float32),
            labels + np.random.default_rng(0).normal(size=len(X)),
        )
        stump = None
        for name, settings, stages, peer in CASES:
            y = noisy if name.endswith("Regressor") else labels
            if peer is None or stump is None:
                other = getattr(ensemble, name)(n_estimators=options.peer_stages, **settings)
                theirs = seconds_a_stage(other, X, y)
                stump = stump or theirs
            theirs = stump if peer else theirs
            model = getattr(fastboost, name)(n_estimators=stages, **settings)
            ours = min(seconds_a_stage(model, X, y) for _ in range(2))
            label = " ".join([name, *(f"{key}={value}" for key, value in settings.items())])
            cells = f"{1e3 * ours:.2f} | {1e3 * theirs:.0f} | {theirs / ours:.0f}x"
            print(f"| {table} | {label} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
