"""The names of `lightgbm.compat` that other packages ask for."""

from importlib.util import find_spec

from sklearn.exceptions import NotFittedError

LGBMNotFittedError = NotFittedError
SKLEARN_INSTALLED = True
PANDAS_INSTALLED = find_spec("pandas") is not None
