"""Which level a value is, however a file's reader typed it or a person spaced it."""

import unicodedata
from dataclasses import replace
from functools import cached_property
from itertools import repeat

import numpy as np

from .column import BOOLEANS, Column, Level, as_levels, iso_time, spelled_number


def tidied(text: str) -> str:
    """One form for all the ways to write the same word, truth value or ISO 8601 time."""
    text = text.strip()
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text)
    if text[4:5] == "-" and (time := iso_time(text)):
        return str(as_levels([time])[0])
    return text.lower() if len(text) < 6 and text.lower() in BOOLEANS else text


def typed(level: Level) -> Level | None:
    """The number that a reader would make of a level, or else the level."""
    number = spelled_number(level)
    return BOOLEANS.get(number.strip().lower(), level) if isinstance(number, str) else number


def _single(number: Level | None) -> float | None:
    """A fraction rounded to float32. Whole numbers may be codes, so they are never rounded."""
    is_fraction = isinstance(number, float) and abs(number) < 2**23 and not number.is_integer()
    return float(np.float32(number)) if is_fraction else None


def merge_spellings(column: Column) -> tuple[Column, list[str]]:
    """The column with one level for each value, and the spellings that it has lost.

    Beside any text, numbers become text too.
    """
    assert column.levels is not None
    words = [level for level in column.levels if isinstance(level, str)]
    numbers = [level for level in column.levels if isinstance(level, int | float)]
    merged: dict[Level | None, Level] = {}
    forms = list(map(tidied, words))
    if forms != words:
        shortest = LevelIndex(list(words)).by_form
        merged = {word: words[shortest[form]] for word, form in zip(words, forms, strict=True)}
    # Batches may hold the same fraction as a float32 and as a float64.
    known = {number for number in numbers if isinstance(number, float)}
    for number in known:
        single = _single(number)
        if single != number and single in known and float(str(np.float32(single))) == number:
            merged[single] = number
    if words and numbers:
        spelled = {x: words[at] for x, at in LevelIndex(list(words)).by_number.items()}
        form = _shared_format(spelled)
        for number in numbers:
            value = merged.get(number, number)
            text = spelled.get(value) or format(value, form)
            if value not in spelled and not (form and typed(text) == value):
                text = str(value).removesuffix(".0")
            merged[number] = merged.get(text, text)
    if not merged:
        return column, []
    lost = sorted({word for word in words if merged.get(word, word) != word})
    return replace(column, levels=[merged.get(x, x) for x in column.levels]), lost


def _shared_format(spelled: dict[Level | None, str]) -> str:
    """The format that gave some numbers their text, so that 8 beside "007" is "008" again."""
    for text in sorted(spelled.values())[:1]:
        decimals = len(text.partition(".")[2])
        for form in f".{decimals}f", f"0{len(text)}.{decimals}f":
            if all(format(value, form) == text for value, text in spelled.items()):
                return form
    return ""


class LevelIndex:
    """Finds values among fitted levels. Of several that fit, it takes the shortest."""

    def __init__(self, levels: list[Level]) -> None:
        self.levels = levels

    @cached_property
    def exact(self) -> dict[Level | None, int]:
        return {level: number for number, level in enumerate(self.levels)}

    @cached_property
    def _shortest_last(self) -> list[tuple[int, Level]]:
        def rank(pair: tuple[int, Level]) -> tuple[int, str]:
            return -len(str(pair[1])), str(pair[1])

        return sorted(enumerate(self.levels), key=rank)

    @cached_property
    def by_form(self) -> dict[str, int]:
        return {tidied(x): number for number, x in self._shortest_last if isinstance(x, str)}

    @cached_property
    def by_number(self) -> dict[Level | None, int]:
        pairs = ((typed(level), number) for number, level in self._shortest_last)
        return {value: number for value, number in pairs if isinstance(value, int | float)}

    @cached_property
    def _by_single(self) -> dict[float | None, int]:
        pairs = ((_single(value), number) for value, number in self.by_number.items())
        return {value: number for value, number in pairs if value is not None}

    @cached_property
    def _are_whole(self) -> bool:
        return set(map(type, self.levels)) <= {int}

    def match(self, column: Column) -> np.ndarray:
        """For each of a column's levels and then for none, its number here, or -1 if unknown."""
        assert column.levels is not None
        numbers = np.array([*map(self.exact.get, column.levels, repeat(-1)), -1], np.int32)
        if self._are_whole and set(map(type, column.levels)) <= {int}:
            return numbers  # since whole numbers have only one spelling
        for code in np.flatnonzero(numbers[:-1] < 0).tolist() if self.levels else ():
            if (level := column.levels[code]) is not None:
                numbers[code] = self.respelled(level)
        return numbers

    def respelled(self, level: Level) -> int:
        """The number of a level that is not among the `exact` ones, or -1."""
        if isinstance(level, str) and self.by_form:
            return self.by_form.get(tidied(level), -1)
        # A file's reader guesses types from the rows that it has, so "007" may come back as 7.
        value = typed(level)
        return self.by_number.get(value, self._by_single.get(_single(value), -1))

    @cached_property
    def _types(self) -> set[str]:
        return set(map(_type_of, self.levels))

    @cached_property
    def takes_new_text(self) -> bool:
        """New text is a new level, unless the fit had only typed numbers, or only times."""
        return not self.levels or (bool(self.by_form) and self._types != {"times"})

    def check_type(self, column: Column, name: object) -> None:
        """Raise if a column, of which `match` knew no value, has another type than the levels."""
        kind = column.values.dtype.kind
        if not self.levels or column.absent.all() or (kind == "b" and self.by_number):
            return
        if column.levels is None:
            now = {"times" if kind in "Mm" else "numbers"}
        else:
            used = [column.levels[code] for code in np.unique(column.values[~column.absent])]
            if self.takes_new_text and any(isinstance(x, str) for x in used):
                return
            now = {_type_of(x) for x in used if x is not None and typed(x) is not None}
        if now and now.isdisjoint(self._types):
            was, found = (" and ".join(sorted(types)) for types in (self._types, now))
            raise ValueError(f"Column {name!r} held {was} during fit, but now holds {found}.")


def _type_of(level: Level) -> str:
    if isinstance(spelled_number(level), int | float):
        return "numbers"
    return "times" if iso_time(str(level)) or str(level).endswith(" microseconds") else "text"
