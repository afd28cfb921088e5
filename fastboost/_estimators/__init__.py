"""The estimators: parameters, docstrings and the scikit-learn contract."""
