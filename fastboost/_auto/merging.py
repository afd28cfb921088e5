"""Several fits' trees as one ensemble, whose raw score is their weighted sum.

Each fold numbers and averages the levels of a column from its own training rows. So the one schema
lists every fold's features of that column, and each tree reads those that it was grown on.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .. import _kernels as kernels
from .._data.categories import Categories, Encoded
from .._data.column import Column
from .._data.derived import Derived
from .._data.schema import Schema
from .._model.ensemble import TreeEnsemble
from .._model.forest import Forest


def merged(
    members: Sequence[TreeEnsemble], weights: Sequence[float], given: Schema, derived: list[Derived]
) -> TreeEnsemble:
    """`given` is that of the user's columns. A member may have had all the `derived` ones too."""
    used = [np.unique(member.forest.splits["feature"]).tolist() for member in members]
    read = {int(m.schema.columns[f]) for m, own in zip(members, used, strict=True) for f in own}
    kept = [j for j in sorted(read) if j >= given.n_columns]
    places = {j: at for at, j in enumerate([*range(given.n_columns), *kept])}

    categories, encodings = {}, {}
    for j, at in places.items():
        schemas = [s for s in (given, *(m.schema for m in members)) if j in s.categories]
        if schemas:
            encodings[j] = _Encodings([schema.categories[j] for schema in schemas])
            categories[at] = encodings[j].categories
    wanted = [
        {f: encodings[j].add(m.schema.categories[j], encoded)
         for f in own if f in m.schema.encoded for j, encoded in [m.schema.encoded[f]]}
        for m, own in zip(members, used, strict=True)
    ]  # fmt: skip
    kinds = np.append(given.kinds, np.full(len(kept), kernels.KeyKind.FLOAT_KEY, np.int8))
    formulas = [derived[j - given.n_columns] for j in kept]
    schema = replace(given, kinds=kinds, categories=categories, derived=formulas)

    numbers = {encoded: feature for feature, (_, encoded) in schema.encoded.items()}
    forests = []
    for member, weight, own, encoded in zip(members, weights, used, wanted, strict=True):
        features = np.zeros(len(member.schema.columns), np.int64)
        features[own] = [numbers[encoded[f]] if f in encoded else places[f] for f in own]
        forest = member.forest.renumbered(features, {})
        forest.splits["gain"] *= weight
        forests.append(replace(forest, weights=forest.weights * weight))
    scales = np.concatenate([m.scales * w for m, w in zip(members, weights, strict=True)])
    first = members[0]
    return TreeEnsemble(
        first.baseline, scales, None, schema, Forest.join(forests), first.trees_per_stage
    )


class _Encodings:
    """One column's levels in all fits, and its distinct features."""

    def __init__(self, fitted: list[Categories]) -> None:
        # The first one's levels keep their places, by which crosses know them.
        levels = list(dict.fromkeys(level for each in fitted for level in each.levels))
        self.categories = Categories(levels, [], ordered=fitted[0].ordered)
        self._known: dict[tuple[bool, bytes], Encoded] = {}
        self._slots: dict[int, np.ndarray] = {}
        self.add(fitted[0], fitted[0].features[0])

    def add(self, fitted: Categories, feature: Encoded) -> Encoded:
        """The same feature, with a value for each of all the levels."""
        if id(fitted) not in self._slots:
            listed = Column(np.empty(0, int), levels=[*self.categories.levels])
            self._slots[id(fitted)] = fitted.slot_table(listed, fitted.match(listed))
        values = feature.lookup[self._slots[id(fitted)]]
        if (key := (feature.native, values.tobytes())) not in self._known:
            self._known[key] = Encoded(values[:-1], feature.native, null=float(values[-1]))
            self.categories.features.append(self._known[key])
        return self._known[key]
