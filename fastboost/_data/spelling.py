"""The ways in which text spells a quantity or a time.

Each is a regular expression that Python and RE2 read alike, so that an ONNX graph can use it too.
Cells that differ only in their digits have one shape, and are read together.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from .column import as_levels, iso_time

BLANKS = " \t\r\n\u00a0\u2009\u202f\u3000"
MINUS = "\u2212\u2013"
GROUP_MARKS = " '\u2019\u00a0\u2009\u202f"
NEGATIVE = f"[^0-9]*[({MINUS}-](?s:.+)|(?s:.*)[{MINUS}-][{BLANKS}]*"
INFINITY = "[iI]nf|INF|[iI]nfinity"
NO_TIME = np.datetime64("NaT", "us")
FULL_WIDTH = {0xFEE0 + ord(mark): mark for mark in "0123456789+,-./:"}
MAX_LENGTH = 100  # of a cell that may be a quantity or a time

_PAD = f"[{BLANKS}]*"
_SIGNS = f"[{BLANKS}()+{MINUS}-]*"
_ESCAPES = {ord(mark): "\\" + mark for mark in "\\^$*+?.|()[]{}"}  # RE2 refuses some of re.escape's
_TO_SHAPE = str.maketrans("023456789", "1" * 9)
_PLAIN = re.compile(rf"{_PAD}[-+]?(?:(?:1+(?:\.1*)?|\.1+)(?:[eE][-+]?1+)?|{INFINITY}){_PAD}")
_UNIT = re.compile(rf"[^\d\s.,'()+{MINUS}-]\D*|[a-z]?m[23]")
# Before a number, a unit is a symbol or a short word that stands apart. Others begin names.
_PREFIX = (
    rf"[A-Z]{{0,3}}[$£€¥₹]|[^\w\s().,+{MINUS}-]{{1,2}}"
    r"|[^\W\d]{1,3}(?:\.|(?=\s))|[A-Z]{3}(?=\d+[.,]\d)"
)
_UNITS = re.compile(
    rf"{_SIGNS}(?:({_PREFIX}){_SIGNS})?\.?\d(?:[\d.,{GROUP_MARKS}]*\d)?(?:[eE][-+]?\d+)?"
    rf"{_SIGNS}(\D*?|[a-z]?m[23]){_SIGNS}"
)

MONTHS = (
    "jan(?:uary)?", "feb(?:ruary)?", "mar(?:ch)?", "apr(?:il)?", "may", "june?", "july?",
    "aug(?:ust)?", "sep(?:t|tember)?", "oct(?:ober)?", "nov(?:ember)?", "dec(?:ember)?",
)  # fmt: skip
# The fewest and the most digits of each numeric field of a time.
WIDTHS = {
    "year": (4, 4), "yy": (2, 2), "month": (1, 2), "mm": (2, 2), "day": (1, 2), "dd": (2, 2),
    "days": (1, 5), "hour": (1, 2), "minute": (2, 2), "second": (2, 2), "fraction": (1, 9),
    "hh": (2, 2), "zone_hour": (2, 2), "zone_minute": (2, 2), "quarter": (1, 1),
}  # fmt: skip
FIELDS = {field: f"[0-9]{{{low},{high}}}" for field, (low, high) in WIDTHS.items()}
FIELDS |= {"name": "|".join(MONTHS), "half": "[ap]", "zone_sign": "[-+]"}
CENTURY_PIVOT = 69  # the first two-digit year of the 1900s, as in strptime

_SECONDS = "(?:[:.]{second}(?:[.,]{fraction})?)?"
_HALF = "(?:[ \u202f]?{half}[.]?m[.]?)?"
_CLOCK = f"{{hour}}:{{minute}}{_SECONDS.replace('[:.]', ':')}{_HALF}"
_TIME = f"{{hour}}(?:[:.]{{minute}}{_SECONDS})?{_HALF}"  # beside a date, it may be looser
_ZONE = " ?(?:z|[a-z]{{3,4}})? ?(?:{zone_sign}{zone_hour}(?::?{zone_minute})?)?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?"
_DAY, _GAP, _MARK = "{day}(?:st|nd|rd|th)?(?: of)?", "[-/., ]", "(?:[-/._] ?| )"


def _dated(*dates: str) -> list[str]:
    """The forms of some dates, with any time after them or before."""
    after = [f"{_WEEKDAY}{date}[.]?(?:(?:t|_|,? +(?:at |- )?){_TIME}{_ZONE})?" for date in dates]
    return after + [f"{_CLOCK},? +{date}" for date in dates]


def _in_order(first: str, second: str) -> list[str]:
    """With a short year and points, 1.2.10 would be a version, so all fields need two digits."""
    one, two = f"{{{first}}}", f"{{{second}}}"
    dotted = rf"{{{first[0] * 2}}}\.{{{second[0] * 2}}}\.{{yy}}"
    return _dated(f"{one}{_MARK}{two}{_MARK}{{year}}", f"{one}[-/]{two}[-/]{{yy}}", dotted)


_CLEAR_DATES = [
    *_dated(f"{{year}}(?:{_MARK}|[:年]){{month}}(?:{_MARK}|[:月]){{day}}日?"),
    *_dated(f"{{year}}{_GAP}*{{name}}{_GAP}*{_DAY}"),
    *_dated(*(f"{_DAY}{_GAP}*{{name}}{_GAP}*{year}" for year in ("{year}", "{yy}"))),
    *_dated(*(f"{{name}}{_GAP}*{_DAY}{_GAP}+{year}" for year in ("{year}", "{yy}"))),
    f"{_WEEKDAY}{{name}} +{{day}} {_CLOCK}{_ZONE} {{year}}",
    f"{{day}}/?{{name}}/?{{year}}:{_CLOCK}{_ZONE}",
    f"{{year}}{{mm}}{{dd}}[t_ ]{{hh}}:?{{minute}}(?::?{{second}})?{_ZONE}",
    *("{year}[- ]?q{quarter}", "q{quarter}[-/ ]?{year}"),
    *("{year}[-/]{mm}", "{month}[-/]{year}", f"{{name}}{_GAP}*{{year}}"),
]
# For each notation of times, the forms that it reads. No cell has two of them.
FORMS = {
    "clock": [f"(?:{{days}} days?,? )?{_CLOCK}"],
    "dates": _CLEAR_DATES,
    "iso": _CLEAR_DATES,  # and the rest of ISO 8601, as Python reads it
    "day first": _CLEAR_DATES + _in_order("day", "month"),
    "month first": _CLEAR_DATES + _in_order("month", "day"),
    "year first": _CLEAR_DATES + _dated("{yy}[-/.]{mm}[-/.]{dd}"),
}
DECIMAL_MARKS = (".", ",")
NOTATIONS = (*DECIMAL_MARKS, *FORMS)  # of two that read as many cells, the first is taken


def time_pattern(form: str, fields: dict[str, str]) -> str:
    groups = {field: f"(?:{pattern})" for field, pattern in fields.items()}
    return f"(?i){_PAD}(?:{form.format_map(groups)}){_PAD}"


class Spelling(NamedTuple):
    """A notation and, for numbers, the unit around them, which any cell may leave out."""

    notation: str
    prefix: str = ""
    suffix: str = ""

    @property
    def is_dates(self) -> bool:
        return self.notation not in (*DECIMAL_MARKS, "clock")

    @property
    def is_valid(self) -> bool:
        """An "e" could not be told from an exponent, nor a sign or digit from the number's."""
        units = [unit for unit in (self.prefix, self.suffix) if unit]
        return self.notation in (DECIMAL_MARKS if units else NOTATIONS) and all(
            len(unit) <= MAX_LENGTH and unit.lower() != "e" and _UNIT.fullmatch(unit)
            for unit in units
        )

    @property
    def bare(self) -> "Spelling":
        """The spelling of the cells that this reads though they do not call for it."""
        return Spelling("dates" if self.is_dates else self.notation)

    @property
    def group_marks(self) -> str:
        return GROUP_MARKS + ("," if self.notation == "." else ".")

    @property
    def pattern(self) -> str:
        """What a number matches. Its first group is the digits."""
        whole = f"[0-9]+|[1-9][0-9]{{0,2}}(?:[{self.group_marks}][0-9]{{3}})+"
        if self.notation == ".":  # lakhs and crores are grouped in twos
            digits = rf"(?:{whole}|[1-9][0-9]?(?:,[0-9][0-9])+,[0-9]{{3}})(?:\.[0-9]*)?|\.[0-9]+"
        else:
            digits = f"(?:{whole})(?:,[0-9]+)?"
        before, after = (
            f"(?:{unit.translate(_ESCAPES)}{_SIGNS})?" if unit else ""
            for unit in (self.prefix, self.suffix)
        )
        number = f"(?:{digits})(?:[eE][-+]?[0-9]{{1,3}})?|{INFINITY}"
        return f"{_SIGNS}{before}({number}){_SIGNS}{after}"

    def read(self, shape: str, cells: list[str]) -> np.ndarray:
        """Cells of one shape as float64 or datetime64, with NaN or NaT where they are not so."""
        if self.notation in DECIMAL_MARKS:
            return _numbers(self, shape, cells)
        if self.notation == "iso" and not _find_fields("iso", shape):
            return np.array(as_levels(map(iso_time, cells)), "M8[us]")
        return _times(self.notation, shape, cells)

    def reads(self, shape: str, cells: list[str]) -> np.ndarray:
        """Whether it reads each of them."""
        if self.notation in DECIMAL_MARKS:
            return np.fromiter(map(_compiled(self).fullmatch, cells), bool, len(cells))
        return ~np.isnan(self.read(shape, cells))


