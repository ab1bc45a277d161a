"""The rule for pairing the rows of separate Dask collections by position.

A frame's step that gathers several partitions (a sort, shuffle, join or groupby) has no fixed order
of rows, and two runs of it may disagree. So it must be one run, which all the inputs share. Array
operations keep their order, and so does Dask's own work within a partition. A function given to
`map_partitions` may not: a frame's index shows that, but its `.values` have none.

Dask's documented graph is read: keys, as (name, partition), and their dependencies. Tasks are
opened only to look for `map_partitions`.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

import dask.array as da
from dask.core import get_dependencies


def check_order(inputs: dict[str, Any], pieces: dict[str, list[Any]]) -> bool:
    """Refuse the collections, given with their delayed pieces, unless their rows stay paired.

    Return whether they have any task in common.
    """
    graphs = {name: _Graph(each) for name, each in pieces.items()}
    shared = set.intersection(*(graph.needed for graph in graphs.values()))
    for name, graph in graphs.items():
        own = graph.upstream(graph.outputs, shared) - shared
        gathers = set(filter(graph.gathers, own))
        if isinstance(inputs[name], da.Array):
            of_frames = own - _array_tasks(inputs[name])
            gathers &= of_frames
            if any(_maps_partitions(graph.tasks.get(key)) for key in of_frames):
                raise unpaired(
                    f"{name} comes from a frame's map_partitions, which may reorder rows, "
                    "in a run that the other inputs do not share"
                )
        elif gathers and graph.follows(shared, gathers):
            continue
        if gathers:
            raise unpaired(
                f"{name} comes from a frame's sort, shuffle, join or other step across "
                "partitions, in a run that the other inputs do not share"
            )
    return bool(shared)


def check_labels(name: str, piece: Any, table: Any, are_related: bool = True) -> Any:
    """Return the piece. Persisted data has no graph to tell of its shuffles, but its index may."""
    if hasattr(piece, "iloc") and hasattr(table, "iloc"):
        ours, theirs = piece.index, table.index
        are_scrambled = not (ours.is_monotonic_increasing or theirs.is_monotonic_increasing)
        if are_scrambled and len(ours) == len(theirs) and not ours.equals(theirs):
            raise unpaired(f"the indexes of {name} and of the table are shuffled differently")
        if not are_related and ours.is_monotonic_increasing and not ours.is_unique:
            raise unpaired(
                f"{name} and the table were made or persisted apart, and their sorted index has "
                "ties, which each may hold in its own order"
            )
    return piece


def unpaired(cause: str) -> ValueError:
    return ValueError(
        f"{cause}, so rows cannot be paired by position: put all the columns in one frame, and "
        "pass its columns or series without .values, or persist() it before you take them"
    )


class _Graph:
    def __init__(self, pieces: list[Any]) -> None:
        self.tasks = tasks = dict(pieces[0].dask)
        self.outputs = [piece.key for piece in pieces]
        self.needs: Callable[[Any], set[Any]] = cache(lambda key: get_dependencies(tasks, key))
        self.needed = self.upstream(self.outputs)

    def upstream(self, keys: Iterable[Any], *stops: set[Any]) -> set[Any]:
        """These tasks and all that they need, as far back as any of the `stops`."""
        found = set(keys)
        waiting = list(found)
        while waiting:
            key = waiting.pop()
            if not any(key in each for each in stops):
                waiting += self.needs(key) - found
                found |= self.needs(key)
        return found

    def gathers(self, key: Any) -> bool:
        """Whether the task reads several partitions of one collection."""
        names = [each[0] for each in self.needs(key) if isinstance(each, tuple)]
        return len(set(names)) < len(names)

    def follows(self, shared: set[Any], gathers: set[Any]) -> bool:
        """Whether each piece is made, step by step, of shared partitions that are its alone.

        What was gathered is then an operand common to all, like the sum in `w / w.sum()`.
        """
        users = Counter(
            key for output in self.outputs for key in self.upstream([output], shared, gathers)
        )
        private = {key for key, count in users.items() if count == 1}
        return all(key not in gathers and self.needs(key) & private for key in private - shared)


def _maps_partitions(task: Any) -> bool:
    """Whether a task, or any that is fused into it, maps a function that is not Dask's own."""
    if isinstance(task, dict):
        if "_func" in task:  # where `map_partitions` keeps it
            return not str(getattr(task["_func"], "__module__", "")).startswith("dask")
        task = [*task.values()]
    elif callable(task) and hasattr(task, "func") and hasattr(task, "args"):
        task = [*task.args, getattr(task, "kwargs", None)]
    return isinstance(task, list | tuple) and any(map(_maps_partitions, task))


def _array_tasks(array: da.Array) -> set[Any]:
    """Array operations are layers over earlier ones. A frame's steps come as a first layer."""
    layers, earlier = array.dask.layers, array.dask.dependencies
    return {key for name in layers if earlier[name] for key in layers[name]}
