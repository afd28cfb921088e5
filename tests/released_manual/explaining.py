import numpy as np
from sklearn.datasets import load_breast_cancer

from fastboost import HistGradientBoostingClassifier

X, y = load_breast_cancer(return_X_y=True, as_frame=True)
model = HistGradientBoostingClassifier(max_iter=30, eval_metric=["log_loss", "auc"])
model.fit(X[:400], y[:400], eval_set={"train": (X[:400], y[:400]), "test": (X[400:], y[400:])})

values = model.shap_values(X)
assert np.allclose(values.sum(axis=1) + model.expected_value_, model.decision_function(X))

from fastboost import plot

plot.learning_curves(model, metric="auc")
plot.importances(model, max_columns=10)
plot.shap_summary(model, X)
ax = plot.tree(model, 0, max_depth=2)  # ax.figure.savefig("tree.png") saves it

import pandas as pd

nodes = pd.DataFrame(model.trees_to_table())
print(nodes.query("depth == 0")[["tree", "condition", "gain"]].head())
