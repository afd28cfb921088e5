"""What a Dataset may be made from, as a table: files, lists of arrays, and Sequences."""

import os
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from ..._data.table import Table, UserTable
from ..._formats import archive
from ..._formats.files import refusing_damage
from .._files import FilePath, read_delimited, read_libsvm, widened
from .._options import Options
from .._reading import names_of
from ._columns import pandas_categories, positions
from ._log import LightGBMError

SAVED = "fastboost rows"
# The files beside a data file that hold its other fields.
SIDE_FILES = {
    "weight": ".weight",
    "group": ".query",
    "init_score": ".init",
    "position": ".position",
}


class Sequence(ABC):
    """Rows that are read in slices of `batch_size`, such as those of an HDF5 file."""

    batch_size = 4096

    @abstractmethod
    def __getitem__(self, idx: Any) -> np.ndarray: ...

    @abstractmethod
    def __len__(self) -> int: ...


@dataclass
class Source:
    """A table, and whatever came with it."""

    X: UserTable
    fields: dict[str, Any] = field(default_factory=dict)
    names: list[str] | None = None
    categorical: list[int] | None = None


def is_path(data: object) -> bool:
    return isinstance(data, str | os.PathLike)


def read_source(data: Any, options: Options, n_columns: int = 0) -> Source:
    """A LibSVM file gets at least `n_columns`."""
    if is_path(data):
        return _read_file(Path(data), options, n_columns)
    parts = [data] if isinstance(data, Sequence) else data
    if isinstance(parts, list) and parts and all(isinstance(part, Sequence) for part in parts):
        parts = [batch for part in parts for batch in _batches(part)]
    if isinstance(parts, list) and parts and all(getattr(x, "ndim", 0) == 2 for x in parts):
        return Source(np.concatenate(parts))
    return Source(Table(data).matrix if isinstance(data, list | tuple) else data)


def _batches(rows: Sequence) -> list[np.ndarray]:
    size = rows.batch_size or Sequence.batch_size
    return [np.array(rows[at : min(at + size, len(rows))]) for at in range(0, len(rows), size)]


def _read_file(path: Path, options: Options, n_columns: int) -> Source:
    """As in LightGBM, the first line tells the format."""
    if not path.is_file():
        raise LightGBMError(f"Cannot open data file {path}.")
    options.choice("parser_config_file", "")
    with open(path, "rb") as file:
        start = file.readline().partition(b"\r")[0]
    if start.startswith(b"PK\x03\x04"):
        return _load(path)
    if start.startswith(b"______LightGBM_Binary_File"):
        raise LightGBMError(f"{path} holds LightGBM's own bins. Make the Dataset from raw rows.")
    if b":" in start and not options.flag("header", False):
        X, y, qid = read_libsvm(path)
        source = Source(widened(X, n_columns), {"label": y, "group": _run_lengths(qid)})
    else:
        source = _read_table(path, start.decode("utf-8-sig"), options, n_columns)
    for name, suffix in SIDE_FILES.items():
        if not (beside := Path(f"{path}{suffix}")).is_file():
            continue
        if name == "position":  # which may be any words
            source.fields[name] = np.unique(beside.read_bytes().split(), return_inverse=True)[1]
        else:
            source.fields[name] = read_delimited(beside, "\t")
    return source


def _read_table(path: Path, first_line: str, options: Options, n_columns: int) -> Source:
    delimiter, has_header = "\t" if "\t" in first_line else ",", options.flag("header", False)
    X = read_delimited(path, delimiter, int(has_header))
    names = [name.strip() for name in first_line.split(delimiter)] if has_header else None
    if X.shape[1] == n_columns:  # rows to predict may come without their labels
        return Source(X, names=names)

    def named(parameter: str, default: str) -> list[int]:
        found = positions(options.get(parameter, default), names, parameter)
        if not all(0 <= j < X.shape[1] for j in found):
            raise options.error(parameter, f"is not among the file's {X.shape[1]} columns.")
        return found

    label = named("label_column", "0")[0]
    fields, X = {"label": X[:, label]}, np.delete(X, label, axis=1)
    names = names and names[:label] + names[label + 1 :]
    weight, group, ignored = (named(f"{x}_column", "") for x in ("weight", "group", "ignore"))
    fields["weight"] = X[:, weight[0]].copy() if weight else None
    fields["group"] = _run_lengths(X[:, group[0]]) if group else None
    X[:, weight + group + ignored] = 0  # they keep their numbers, but are never split on
    return Source(X, fields, names)


def _run_lengths(qid: np.ndarray | None) -> np.ndarray | None:
    return None if qid is None else np.diff([0, *np.flatnonzero(np.diff(qid)) + 1, len(qid)])


def save(source: Source, path: FilePath) -> None:
    """The rows themselves and not their bins, in an archive that holds no code."""
    X, stored = source.X, {"format": SAVED, **vars(source)}
    if sparse.issparse(X):
        X = X.tocsr()
        stored["X"] = {"csr": [X.data, X.indices, X.indptr], "shape": X.shape}
    elif names_of(X) is not None:
        columns = [column.to_numpy() for column in nw.from_native(X).iter_columns()]
        for j, dtype in pandas_categories(X).items():
            columns[j] = [X.iloc[:, j].cat.codes, dtype.categories.tolist(), bool(dtype.ordered)]
        stored["X"] = {"columns": columns, "names": names_of(X)}
    try:
        archive.write_atomically(path, archive.pack(stored))
    except OSError as error:
        raise LightGBMError(f"Cannot write binary data to {path}: {error}.") from error


def _load(path: Path) -> Source:
    with open(path, "rb") as file, refusing_damage(f"{path} as a saved Dataset"):
        stored = archive.unpack(archive.unzip(file))
        if stored.pop("format") != SAVED:
            raise ValueError("it holds something else")
        if isinstance(X := stored["X"], dict):
            stored["X"] = _frame(X) if "columns" in X else _matrix(X)
        return Source(**stored)


def _matrix(stored: dict[str, Any]) -> sparse.csr_matrix:
    matrix = sparse.csr_matrix(tuple(stored["csr"]), stored["shape"])
    matrix.check_format()
    return matrix


def _frame(stored: dict[str, Any]) -> UserTable:
    import pandas as pd  # which is optional

    columns = [
        pd.Categorical.from_codes(*x) if isinstance(x, list) else x for x in stored["columns"]
    ]
    return pd.DataFrame(dict(zip(stored["names"], columns, strict=True)))


def side_by_side(left: UserTable, right: UserTable) -> UserTable:
    """In the kind of container that the left one has."""
    if sparse.issparse(left):
        return sparse.hstack([left, sparse.csr_matrix(right)], left.format)
    right = right.toarray() if sparse.issparse(right) else right
    if (pd := nw.dependencies.get_pandas()) and isinstance(left, pd.DataFrame):
        return pd.concat(
            [left, pd.DataFrame(right).set_axis(left.index)], axis=1, ignore_index=True
        )
    return np.hstack([left, right])
