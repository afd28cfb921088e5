"""One of our models as plain trees. Any split on a level's mean or count becomes a set."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ... import _kernels as kernels
from ..._data.categories import Categories
from ..._data.column import Column
from ..._data.schema import Schema
from ..._model.describe import left_slots, name_or_formula
from ..._model.ensemble import TreeEnsemble
from ..._model.forest import Forest
from ..._model.links import Link, Logit, MeanScores, OneAgainstRest, Softmax
from ..._model.model import Model
from .errors import CannotExport
from .plain import MAX_CODE, Coding, PlainModel, PlainTree

NULL_SLOT, UNKNOWN_SLOT = -2, -1  # in the result of `left_slots`


@dataclass(frozen=True, eq=False)
class Flat:
    """A model in the terms that both formats share."""

    plain: PlainModel
    link: Link

    @classmethod
    def of(cls, model: Model, unlisted: int, coded: Collection[int] | None, lenient: bool) -> Self:
        """Codes that a set does not list go the way of the slot `unlisted`.

        `coded` has the columns whose levels are their own codes, or is None to follow their types.
        A `lenient` result is for display: it leaves out what plain trees cannot express.
        """
        trees = model.trees if lenient else _exportable_trees(model)
        schema, forest = trees.schema, trees.forest.weighted()
        names = model.header.names or range(schema.n_columns)
        codings = {
            j: _coding(schema, j, coded, names[j], lenient) for j in sorted(schema.categories)
        }
        slots = {j: (each.codes, _slots(schema.categories[j], each)) for j, each in codings.items()}
        # Where a stage votes for a class, each of its leaves may name another.
        votes = model.n_outputs > trees.trees_per_stage * forest.width
        if votes:
            forest = _with_all_outputs(forest, model.n_outputs)
        plain = PlainModel(
            schema.n_columns,
            codings,
            trees.baseline + (0 if lenient else np.ravel(model.constant_start())),
            _trees(forest, schema, slots, unlisted),
            trees.trees_per_stage,
            trees.scales,
        )
        return cls(plain.with_single_values() if votes else plain, model.link)

    def in_log_odds(self) -> Self:
        """The same probabilities from a plain logistic or softmax, if the link has one in it."""
        link, n_outputs = self.link, len(self.plain.baseline)
        if isinstance(link, MeanScores):
            zero, one = (link.logits(np.full((n_outputs, 1), x))[0, 0] for x in (0, link.total))
            plain = self.plain.scaled((one - zero) / link.total)
            plain = replace(plain, baseline=plain.baseline + zero)
            return replace(self, plain=plain, link=Softmax() if n_outputs > 1 else Logit())
        if isinstance(link, Logit):
            return replace(self, plain=self.plain.scaled(link.scale), link=Logit())
        if isinstance(link, OneAgainstRest) and n_outputs == 1:
            return replace(self, link=Logit())
        return replace(self, link=Softmax()) if isinstance(link, Softmax) else self


def leaf_numbers(trees: list[PlainTree], numbers: list[np.ndarray]) -> np.ndarray:
    """Numbers of the leaves of flattened trees, in the order of the model's own leaves."""
    parts = [each[np.argsort(tree.sources)] for tree, each in zip(trees, numbers, strict=True)]
    return np.concatenate([np.empty(0, np.intp), *parts])


def _exportable_trees(model: Model) -> TreeEnsemble:
    if reason := model.why_not_a_sum():
        raise CannotExport(f"its file holds a sum of trees, but {reason}")
    trees, header, schema = model.trees, model.header, model.trees.schema
    names = header.names or range(header.n_columns)
    if header.offset_column is not None:
        raise CannotExport(f"it adds the offset_column {names[header.offset_column]!r}")
    if model.labels is not None and len(model.labels.classes) == 1:
        raise CannotExport("it has only one class")
    if schema.derived:
        formula = name_or_formula(schema.n_given, schema, header.names)
        raise CannotExport(f"it derives columns, such as {formula}. ONNX can hold those")
    for j in np.unique(schema.columns[trees.forest.splits["feature"]]).tolist():
        reading = schema.readings.get(j)
        if j in schema.times:
            problem = "holds times. Fit on them as numbers, such as days"
        elif reading is not None and not (reading.plain and reading.levels == "none"):
            problem = "holds text that spells numbers. Fit on the numbers"
        elif schema.kinds[j] != kernels.KeyKind.FLOAT_KEY:
            problem = "holds integers that are too large for a float64"
        else:
            continue
        raise CannotExport(f"column {names[j]!r} {problem}")
    return trees


