"""A fitted model, read as LightGBM reads one: by rounds, and with its first score in its trees."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from ..._data.column import as_levels
from ..._data.table import UserTable, holds_records
from ..._estimators.hist_gradient_boosting import HistGradientBoosting
from ..._estimators.importing import from_lightgbm_document
from ..._formats import lightgbm as text_format
from ..._formats.files import check_version
from ..._formats.lightgbm.objectives import purpose_of
from ..._formats.model_fields import FORMAT, VERSION, read_link, store_link
from ..._model.links import Link, Logit, Softmax
from ..._model.model import Model, by_row
from .._base import LibraryArithmetic
from .._fitting import ESTIMATORS
from .._options import Options
from .._reading import names_of, shape_of
from ._columns import Columns
from ._dataset import lightgbm_names
from ._log import LightGBMError

_PLAIN_FIELDS = "names", "objective", "numbers_as_text"
CELLS_AT_ONCE = 1 << 22  # of dense SHAP values, on the way to a sparse matrix of them


@dataclass(eq=False)
class Fitted:
    """Its fields never change, so Boosters may share it."""

    estimator: HistGradientBoosting
    link: Link  # which the estimator's differs from where it has no such loss
    names: list[Any] | None
    columns: Columns = field(default_factory=Columns)
    objective: str | None = None  # as a model's text names it; None leaves it to the link
    source: text_format.Document | None = None  # the text that it was read from
    numbers_as_text: bool = True  # whether pred_leaf does; in older pickles it has our own numbers

    def __post_init__(self) -> None:
        self.model = replace(self.estimator._fitted(), link=self.link)
        self.feature_names = lightgbm_names(self.names, self.model.header.n_columns)
        self._last_part: tuple[range | None, Model] = None, self.model
        self._last_ids: tuple[range | None, np.ndarray] = None, np.empty(0)

    @classmethod
    def of(cls, estimator: Any) -> "Fitted":
        """From an estimator of ours that knows nothing of LightGBM."""
        if not isinstance(estimator, HistGradientBoosting):
            raise LightGBMError(f"A Booster cannot hold a {type(estimator).__name__}.")
        model = estimator._fitted()
        return cls(estimator, model.link, model.header.names)

    @classmethod
    def from_text(cls, text: str | bytes) -> "Fitted":
        document = text_format.parse(text)
        lists = document.pandas_categorical
        try:
            estimator = from_lightgbm_document(document)
        except ValueError:  # perhaps only because the text leaves open whose levels it lists
            estimator = from_lightgbm_document(document, use_levels=False)
        model, schema = estimator._fitted(), estimator._fitted().trees.schema
        if schema.declared:
            columns = Columns(dict(zip(sorted(schema.declared), lists or (), strict=True)))
        else:
            columns = Columns(unplaced=lists or [])
        if model.link != purpose_of(document).link:
            # The estimator may have rescaled the raw scores, which a Booster gives as they are.
            plain = document if schema.declared else replace(document, pandas_categorical=None)
            estimator._adopt(model := text_format.to_model(plain), estimator._history)
        is_unnamed = document.feature_names == lightgbm_names(None, schema.n_columns)
        names = None if is_unnamed else document.feature_names
        return cls(estimator, model.link, names, columns, document.objective, document)

    def stored(self) -> dict[str, Any]:
        """For a pickle. They are plain values, since skops trusts no class of ours."""
        if self.source is not None:
            return {"text": text_format.render(self.source)}
        fields = {name: getattr(self, name) for name in _PLAIN_FIELDS}
        own: dict[str, Any] = {"link": store_link(self.link), "columns": vars(self.columns)}
        own |= {"task": self.estimator._task, "estimator": self.estimator.__getstate__()}
        return {"format": FORMAT, "version": VERSION, **fields, **own}

    @classmethod
    def restored(cls, stored: dict[str, Any]) -> "Fitted":
        if "text" in stored:
            return cls.from_text(stored["text"])
        link, columns = read_link(check_version(stored).part("link")), Columns(**stored["columns"])
        estimator = ESTIMATORS[stored["task"]]()
        estimator.__setstate__(stored["estimator"])
        plain = {name: stored[name] for name in _PLAIN_FIELDS}
        return cls(estimator, link, columns=columns, **plain)

    def settled(self) -> "Fitted":
        """If gaps were trained on as zeros, with splits that send them where zeros go."""
        if not self.columns.fills_gaps:
            return self
        trees = self.model.trees
        splits = trees.grown.splits.copy()
        is_number = ~np.isin(splits["feature"], list(trees.schema.encoded))
        splits["missing_left"][is_number] = splits["threshold"][is_number] >= 0  # the key of zero
        ensemble = replace(trees, source=replace(trees.grown, splits=splits))
        return self.with_model(replace(self.model, ensemble=ensemble))

    def with_model(self, model: Model) -> "Fitted":
        """With other trees."""
        own = self.estimator
        model = replace(own._fitted(), ensemble=model.ensemble)
        history = own._history.without_last(own._fitted().n_stages - model.n_stages)
        return replace(self, estimator=own._copy()._adopt(model, history), source=None)

    def rounds(self, start: int, count: int | None) -> range:
        rounds = range(self.model.n_stages)[max(start, 0) :]
        return rounds[:count] if count and count > 0 else rounds

    def part(self, rounds: range) -> Model:
        """The last is kept, since preparing to predict takes time."""
        if len(rounds) == self.model.n_stages:
            return self.model
        key, part = self._last_part
        if key != rounds or not rounds:
            # LightGBM keeps the first score in the first tree, or in each tree of a forest.
            with_baseline = rounds.start == 0 or self.model.trees.reweighting.averages
            part = self.model.stages(rounds.stop, rounds.start, with_baseline)
            self._last_part = rounds, part
        return part

    def for_text(self, rounds: range) -> Model:
        """As in LightGBM, the codes are those of the latest frame, and not of an earlier fit's."""
        model = self.part(rounds)
        schema, latest = model.trees.schema, self.columns.levels
        orders = {j: [x for x in as_levels(latest[j]) if x is not None] for j in latest}
        if all(schema.listed_levels(j) == orders[j] for j in orders.keys() & schema.categories):
            return model
        schema = replace(schema, declared_orders=schema.declared_orders | orders)
        return replace(model, ensemble=replace(model.trees, schema=schema))

    def importances(self, kind: str, rounds: range) -> np.ndarray:
        if kind not in ("split", "gain"):
            raise LightGBMError(f"importance_type={kind!r} is not 'split' or 'gain'.")
        trees = self.part(rounds).trees
        if kind == "split":
            return trees.sum_by_column().astype(np.int32)
        return trees.sum_by_column(trees.forest.splits["gain"])

    def checked(self, X: UserTable, any_width: bool, validate_features: bool) -> UserTable:
        """The table as the model must see it."""
        if holds_records(X):
            return X
        width, expected = shape_of(X)[1], len(self.feature_names)
        if width != expected:
            if not any_width:
                raise LightGBMError(
                    f"The number of features in data ({width}) is not the same as it was in "
                    f"training data ({expected}). predict_disable_shape_check=True allows that."
                )
            X = _resized(X, expected)
        if validate_features and (names := names_of(X)) is not None:
            for j, found in enumerate(lightgbm_names(names, 0)):
                if found != (name := self.feature_names[j]):
                    raise LightGBMError(f"Expected {name!r} at position {j} but found {found!r}.")
        return self.columns.read(X)

    def scores(self, X: UserTable, rounds: range, n_jobs: int | None, raw: bool) -> np.ndarray:
        model = self.part(rounds)
        scores = model.quick_raw(X, n_jobs)
        return self._finished(model.raw(X, None, n_jobs) if scores is None else scores, raw)

    def _finished(self, scores: np.ndarray, raw: bool) -> np.ndarray:
        return by_row(scores if raw else self.link.response(scores, LibraryArithmetic()))

    def can_stop_early(self, rounds: range) -> bool:
        """LightGBM does so only where the order or the class matters, and not the value."""
        if self.objective is not None:
            name = self.objective.split()[0]
            is_inexact = name.startswith(("binary", "multiclass", "lambdarank", "rank_xendcg"))
        else:
            is_inexact = isinstance(self.link, Logit | Softmax)
        return is_inexact and len(rounds) > 0 and not self.model.trees.reweighting.averages

    def early_scores(
        self, X: UserTable, rounds: range, n_jobs: int | None, raw: bool, options: Options
    ) -> np.ndarray:
        """A row takes no more rounds once its margin is wide, which is checked now and then."""
        period = options.integer("pred_early_stop_freq", 10, 1)
        enough = options.number("pred_early_stop_margin", 10, 0, math.inf)
        staged = (each for _, each in self.part(rounds).staged_raw(X, None, n_jobs))
        scores = next(staged)
        goes_on = np.ones(scores.shape[1], bool)
        for n_taken, later in enumerate(staged, 1):
            if n_taken % period == 0:
                two_best = np.sort(scores if len(scores) > 1 else [scores[0], -scores[0]], 0)[-2:]
                goes_on &= two_best[1] - two_best[0] <= enough
            scores[:, goes_on] = later[:, goes_on]
        return self._finished(scores, raw)

    def source_trees(self, rounds: range) -> list[text_format.Tree]:
        assert self.source is not None
        size = self.source.num_tree_per_iteration
        return self.source.trees[rounds.start * size : rounds.stop * size]

    def leaf_ids(self, rounds: range) -> np.ndarray:
        """For each leaf of some rounds, its number in the text of its tree."""
        key, ids = self._last_ids
        if key != rounds:
            if self.source is None:
                ids = text_format.leaf_ids(self.part(rounds))
            else:
                ids = text_format.stored_leaf_ids(self.source_trees(rounds))
            self._last_ids = rounds, ids
        return ids

    def leaves(self, X: UserTable, rounds: range, n_jobs: int | None) -> np.ndarray:
        model = self.part(rounds)
        leaves = model.leaves(X, n_jobs)
        if not self.numbers_as_text:
            return leaves
        return self.leaf_ids(rounds).astype(np.int32)[leaves + model.trees.forest.leaf_offsets[:-1]]

    def contributions(self, X: UserTable, rounds: range, n_jobs: int | None) -> Any:
        """For each output, a column for each of X's and one for the expected raw score."""
        model = self.part(rounds)
        expected = model.expected_value()
        if not sparse.issparse(X):
            values = model.shap_values(X, n_jobs)
            last = np.broadcast_to(expected, values[:, :1].shape)
            values = np.concatenate([values, last], axis=1).swapaxes(1, 2)
            return values.reshape(len(values), values.shape[1] * values.shape[2])
        rows, step = X.tocsr(), max(1, CELLS_AT_ONCE // (X.shape[1] * model.n_outputs))
        # The values of the other columns are zero, and need not be searched.
        used = np.flatnonzero(self.importances("split", rounds))
        blocks, places = [], sparse.eye(X.shape[1], format="csr")[used]
        for at in range(0, max(X.shape[0], 1), step):
            values = model.shap_values(rows[at : at + step], n_jobs)
            blocks.append([sparse.csr_matrix(part.T) @ places for part in values[:, used].T])
        layout = "csc" if X.format == "csc" else "csr"
        matrices = [
            sparse.hstack([sparse.vstack(parts), np.full((X.shape[0], 1), value)], layout)
            for parts, value in zip(zip(*blocks, strict=True), expected, strict=True)
        ]
        return matrices[0] if len(matrices) == 1 else matrices


def _resized(X: UserTable, n_columns: int) -> UserTable:
    """LightGBM leaves out further columns, and fills those that are lacking with zeros."""
    if names_of(X) is None:
        X = sparse.csr_matrix(X, copy=True)
        X.resize(X.shape[0], n_columns)
        return X
    frame = nw.from_native(X, eager_only=True)[:, :n_columns]
    lacking = range(len(frame.columns), n_columns)
    return frame.with_columns(nw.lit(0.0).alias(f"Column_{j}") for j in lacking).to_native()
