"""XGBoost's `Booster`."""

import json
import math
import os
from collections.abc import Iterable, Iterator
from numbers import Integral
from typing import IO, Any, Self

import numpy as np

from ..._data.table import Table, UserTable
from ..._estimators.hist_gradient_boosting import HistGradientBoosting
from ..._formats import archive
from ..._formats import xgboost as xgb_format
from ..._formats.files import check_version, refusing_damage
from ..._formats.model_fields import FORMAT, VERSION
from ..._formats.xgboost.objectives import to_base_scores
from ..._model.model import CSR_TYPES, Model
from .._codes import decoded
from .._files import FilePath
from .._reading import read_offset
from . import _dumps as dumps
from . import _saving as saving
from ._configuration import read_config, write_config
from ._conventions import XGBoostError, as_data_frame, as_xgboost_errors, keywords_by_position
from ._explaining import contributions, importances, leaf_ids
from ._learner import Learner, Metric
from ._matrix import DMatrix
from ._objectives import SETTINGS
from ._rows import margins_of
from ._saving import Contents
from ._tables import as_frame, spelled_names

PICKLED = "fastboost booster"  # the key of the versioned fields in a pickle's state


class Booster(Learner):
    """A model that trains a round at a time. The arguments and the methods are XGBoost's.

    `model_file` is a path, the bytes of `save_raw`, a Booster, or a `HistGradientBoosting*`.
    """

    def __init__(
        self, params: Any = None, cache: Iterable[DMatrix] | None = None, model_file: Any = None
    ) -> None:
        super().__init__(cache or ())
        if isinstance(model_file, Booster):
            self.__setstate__(model_file.__getstate__(), self._cache)
        elif isinstance(model_file, HistGradientBoosting):
            self._take(Contents.of(model_file))
        elif model_file is not None:  # which may be XGBoost's own Booster
            self.load_model(
                model_file.save_raw() if hasattr(model_file, "save_raw") else model_file
            )
        for matrix in self._cache:
            self._take_names(matrix)
        self.set_param(params or {})

    # Attributes.

    def attr(self, key: str) -> str | None:
        return self._attributes.get(key)

    def attributes(self) -> dict[str, str]:
        return dict(self._attributes)

    def set_attr(self, **kwargs: Any) -> None:
        """Values are kept as text. None deletes one."""
        merged = self._attributes | kwargs
        self._attributes = {key: str(value) for key, value in merged.items() if value is not None}

    def _at_best(self, name: str) -> str:
        if name not in self._attributes:
            raise AttributeError(f"`{name}` is only defined when early stopping is used.")
        return self._attributes[name]

    @property
    def best_iteration(self) -> int:
        """The best round under early stopping, counted from 0."""
        return int(self._at_best("best_iteration"))

    @best_iteration.setter
    def best_iteration(self, iteration: int) -> None:
        self.set_attr(best_iteration=iteration)

    @property
    def best_score(self) -> float:
        """The metric at `best_iteration`."""
        return float(self._at_best("best_score"))

    @best_score.setter
    def best_score(self, score: float) -> None:
        self.set_attr(best_score=score)

    @property
    def estimator_(self) -> HistGradientBoosting:
        """The fitted `HistGradientBoosting*` estimator, with all rounds."""
        return self._fitted.estimator._copy()

    # Evaluating and predicting.

    def eval_set(
        self,
        evals: Iterable[tuple[DMatrix, str]],
        iteration: int = 0,
        feval: Metric | None = None,
        output_margin: bool = True,
    ) -> str:
        """A line with each matrix's metrics."""
        results = self._evaluate(evals, feval, output_margin).items()
        return "\t".join([f"[{iteration}]", *(f"{a}-{b}:{value}" for (a, b), value in results)])

    def eval(self, data: DMatrix, name: str = "eval", iteration: int = 0) -> str:
        return self.eval_set([(data, name)], iteration)

    def _rounds(self, iteration_range: Any) -> range | None:
        """None stands for all."""
        (start, stop), n_rounds = map(int, iteration_range), self.num_boosted_rounds()
        if not 0 <= start <= (stop := stop or n_rounds) <= n_rounds:
            raise XGBoostError(
                f"iteration_range={iteration_range} is outside the {n_rounds} rounds."
            )
        return None if stop - start == n_rounds else range(start, stop)

    @keywords_by_position
    @as_xgboost_errors()
    def predict(
        self,
        data: DMatrix,
        *,
        output_margin: bool = False,
        pred_leaf: bool = False,
        pred_contribs: bool = False,
        approx_contribs: bool = False,
        pred_interactions: bool = False,
        validate_features: bool = True,
        training: bool = False,
        iteration_range: tuple[int, int] = (0, 0),
        strict_shape: bool = False,
    ) -> np.ndarray:
        """From all rounds by default, also after early stopping."""
        if not isinstance(data, DMatrix):
            raise TypeError(f"Expecting data to be a DMatrix, got {type(data).__name__}.")
        if output_margin + pred_leaf + pred_contribs + pred_interactions > 1:
            raise ValueError("Only one type of prediction can be made at a time.")
        if training and self._drops_trees:
            raise ValueError("training=True is not supported with dropout. Pass `fobj` to update.")
        if validate_features:
            self._check_names(data._names)
        rounds = self._rounds(iteration_range)
        if not (pred_leaf or pred_contribs or pred_interactions):
            return self._shaped(self._raw(data, rounds).copy(), output_margin, strict_shape)
        table, margins = self._table(data), margins_of(data)
        model = self._fitted.part(rounds, data.missing, with_baseline=margins is None)
        if pred_leaf:
            return self._leaves(model, table, strict_shape)
        values = contributions(model, table, pred_interactions, approx_contribs, self._n_jobs)
        if margins is not None:
            (values[..., -1] if pred_interactions else values)[..., -1] += margins
        return values if strict_shape or model.n_outputs > 1 else values[:, 0]

    def _leaves(self, model: Model, table: Table, strict_shape: bool) -> np.ndarray:
        forest = model.trees.forest
        ids = leaf_ids(model)[model.leaves(table, self._n_jobs) + forest.leaf_offsets[:-1]]
        if strict_shape and forest.width > 1:
            raise ValueError("strict_shape does not apply to the leaves of vector leaf trees.")
        n_groups = model.n_outputs // forest.width
        n_parallel = model.trees.trees_per_stage // n_groups
        # XGBoost lists all of one output's parallel trees before the next output's.
        ids = ids.reshape(table.n_rows, model.n_stages, n_parallel, n_groups).swapaxes(2, 3)
        shape = ids.shape if strict_shape else (table.n_rows, *[len(forest)] * (len(forest) != 1))
        return ids.astype(np.float32).reshape(shape)

    def _shaped(self, raw: np.ndarray, output_margin: bool, strict_shape: bool) -> np.ndarray:
        predictions = self._predictions(raw, output_margin)
        return predictions[:, None] if strict_shape and predictions.ndim == 1 else predictions

    @keywords_by_position
    def inplace_predict(
        self,
        data: UserTable,
        *,
        iteration_range: tuple[int, int] = (0, 0),
        predict_type: str = "value",
        missing: float = np.nan,
        validate_features: bool = True,
        base_margin: Any = None,
        strict_shape: bool = False,
    ) -> np.ndarray:
        """From an array, a data frame or a sparse matrix, without a `DMatrix`."""
        if predict_type not in ("value", "margin"):
            raise XGBoostError(f"predict_type={predict_type!r} is not 'value' or 'margin'.")
        if type(data) is np.ndarray and self._fitted.levels:
            data, validate_features = decoded(data, self._fitted.levels), False
        raw = self._margins(data, iteration_range, missing, validate_features, base_margin)
        return self._shaped(raw, predict_type == "margin", strict_shape)

    def _margins(
        self,
        X: UserTable,
        iteration_range: Any,
        missing: float,
        validate: bool,
        base_margin: Any,
        n_jobs: int | None = None,
    ) -> np.ndarray:
        if type(X) not in (np.ndarray, *CSR_TYPES) or base_margin is not None:
            X = self._fitted.model.header.table(as_frame(X), may_be_empty=True)
            base_margin = read_offset(base_margin, X.n_rows)
            if validate and X.names not in (None, self._feature_names):
                self._check_names(spelled_names(X))
        rounds, missing = self._rounds(iteration_range), math.nan if missing is None else missing
        return self._fitted.raw(X, rounds, missing, base_margin, n_jobs or self._n_jobs)

    # Slices and copies.

    def __getitem__(self, val: Any) -> Self:
        """Some of the rounds, with the same first score."""
        if isinstance(val, tuple):
            raise ValueError("A Booster can be sliced in only 1 dimension.")
        val = slice(None) if val is ... else val
        val = slice(int(val), int(val) + 1) if isinstance(val, Integral) else val
        if not isinstance(val, slice):
            raise TypeError(f"Expecting an integer or a slice, got {type(val).__name__}.")
        start, stop = (None if end is ... else end for end in (val.start, val.stop))
        start, step, n_rounds = (
            start or 0,
            1 if val.step is None else val.step,
            self.num_boosted_rounds(),
        )
        if stop is not None and stop < start:
            raise ValueError(f"Invalid slice {val}: it ends before it starts.")
        if start < 0 or step < 1:
            raise XGBoostError("A slice's start must be >= 0, and its step >= 1.")
        if max(start, stop := stop or n_rounds) > n_rounds:
            raise IndexError(f"Layer index out of range: there are {n_rounds} rounds.")
        if start == stop:
            raise XGBoostError("Empty slice: a Booster needs at least one round.")
        part = self.copy()
        part._known = self._sliced(range(start, stop, step))
        part.set_attr(best_iteration=None, best_score=None)
        return part

    def __iter__(self) -> Iterator[Self]:
        return (self[i] for i in range(self.num_boosted_rounds()))

    def copy(self) -> Self:
        twin = type(self).__new__(type(self))
        twin.__setstate__(self.__getstate__())
        return twin

    def reset(self) -> Self:
        """Let go of the matrices and of the memory that training holds."""
        if self._has_model:
            self._known = self._fitted
        self._start_afresh()
        return self

    # Files and pickles.

    def _contents(self) -> Contents:
        names, types = self.feature_names, self.feature_types
        fitted = self._fitted
        objective = self._objective_settings() if "objective" in self._params else {}
        return Contents(fitted, objective, self.attributes(), names, types)

    def _take(self, contents: Contents) -> None:
        self._training = self._unrefreshed = None
        self._known, self._attributes = contents.fitted, dict(contents.attributes)
        self.feature_names, self.feature_types = contents.feature_names, contents.feature_types
        others = {name: value for name, value in self._params.items() if name not in SETTINGS}
        self._params = others | contents.objective
        self._forget_settings()

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name[0] != "_"}
        fields = {"format": FORMAT, "version": VERSION, "parameters": dict(self._params)}
        if self._has_model:
            fields |= {"estimator": self._fitted.estimator, **self._contents().store()}
        else:
            names = {"feature_names": self.feature_names, "feature_types": self.feature_types}
            fields |= {"estimator": None, "attributes": self.attributes(), **names}
        return state | {PICKLED: fields}

    def __setstate__(self, state: dict[str, Any], cache: Iterable[DMatrix] = ()) -> None:
        Learner.__init__(self, cache)
        vars(self).update(state)
        if PICKLED not in state:
            return self._take_their_state(vars(self).pop("handle"))
        fields = check_version(vars(self).pop(PICKLED))
        if (estimator := fields.get("estimator")) is not None:
            self._take(Contents.restore(estimator, fields))
        else:
            self._attributes = fields.get("attributes", dict)
            self.feature_names, self.feature_types = map(
                fields.get, ["feature_names", "feature_types"]
            )
        self._params = dict(fields.get("parameters", dict))

    def _take_their_state(self, handle: bytearray) -> None:
        """After `install`, XGBoost's own pickles open as our classes."""
        self.load_model(handle)
        self._change(read_config(xgb_format.parse(bytes(handle), "Config")))

    @as_xgboost_errors()
    def save_raw(self, raw_format: str = "ubj") -> bytearray:
        """XGBoost's UBJSON or JSON. A model that those cannot hold warns, and uses our format."""
        contents = self._contents()
        return bytearray(saving.write(contents, self._how_to_predict()[0], raw_format))

    def save_model(self, fname: FilePath) -> None:
        """As `save_raw`: JSON for a name that ends in ".json", and otherwise UBJSON."""
        path = os.path.expanduser(fname)
        data = self.save_raw("json" if path.lower().endswith(".json") else "ubj")
        archive.write_atomically(path, bytes(data))

    @as_xgboost_errors()
    def load_model(self, fname: FilePath | bytes | bytearray) -> None:
        """Read XGBoost's JSON or UBJSON, or fastboost's format."""
        self._take(saving.read(fname))

    def _base_score(self) -> np.ndarray:
        if not self._has_model:
            return np.ravel(self._params.get("base_score", 0.5))
        return to_base_scores(self._fitted.model.trees.baseline.copy(), self._fitted.link)

    def save_config(self) -> str:
        """The parameters, as JSON."""
        n_trees = len(self._fitted.model.trees.forest) if self._has_model else 0
        return write_config(self._options(), self._base_score(), self.num_features(), n_trees)

    @as_xgboost_errors()
    def load_config(self, config: str) -> None:
        with refusing_damage("the configuration"):
            self._change(read_config(json.loads(config)))

    # Descriptions.

    def _features(self, fmap: FilePath) -> dumps.Features:
        n_columns = self._fitted.model.header.n_columns
        return dumps.Features.of(fmap, self._feature_names, self._feature_types, n_columns)

    def _document(self) -> dict[str, Any]:
        return self._contents().document(self._how_to_predict()[0], lenient=True)

    @as_xgboost_errors()
    def get_dump(
        self, fmap: FilePath = "", with_stats: bool = False, dump_format: str = "text"
    ) -> list[str]:
        """Each tree as "text", "json" or "dot"."""
        features, trees = self._features(fmap), xgb_format.trees_of(self._document())
        return [dumps.dump(tree, features, with_stats, dump_format) for tree in trees]

    def dump_model(
        self,
        fout: FilePath | IO[str],
        fmap: FilePath = "",
        with_stats: bool = False,
        dump_format: str = "text",
    ) -> None:
        """Write `get_dump` to a path or an open file."""
        trees = self.get_dump(fmap, with_stats, dump_format)
        if dump_format == "json":
            text = "[\n" + ",\n".join(trees) + "\n]"
        else:
            text = "".join(f"booster[{i}]:\n{tree}" for i, tree in enumerate(trees))
        if isinstance(fout, str | os.PathLike):
            archive.write_atomically(os.path.expanduser(fout), text.encode())
        else:
            fout.write(text)

    @as_xgboost_errors()
    def get_score(self, fmap: FilePath = "", importance_type: str = "weight") -> dict[str, float]:
        """For each column that is split on."""
        trees, names = self._fitted.model.trees, self._features(fmap).names
        scores, counts = (importances(trees, kind) for kind in (importance_type, "weight"))
        return {names[j]: float(scores[j]) for j in np.flatnonzero(counts)}

    def get_fscore(self, fmap: FilePath = "") -> dict[str, float]:
        return self.get_score(fmap)

    def trees_to_dataframe(self, fmap: FilePath = "") -> Any:
        """A pandas table of all nodes."""
        document = self._document()
        outputs = np.asarray(document["learner"]["gradient_booster"]["model"]["tree_info"]).tolist()
        return dumps.as_table(xgb_format.trees_of(document), outputs, self._features(fmap))

    def get_split_value_histogram(
        self, feature: str, fmap: FilePath = "", bins: int | None = None, as_pandas: bool = True
    ) -> Any:
        """How many of a feature's thresholds lie in each of some even bins."""
        trees = xgb_format.trees_of(self._document())
        histogram = dumps.split_histogram(trees, self._features(fmap), feature, bins)
        return as_data_frame(histogram, ["SplitValue", "Count"]) if as_pandas else histogram
