"""How a column of text is read: in the one spelling, if any, that reads most of it.

The evidence is counts and small sets, which add up over batches, so the reading does not depend on
how the rows were cut.
"""

import re
from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Self

import numpy as np

from .column import BOOLEANS, Column, Level, as_categories, as_words
from .spelling import DECIMAL_MARKS, NO_TIME, NOTATIONS, Spelling, by_shape, candidates, is_plain

MAX_WORDS = 32  # so few are markers or grades, however many rows they fill
MAX_CODES = 2048  # more distinct fractions than this are measurements
MIN_OWN_SHARE = 0.05  # of the cells that must call for a unit, or for an order of day and month
MIN_CODE_SHARE = 0.9  # of the numbers that must be whole for them to be codes
KEPT_CELLS = 4 * MAX_CODES  # since batches may have one number in several spellings
SAMPLE_ROWS = 1024
LEVELS = ("none", "others", "all")

# A whole number, perhaps with a name before it or letters stuck to it.
_CODE = re.compile(r"\s*(?:#|[^\W\d]+\.?)?\s*\d+(?:\.0*|[-_.@]?[^\W\d].*)?\s*")
_SIGNS = {
    "point": re.compile(r"1\.|\.1"),
    "comma": re.compile("1,1"),
    "hundreds": re.compile(r"^\D*111?\D*$"),
    "spaces": re.compile(r"^\s+$"),
}
_NUMBERS = [Spelling(mark) for mark in DECIMAL_MARKS]
_DAY_FIRST, _MONTH_FIRST, _YEAR_FIRST = (Spelling(f"{x} first") for x in ("day", "month", "year"))


def _typed_number(cell: Level | None) -> float:
    if isinstance(cell, int):
        return float(str(cell))  # which gives infinity where float(cell) would overflow
    return cell if isinstance(cell, float) else np.nan


@dataclass(frozen=True)
class Reading:
    spelling: Spelling
    levels: str = "none"  # which cells are also levels: "none", the unread "others", or "all"
    mixed: bool = False  # whether the fit had cells in other spellings, or many words
    plain: bool = False  # whether all its cells were bare numbers, which a reader could have typed

    def values(self, column: Column, name: object) -> Column:
        """The column as float64 or datetime64. Cells that spell neither are missing."""
        if column.levels is None:
            kind = column.values.dtype.kind
            if kind == "M" if self.spelling.is_dates else kind in "biuf":
                return column
            column = as_categories(column)
        values = self.read(column.levels or [])[column.values]
        unread = np.isnan(values)
        if not self.mixed and self.levels != "all" and unread.any():
            self._refuse_change(column, unread, name)
        return Column(values)

    def level_column(self, column: Column) -> Column:
        """The cells that are levels."""
        column = as_categories(column)
        if self.levels == "all":
            return column
        levels = column.levels or []
        unread = np.isnan(self.read(levels)).tolist()
        return replace(column, levels=[x if unread[i] else None for i, x in enumerate(levels)])

    def read(self, cells: list[Level | None]) -> np.ndarray:
        """The value of each cell, and then of none."""
        if self.spelling.is_dates:
            values = np.full(len(cells) + 1, NO_TIME)
        else:
            values = np.array([*map(_typed_number, cells), np.nan])
        for shape, (positions, texts) in by_shape(cells).items():
            values[positions] = self.spelling.read(shape, texts)
        return values

    def _refuse_change(self, column: Column, unread: np.ndarray, name: object) -> None:
        """A column that now holds something else must not silently become missing."""
        tally = Tally.of(replace(column, values=column.values[unread]), quickly=False)
        n_read = len(unread) - unread.sum()
        if tally.spelled > n_read or (len(tally.words) > MAX_WORDS and not n_read):
            held = "datetimes" if self.spelling.is_dates else "numbers"
            cell = [*tally.examples.values(), *sorted(tally.words), *tally.cells][0]
            raise ValueError(
                f"Column {name!r} held {held} during fit, but now holds cells such as {cell!r}. "
                f"Spell them as in the fit, or pass them as {held}."
            )


