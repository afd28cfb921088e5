"""LightGBM's Dataset: rows with their labels and other fields, binned once."""

import math
from copy import deepcopy
from dataclasses import replace
from typing import Any, Self

import numpy as np

from ..._data.labels import Labels
from ..._data.table import Table, UserTable, indexable
from ..._data.targets import as_values, read_weights
from ..._estimators.hist_gradient_boosting import HistGradientBoosting
from ..._sklearn import take_rows
from .._files import FilePath
from .._fitting import Recipe
from .._goals import Goal
from .._reading import Data, Reader, names_of, shape_of
from .._run import binned
from ._columns import Columns, declared, is_pandas, positions
from ._fields import Fields
from ._log import LightGBMError, lightgbm_errors
from ._names import DATASET_NAMES, Params, main_name, options_of, updated
from ._params import binning, n_jobs
from ._sources import Source, is_path, read_source, save, side_by_side


def _is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def lightgbm_names(names: list[Any] | None, n_columns: int) -> list[str]:
    """A model's text parts them with spaces, so they can hold none."""
    if names is None:
        return [f"Column_{j}" for j in range(n_columns)]
    return [str(name).replace(" ", "_") for name in names]


class Dataset(Fields):
    """In place of `lightgbm.Dataset`. Nothing is read until `construct`, or until training."""

    _for_one_fit = False  # if so, nothing is binned or copied for later
    _continued = Columns()  # those of a model that is continued on it
    _labels: Labels | None = None  # a classifier's, of which the label has the numbers
    _categorical_column: list[int] | None = None  # for `get_params`, as LightGBM reports it

    def __init__(
        self,
        data: Any,
        label: Any = None,
        reference: "Dataset | None" = None,
        weight: Any = None,
        group: Any = None,
        init_score: Any = None,
        feature_name: Any = "auto",
        categorical_feature: Any = "auto",
        params: Params | None = None,
        free_raw_data: bool = True,
        position: Any = None,
    ) -> None:
        super().__init__(label, weight, group, init_score, position)
        self.data, self.reference, self.free_raw_data = data, reference, free_raw_data
        self.feature_name, self.categorical_feature = feature_name, categorical_feature
        self.params = deepcopy(params)
        self.used_indices: list[int] | None = None
        self.pandas_categorical: list[list[Any]] | None = None
        self._X: UserTable = None  # a subset has none of its own
        self._rows: np.ndarray | None = None  # a subset's, among those of `_whole`
        self._parent: Dataset | None = None  # a subset's whole table
        self._names: list[Any] | None = None  # if the user gave any
        self._found: dict[str, Columns] = {}  # for each of the settings that it was read under
        self._bins: tuple[object, UserTable] = None, None  # what they depend on, and the bins

    @property
    def _whole(self) -> "Dataset":
        return self._parent or self

    def construct(self) -> Self:
        """Read and bin the rows."""
        if self._shape is None:
            self._read()
            if self.reference is None and not self._for_one_fit:
                self._binned(None)
        return self

    @lightgbm_errors()
    def _read(self) -> None:
        """Construct it, but for the bins."""
        if self._shape is not None:
            return
        if not isinstance(reference := self.reference, Dataset | None):
            raise TypeError("Reference dataset should be None or dataset instance.")
        if reference is not None:
            reference._read()
            self.params = updated(self.params, reference.get_params())
        if reference is not None and self.used_indices is not None:
            self._read_subset(reference)
        else:
            self._read_data(reference)
        self.feature_name = lightgbm_names(self._names, self.num_feature())
        if self.free_raw_data:
            self.data = None

    def _read_data(self, reference: "Dataset | None") -> None:
        n_columns = 0 if reference is None else reference.num_feature()
        source = read_source(self.data, options_of(self.params or {}), n_columns)
        shape = shape_of(source.X)
        if n_columns not in (0, shape[1]):
            raise ValueError(f"The data has {shape[1]} features, but its reference {n_columns}.")
        names = source.names or names_of(source.X) or (reference._names if reference else None)
        if not (self.feature_name is None or _is_auto(self.feature_name)):
            names = _checked_names(self.feature_name, shape[1])
        self._X, self._names, self._found = source.X, names, {}
        if is_pandas(self._X):  # whose columns the user may replace or drop
            self._X = self._X.copy(deep=False)
        if source.categorical is not None and _is_auto(self.categorical_feature):
            self.categorical_feature = source.categorical
        if reference is not None and not self._for_one_fit:
            self._X = deepcopy(self._X)  # it gets no bins, and the user may overwrite the rows
        self._note_categories()
        self._settle_fields(shape, source.fields)

    def _note_categories(self) -> None:
        categorical, columns = self._categorical(), self._columns()
        if columns.levels or names_of(self._X) is not None:
            self.pandas_categorical = list(columns.levels.values())
        if categorical is None:
            categorical = [j for j in columns.levels if not self._X.dtypes.iloc[j].ordered]
        if categorical and (columns.levels or not _is_auto(self.categorical_feature)):
            self._categorical_column = sorted(categorical)

    def _read_subset(self, parent: "Dataset") -> None:
        rows = np.asarray(self.used_indices, np.intp)
        if not (len(rows) and rows[0] >= 0 and rows[-1] < parent.num_data()):
            raise ValueError(f"used_indices must hold row numbers below {parent.num_data()}.")
        self._parent, self._names = parent._whole, parent._names
        self._rows = rows if parent._rows is None else parent._rows[rows]
        self.pandas_categorical = parent.pandas_categorical
        self._categorical_column = parent._categorical_column
        if not self.free_raw_data and parent.data is not None:
            self.data = parent.data if is_path(parent.data) else self._table()
        self._settle_fields((len(rows), parent.num_feature()), parent._fields_of(rows))

    # What training reads.

    def _table(self) -> UserTable:
        X = self._whole._X
        return X if self._rows is None else take_rows(indexable(Table(X)), self._rows)

    def _categorical(self) -> list[int] | None:
        """The columns that are split as sets, or None to go by their types."""
        given = self.categorical_feature
        if _is_auto(given) and self.reference is not None:
            return self.reference._categorical()
        if _is_auto(given):
            given = options_of(self.params or {}).get("categorical_feature", "auto")
        if _is_auto(given):
            return None
        names = self._names
        if names is not None and not isinstance(
            given, str | None
        ):  # LightGBM's spelling counts too
            own = dict(zip(lightgbm_names(names, 0), map(str, names), strict=True))
            given = [own.get(c, c) for c in given] if np.iterable(given) else given
        return positions([] if given is None else given, names, "categorical_feature")

    def _columns(self) -> Columns:
        fills_gaps = not options_of(self.params or {}).flag("use_missing", True)
        whole, settings = self._whole, (self._categorical(), fills_gaps)
        # Read once, so that the bins stay in use if the user overwrites the rows.
        if (columns := whole._found.get(str(settings))) is None:
            columns = whole._found[str(settings)] = Columns.of(whole._X, *settings)
        if self._continued.unplaced:
            return replace(columns, levels={}, unplaced=self._continued.unplaced)
        if names_of(self._whole._X) is None:  # an array has the codes of the model's levels
            return replace(columns, levels=self._continued.levels)
        return columns

    def _reader(self) -> Reader:
        options = options_of(self.params or {})
        marks_zeros = options.flag("zero_as_missing", False) and options.flag("use_missing", True)
        reader = Reader(self.num_feature(), self._names, math.nan, labels=self._labels)
        if marks_zeros:  # but not the code 0 of a category
            reader.missing, reader.unmarked = 0.0, tuple(self._categorical() or ())
        return reader

    def _declared(self) -> tuple[UserTable, Any]:
        """The whole table as fastboost must see it, and its `categorical_features`."""
        return declared(self._columns().read(self._whole._X), self._categorical())

    @lightgbm_errors()
    def _binned(self, earlier: HistGradientBoosting | None) -> UserTable:
        """The whole table, in bins that all of its subsets share."""
        whole, options, reader = self._whole, options_of(self.params or {}), self._reader()
        params, settings = binning(options)
        key = params, settings, self._categorical(), self._columns(), str(reader.missing), earlier
        if whole._bins[0] != key:
            X, categorical = self._declared()
            own = {"categorical_features": categorical, "n_jobs": n_jobs(options)}
            weights = read_weights(whole._values.get("weight"), "weight", whole.num_data())
            recipe = Recipe(Goal(), 0, 0, params | own, settings)
            whole._bins = key, binned(Data(X, np.empty(0), weights), recipe, reader, earlier).X
        return whole._bins[1]

    def _take_params(self, params: Params) -> None:
        """Those of training override the Dataset's own."""
        kept = (*DATASET_NAMES, "num_threads")
        given = {k: v for k, v in params.items() if main_name(k) in kept and v is not None}
        if given:
            self.params = updated(self.params, deepcopy(given))

    # LightGBM's methods.

    def get_params(self) -> Params:
        """The parameters that concern reading and binning."""
        params = {k: v for k, v in (self.params or {}).items() if main_name(k) in DATASET_NAMES}
        if self._categorical_column is None:
            return params
        return updated(params, {"categorical_column": self._categorical_column})

    def create_valid(
        self,
        data: Any,
        label: Any = None,
        weight: Any = None,
        group: Any = None,
        init_score: Any = None,
        params: Params | None = None,
        position: Any = None,
    ) -> "Dataset":
        """Other rows, with this Dataset as their reference."""
        fields = {"weight": weight, "group": group, "init_score": init_score, "position": position}
        return Dataset(data, label, self, **fields, params=params, free_raw_data=self.free_raw_data)

    def subset(self, used_indices: Any, params: Params | None = None) -> "Dataset":
        """Some of the rows, in their order. They share this Dataset's bins."""
        part = self.create_valid(None, params=self.params if params is None else params)
        part.used_indices = np.sort(as_values(used_indices, "used_indices")).tolist()
        return part

    def get_data(self) -> Any:
        """What the Dataset was made from, unless `free_raw_data` has dropped it."""
        self._require_constructed("get data")
        if self.data is None:
            raise LightGBMError(
                "Cannot call get_data after freed raw data: set free_raw_data=False."
            )
        return self.data

    def get_feature_name(self) -> list[str]:
        self._require_constructed("get feature_name")
        return list(self.feature_name)

    def set_feature_name(self, feature_name: Any) -> Self:
        if feature_name is None or _is_auto(feature_name):
            return self
        if self._shape is not None:
            if not _is_auto(self.categorical_feature):
                self.categorical_feature = self._categorical()  # which may have had the old names
            self._names = _checked_names(feature_name, self.num_feature())
            feature_name = lightgbm_names(self._names, 0)
        self.feature_name = feature_name
        return self

    def set_categorical_feature(self, categorical_feature: Any) -> Self:
        if not _is_auto(categorical_feature):
            self.categorical_feature, self._categorical_column = categorical_feature, None
            if self._X is not None:
                self._note_categories()
        return self

    def set_reference(self, reference: "Dataset") -> Self:
        if self.used_indices is None and self not in reference.get_ref_chain():
            self.reference = reference
        return self

    def get_ref_chain(self, ref_limit: int = 100) -> set["Dataset"]:
        """This Dataset, its reference, the reference of that, and so on."""
        chain: set[Dataset] = set()
        link: Dataset | None = self
        while link is not None and link not in chain and len(chain) < ref_limit:
            chain.add(link)
            link = link.reference
        return chain

    def feature_num_bin(self, feature: int | str) -> int:
        """With one for gaps, and before `min_data_in_bin` merges any."""
        self._require_constructed("get feature_num_bin")
        (j,) = positions([feature], self.feature_name, "feature")
        if not 0 <= j < self.num_feature():
            raise LightGBMError(f"The valid feature indices are 0 to {self.num_feature() - 1}.")
        table = self._binned(None)._table
        if j in table.categorical:
            return len(table.categorical[j].levels) + 1
        return int(table.edges.n_bins[np.searchsorted(table.numeric, j)])

    def save_binary(self, filename: FilePath) -> Self:
        """Write a file that a Dataset of fastboost's can be made from. LightGBM cannot read it."""
        self._read()
        names = self._names and [*map(str, self._names)]
        save(Source(self._table(), self._values, names, self._categorical()), filename)
        return self

    def add_features_from(self, other: "Dataset") -> Self:
        """Append the columns of a Dataset of the same rows."""
        if self._shape is None or other._shape is None:
            raise ValueError(
                "Both source and target Datasets must be constructed before adding features."
            )
        (n_rows, n_own), names = self._shape, self.get_feature_name()
        if other.num_data() != n_rows:
            raise LightGBMError(
                "Cannot add features from other Dataset with a different number of rows."
            )
        for name in other.get_feature_name():
            spellings = (name if n == 1 else f"D{n}_{name}" for n in range(1, len(names) + 2))
            names.append(next(spelling for spelling in spellings if spelling not in names))
        own, added = (each._categorical_column or [] for each in (self, other))
        keeps_data = all(hasattr(each.data, "shape") for each in (self, other))
        self._X = side_by_side(self._table(), other._table())
        self.data = self._X if keeps_data else None
        self.reference = self.used_indices = self._parent = self._rows = None
        self._shape, self._bins, self._found = (n_rows, len(names)), (None, None), {}
        self._names, self.feature_name = names, list(names)
        return self.set_categorical_feature(own + [n_own + j for j in added] or "auto")


def _checked_names(names: Any, n_columns: int) -> list[Any]:
    if len(names := list(names)) != n_columns:
        raise LightGBMError(f"feature_name has {len(names)} names, for {n_columns} columns.")
    return names
