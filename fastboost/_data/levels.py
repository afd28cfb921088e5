"""Which of a fit's levels a value is, however a file's reader typed it."""

from functools import cached_property

import numpy as np

from .column import Column, Level, spelled_number


class LevelIndex:
    """Finds values among fitted levels, which are sorted with numbers first."""

    def __init__(self, levels: list[Level]) -> None:
        self.levels = levels

    @cached_property
    def _numbers(self) -> dict[Level | None, int]:
        return {level: number for number, level in enumerate(self.levels)}

    @cached_property
    def _spelled(self) -> dict[Level | None, int]:
        """The level that each number stands for: of several, the one with the shortest spelling."""
        longest_first = sorted(self.levels, key=lambda level: -len(str(level)))
        pairs = ((spelled_number(level), self._numbers[level]) for level in longest_first)
        return {value: number for value, number in pairs if isinstance(value, int | float)}

    @cached_property
    def _trimmed(self) -> dict[str, int]:
        """Likewise for text without the blanks around it."""
        words = sorted((x for x in self.levels if isinstance(x, str)), key=len, reverse=True)
        return {word.strip(): self._numbers[word] for word in words}

    def match(self, column: Column, name: object) -> np.ndarray:
        """For each of a column's levels and then for none, its number here, or -1 if unknown."""
        assert column.levels is not None
        number = self._numbers.get
        numbers = np.array([*(number(level, -1) for level in column.levels), -1], np.int32)
        if not self.levels:
            return numbers
        # A file's reader guesses types from the rows that it has, so "007" may come back as 7.
        only_numbers = not isinstance(self.levels[-1], str)
        misfits = []
        for code in np.flatnonzero(numbers[:-1] < 0).tolist():
            level = column.levels[code]
            if isinstance(level, str) and not only_numbers:
                numbers[code] = self._trimmed.get(level.strip(), -1)
            elif level is not None:
                level = spelled_number(level)
                numbers[code] = self._spelled.get(level, -1)
                if isinstance(level, str) or (level is not None and not self._spelled):
                    misfits.append(code)
        if misfits and (numbers < 0).all() and np.isin(column.values, misfits).any():
            was, now = ("numbers", "text") if only_numbers else ("text", "numbers")
            raise ValueError(f"Column {name!r} held {was} during fit, but now holds {now}.")
        return numbers
