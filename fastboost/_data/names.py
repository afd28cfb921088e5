"""Column names of any type. scikit-learn checks only those that are strings."""

from collections.abc import Sequence

from .column import as_levels


def column_labels(names: Sequence[object] | None) -> list[str] | None:
    """The names as text that a model file can hold, which is the same for names that are equal."""
    return None if names is None else [_label(name) for name in names]


def _label(name: object) -> str:
    if isinstance(name, tuple):
        return f"({', '.join(map(_label, name))})"
    (level,) = as_levels([name])
    return repr(int(level) if isinstance(level, float) and level.is_integer() else level)


def check_order(fitted: list[str] | None, names: Sequence[object] | None) -> None:
    """Refuse a table that has the columns labelled `fitted`, or some of them, in another order."""
    if fitted is None or (given := column_labels(names)) is None:
        return
    shared = set(fitted) & set(given)
    before, now = ([label for label in labels if label in shared] for labels in (fitted, given))
    for expected, found in zip(before, now, strict=False):
        if expected != found:
            raise ValueError(
                "Feature names must be in the same order as they were in fit, but column "
                f"{found} now comes before column {expected}."
            )
