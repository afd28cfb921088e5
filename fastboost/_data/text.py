"""Columns of text that stand for times or numbers, as CSV and JSON leave them."""

import datetime

from .column import Column, Level, as_numbers, from_codes, spelled_number

MAX_MARKERS = 3  # words such as "?" or "n/a" among numbers
MIN_NUMBERS = 33  # distinct ones, beside which a word is a marker and not another level


def spelled_time(level: Level | None) -> datetime.datetime | None:
    """From ISO 8601 text that starts YYYY-MM-DD."""
    text = level.strip() if isinstance(level, str) else ""
    try:
        return datetime.datetime.fromisoformat(text) if text[4:5] == text[7:8] == "-" else None
    except ValueError:
        return None


def as_times(column: Column, name: object) -> Column | None:
    """The times that a column's levels spell, or None if any other is not blank."""
    times = []
    for level in column.levels or ():
        times.append(spelled_time(level))
        if times[-1] is None and spelled_number(level) is not None:
            return None
    return from_codes(column.values, times, name, declared=False) if any(times) else None


def interpret(column: Column, name: object) -> Column:
    """Text as the times or measurements that it spells. Whole numbers alone may be codes."""
    if column.levels is None or column.declared:
        return column
    if times := as_times(column, name):
        return times
    if not any(isinstance(x, float) or "." in str(x) or str(x).isspace() for x in column.levels):
        return column
    words = []
    for level in column.levels:
        if isinstance(spelled_number(level), str):
            words.append(level)
        if len(words) > MAX_MARKERS:
            return column
    if words and len(column.levels) - len(words) >= MIN_NUMBERS:
        raise ValueError(
            f"Column {name!r} holds numbers, apart from {', '.join(map(repr, words))}. If that "
            "marks missing values, replace it with NaN. If the column is categorical, give it a "
            "categorical dtype or list it in categorical_features."
        )
    numbers = as_numbers(column)
    return column if numbers is None or numbers.absent.all() else numbers
