"""XGBoost's model as a dict, from JSON or UBJSON and back, and checked access to its parts."""

import json
import re
from typing import Any, TypeAlias

import numpy as np

from ..files import refusing_damage
from ..stored import Fields, require
from . import ubjson

Document: TypeAlias = dict[str, Any]
_UBJSON_START = re.compile(rb"\{[iUIlL#]")


def is_model_data(start: bytes) -> bool:
    """Whether a file that starts with these bytes may be one of XGBoost's."""
    return start.decode("utf-8-sig", "replace").lstrip().startswith("{") or _is_binary(start)


def _is_binary(start: bytes) -> bool:
    return start.startswith((b"binf", b"bs64", b"CONFIG-offset"))


def parse(data: str | bytes, part: str = "Model") -> Document:
    """The state of a pickled Booster has two parts, "Model" and "Config". A file is the first."""
    with refusing_damage("this XGBoost model"):
        data = data.encode() if isinstance(data, str) else bytes(data)
        require(
            is_model_data(data[:256]) and not _is_binary(data),
            "it is neither JSON nor UBJSON. If it has XGBoost's old binary format, save it again "
            "under a name that ends in .json",
        )
        is_binary = _UBJSON_START.match(data)
        document = ubjson.loads(data) if is_binary else json.loads(data.decode("utf-8-sig"))
        document = document.get(part, document)
        Fields(document, "the model").part("learner")
        return document


def render(document: Document, raw_format: str = "ubj") -> bytes:
    if raw_format == "ubj":
        return ubjson.dumps(document)
    # XGBoost does not decode \u escapes.
    text = json.dumps(document, ensure_ascii=False, separators=(",", ":"), default=_as_list)
    return text.encode()


def _as_list(array: np.ndarray) -> list[float]:
    """Floats get the fewest digits that tell them from other float32s."""
    return list(map(float, map(str, array))) if array.dtype.kind == "f" else array.tolist()


def booster_of(document: Document) -> Fields:
    """The part that holds the trees, with DART's weights wherever this version keeps them."""
    booster = Fields(document, "the model").part("learner").part("gradient_booster")
    name = booster.get("name", str)
    require(name in ("gbtree", "dart"), f"its booster is {name!r}, and fastboost has only trees")
    model = (booster.part("gbtree") if name == "dart" else booster).part("model")
    beside = {key: value for key, value in booster.values.items() if key == "weight_drop"}
    return Fields(model.values | beside, "the booster")


def trees_of(document: Document) -> list[dict[str, Any]]:
    return booster_of(document).get("trees", list)


def numbers(fields: Fields, name: str, kind: type, size: int | None = None) -> np.ndarray:
    """An array of int64, or of float32 values as float64. `kind` is int or float."""
    values = np.asarray(fields.get(name, list, np.ndarray))
    allowed = "biu" if kind is int else "iuf"
    is_plain = values.ndim == 1 and (values.dtype.kind in allowed or not len(values))
    require(is_plain, f"{name} is not a list of {kind.__name__}s")
    require(size in (None, len(values)), f"{name} has {len(values)} entries, not {size}")
    return values.astype(np.int64) if kind is int else as_float32(values).astype(float)


def as_float32(values: np.ndarray) -> np.ndarray:
    """What is too large becomes infinite."""
    with np.errstate(over="ignore", invalid="ignore"):
        return values.astype(np.float32)


def count(fields: Fields, name: str, default: int | None = None) -> int:
    """A whole number from 0, which XGBoost writes as text."""
    text = fields.get(name, str) if default is None or name in fields.values else str(default)
    require(re.fullmatch("[0-9]{1,10}", text) is not None, f"{name} is not a count")
    return int(text)


def listed_numbers(text: str) -> np.ndarray:
    """From a parameter's text, which is a number or several in brackets, as float32s."""
    words = [word for word in text.strip("[]() ").split(",") if word.strip()]
    return as_float32(np.array(words, float)).astype(float)


def version_of(document: Document) -> tuple[int, ...]:
    return tuple(numbers(Fields(document, "the model"), "version", int, 3).tolist())
