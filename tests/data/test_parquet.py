import fsspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal
from pyarrow import fs

import fastboost as fb
from fastboost import Dataset


def write(path, y, **others):
    path.parent.mkdir(parents=True, exist_ok=True)
    pd.DataFrame({"a": [1.0], **others, "y": [y]}).to_parquet(path)
    return path


def read(source, **options):
    """The targets in the order read, and the number of features."""
    dataset = Dataset.from_parquet(source, target="y", **options)
    return dataset.y.tolist(), dataset.shape[1]


@pytest.fixture
def folder(tmp_path):
    for day in 2, 10:
        for part in 2, 10:
            write(tmp_path / "run=7" / f"day={day}" / f"part.{part}.parquet", 100 * day + part)
    (tmp_path / "run=7" / "_SUCCESS").touch()
    return tmp_path / "run=7"


def test_folders_globs_and_uris_in_natural_order(folder, monkeypatch):
    monkeypatch.chdir(folder.parent)
    days = [folder / "day=2", folder / "day=10"]
    for source in (
        folder, "run=7/", folder.as_uri(), days, [day.as_uri() for day in days],
        folder / "*", folder / "day=*" / "*.parquet", folder / "**", folder / "**" / "part*",
        f"{folder.as_uri()}/*/*.parquet", [day / "*.parquet" for day in days],
    ):  # fmt: skip
        assert read(source) == ([202, 210, 1002, 1010], 2), source
    assert read(days[::-1]) == ([1002, 1010, 202, 210], 2)
    assert read(folder / "*" / "part.?.parquet") == ([202, 1002], 2)


def test_only_folders_below_the_paths_become_columns(folder):
    first, second, third = (
        folder / f"day={day}" / f"part.{part}.parquet" for day, part in [(2, 2), (2, 10), (10, 2)]
    )
    assert read(first) == read([first]) == read(first.as_uri()) == ([202], 1)
    assert read([first, second]) == read(first.parent) == ([202, 210], 1)
    assert read([first, third]) == ([202, 1002], 2)
    assert read(folder.parent)[1] == 3


def test_filesystems(folder):
    expected = [202, 210, 1002, 1010], 2
    subtree = fs.SubTreeFileSystem(str(folder.parent), fs.LocalFileSystem())
    for source in "run=7", "run=7/*/*.parquet", ["run=7/day=2", "run=7/day=10"]:
        assert read(source, filesystem=subtree) == expected
    memory = fsspec.filesystem("memory")
    memory.put(str(folder), "/run=7", recursive=True)
    for source in "/run=7", "run=7", "memory://run=7", "/run=7/*/*":
        assert read(source, filesystem=memory) == expected, source
    memory.rm("/run=7", recursive=True)


def test_paths_that_look_like_globs_or_match_nothing(tmp_path):
    assert read(write(tmp_path / "a[1]" / "b[2].parquet", 5)) == read(tmp_path / "a[1]") == ([5], 1)
    for source in tmp_path / "none", tmp_path / "*.parquet", [tmp_path, tmp_path / "none"]:
        with pytest.raises(FileNotFoundError, match="no Parquet file"):
            read(source)
    with pytest.raises(ValueError, match="empty"):
        read([])


def test_a_column_that_only_a_later_file_has(tmp_path):
    write(tmp_path / "0.parquet", 0)
    pd.DataFrame({"a": [1.0], "y": [1]}, index=["an index"]).to_parquet(tmp_path / "1.parquet")
    assert read(tmp_path) == ([0, 1], 1)
    write(tmp_path / "2.parquet", 2, late=[3])
    with pytest.raises(ValueError, match=r"'late' of .*2\.parquet is missing from .*0\.parquet"):
        read(tmp_path)
    assert read(tmp_path, columns=["a"]) == ([0, 1, 2], 1)


def test_chunks_with_more_levels_than_their_index_type(tmp_path):
    codes = pa.array(np.arange(3000) % 100, pa.int8())
    chunks = [
        pa.DictionaryArray.from_arrays(codes, [f"{letter}{i}" for i in range(100)])
        for letter in "ab"
    ]
    table, y = pa.table({"c": pa.chunked_array(chunks)}), np.arange(6000) % 2
    text = pd.DataFrame({"c": table["c"].to_pylist()})
    model = fb.HistGradientBoostingRegressor(max_iter=2)
    expected = model.fit(text, y).predict(text)
    pq.write_table(table, tmp_path / "a.parquet", row_group_size=3000)
    for X in (
        table, table.to_pandas(types_mapper=pd.ArrowDtype),
        Dataset(table), Dataset.from_parquet(tmp_path),
    ):  # fmt: skip
        assert_array_equal(model.fit(X, y).predict(X), expected)
    labelled = Dataset.from_batches([table.append_column("x", pa.array(y))], target="c")
    assert_array_equal(labelled.y, text["c"])