def _coding(
    schema: Schema, column: int, coded: Collection[int] | None, name: object, lenient: bool
) -> Coding:
    levels = schema.categories[column].levels
    if coded is None:
        has_text = any(isinstance(level, str) for level in levels)
        is_coded = not (has_text or column in schema.declared)
    else:
        is_coded = column in coded
    if is_coded:
        unfit = [x for x in levels if isinstance(x, str) or not 0 <= x <= MAX_CODE or x % 1]
        if not unfit:
            return Coding(levels, np.array(levels, np.int64), False)
        if not lenient:
            raise CannotExport(
                f"column {name!r} has the level {unfit[0]!r}, but a code is a whole number from 0 "
                f"to {MAX_CODE}. Give the column a categorical type"
            )
    # The other libraries match text exactly, so they need each spelling that the fit met.
    spellings = [*schema.listed_levels(column), *schema.respellings.get(column, ())]
    return Coding.listing(list(dict.fromkeys(spellings)))


def _slots(categories: Categories, coding: Coding) -> np.ndarray:
    """For each of the coding's levels, its position in the result of `left_slots`."""
    column = Column(np.empty(0, int), levels=[*coding.levels])
    return categories.slot_table(column, categories.match(column))[:-1]


def _with_all_outputs(forest: Forest, n_outputs: int) -> Forest:
    values = np.zeros((len(forest.outputs), n_outputs))
    np.put_along_axis(values, forest.value_outputs, forest.value_rows, axis=1)
    return replace(forest, values=values.ravel(), outputs=0 * forest.outputs, width=n_outputs)


def _trees(
    forest: Forest, schema: Schema, slots: dict[int, tuple[np.ndarray, np.ndarray]], unlisted: int
) -> list[PlainTree]:
    """`slots` has each categorical column's codes, and the slot of each."""
    splits = forest.splits
    columns, keys = schema.columns[splits["feature"]], splits["threshold"]
    is_float = schema.feature_kinds[splits["feature"]] == kernels.KeyKind.FLOAT_KEY
    thresholds = np.where(is_float, np.copysign(np.abs(keys).view(float), keys), keys)
    thresholds[keys == kernels.MISSING_KEY] = np.nan
    missing_left, members_left = splits["missing_left"].copy(), np.zeros(len(splits), bool)
    members: list[dict[int, np.ndarray]] = [{} for _ in range(len(forest))]
    starts, trees = forest.split_offsets.tolist(), forest.split_trees
    for s in np.flatnonzero(np.isin(splits["feature"], list(schema.encoded))).tolist():
        left = left_slots(forest, splits[s], schema)
        codes, their_slots = slots[columns[s]]
        members[trees[s]][s - starts[trees[s]]] = np.sort(
            codes[left[their_slots] != left[unlisted]]
        )
        missing_left[s], members_left[s] = left[NULL_SLOT], not left[unlisted]
    children, cut_leaves, gains = splits["children"], splits["leaf"].copy(), splits["gain"]
    values, covers = (
        forest.value_rows,
        np.where(np.isnan(forest.covers), forest.counts, forest.covers),
    )

    def tree(number: int) -> PlainTree:
        own = slice(starts[number], starts[number + 1])
        leaves = slice(own.start + number, own.stop + number + 1)
        return PlainTree(
            children[own],
            cut_leaves[own],
            columns[own],
            thresholds[own],
            missing_left[own],
            gains[own],
            members[number],
            members_left[own],
            values[leaves],
            forest.counts[leaves],
            covers[leaves],
            np.arange(leaves.stop - leaves.start),
            int(forest.outputs[leaves.start]),
        )

    return list(map(tree, range(len(forest))))