def by_shape(cells: Iterable[object]) -> dict[str, tuple[list[int], list[str]]]:
    """For each shape, the positions and the text of the cells that have it."""
    groups: dict[str, tuple[list[int], list[str]]] = defaultdict(lambda: ([], []))
    for position, cell in enumerate(cells):
        if isinstance(cell, str):
            text = cell if cell.isascii() else cell.translate(FULL_WIDTH)
            positions, texts = groups[text.translate(_TO_SHAPE)]
            positions.append(position)
            texts.append(text)
    return groups


def candidates(shape: str, cell: str) -> list[Spelling]:
    """The spellings that a cell, and others of its shape, may call for."""
    if _PLAIN.fullmatch(shape):
        return [Spelling(mark) for mark in DECIMAL_MARKS]
    if len(shape) > MAX_LENGTH or "1" not in shape:
        return []
    if _find_fields("dates", shape):
        return [Spelling("dates")]
    if shape.strip().startswith("1111-11-11"):
        return [Spelling("iso")]
    found = [Spelling(notation) for notation in FORMS if _find_fields(notation, shape)]
    if units := _UNITS.fullmatch(cell):
        prefix, suffix = units.groups("")
        found += [Spelling(mark, prefix, suffix) for mark in DECIMAL_MARKS]
    return [spelling for spelling in found if spelling.is_valid]


