import numpy as np
from fastboost import HistGradientBoostingRanker

rng = np.random.default_rng(0)
X = rng.normal(size=(4000, 5))
y = np.digitize(X[:, 0] + X[:, 1] + rng.normal(size=4000), [0, 1, 2])  # grades 0 to 3
qid = rng.integers(200, size=4000)
train, test = qid < 150, qid >= 150

ranker = HistGradientBoostingRanker(max_iter=30).fit(X[train], y[train], qid=qid[train])
print(ranker.score(X[test], y[test], qid[test]))  # mean NDCG of the first 10 rows
best_first = np.argsort(-ranker.predict(X[qid == 150]))

ranker = HistGradientBoostingRanker(keep_best=True, eval_metric=["ndcg@5", "map"])
ranker.fit(
    X[train],
    y[train],
    qid=qid[train],
    X_val=X[test],
    y_val=y[test],
    qid_val=qid[test],
    eval_set=[(X[test], y[test], qid[test])],  # weights and offsets may follow
)
print(ranker.n_iter_, ranker.evals_result_["validation_0"]["ndcg@5"][-1])

from sklearn import config_context
from sklearn.model_selection import GroupKFold, cross_val_score

with config_context(enable_metadata_routing=True):
    ranker = HistGradientBoostingRanker(max_iter=30)
    ranker.set_fit_request(qid=True).set_score_request(qid=True)
    print(cross_val_score(ranker, X, y, cv=GroupKFold(3), params={"qid": qid, "groups": qid}))