@dataclass
class Tally:
    """What the cells of a column spell. All counts are of rows."""

    rows: int = 0  # that are not blank
    spelled: int = 0  # that some spelling reads
    plain: int = 0  # that are bare numbers
    whole: int = 0  # that look like codes
    signs: set[str] = field(default_factory=set)  # of _SIGNS, and "fraction" if one was typed
    read: Counter[Spelling] = field(default_factory=Counter)
    examples: dict[Spelling, str] = field(default_factory=dict)
    days: dict[Spelling, set[int]] = field(default_factory=dict)  # since 1970
    words: set[str] = field(default_factory=set)  # cells that nothing reads, until there are many
    cells: set[Level] = field(default_factory=set)  # the others, likewise
    gave_up: bool = False  # on some rows, of which no spelling reads half

    @classmethod
    def of(cls, column: Column, quickly: bool) -> Self:
        """If `quickly`, it gives up on many cells if a random sample of them is clearly words."""
        column = as_words(column)
        levels, codes = column.levels or [], column.values
        if quickly and min(len(levels), len(codes)) > MAX_CODES:
            picks = codes[np.random.default_rng(0).integers(len(codes), size=SAMPLE_ROWS)]
            picked = [levels[code] for code in picks.tolist() if code >= 0]
            sample = cls.of(Column(np.arange(len(picked)), levels=picked), quickly=False)
            # The chance that a spelling of half the rows shows so little is below 1e-20.
            rare = sample.rows > max(SAMPLE_ROWS // 4, 5 * sample._best()[1])
            if rare and len(sample.words) > MAX_WORDS:
                return cls(gave_up=True)
        counts = np.bincount(codes.astype(np.intp) + 1, minlength=len(levels) + 1)[1:]
        cells = [x if count else None for x, count in zip(levels, counts.tolist(), strict=True)]
        tally = cls()
        tally._count_numbers(cells, counts)
        for shape, (positions, texts) in by_shape(cells).items():
            tally._count_text(shape, texts, counts[positions])
        return tally

    def _count_numbers(self, cells: list[Level | None], counts: np.ndarray) -> None:
        """Those that a reader has typed, whose spelling is lost."""
        at = [i for i, cell in enumerate(cells) if isinstance(cell, int | float)]
        if not at:
            return
        numbers, counts = np.array([_typed_number(cells[i]) for i in at]), counts[at]
        self.rows = self.spelled = self.plain = int(counts.sum())
        whole = np.isfinite(numbers) & (numbers == np.floor(numbers))
        self.whole = int(counts[whole & (numbers >= 0)].sum())
        self.signs.update(() if whole.all() else ["fraction"])
        self.read.update(dict.fromkeys(_NUMBERS, self.rows))
        self.examples[_NUMBERS[0]] = str(cells[at[0]])
        self.cells.update(numbers[: KEPT_CELLS + 1].tolist())

    def _count_text(self, shape: str, cells: list[str], counts: np.ndarray) -> None:
        self.signs.update(sign for sign, pattern in _SIGNS.items() if pattern.search(shape))
        if shape.strip().lower() in ("", "nan"):
            return
        rows, spelled = int(counts.sum()), np.zeros(len(cells), bool)
        self.rows += rows
        self.plain += rows * is_plain(shape)
        for spelling in candidates(shape, cells[0]):
            if spelling.is_dates:
                days = spelling.read(shape, cells).astype("M8[D]")
                reads = ~np.isnan(days)
                self.days.setdefault(spelling, set()).update(days[reads].view(np.int64).tolist())
            else:
                reads = spelling.reads(shape, cells)
            if reads.any():
                spelled |= reads
                self.read[spelling] += int(counts[reads].sum())
                if spelling == _DAY_FIRST:  # 01/01/2024 would be no example of a doubt
                    reads &= days != _MONTH_FIRST.read(shape, cells).astype("M8[D]")
                if reads.any():
                    self.examples.setdefault(spelling, cells[reads.argmax()])
        self.spelled += int(counts[spelled].sum())
        if spelled.any() and _CODE.fullmatch(re.sub(r"(?<=\.)1+", "0", shape)):
            self.whole += int(counts[np.fromiter(map(_CODE.fullmatch, cells), bool)].sum())
        if len(self.cells) <= KEPT_CELLS:
            self.cells.update(cells[i] for i in np.flatnonzero(spelled)[: KEPT_CELLS + 1])
        if len(self.words) <= MAX_WORDS:
            self.words.update(cells[i] for i in np.flatnonzero(~spelled)[: MAX_WORDS + 1])

    def add(self, other: "Tally") -> None:
        self.rows += other.rows
        self.spelled += other.spelled
        self.plain += other.plain
        self.whole += other.whole
        self.signs |= other.signs
        self.gave_up |= other.gave_up
        self.read.update(other.read)
        self.examples = other.examples | self.examples
        for spelling, days in other.days.items():
            self.days.setdefault(spelling, set()).update(days)
        self.words = set(islice(self.words | other.words, MAX_WORDS + 1))
        self.cells = set(islice(self.cells | other.cells, KEPT_CELLS + 1))

    def _best(self) -> tuple[Spelling, int]:
        """The spelling that reads the most rows, and their number."""
        totals = {_NUMBERS[0]: 0}
        for spelling, own in self.read.items():
            bare = 0 if spelling == spelling.bare else self.read[spelling.bare]
            if own >= MIN_OWN_SHARE * (own + bare):
                totals[spelling] = own + bare
        best = min(totals, key=lambda s: (-totals[s], NOTATIONS.index(s.notation), s))
        return best, totals[best]

    @property
    def needs_every_row(self) -> bool:
        """Whether the rows that it gave up on could change the reading."""
        return self.gave_up and 2 * self._best()[1] > self.rows

    def reading(self, name: object, in_array: bool) -> Reading | None:
        """How to read the column, or None if its cells are only levels."""
        best, rows = self._best()
        rivals, many_words = self.spelled - rows, len(self.words) > MAX_WORDS
        reading = Reading(best, mixed=rivals > 0 or many_words, plain=self.plain == self.rows)
        cells = list({x.strip() if isinstance(x, str) else x for x in self.cells})
        values = reading.read([*cells])[:-1]
        n_values = len(np.unique(values[~np.isnan(values)]))
        beside_markers = not many_words and len(self.words) < n_values and rows > rivals
        if self.gave_up or not (2 * rows > self.rows or beside_markers):
            return None
        if n_values <= 2 and any(word.strip().lower() in BOOLEANS for word in self.words):
            return None  # the numbers are booleans that were typed
        levels = "others" if len(self.words) + rivals > 1 else "none"
        if best.is_dates:
            return replace(reading, spelling=self._order_of_dates(best, name), levels=levels)

        # As in scikit-learn, an array's text is numbers if it all spells them.
        measured = reading.plain and (in_array or self.signs & {"point", "fraction", "spaces"})
        are_codes = best.notation == "clock" or (
            self.whole >= MIN_CODE_SHARE * rows and not measured
        )
        if len(self.cells) <= KEPT_CELLS and n_values <= MAX_CODES:
            # Two cells may spell one number, as 3.1 and 3.10, or some may be like V57.
            texts = [(x, v) for x, v in zip(cells, values, strict=True) if isinstance(x, str)]
            numbers = [value for _, value in texts if not np.isnan(value)]
            unread = [*self.words, *(text for text, value in texts if np.isnan(value))]
            are_codes |= len(set(numbers)) < len(numbers) or many_words
            are_codes |= sum(any(map(str.isdigit, text)) for text in unread) > 1
        spelling = best if reading.plain else self._decimal_mark(best)
        return replace(reading, spelling=spelling, levels="all" if are_codes else levels)

    def _decimal_mark(self, best: Spelling) -> Spelling:
        """Beside 950, a point that is always followed by three digits groups thousands too."""
        comma = best._replace(notation=",")
        tied = all(self.read[x] == self.read[x._replace(notation=".")] for x in (comma, comma.bare))
        groups = best.notation == "." and tied and self.signs - {"spaces"} == {"point", "hundreds"}
        return comma if groups else best

    def dates(self, spelling: Spelling) -> np.ndarray:
        """The distinct days that a spelling reads."""
        days = self.days.get(spelling, set()) | self.days.get(spelling.bare, set())
        return np.array(list(days), np.int64).view("M8[D]")

    def _order_of_dates(self, best: Spelling, name: object) -> Spelling:
        if best != _DAY_FIRST:
            return best
        if self.read[_MONTH_FIRST] == self.read[best] and best in self.examples:
            raise ValueError(
                f"Column {name!r} holds dates whose day and month cannot be told apart, such as "
                f"{self.examples[best]!r}. Convert it to datetimes with the right format, or list "
                "it in categorical_features."
            )
        # In 24-03-15, the day is the end that takes nearly every value from 1 to 31.
        last, first = (len(np.unique(self.dates(s).astype("M8[Y]"))) for s in (best, _YEAR_FIRST))
        is_year_first = self.read[_YEAR_FIRST] == self.read[best] and last >= 28 > first
        return _YEAR_FIRST if is_year_first else best
