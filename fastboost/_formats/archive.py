"""The container of a model file: a ZIP archive of one JSON document and the arrays that it names.

This module knows values, not models. docs/model-format.md is the specification.
"""

import io
import json
import math
import os
import re
import secrets
import shutil
import sys
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

DOCUMENT = "model.json"
# An archive may unpack to so many times its size, or to so many bytes if that is more.
MAX_EXPANSION, ALWAYS_ALLOWED_BYTES = 100, 1 << 24

_DTYPE = re.compile(r"[<|](b1|[iu][1248]|f[248]|[SU][1-9][0-9]*|[Mm]8\[([YMWDhms]|[mun]s)\])")
_COLLECTIONS = {kind.__name__: kind for kind in (tuple, set, frozenset)}
_TREES = {kind.__name__: kind for kind in (DecisionTreeClassifier, DecisionTreeRegressor)}
_TWISTER_WORDS = 624


@dataclass(frozen=True, repr=False)
class NotSaved:
    """Stands for a parameter that a model file could not hold. `fit` asks for it again."""

    name: str

    def __repr__(self) -> str:
        return f"<{self.name}, which a model file cannot hold: set it again>"


class NeedsCode(ValueError):
    """A value that only a pickle could hold."""


def encode(value: Any, members: dict[str, bytes], where: str) -> Any:
    """The value as JSON holds it. The bytes of its arrays are added to `members`."""

    def each(items: Any) -> list[Any]:
        return [encode(item, members, where) for item in items]

    kind = type(value)
    if value is None or kind in (bool, int, str, np.str_):
        return value
    if kind in (float, np.float64):
        return value if math.isfinite(value) else {"$float": str(value)}
    if isinstance(value, np.generic) and value.dtype.kind in "biuf" and value.itemsize <= 8:
        return {"$scalar": each([value.dtype.newbyteorder("<").str, value.item()])}
    if kind in (list, range):
        return each(value)
    if kind in _COLLECTIONS.values():
        return {f"${kind.__name__}": each(value)}
    if isinstance(value, dict):
        if all(type(key) is str and not key.startswith("$") for key in value):
            return {key: encode(item, members, f"{where}/{key}") for key, item in value.items()}
        return {"$dict": [each(pair) for pair in value.items()]}
    if kind is NotSaved:
        return {"$not_saved": value.name}
    if kind in _TREES.values():
        usual, given = kind().get_params(), value.get_params()
        changed = {name: item for name, item in given.items() if repr(item) != repr(usual[name])}
        return {"$tree": each([kind.__name__, changed])}
    if kind is np.random.RandomState and "key" in value.get_state(legacy=False)["state"]:
        return {"$random_state": each(value.get_state()[1:])}
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        if array.dtype.kind in "OT" and array.ndim == 1:
            return {"$objects": each(array.tolist())}
        if array.dtype.kind in "biufSUMm" and _DTYPE.fullmatch(array.dtype.newbyteorder("<").str):
            dtype, member = array.dtype.newbyteorder("<"), f"arrays/{len(members)}"
            members[member] = array.astype(dtype, copy=False).tobytes()
            return {"$array": [member, dtype.str, list(array.shape)]}
    raise NeedsCode(
        f"A model file holds no code, so it cannot hold the {kind.__name__} in "
        f"{where.lstrip('/')}. Use pickle for this model."
    )


def _dtype(name: str) -> np.dtype:
    if not _DTYPE.fullmatch(name):
        raise ValueError(f"{name!r} is not a type that arrays may have")
    return np.dtype(name)