def is_plain(shape: str) -> bool:
    """Whether it is that of a number as programs write them."""
    return bool(_PLAIN.fullmatch(shape))


@lru_cache
def _compiled(spelling: Spelling) -> re.Pattern[str]:
    return re.compile(spelling.pattern)


def _numbers(spelling: Spelling, shape: str, cells: list[str]) -> np.ndarray:
    pattern = _compiled(spelling)
    marks = str.maketrans({spelling.notation: "."} | dict.fromkeys(spelling.group_marks))
    matches = map(pattern.fullmatch, cells)
    numbers = np.array([float(m[1].translate(marks)) if m else np.nan for m in matches])
    return -numbers if re.fullmatch(NEGATIVE, shape) else numbers


@lru_cache
def _time_patterns(notation: str) -> list[re.Pattern[str]]:
    named = {field: f"(?P<{field}>{pattern})" for field, pattern in FIELDS.items()}
    return [re.compile(time_pattern(form, named), re.ASCII) for form in FORMS[notation]]


@lru_cache(4096)
def _find_fields(notation: str, shape: str) -> dict[str, slice]:
    """Where each field of a time lies in the cells of one shape."""
    if len(shape) > MAX_LENGTH:
        return {}
    for pattern in _time_patterns(notation):
        if match := pattern.fullmatch(shape):
            return {field: slice(*match.span(field)) for field, x in match.groupdict().items() if x}
    return {}


def _times(notation: str, shape: str, cells: list[str]) -> np.ndarray:
    """Datetimes in UTC, or for a clock, seconds."""
    spans = _find_fields(notation, shape)
    if not spans:
        return np.full(len(cells), np.nan if notation == "clock" else NO_TIME)
    digits = np.frombuffer("".join(cells).encode("utf-32-le"), "<u4").reshape(len(cells), -1)

    def number(*fields: str, default: int = 0) -> np.ndarray:
        for field in spans.keys() & fields:
            part = digits[:, spans[field]].astype(np.int64) - ord("0")
            return part @ 10 ** np.arange(part.shape[1])[::-1]
        return np.full(len(cells), default)

    def word(field: str) -> str:
        return shape[spans.get(field, slice(0))].lower()

    hour, minute, second = number("hour", "hh"), number("minute"), number("second")
    valid = (minute < 60) & (second <= 60)
    if word("half"):
        hour = hour % 12 + 12 * (word("half") == "p")
    zone = (60 * number("zone_hour") + number("zone_minute")) * int(word("zone_sign") + "1")
    seconds = ((number("days") * 24 + hour) * 60 + minute - zone) * 60 + second
    micro = seconds * 10**6 + number("fraction") * 10**6 // 10 ** len(word("fraction"))
    if notation == "clock":
        return np.where(valid, micro / 1e6, np.nan)

    year, month, day = number("year"), number("month", "mm"), number("day", "dd", default=1)
    if "yy" in spans:
        year = (number("yy") - CENTURY_PIVOT) % 100 + 1900 + CENTURY_PIVOT
    if "quarter" in spans:
        month = 3 * number("quarter") - 2
    if "name" in spans:
        month += 1 + [name[:3] for name in MONTHS].index(word("name")[:3])
    months = ((year - 1970) * 12 + month - 1).astype("M8[M]")
    days = months.astype("M8[D]") + (day - 1).astype("m8[D]")
    valid &= (year > 0) & (month >= 1) & (month <= 12) & (days.astype("M8[M]") == months)
    return np.where(valid & (hour <= 24), days + micro.astype("m8[us]"), NO_TIME)
