"""Universal Binary JSON, draft 12, with arrays of one numeric type as NumPy arrays."""

from collections.abc import Iterator
from typing import Any

import numpy as np

_NUMBERS = {
    marker.encode(): np.dtype(code)
    for marker, code in zip("iUIlLdD", ["i1", "u1", ">i2", ">i4", ">i8", ">f4", ">f8"], strict=True)
}
_MARKERS = {dtype.newbyteorder("="): marker for marker, dtype in _NUMBERS.items()}
_CONSTANTS = {b"Z": None, b"T": True, b"F": False}
_SHORT_LENGTH = b"L" + bytes(7)  # how nearly all of XGBoost's start
MAX_DEPTH = 32


def loads(data: bytes) -> Any:
    reader = _Reader(data)
    value = reader.value(reader.take(1), MAX_DEPTH)
    if reader.position < len(data):
        raise ValueError("it goes on after its end")
    return value


class _Reader:
    """Every value takes at least a byte, so no stated count can outrun the data."""

    def __init__(self, data: bytes) -> None:
        self.data, self.position = data, 0

    def take(self, size: int) -> bytes:
        start, self.position = self.position, self.position + size
        if self.position > len(self.data):
            raise ValueError("it ends too soon")
        return self.data[start : self.position]

    def skips(self, marker: bytes) -> bool:
        found = self.data.startswith(marker, self.position)
        self.position += found
        return found

    def integer(self, marker: bytes) -> int:
        return int.from_bytes(self.take(_NUMBERS[marker].itemsize), signed=marker != b"U")

    def length(self) -> int:
        if self.data[self.position : self.position + 8] == _SHORT_LENGTH:
            return self.take(9)[8]
        if (marker := self.take(1)) not in b"iUIlL" or (length := self.integer(marker)) < 0:
            raise ValueError(f"a length is not valid, before byte {self.position}")
        return length

    def text(self) -> str:
        return self.take(self.length()).decode()

    def numbers(self, marker: bytes, count: int) -> np.ndarray:
        dtype = _NUMBERS[marker]
        return np.frombuffer(self.take(count * dtype.itemsize), dtype).astype(dtype.type)

    def value(self, marker: bytes, depth: int) -> Any:
        if marker in b"iUIlL":
            return self.integer(marker)
        if marker in _NUMBERS:
            return self.numbers(marker, 1).item()
        if marker in _CONSTANTS:
            return _CONSTANTS[marker]
        if marker in b"SC":
            return self.text() if marker == b"S" else self.take(1).decode()
        if marker not in b"[{":
            raise ValueError(f"the marker {marker!r} is unknown, before byte {self.position}")
        if not depth:
            raise ValueError("it is nested too deeply")
        if marker == b"{":
            return {self.text(): self.value(self.take(1), depth - 1) for _ in self.items(b"}")}
        if not self.skips(b"$"):
            return [self.value(self.take(1), depth - 1) for _ in self.items(b"]")]
        if (kind := self.take(1)) not in _NUMBERS or not self.skips(b"#"):
            raise ValueError(f"a typed array is not valid, before byte {self.position}")
        return self.numbers(kind, self.length())

    def items(self, closing: bytes) -> Iterator[object]:
        """One step for each item of a container, which has either a count or a closing marker."""
        if self.skips(b"#"):
            return iter(range(self.length()))
        return iter(lambda: self.skips(closing), True)


def dumps(value: object) -> bytes:
    return b"".join(_parts(value))


def _integer(number: int) -> bytes:
    return b"L" + number.to_bytes(8, signed=True)  # the only type of length that XGBoost reads


def _text(text: str) -> bytes:
    return _integer(len(encoded := text.encode())) + encoded


def _parts(value: object) -> Iterator[bytes]:
    match value:
        case np.ndarray():
            marker = _MARKERS[value.dtype]
            yield b"[$%b#%b%b" % (
                marker,
                _integer(len(value)),
                value.astype(_NUMBERS[marker]).tobytes(),
            )
        case None | bool():
            yield {None: b"Z", True: b"T", False: b"F"}[value]
        case int():
            yield _integer(value)
        case float():
            yield b"d" + np.array(value, ">f4").tobytes()  # XGBoost's numbers all have 32 bits
        case str():
            yield b"S" + _text(value)
        case list():
            yield b"[#" + _integer(len(value))
            for item in value:
                yield from _parts(item)
        case dict():
            yield b"{"
            for name, item in value.items():
                yield _text(name) + dumps(item)
            yield b"}"
        case _:
            raise TypeError(f"UBJSON cannot hold a {type(value).__name__}.")
