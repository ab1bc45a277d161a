"""Makes separate runs of one Dask shuffle agree on the order of rows.

`.values` runs a frame's shuffles anew, and a shuffle on disk orders rows by its tasks' timing. Here
each row is marked with the partition that it left, and put in that order when it is read back.
What is left to chance is then in the plan: the optimizer's partitions, and a sort's ties.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import combinations
from typing import Any

from dask.core import get_dependencies
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph

from ogive._base.caching import cached_property
from ogive._base.errors import warn

_WRITE, _READ = "shuffle-partition-", "diskshuffle-"  # how Dask's names for the two steps begin
_SHUFFLES = (_READ, "taskshuffle-", "p2pshuffle-", "hashjoinp2p-")
_SORT = "set_partitions_pre"  # the step that sends rows to partitions by their rank
_REDUCE = "_call_with_list_arg"  # the step that combines a shuffled reduction's partial results
_SOURCE = "_ogive_source"
_ADVICE = "take both from a frame that you persist, or leave out .values"


def in_one_order(inputs: dict[str, list[Any]]) -> dict[str, list[Any]]:
    """Take and return the delayed pieces of each input, by its name."""
    plans = {name: _Plan(pieces) for name, pieces in inputs.items()}
    for (name, plan), (other_name, other) in combinations(plans.items(), 2):
        if plan.shuffles and other.shuffles and plan.shuffles != other.shuffles:
            _compare(f"{name} and {other_name}", plan, other)
    return {
        name: _steadied(pieces)
        if any(s.startswith(_READ) for s in plans[name].shuffles)
        else pieces
        for name, pieces in inputs.items()
    }


def _compare(names: str, plan: "_Plan", other: "_Plan") -> None:
    if plan.ends_in_sort() and other.ends_in_sort():
        warn(
            f"{names} come from separate sorts, which may order rows with equal keys "
            f"differently: unless the keys are unique, {_ADVICE}"
        )
        return
    cause = f"{names} come from separate shuffles of different partitions"
    reads_alike = plan.counts(plan.sources()) == other.counts(other.sources())
    ends_alike = plan.counts(plan.shuffles) == other.counts(other.shuffles)
    if not ends_alike or (not reads_alike and (plan.groups() or other.groups())):
        raise ValueError(f"{cause}, which order their rows differently: {_ADVICE}")
    if not reads_alike:
        warn(f"{cause}, which may order their rows differently: {_ADVICE}")


class _Plan:
    """An input's graph by steps, each of which has a task for every partition."""

    def __init__(self, pieces: list[Any]) -> None:
        self.graph, self.last = pieces[0].dask, _step(pieces[0].key)
        self.sizes = Counter(map(_step, self.graph))
        self.shuffles = {step for step in self.sizes if step.startswith(_SHUFFLES)}

    def ends_in_sort(self) -> bool:
        last_shuffles = self._before([self.last], self.shuffles) & self.shuffles
        sorts = self.doing(_SORT)
        return all(self._before(self._needs[step], self.shuffles) & sorts for step in last_shuffles)

    def groups(self) -> bool:
        """Whether it groups rows, in an order that depends on the partitions that it reads."""
        return len(self.doing(_REDUCE)) > len(self.doing("drop_duplicates"))

    def sources(self) -> set[str]:
        """The first steps on the way to the shuffles."""
        return {step for step in self._before(self.shuffles, set()) if not self._needs[step]}

    def counts(self, steps: set[str]) -> set[int]:
        return {self.sizes[step] for step in steps} - {1}  # a lone task may hold no rows

    def doing(self, work: str) -> set[str]:
        """The steps that have this name, or that the optimizer made of one that had."""
        samples = {_step(key): key for key in self.graph}
        return {
            step
            for step, key in samples.items()
            if any(name.startswith(work) for name in (step, *_fused(self.graph[key])))
        }

    @cached_property
    def _needs(self) -> dict[str, set[str]]:
        needs: dict[str, set[str]] = defaultdict(set)
        tasks = dict(self.graph)
        for key in tasks:
            needs[_step(key)].update(map(_step, get_dependencies(tasks, key)))
        return needs

    def _before(self, steps: Iterable[str], stops: set[str]) -> set[str]:
        """These steps and those that lead to them, as far back as any of `stops`."""
        found, waiting = set(steps), list(steps)
        while waiting:
            if (step := waiting.pop()) not in stops:
                waiting += self._needs[step] - found
                found |= self._needs[step]
        return found


def _fused(task: Any) -> Iterator[str]:
    """The steps that the optimizer joined into this task."""
    for argument in getattr(task, "args", ()):
        if isinstance(argument, dict):
            for key, inner in argument.items():
                yield _step(key)
                yield from _fused(inner)


def _step(key: Any) -> str:
    return str(key[0]) if isinstance(key, tuple) else str(key)


def _steadied(pieces: list[Any]) -> list[Any]:
    layer = f"steadied-{_step(pieces[0].key)}"
    graph = HighLevelGraph({layer: _rewritten(pieces[0].dask)}, {layer: set()})
    return [Delayed(piece.key, graph, layer=layer) for piece in pieces]  # type: ignore[no-untyped-call]


def _rewritten(graph: Mapping[Any, Any]) -> dict[Any, Any]:
    tasks = dict(graph)
    for key, task in graph.items():
        if _step(key).startswith(_WRITE):
            write, rows, *others = task
            tasks[key] = write, (_marked, rows, key[1]), *others
        elif _step(key).startswith(_READ):
            tasks[key] = _by_source, task
    return tasks


def _marked(rows: Any, source: int) -> Any:
    return rows.assign(**{_SOURCE: source})


def _by_source(rows: Any) -> Any:
    if _SOURCE not in rows:  # none came
        return rows
    rows = rows.take(rows[_SOURCE].to_numpy().argsort(kind="stable"))
    del rows[_SOURCE]
    return rows
