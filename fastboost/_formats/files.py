"""Opening stored fields of any version, from a file or from a pickle."""

import json
import os
import zipfile
import zlib
from collections.abc import Callable
from importlib.metadata import version
from typing import Any, TypeVar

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


def write_file(path: str | os.PathLike[str], fields: dict[str, Any]) -> None:
    signed = {**fields, "written_by": version("fastboost-trees")}
    archive.write_atomically(path, archive.pack(signed))


def read_file(path: str | os.PathLike[str], build: Callable[[Fields], Loaded]) -> Loaded:
    """What `build` makes of a file's fields. Any damage to the file ends in a ValueError."""
    with open(path, "rb") as file:
        try:
            members = archive.unzip(file)
            # A newer file may hold kinds of values that are unknown here.
            check_version(json.loads(members[archive.DOCUMENT]))
            return build(open_fields(archive.unpack(members)))
        except _MALFORMED as error:
            problem = str(error).rstrip(".") or "it ends too soon"
            raise ValueError(
                f"Cannot load {os.fspath(path)!r} as a fastboost model: {problem}."
            ) from error
