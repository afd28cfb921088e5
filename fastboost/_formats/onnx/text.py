"""ONNX nodes that read a vector of text exactly as a Spelling does."""

from collections.abc import Iterable
from functools import reduce

import numpy as np
from onnx import TensorProto, helper

from ..._data import spelling as rules
from ..._data.spelling import FIELDS, MONTHS, WIDTHS, Spelling
from .graph import Graph

_NEVER = "[^\\s\\S]"


def spelled_values(graph: Graph, text: str, spelling: Spelling) -> str:
    """The float64 that each cell spells, or NaN. A date is in microseconds since 1970."""
    # Scan fails on an empty tensor, so one cell is added, and its value is dropped at the end.
    text = graph.add("Concat", _text(["0"]), text, axis=0)
    for wide, narrow in rules.FULL_WIDTH.items():
        text = _replace(graph, text, chr(wide), narrow)
    if spelling.notation in rules.DECIMAL_MARKS:
        values = _numbers(graph, text, spelling)
    else:
        values = _Times(graph, text, spelling.notation).values()
    return graph.add("Slice", values, [1], [np.iinfo(np.int64).max])


def _text(value: str | list[str]) -> np.ndarray:
    return np.array(value, object)


def _replace(graph: Graph, text: str, old: str, new: str) -> str:
    """ONNX has no such operator, so split each cell at `old` and join its parts again."""
    parts, counts = graph.add("StringSplit", text, n_outputs=2, delimiter=old)
    if new:
        ends = graph.add("Gather", graph.add("Shape", parts), np.int64(1))
        places = graph.add("Range", np.int64(1), graph.add("Add", ends, np.int64(1)), np.int64(1))
        is_inner = graph.add("Less", places, graph.add("Unsqueeze", counts, [1]))
        joints = graph.add("Where", is_inner, _text(new), _text(""))
        parts = graph.add("StringConcat", parts, joints)
    so_far, part, joined = (
        helper.make_tensor_value_info(name, TensorProto.STRING, [None])
        for name in ("so_far", "part", "joined")
    )
    # onnxruntime's StringConcat appends to its output, and Scan reuses outputs, so Where copies.
    nodes = [
        helper.make_node("StringConcat", ["so_far", "part"], ["longer"]),
        helper.make_node("Equal", ["part", "longer"], ["was_empty"]),
        helper.make_node("Where", ["was_empty", "part", "longer"], ["joined"]),
    ]
    body = helper.make_graph(nodes, "join", [so_far, part], [joined])
    empty = graph.add("Expand", _text(""), graph.add("Shape", text))
    return graph.add("Scan", empty, graph.add("Transpose", parts), body=body, num_scan_inputs=1)


def _numbers(graph: Graph, text: str, spelling: Spelling) -> str:
    def matches(pattern: str) -> str:
        return graph.add("RegexFullMatch", text, pattern=pattern)

    # A cast fails on text that is no number, so all but the digits must go first.
    digits = graph.add("Where", matches(spelling.pattern), text, _text("0"))
    units = sorted({spelling.prefix, spelling.suffix} - {""}, key=lambda unit: (-len(unit), unit))
    changes = [*((unit, "") for unit in units), ("e-", "~"), ("E-", "~")]
    signs = sorted(set(f"{rules.BLANKS}{rules.MINUS}{spelling.group_marks}()+-"))
    changes += [*((sign, "") for sign in signs), ("~", "e-"), (",", ".")]
    # It also fails beyond the range of a float64, where Python gives infinity or zero.
    far = "(?:3[1-9]|[4-9][0-9])[0-9][^0-9]*"
    infinite = matches(f"[^0-9]*(?:{rules.INFINITY})[^0-9]*|(?s:.*)[1-9][^eE]*[eE][+]?{far}")
    extreme = graph.add("Or", infinite, matches(f"(?s:.*)[eE][-+]?{far}"))
    digits = graph.add("Where", extreme, _text("0"), digits)
    for old, new in changes:
        digits = _replace(graph, digits, old, new)
    values = graph.add("Where", infinite, np.inf, graph.cast(digits, float))
    values = graph.add("Where", matches(rules.NEGATIVE), graph.add("Neg", values), values)
    return graph.add("Where", matches(spelling.pattern), values, np.nan)


