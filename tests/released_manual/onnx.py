import fastboost
import numpy as np
import onnxruntime
from sklearn.datasets import load_iris

X, y = load_iris(return_X_y=True)
model = fastboost.HistGradientBoostingClassifier(max_iter=10).fit(X, y)

session = onnxruntime.InferenceSession(fastboost.to_onnx(model).SerializeToString())
rows = X.astype(np.float32)
label, probabilities = session.run(None, {"X": rows})
assert np.allclose(probabilities, model.predict_proba(rows))

import json

import pandas as pd

frame = pd.DataFrame({"size": X[:, 0], "shade": np.where(X[:, 2] > 4, "dark", "pale")})
model = fastboost.AdaBoostRegressor(n_estimators=5).fit(frame, X[:, 3])

exported = fastboost.to_onnx(model, dtype=np.float64)
session = onnxruntime.InferenceSession(exported.SerializeToString())
columns = {k: json.loads(v) for k, v in session.get_modelmeta().custom_metadata_map.items()}
inputs = {
    "X": frame[columns["X"]].to_numpy(np.float64),
    "text": frame[columns["text"]].fillna("").to_numpy(object),
}
(prediction,) = session.run(None, inputs)
assert np.allclose(prediction, model.predict(frame))
