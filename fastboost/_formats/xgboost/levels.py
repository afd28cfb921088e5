"""The levels that XGBoost stores from 3.1 on, so that it can renumber a frame's categories."""

from itertools import pairwise
from typing import Any

import numpy as np

from ..._data.column import Level
from ..._data.features import segment_offsets
from ..exchange.errors import CannotExport
from ..exchange.plain import PlainModel
from ..stored import Fields, require
from .document import numbers

_INT64 = 15  # XGBoost's number for that type of level
_UNSIGNED_BITS = {12: 16, 14: 32}  # of the types that UBJSON holds as signed ones


def read_levels(booster: Fields, n_columns: int) -> dict[int, list[Level]]:
    columns = booster.part("cats").parts("enc") if "cats" in booster.values else []
    require(len(columns) in (0, n_columns), "cats does not have an entry for each column")
    return {j: levels for j, column in enumerate(columns) if (levels := _read_column(column))}


def _read_column(column: Fields) -> list[Level]:
    if "offsets" not in column.values:
        values, bits = numbers(column, "values", int), _UNSIGNED_BITS.get(column.get("type", int))
        return (values if bits is None else values % 2**bits).tolist()
    codes = numbers(column, "utf8_bytes" if "utf8_bytes" in column.values else "values", int)
    offsets = numbers(column, "offsets", int)
    require((codes >= -128) & (codes < 256), "a level's text is not bytes")
    require((offsets >= 0) & (offsets <= len(codes)), "a level's text is out of range")
    require(np.diff(offsets) >= 0, "the levels' offsets do not rise")
    text = codes.astype(np.uint8).tobytes()
    return [text[start:stop].decode() for start, stop in pairwise(offsets.tolist())]


def write_levels(plain: PlainModel, names: list[Any], lenient: bool) -> dict[str, Any]:
    lists: list[list[Level]] = [[] for _ in range(plain.n_columns)]
    for j, coding in plain.codings.items():
        if coding.is_listed:
            lists[j] = coding.levels
    if not any(lists):
        none = np.empty(0, np.int32)
        return {"enc": [], "feature_segments": none, "sorted_idx": none}
    columns, orders = [], []
    for name, levels in zip(names, lists, strict=True):
        unfit = [x for x in levels if isinstance(x, str) or not -(2**63) <= x < 2**63 or x % 1]
        if levels and not unfit:
            values = np.array(levels, np.int64)
            column, order = {"type": _INT64, "values": values}, np.argsort(values).tolist()
        elif lenient or all(isinstance(level, str) for level in levels):
            column, order = _text_column([str(level).encode() for level in levels])
        else:
            raise CannotExport(f"the levels of column {name!r} are not all text or all integers")
        columns.append(column)
        orders += order
    segments = segment_offsets(np.array(list(map(len, lists)))).astype(np.int32)
    return {"enc": columns, "feature_segments": segments, "sorted_idx": np.array(orders, np.int32)}


def _text_column(words: list[bytes]) -> tuple[dict[str, Any], list[int]]:
    """With the order in which XGBoost searches them.

    Up to 3.4 it reads signed bytes from "values". Later it prefers unsigned ones in "utf8_bytes",
    and otherwise converts them with a warning. Both can be given where their orders agree.
    """
    signed_order = bytes(byte ^ 0x80 for byte in range(256))
    order = sorted(range(len(words)), key=lambda at: words[at].translate(signed_order))
    offsets = segment_offsets(np.array(list(map(len, words)), np.int64)).astype(np.int32)
    text = np.frombuffer(b"".join(words), np.int8)
    column = {"offsets": offsets if words else offsets[:0], "values": text}
    if order == sorted(range(len(words)), key=words.__getitem__):
        column["utf8_bytes"] = text.view(np.uint8)
    return column, order
