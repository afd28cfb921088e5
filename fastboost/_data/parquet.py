"""Parquet files: finding them, putting them in order, and reading them in batches."""

import os
import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import takewhile
from typing import Any

import pyarrow as pa
import pyarrow.dataset as ds
from pyarrow import fs

BATCH_CELLS = 1 << 23


def parquet_batches(
    source: Any, filesystem: Any, columns: Sequence[str] | None, labels: list[str]
) -> Callable[[], Iterator[pa.RecordBatch]]:
    """A function that reads `columns`, or all of them, and then the columns named in `labels`."""
    given = isinstance(source, ds.Dataset)
    if given and filesystem is not None:
        raise ValueError("An Arrow dataset has its own filesystem, so do not pass another.")
    dataset = source if given else _open(source, filesystem)
    schema = dataset.schema
    features = _data_columns(schema) if columns is None else columns
    wanted = [name for name in features if name not in labels] + list(dict.fromkeys(labels))
    for name in set(wanted) - set(schema.names):
        raise ValueError(f"The source has no column {name!r}. It has {schema.names}.")
    # Without these, Arrow reads far ahead of the batch in use.
    scan = {
        "batch_size": max(1024, BATCH_CELLS // len(wanted)),
        "batch_readahead": 0,
        "fragment_readahead": 0,
    }

    def read_files() -> Iterator[pa.RecordBatch]:
        for file in dataset.get_fragments():
            # Each file keeps its own types, so that a clash is reported and not cast away.
            own = file.physical_schema
            for key in ds.get_partition_keys(file.partition_expression).keys() - own.names:
                own = own.append(schema.field(key))
            for name in sorted(set(wanted) - set(own.names)):
                raise ValueError(f"Column {name!r} is missing from {file.path}.")
            for name in sorted(
                set(_data_columns(own)) - set(schema.names) if columns is None else ()
            ):
                raise ValueError(
                    f"Column {name!r} of {file.path} is missing from {dataset.files[0]}. To leave "
                    "it out, list the others in `columns`."
                )
            options = ds.ParquetFragmentScanOptions(pre_buffer=False)
            yield from file.to_batches(own, wanted, fragment_scan_options=options, **scan)

    return (lambda: dataset.to_batches(columns=wanted, **scan)) if given else read_files


def _data_columns(schema: pa.Schema) -> list[str]:
    """All but those that hold a pandas index."""
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    return [name for name in schema.names if name not in index]


def _open(source: Any, filesystem: Any) -> ds.Dataset:
    entries = [source] if isinstance(source, str | os.PathLike) else list(source)
    if not entries:
        raise ValueError("The list of Parquet paths is empty.")
    located = [_locate(os.fspath(entry), filesystem) for entry in entries]
    filesystem, files, folders = located[0][0], [], []
    for entry, (own_filesystem, path) in zip(entries, located, strict=True):
        if not own_filesystem.equals(filesystem):
            raise ValueError(f"{entry} is on another filesystem than {entries[0]}.")
        folder, found = _find(filesystem, path)
        if not found:
            raise FileNotFoundError(f"There is no Parquet file at {entry}.")
        files += sorted(set(found), key=_natural_order)
        folders.append(folder)
    # A `key=value` folder above all the paths says where the table is, and not what is in it.
    root = posixpath.commonpath(folders)
    return ds.dataset(
        files, filesystem=filesystem, format="parquet", partitioning="hive", partition_base_dir=root
    )


def _locate(path: str, filesystem: Any) -> tuple[fs.FileSystem, str]:
    """A path or a URI, as an Arrow filesystem and a path within it."""
    if filesystem is None:
        if re.match(r"\w[\w+.-]+:/", path):
            return fs.FileSystem.from_uri(path)
        return fs.LocalFileSystem(), os.path.abspath(os.path.expanduser(path)).replace(os.sep, "/")
    if not isinstance(filesystem, fs.FileSystem):
        # The path must be spelled as fsspec will list it.
        return fs.PyFileSystem(fs.FSSpecHandler(filesystem)), filesystem._strip_protocol(path)
    return filesystem, path


def _find(filesystem: fs.FileSystem, path: str) -> tuple[str, list[str]]:
    """The folder that a file, folder or glob starts from, and the files that it stands for."""
    info = filesystem.get_file_info(path)
    if info.is_file:
        return posixpath.dirname(path), [path]
    steps = path.rstrip("/").split("/")
    fixed = steps
    if info.type == fs.FileType.NotFound:
        fixed = list(takewhile(lambda step: not re.search(r"[*?[]", step), steps))
    folder = "/".join(fixed)
    return folder, list(_matches(filesystem, folder, steps[len(fixed) :]))


def _matches(filesystem: fs.FileSystem, folder: str, patterns: list[str]) -> Iterator[str]:
    """The files in a folder that match, with a pattern for each level, or whose folder does."""
    pattern, *rest = patterns or ["*"]
    if pattern == "**":
        yield from _matches(filesystem, folder, rest)
        pattern, rest = "*", patterns
    for info in filesystem.get_file_info(fs.FileSelector(folder, allow_not_found=True)):
        # Writers leave such files as _SUCCESS and .crc beside the data.
        hidden = info.base_name.startswith(("_", ".")) and not pattern.startswith(("_", "."))
        if hidden or not fnmatchcase(info.base_name, pattern):
            continue
        if not info.is_file:
            yield from _matches(filesystem, info.path, rest)
        elif not rest:
            yield info.path


def _natural_order(path: str) -> tuple[list[str | int], str]:
    """Digits compare as numbers, so that part.2 comes before part.10."""
    pieces = re.split(r"(\d+)", path)
    return [int(piece) if at % 2 else piece for at, piece in enumerate(pieces)], path
