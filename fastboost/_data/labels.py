"""A classifier's labels, and the numbers that stand for them."""

from dataclasses import dataclass

import numpy as np

from .._parallel.shards import Shards

MAX_CLASSES = 10_000


@dataclass(frozen=True, eq=False)
class Labels:
    """One of `classes` for each row; or, given `multilabel_dtype`, a 0/1 column for each."""

    classes: np.ndarray
    multilabel_dtype: str | None = None

    @classmethod
    def of(cls, y: np.ndarray, weights: np.ndarray | None, shards: Shards) -> "Labels":
        """Those of the rows that have weight, in all shards."""
        if y.ndim == 2:
            dtype = y.dtype if y.dtype.kind in "biuf" else np.dtype(np.int64)
            return cls(np.arange(y.shape[1]), dtype.str)
        counted = y if weights is None or weights.all() else y[weights > 0]
        found = [part for part in shards.gather_objects(_distinct(counted)) if len(part)]
        classes = found[0] if len(found) == 1 else _distinct(np.concatenate(found))
        if any(isinstance(c, float) and c % 1 for c in classes[: 10 * MAX_CLASSES].tolist()):
            raise ValueError(
                "Unknown label type: continuous. A classifier needs discrete classes, but y holds "
                "fractions."
            )
        if len(classes) > MAX_CLASSES:
            raise ValueError(f"y has {len(classes)} classes, but the limit is {MAX_CLASSES}.")
        return cls(classes)

    @property
    def multilabel(self) -> bool:
        return self.multilabel_dtype is not None

    @property
    def n_classes(self) -> int:
        """How many classes the targets choose among, or 0 if they are 0/1 columns."""
        return 0 if self.multilabel else max(len(self.classes), 2)

    @property
    def n_outputs(self) -> int:
        """Two classes need only one score."""
        return len(self.classes) if self.multilabel or len(self.classes) > 2 else 1

    def encode(self, y: np.ndarray, name: str, weights: np.ndarray | None = None) -> np.ndarray:
        """Class numbers, or a row of floats for each label. Rows without weight may hold any."""
        if y.shape[1:] != ((len(self.classes),) if self.multilabel else ()):
            raise ValueError(f"{name} has another number of columns than the fitted y.")
        if self.multilabel:
            if not ((y == 0) | (y == 1) | (y != y)).all():
                raise ValueError(f"A {name} with several columns must hold only 0 and 1.")
            return np.ascontiguousarray(y.T, float)
        positions = _positions(y, self.classes)
        if positions.min(initial=0) >= 0:
            return positions
        if (unseen := positions < 0 if weights is None else (positions < 0) & (weights > 0)).any():
            raise ValueError(
                f"{name} contains previously unseen labels: {_distinct(y[unseen]).tolist()}. It "
                "may only hold the classes of the first fit."
            )
        return np.maximum(positions, 0, out=positions)

    def decode(self, y: np.ndarray) -> np.ndarray:
        """The reverse of `encode`."""
        if self.multilabel:
            return y.T.astype(self.multilabel_dtype)
        return self.classes.take(y, mode="clip")

    def likeliest(self, scores: np.ndarray, threshold: float = 0) -> np.ndarray:
        """From a row of scores for each output. A lone score must pass the threshold."""
        if self.multilabel:
            return self.decode(scores > threshold)
        if len(scores) == 1:
            return self.decode((scores[0] > threshold).view(np.uint8))
        return self.decode(scores.argmax(axis=0))


def _distinct(labels: np.ndarray) -> np.ndarray:
    if labels.dtype.kind != "O" and len(labels) < 1000:
        return np.unique(labels)
    if labels.dtype.kind != "O":
        common = np.unique(labels[:: len(labels) // 1000 + 1])  # far quicker than sorting all
        return np.union1d(common, labels[_positions(labels, common) < 0])
    try:
        values = sorted(set(labels.tolist()))
    except TypeError:
        raise ValueError("Unknown label type: y mixes labels of different types.") from None
    return np.array(values, object)


def _positions(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Each label's position among the classes, or -1. It is one byte if that is enough."""
    dtype = np.int8 if len(classes) < 128 else np.int32
    kinds = {labels.dtype.kind, classes.dtype.kind}
    if kinds <= set("biuf") or kinds == {"U"}:
        if len(classes) == 2:
            return 2 * (labels == classes[1]).view(np.int8) + (labels == classes[0]) - 1
        positions = np.searchsorted(classes[:-1], labels).astype(dtype)
        positions[classes[positions] != labels] = -1
        return positions
    known = {label: position for position, label in enumerate(classes.tolist())}
    return np.array([known.get(label, -1) for label in labels.tolist()], dtype)
