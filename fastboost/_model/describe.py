"""Splits in the user's terms."""

from typing import Any

import numpy as np

from .. import _kernels as kernels
from .._data.schema import Schema


def threshold_value(key: int, schema: Schema, column: int) -> Any:
    """The greatest value that goes left."""
    if column in schema.times:
        return np.int64(key).astype(schema.times[column])
    if schema.kinds[column] != kernels.KeyKind.FLOAT_KEY:
        return key + 2**63 * int(schema.kinds[column] == kernels.KeyKind.UNSIGNED_KEY)
    return float(np.copysign(np.int64(abs(key)).view(np.float64), key))


def left_levels(split: np.void, schema: Schema) -> np.ndarray:
    """For a split on a categorical column, whether each of its levels goes left."""
    values = schema.encoded[int(split["feature"])][1].values
    if split["categorical"]:
        bins = np.nan_to_num(values + 1).astype(int)
        return np.unpackbits(split["right_set"], bitorder="little")[bins] == 0
    if split["threshold"] == kernels.MISSING_KEY:
        return np.isnan(values)
    limit = threshold_value(int(split["threshold"]), schema, schema.columns[split["feature"]])
    return np.where(np.isnan(values), split["missing_left"], values <= limit)


def condition(split: np.void, schema: Schema, names: Any, max_levels: int = 8) -> str:
    """What the rows that go left satisfy."""
    column = int(schema.columns[split["feature"]])
    name = f"x[{column}]" if names is None else names[column]
    if column in schema.categories:
        left = np.flatnonzero(left_levels(split, schema))
        shown = [repr(schema.categories[column].levels[i]) for i in left[:max_levels]]
        more = [f"and {len(left) - max_levels} more"] * (len(left) > max_levels)
        test = f"in {{{', '.join(shown + more)}}}"
    elif split["threshold"] == kernels.MISSING_KEY:
        return f"{name} is missing"
    else:
        value = threshold_value(int(split["threshold"]), schema, column)
        test = f"<= {value:.7g}" if isinstance(value, float) else f"<= {value}"
    return f"{name} {test}{' or missing' * bool(split['missing_left'])}"