class _Times:
    """ONNX can ask whether a pattern matches, but not for its groups.

    So a field is found bit by bit, by asking whether the cell still matches if the field may take
    only the values in which that bit is 0. A field that a cell lacks is thus 0.
    """

    def __init__(self, graph: Graph, text: str, notation: str) -> None:
        self.graph, self.text, self.forms = graph, text, rules.FORMS[notation]
        self.is_clock, self.valid = notation == "clock", self._matches()

    def _matches(self, **fields: str) -> str:
        pattern = rules.time_pattern("|".join(self.forms), FIELDS | fields)
        return self.graph.add("RegexFullMatch", self.text, pattern=pattern)

    def _unless(self, amount: int, **fields: str) -> str:
        return self._apply("Where", self._matches(**fields), 0, amount)

    def _sum(self, terms: Iterable[str]) -> str:
        return reduce(lambda total, term: self.graph.add("Add", total, term), terms)

    def _number(self, *fields: str) -> str:
        """The value of whichever of the fields a cell has."""
        terms = []
        for place in range(max(WIDTHS[field][1] for field in fields)):
            for bit in 1, 2, 4, 8:
                narrowed = {field: _with_clear_bit(field, place, bit) for field in fields}
                terms.append(self._unless(bit * 10**place, **narrowed))
        return self._sum(terms)

    def _microseconds(self) -> str:
        """Of the fraction, whose digits count from the left."""
        terms = []
        for place in range(6):
            for bit in 1, 2, 4, 8:
                digit = _clear_digits(bit)
                fraction = f"[0-9]{{0,{place}}}|[0-9]{{{place}}}{digit}[0-9]*"
                terms.append(self._unless(bit * 10 ** (5 - place), fraction=fraction))
        return self._sum(terms)

    def _apply(self, operator: str, *operands: str | int) -> str:
        return self.graph.add(
            operator, *(x if isinstance(x, str) else np.int64(x) for x in operands)
        )

    def _require(self, number: str, low: int, high: int | str) -> None:
        above, below = (
            self._apply("LessOrEqual", low, number),
            self._apply("LessOrEqual", number, high),
        )
        self.valid = self._apply("And", self.valid, self._apply("And", above, below))

    def values(self) -> str:
        apply = self._apply
        hour, (minute, second) = self._number("hour", "hh"), map(self._number, ("minute", "second"))
        of_twelve = apply("Add", apply("Mod", hour, 12), self._unless(12, half="a"))
        hour = apply("Where", self._matches(half=_NEVER), hour, of_twelve)
        self._require(minute, 0, 59)
        self._require(second, 0, 60)
        if self.is_clock:
            days = self._number("days")
        else:
            days = self._days()
            self._require(hour, 0, 24)
            zone = apply("Mul", self._number("zone_hour"), 60)
            zone = apply("Add", zone, self._number("zone_minute"))
            to_utc = apply("Sub", self._unless(2, zone_sign="[+]"), 1)
            minute = apply("Add", minute, apply("Mul", zone, to_utc))
        units = (days, 86400), (hour, 3600), (minute, 60), (second, 1)
        micro = self._sum(apply("Mul", count, seconds * 10**6) for count, seconds in units)
        values = self.graph.cast(apply("Add", micro, self._microseconds()), float)
        values = self.graph.add("Div", values, 1e6) if self.is_clock else values
        return self.graph.add("Where", self.valid, values, np.nan)

    def _days(self) -> str:
        """Since 1970."""
        apply, add = self._apply, self.graph.add
        short = apply("Mod", apply("Add", self._number("yy"), 100 - rules.CENTURY_PIVOT), 100)
        short = apply("Add", short, 1900 + rules.CENTURY_PIVOT)
        year = apply("Where", self._matches(yy=_NEVER), self._number("year"), short)
        month = self._sum([self._number("month", "mm"), *map(self._name_bit, (1, 2, 4, 8))])
        of_quarter = apply("Sub", apply("Mul", self._number("quarter"), 3), 2)
        month = apply("Where", self._matches(quarter=_NEVER), month, of_quarter)
        day = apply("Where", self._matches(day=_NEVER, dd=_NEVER), 1, self._number("day", "dd"))
        self._require(year, 1, 9999)
        self._require(month, 1, 12)
        # The calendar repeats every 400 years, so a table of their months serves for all.
        starts = (np.arange(4801) - 1970 * 12).astype("M8[M]").astype("M8[D]").view(np.int64)
        months = apply("Add", apply("Mul", year, 12), apply("Sub", month, 1))
        cycles, months = apply("Div", months, 4800), apply("Mod", months, 4800)
        self._require(day, 1, add("Gather", np.diff(starts), months))
        whole_cycles = apply("Mul", cycles, int(starts[-1] - starts[0]))
        return self._sum([whole_cycles, add("Gather", starts - 1, months), day])

    def _name_bit(self, bit: int) -> str:
        names = (name for month, name in enumerate(MONTHS, 1) if not month & bit)
        return self._unless(bit, name="|".join(names))


def _clear_digits(bit: int) -> str:
    return f"[{''.join(str(digit) for digit in range(10) if not digit & bit)}]"


def _with_clear_bit(field: str, place: int, bit: int) -> str:
    """The values of a field whose digit at a place, counted from the right, lacks a bit."""
    low, high = WIDTHS[field]
    return "|".join(
        f"[0-9]{{{width - place - 1}}}{_clear_digits(bit)}[0-9]{{{place}}}"
        if place < width
        else f"[0-9]{{{width}}}"
        for width in range(low, high + 1)
    )
