import pandas as pd
from fastboost import HistGradientBoostingClassifier

orders = pd.DataFrame(
    {
        "city": ["Oslo", "Lima", None, "Pune"] * 50,
        "items": pd.array([1, None, 3, 2] * 50, "Int64"),
        "placed": pd.date_range("2024-01-01", periods=200, tz="UTC"),
    }
)
model = HistGradientBoostingClassifier().fit(orders, ["late", "prompt"] * 100)
print(model.is_categorical_, model.predict(orders[:2]))
