"""Files of rows, as both libraries read them. The label is a column, or starts each line."""

import math
import os

import numpy as np
from scipy import sparse
from sklearn.datasets import load_svmlight_file

from .._formats.files import refusing_damage

FilePath = str | os.PathLike[str]
GAPS = {"", "na", "null"}  # besides "nan", which is a float


def read_delimited(path: FilePath, delimiter: str = ",", skipped_lines: int = 0) -> np.ndarray:
    """All columns of a table of numbers, with NaN in its gaps."""
    # Given a name, NumPy would also fetch a URL. As a comment, "#N/A" would hide a row or a cell.
    with open(path, encoding="utf-8-sig") as lines, refusing_damage(f"{path} as a table"):
        return np.loadtxt(
            lines, comments=None, delimiter=delimiter, skiprows=skipped_lines,
            converters=_number, ndmin=2,
        )  # fmt: skip


def _number(text: str) -> float:
    return math.nan if text.strip().lower() in GAPS else float(text)


def read_libsvm(path: FilePath) -> tuple[sparse.csr_matrix, np.ndarray, np.ndarray | None]:
    """X, whose columns are numbered from 0, the labels, and each row's query if the file has it."""
    with refusing_damage(f"{path} as LibSVM's text"):
        X, y, qid = load_svmlight_file(os.fspath(path), zero_based=True, query_id=True)
    return X, y, qid if len(qid) else None


def widened(X: sparse.csr_matrix, n_columns: int) -> sparse.csr_matrix:
    """With at least so many columns, since a LibSVM file does not show those that are empty."""
    shape = X.shape[0], max(X.shape[1], n_columns)
    return sparse.csr_matrix((X.data, X.indices, X.indptr), shape)
