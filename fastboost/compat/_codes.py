"""Both libraries train on the codes of a frame's categories, so they also take an array of them."""

from collections.abc import Mapping, Sequence

import numpy as np

from .._data.table import Table, UserTable


def decoded(X: UserTable, levels: Mapping[int, Sequence[object]]) -> UserTable:
    """A frame with the `levels` of some columns, if X is an array of their codes. Otherwise X."""
    array = X.source if levels and isinstance(X, Table) and X.names is None else X
    if not (levels and isinstance(array, np.ndarray) and array.ndim == 2):
        return X
    if array.dtype.kind not in "iufO" or array.shape[1] <= max(levels):
        return X
    try:
        codes = np.ma.filled(array[:, list(levels)].astype(float), np.nan)
    except (TypeError, ValueError):  # an array of objects may hold the levels themselves
        return X

    import pandas as pd  # which is optional

    frame = pd.DataFrame(array, copy=False)
    for (j, listed), column in zip(levels.items(), codes.T, strict=True):
        known = np.where((column >= 0) & (column < len(listed)), column, -1).astype(int)
        frame[j] = pd.Categorical.from_codes(known, listed)
    return Table(frame) if isinstance(X, Table) else frame
