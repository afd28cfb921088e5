from sklearn.datasets import make_classification
from sklearn.model_selection import train_test_split

from fastboost.compat import lightgbm as lgb  # was: import lightgbm as lgb
from fastboost.compat import XGBClassifier  # was: from xgboost import XGBClassifier

X, y = make_classification(2000, random_state=0)
X_train, X_valid, y_train, y_valid = train_test_split(X, y, random_state=0)

model = lgb.LGBMClassifier(num_leaves=15, min_data_in_leaf=10)
model.fit(X_train, y_train, eval_set=[(X_valid, y_valid)], callbacks=[lgb.early_stopping(10)])
print(model.best_iteration_, model.best_score_["valid_0"]["binary_logloss"])

model = XGBClassifier(eval_metric="auc", early_stopping_rounds=10)
model.fit(X_train, y_train, eval_set=[(X_valid, y_valid)], verbose=False)
print(model.best_iteration, model.evals_result()["validation_0"]["auc"][:3])
