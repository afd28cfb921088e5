"""Opening stored fields of any version, from a file or from a pickle."""

import json
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from typing import IO, Any, TypeVar

from . import archive
from .migrations import upgrade
from .model_fields import FORMAT, VERSION
from .stored import Fields, require

Loaded = TypeVar("Loaded")
# What zipfile, json and NumPy raise for input that is not what it should be.
_MALFORMED = (
    ArithmeticError, EOFError, LookupError, OSError, RuntimeError, TypeError, ValueError,
    zipfile.BadZipFile, zlib.error,
)  # fmt: skip


def check_version(stored: object) -> Fields:
    fields = Fields(stored, "the model")
    require(fields.get("format", str) == FORMAT, "it is not a fastboost model")
    number = fields.get("version", int)
    require(number >= 1, f"there is no format version {number}")
    require(
        number <= VERSION,
        f"it has format version {number}, and this release reads up to {VERSION}: upgrade "
        "fastboost",
    )
    return fields


def open_fields(stored: object) -> Fields:
    """The fields of a stored model, as the current version has them."""
    return upgrade(check_version(stored))


def pack_fields(fields: dict[str, Any]) -> bytes:
    return archive.pack({**fields, "written_by": version("fastboost-trees")})


def write_file(path: str | os.PathLike[str], fields: dict[str, Any]) -> None:
    archive.write_atomically(path, pack_fields(fields))


@contextmanager
def refusing_damage(what: str) -> Iterator[None]:
    """Any damage to what the block reads ends in a ValueError."""
    try:
        yield
    except _MALFORMED as error:
        problem = str(error).rstrip(".") or "it ends too soon"
        if isinstance(error, RecursionError):  # which each Python words in its own way
            problem = "it is nested too deeply"
        raise ValueError(f"Cannot load {what}: {problem}.") from error


def unpack_fields(file: IO[bytes]) -> Fields:
    members = archive.unzip(file)
    # A newer file may hold kinds of values that are unknown here.
    check_version(json.loads(members[archive.DOCUMENT]))
    return open_fields(archive.unpack(members))


def read_file(path: str | os.PathLike[str], build: Callable[[Fields], Loaded]) -> Loaded:
    """What `build` makes of a file's fields."""
    with open(path, "rb") as file, refusing_damage(f"{os.fspath(path)!r} as a fastboost model"):
        return build(unpack_fields(file))