def _decode(tagged: dict[str, Any], members: dict[str, bytes]) -> Any:
    """The value of one JSON object, whose contents are decoded already."""
    if not any(key.startswith("$") for key in tagged):
        return tagged
    ((tag, content),) = tagged.items()
    match tag[1:], content:
        case "float", "nan" | "inf" | "-inf":
            return float(content)
        case "scalar", [str(dtype), int(number) | float(number)] if _dtype(dtype).kind in "biuf":
            return _dtype(dtype).type(number)
        case name, list() if name in _COLLECTIONS:
            return _COLLECTIONS[name](content)
        case "dict", list():
            return dict(content)
        case "not_saved", str():
            return NotSaved(content)
        case "tree", [str(name), dict(parameters)] if name in _TREES:
            return _TREES[name](**parameters)
        # NumPy does not check the position, and reads its state there.
        case "random_state", list() if len(content) == 4 and 0 <= content[1] <= _TWISTER_WORDS:
            generator = np.random.RandomState(0)
            key, position, has_gauss, gauss = content
            generator.set_state(("MT19937", key, position, has_gauss, gauss))
            return generator
        case "objects", list():
            return np.fromiter(content, object, len(content))
        case "array", [str(member), str(dtype), list(shape)] if member in members:
            # Each member is used once, so a small file cannot ask for many copies of it.
            array = np.frombuffer(members.pop(member), _dtype(dtype))
            if array.dtype.kind == "U" and array.view("<u4").max(initial=0) > sys.maxunicode:
                raise ValueError(f"{member} is not Unicode")
            if array.dtype.kind == "b" and array.view("u1").max(initial=0) > 1:
                raise ValueError(f"{member} holds other flags than 0 and 1")
            if len(shape) > 2 or min(shape, default=0) < 0 or 0 in shape[1:]:
                raise ValueError(f"{member} does not have the shape {shape}")
            return array.astype(array.dtype.newbyteorder("=")).reshape(shape)
    raise ValueError(f"a {tag!r} value is of an unknown kind, malformed or absent")


def _unpacked_limit(packed_size: int) -> int:
    return max(ALWAYS_ALLOWED_BYTES, MAX_EXPANSION * packed_size)


def _zip(members: dict[str, bytes], method: int) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in members.items():
            # With ZipInfo's fixed date, the same model gives the same bytes.
            archive.writestr(zipfile.ZipInfo(name), data, method, compresslevel=1)
    return buffer.getvalue()


def pack(document: dict[str, Any]) -> bytes:
    members: dict[str, bytes] = {}
    text = json.dumps(encode(document, members, ""), allow_nan=False)
    members = {DOCUMENT: text.encode(), **members}
    packed = _zip(members, zipfile.ZIP_DEFLATED)
    if sum(map(len, members.values())) > _unpacked_limit(len(packed)):
        return _zip(members, zipfile.ZIP_STORED)  # or `unzip` would refuse it
    return packed


def unzip(file: IO[bytes]) -> dict[str, bytes]:
    """Every member, with its CRC-32 checked."""
    limit, members = _unpacked_limit(file.seek(0, os.SEEK_END)), {}
    with zipfile.ZipFile(file) as archive:
        if DOCUMENT not in archive.namelist():
            raise ValueError(f"the archive has no {DOCUMENT}")
        if (size := sum(entry.file_size for entry in archive.infolist())) > limit:
            raise ValueError(f"it would unpack to {size:,} bytes, and its limit is {limit:,}")
        for entry in archive.infolist():
            if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise ValueError(f"{entry.filename} is compressed by another method than Deflate")
            with archive.open(entry) as member:
                # Without a size, zipfile inflates all that is there, whatever the entry declares.
                members[entry.filename] = member.read(entry.file_size + 1)
    return members


def unpack(members: dict[str, bytes]) -> Any:
    return json.loads(members[DOCUMENT], object_hook=lambda tagged: _decode(tagged, members))


def write_atomically(path: str | os.PathLike[str], data: bytes) -> None:
    """At every moment, the path holds all of the earlier file or all of the new one."""
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise ValueError(f"{os.fspath(path)!r} exists, and is not a regular file.")
    temporary = target.with_name(f".fastboost-{secrets.token_hex(8)}.tmp")
    try:
        with open(temporary, "xb") as file:
            if target.exists():
                shutil.copymode(target, temporary)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, target)
    finally:
        temporary.unlink(missing_ok=True)
