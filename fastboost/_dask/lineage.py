"""What Dask collections have in common. Only this module looks inside Dask's own structures."""

from collections.abc import Hashable
from typing import Any


def is_frame(collection: Any) -> bool:
    """Whether it is a data frame or a series, and not an array."""
    return hasattr(type(collection), "divisions")


def are_aligned(first: Any, second: Any) -> bool:
    """Whether both are frames that were made from the same partitions, one by one."""
    if not (is_frame(first) and is_frame(second)):
        return False
    from dask.dataframe.dask_expr._expr import are_co_aligned

    return first.npartitions == second.npartitions and are_co_aligned(first.expr, second.expr)


def with_shared_source(frames: list[Any]) -> list[Any]:
    """The same frames, with the last step that they all come from simplified once for all.

    This is what lets Parquet read only the columns that one of them needs.
    """
    from dask.dataframe.dask_expr import new_collection
    from dask.dataframe.dask_expr._expr import Projection

    results = [frame.expr for frame in frames]
    shared = set.intersection(*({step._name for step in result.walk()} for result in results))
    for source in results[0].walk():
        if source._name not in shared or (users := _users(source, results)) is None:
            continue
        needed = source
        if source.ndim == 2 and all(isinstance(user, Projection) for user in users):
            used = {column for user in users for column in user.columns}
            if used < set(source.columns):
                needed = source[[column for column in source.columns if column in used]]
        needed = needed.simplify()
        return [new_collection(result.substitute(source, needed)) for result in results]
    return frames


def _users(source: Any, results: list[Any]) -> list[Any] | None:
    """The steps that read `source`, with None for the caller. None if any input goes around it."""
    users: list[Any] = []
    seen = set()
    stack = [(result, None) for result in results]
    while stack:
        step, user = stack.pop()
        if step._name == source._name:
            users.append(user)
        elif step._name not in seen:
            seen.add(step._name)
            if not step.dependencies():
                return None
            stack += [(earlier, step) for earlier in step.dependencies()]
    return users


def unfuse(graph: dict[Hashable, Any]) -> dict[Hashable, Any]:
    """With each fused task as the tasks inside it, which other graphs may hold too."""
    from dask._task_spec import Alias

    outer, inner = dict(graph), {}
    for key, task in graph.items():
        if _fuses_partitions(task):
            tasks, last = task.args[:2]
            outer[key] = Alias(key, last)
            inner.update(unfuse(tasks))
    return outer | inner  # Dask may have left an alias of the fused task under an inner one's key


def _fuses_partitions(task: Any) -> bool:
    """Whether it holds tasks under their own keys. An array's blocks share one template instead."""
    from dask._task_spec import _execute_subgraph

    if getattr(task, "func", None) is not _execute_subgraph:
        return False
    _, last, inputs, *_ = task.args
    return isinstance(last, tuple) and set(inputs) == task.dependencies
