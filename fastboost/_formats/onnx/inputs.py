"""A graph's inputs, and each column as a vector of numbers or of its levels' slots."""

from functools import cache
from typing import Any

import numpy as np

from ..._data.column import Column
from ..._data.header import TINY, Header
from ..._data.schema import Schema
from .graph import ML, Graph, Value
from .text import spelled_values


class Inputs:
    """It declares "X", "text" and "times". Derived columns read it as their `Sources`."""

    def __init__(
        self, graph: Graph, schema: Schema, names: list[Any], dtype: np.dtype, header: Header
    ) -> None:
        self._graph, self._schema = graph, schema
        self.is_text = is_text = np.zeros(schema.n_columns, bool)
        for column, categories in schema.categories.items():
            is_text[column] = any(isinstance(level, str) for level in categories.levels)
        for column, reading in schema.readings.items():
            is_text[column] = not reading.plain or reading.levels != "none"
        self.is_time = np.isin(np.arange(schema.n_columns), list(schema.times)) & ~is_text
        self.in_numbers = ~(is_text | self.is_time) & (np.arange(schema.n_columns) < len(names))
        self.places = np.zeros(schema.n_columns, np.int64)  # of each column in its input
        for name, members in {"X": self.in_numbers, "text": is_text, "times": self.is_time}.items():
            if members.any():
                self.places[members] = np.arange(members.sum())
                graph.metadata[name] = [names[j] for j in np.flatnonzero(members)]
        self.numbers: str | None = None  # "X" as float64, with NaN in its gaps
        if numeric := graph.metadata.get("X"):
            self.numbers = graph.cast(graph.input("X", dtype, len(numeric)), float)
            if not np.isnan(header.missing):
                self.numbers = self._without_marker(self.numbers, header, dtype)
        for name, kind in ("text", object), ("times", np.int64):
            if name in graph.metadata:
                graph.input(name, kind, len(graph.metadata[name]))
        # A column's nodes are added once, however many features read them.
        self.number, self.slot_numbers = cache(self._number), cache(self._slot_numbers)

    def _without_marker(self, numbers: str, header: Header, dtype: np.dtype) -> str:
        graph = self._graph
        if header.marks_tiny_values:
            is_marker = graph.add("LessOrEqual", graph.add("Abs", numbers), TINY)
        else:
            is_marker = graph.add("Equal", numbers, float(dtype.type(header.missing)))
        if header.unmarked:
            is_marked = ~np.isin(np.flatnonzero(self.in_numbers), header.unmarked)
            is_marker = graph.add("And", is_marker, is_marked)
        return graph.add("Where", is_marker, np.nan, numbers)

    def _vector(self, operator: str, *inputs: object) -> Value:
        return Value(self._graph, self._graph.add(operator, *inputs), 1)

    def _cells(self, column: int) -> str:
        schema = self._schema
        if column >= schema.n_given:
            return schema.derived[column - schema.n_given].compute(self).name
        if self.is_time[column]:
            ticks = self._graph.add("Gather", "times", self.places[column], axis=1)
            is_gap = self._graph.add("Equal", ticks, np.iinfo(np.int64).min)  # as NaT is stored
            return self._graph.add("Where", is_gap, np.nan, self._graph.cast(ticks, float))
        source = "text" if self.is_text[column] else self.numbers
        return self._graph.add("Gather", source, self.places[column], axis=1)

    def _number(self, column: int) -> Value:
        cells = self._cells(column)
        if self.is_text[column]:
            cells = spelled_values(self._graph, cells, self._schema.readings[column].spelling)
        return Value(self._graph, cells, 1)

    def _slot_numbers(self, column: int) -> str:
        graph, schema, is_text = self._graph, self._schema, self.is_text[column]
        categories, cells = schema.categories[column], self._cells(column)
        keys = [*categories.levels, *schema.respellings.get(column, ())]
        keys += [""] * bool(is_text and "" not in keys)
        listed = Column(np.empty(0, int), levels=[*keys])
        *slots, null_slot = categories.slot_table(listed, categories.match(listed)).astype(np.int64)
        numbers = graph.add(
            "LabelEncoder", cells, domain=ML,
            keys_tensor=np.array(keys, object if is_text else float),
            values_tensor=np.array(slots), default_tensor=np.array([-1]),
        )  # fmt: skip
        if not is_text:
            return graph.add("Where", graph.add("IsNaN", cells), null_slot, numbers)
        if column in schema.readings and schema.readings[column].levels != "all":
            # A cell that spells a value then has no level.
            is_level = graph.add("IsNaN", self.number(column).name)
            return graph.add("Where", is_level, numbers, null_slot)
        return numbers

    def slot(self, column: int) -> Value:
        slots = self._graph.cast(self.slot_numbers(column), float)
        return self._vector("Where", self._graph.add("Less", slots, 0.0), np.nan, slots)

    def bounded(self, values: Value, low: float, high: float, fill: float) -> Value:
        clipped = values.apply("Max", float(low)).apply("Min", float(high))
        return self._vector("Where", values.apply("IsNaN").name, float(fill), clipped.name)
