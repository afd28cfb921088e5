"""The sets of rows that one call of `fit` is given."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from .._data.dataset import Dataset
from .._data.rows import Inputs


@dataclass(frozen=True)
class FitInputs:
    train: Inputs
    validation: Inputs | None
    evaluation: dict[str, Inputs]

    @classmethod
    def of(cls, train: Inputs, validation: Inputs, eval_set: Any, ranks: bool) -> "FitInputs":
        given = {"y": validation.y, "sample_weight": validation.weights}
        given |= {"offset": validation.offset, "qid": validation.qid}
        for name in [name for name, value in given.items() if value is not None]:
            if validation.X is None:
                raise ValueError(f"{name}_val is provided, but X_val was not provided.")
        if validation.offset is not None and train.offset is None:
            raise ValueError("offset_val is provided, but offset was not provided.")
        sets = {name: _entry(name, parts, ranks) for name, parts in _named(eval_set).items()}
        return cls(
            train, None if validation.X is None else replace(validation, suffix="_val"), sets
        )

    def listed(self) -> list[Inputs]:
        return [self.train, *self.evaluation.values(), *filter(None, [self.validation])]

    def like(self, listed: Sequence[Inputs]) -> "FitInputs":
        """The reverse of `listed`, for other rows in the same roles."""
        evaluation = dict(zip(self.evaluation, listed[1:], strict=False))
        return FitInputs(listed[0], self.validation and listed[-1], evaluation)


def _named(eval_set: Any) -> dict[str, Any]:
    if isinstance(eval_set, dict):
        return eval_set
    first = next(iter(eval_set), ()) if isinstance(eval_set, tuple) else ()
    is_one = isinstance(eval_set, Dataset) or not isinstance(first, tuple | Dataset)
    return {f"validation_{i}": x for i, x in enumerate([eval_set] if is_one else eval_set or ())}


def _entry(name: str, parts: Any, ranks: bool) -> Inputs:
    fields = ["X", "y", *["qid"] * ranks, "weights", "offset"]
    parts = (parts, None) if isinstance(parts, Dataset) else parts
    if not isinstance(parts, tuple | list) or not len(fields) - 2 <= len(parts) <= len(fields):
        forms = "(X, y, qid)" if ranks else "a Dataset or (X, y)"
        raise ValueError(
            f"Each entry of eval_set must be {forms}, optionally followed by weights and offsets."
        )
    return Inputs(**dict(zip(fields, parts, strict=False)), prefix=f"eval_set[{name!r}]'s ")
