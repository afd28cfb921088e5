import numpy as np
import pandas as pd
from sklearn.model_selection import GridSearchCV

import fastboost

rng = np.random.default_rng(0)
frame = pd.DataFrame(rng.normal(size=(6000, 3)), columns=["a", "b", "c"])
frame["price"] = frame["a"] * frame["b"]

model = fastboost.HistGradientBoostingRegressor(max_iter=20)
dataset = fastboost.Dataset(frame[["a", "b", "c"]], frame["price"])
GridSearchCV(model, {"max_depth": [3, 6]}).fit(dataset, dataset.y)

frame[:5000].to_parquet("train.parquet")
frame[5000:].to_parquet("test.parquet")

train = fastboost.Dataset.from_parquet("train.parquet", target="price")
test = fastboost.Dataset.from_parquet("test.parquet", target="price", reference=train)
model.fit(train, X_val=test).predict(test)

import dask.dataframe as dd
from distributed import Client

with Client(n_workers=2, processes=False, host="tcp://127.0.0.1", dashboard_address=None):
    parts = dd.from_pandas(frame, npartitions=4)
    model.fit(parts[["a", "b", "c"]], parts["price"])
    predictions = model.predict(parts[["a", "b", "c"]]).compute()
