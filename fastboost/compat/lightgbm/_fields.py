"""The values that a Dataset holds beside its table: labels, weights, queries and first scores."""

from typing import Any, Self

import numpy as np

from ..._data.targets import as_values
from .._folds import sizes_of_queries
from .._reading import read_group
from ._log import LightGBMError, lightgbm_errors

# As LightGBM hands them out. Training reads them unrounded.
DTYPES = {
    "label": np.float32,
    "weight": np.float32,
    "group": np.int32,
    "init_score": np.float64,
    "position": np.int32,
}


class Fields:
    """Each is an attribute, which is as the user gave it until the Dataset is constructed."""

    def __init__(self, label: Any, weight: Any, group: Any, init_score: Any, position: Any) -> None:
        self.label, self.weight, self.group = label, weight, group
        self.init_score, self.position = init_score, position
        self.version = 0  # rises with each change, so that a Booster can follow
        self._shape: tuple[int, int] | None = None  # once it is constructed
        self._values: dict[str, np.ndarray] = {}

    def _require_constructed(self, action: str) -> tuple[int, int]:
        if self._shape is None:
            raise LightGBMError(f"Cannot {action} before construct Dataset.")
        return self._shape

    def _settle_fields(self, shape: tuple[int, int], found: dict[str, Any]) -> None:
        """`found` has those that came with the rows, which the user's override."""
        given = {name: getattr(self, name) for name in DTYPES if getattr(self, name) is not None}
        fields = {"label": np.zeros(shape[0]), **found, **given}
        read = {name: _read(name, values, shape[0]) for name, values in fields.items()}
        self._shape = shape
        for name, values in read.items():
            self._store(name, values)

    def _store(self, name: str, values: np.ndarray | None) -> None:
        # In a new dict, since a shallow copy of the Dataset shares the old one.
        self._values = {key: each for key, each in self._values.items() if key != name}
        if values is not None:
            self._values[name] = values
        with np.errstate(over="ignore"):
            setattr(self, name, None if values is None else values.astype(DTYPES[name]))
        self.version += 1

    def _fields_of(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        return {
            name: sizes_of_queries(values, rows)[1] if name == "group" else values[rows]
            for name, values in self._values.items()
        }

    def num_data(self) -> int:
        return self._require_constructed("get num_data")[0]

    def num_feature(self) -> int:
        return self._require_constructed("get num_feature")[1]

    @lightgbm_errors()
    def set_field(self, field_name: str, data: Any) -> Self:
        """None removes the field."""
        n_rows = self._require_constructed(f"set {field_name}")[0]
        self._store(field_name, _read(_checked(field_name), data, n_rows))
        return self

    def get_field(self, field_name: str) -> np.ndarray | None:
        """The field "group" is where each query starts, and where the last one ends."""
        self._require_constructed(f"get {field_name}")
        if (values := self._values.get(_checked(field_name))) is None:
            return None
        values = np.append(0, np.cumsum(values)) if field_name == "group" else values
        return values.astype(DTYPES[field_name])

    def _set(self, name: str, values: Any) -> Self:
        if self._shape is not None:
            return self.set_field(name, values)
        setattr(self, name, values)
        return self

    def set_label(self, label: Any) -> Self:
        return self._set("label", label)

    def set_weight(self, weight: Any) -> Self:
        return self._set("weight", weight)

    def set_group(self, group: Any) -> Self:
        return self._set("group", group)

    def set_init_score(self, init_score: Any) -> Self:
        return self._set("init_score", init_score)

    def set_position(self, position: Any) -> Self:
        return self._set("position", position)

    def get_label(self) -> Any:
        return self.label

    def get_weight(self) -> Any:
        return self.weight

    def get_group(self) -> Any:
        return self.group

    def get_init_score(self) -> Any:
        return self.init_score

    def get_position(self) -> Any:
        return self.position


def _checked(name: str) -> str:
    if name not in DTYPES:
        raise LightGBMError(f"There is no field {name!r}. A Dataset has {', '.join(DTYPES)}.")
    return name


def _read(name: str, given: Any, n_rows: int) -> np.ndarray | None:
    """A copy, with a row for each row, or for "group" a size for each query."""
    if given is None or name == "group":
        return None if given is None else read_group(given, name, n_rows)
    values = as_values(given, name)
    try:
        values = values.astype(float)
    except (TypeError, ValueError):
        raise ValueError(f"{name} must hold numbers.") from None
    if name == "init_score" and values.ndim == 1 and n_rows and len(values) % n_rows == 0:
        values = values.reshape(-1, n_rows).T  # one class after another
    values = values[:, 0] if values.shape[1:] == (1,) else values
    if values.shape[:1] != (n_rows,) or values.ndim > 1 + (name == "init_score"):
        raise ValueError(f"{name} has shape {values.shape}, but there are {n_rows} rows.")
    if name == "position":  # numbered as they first appear
        _, firsts, numbers = np.unique(values, return_index=True, return_inverse=True)
        return np.argsort(np.argsort(firsts))[numbers]
    return None if name == "weight" and (values == 1).all() else values
