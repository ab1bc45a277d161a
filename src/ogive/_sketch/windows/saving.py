"""A window's state as a checkpoint's fields and arrays. A pane is named by its age in steps."""

from typing import Any

from ogive._base.limits import MAX_COUNT, MAX_PANES, check_integer
from ogive._format.record import SavedState
from ogive._input import Kind
from ogive._kernels.sketch.clock import Clock
from ogive._sketch.groups.grouped import GroupedSketch
from ogive._sketch.sketch import Sketch
from ogive._sketch.windows.columns import check_like
from ogive._sketch.windows.panes import Panes
from ogive._sketch.windows.ring import Counts, Ring

_KINDS: dict[str, Any] = {each._kind: each for each in (Sketch, GroupedSketch)}
_ZONES = {None: None, False: Kind.DATETIME, True: Kind.ZONED}


def export_ring(ring: Ring) -> SavedState:
    newest = ring.newest
    fields = {"of": ring.kind._kind, "panes": newest - ring.closed.first + 1, "number": newest}
    record = SavedState(fields, {})
    if ring.clock is not None:
        record.fields["time"] = ring.counts._asdict() | {
            "step": ring.clock.step,
            "clock": ring.clock.to_dict(),
            "is_zoned": ring.zone and ring.zone is Kind.ZONED,
            "reopened": sorted(newest - number for number in ring.open if number < newest),
        }
    record.embed("open", ring.open[newest]._export())
    states = dict(ring.closed.items()) | ring.aside
    panes = {number: ring.kind._of(state) for number, state in states.items()} | ring.open
    for number in sorted(panes.keys() - {newest}, reverse=True):
        record.embed(str(newest - number), panes[number]._export())
    return record


def restore_ring(record: SavedState) -> Ring:
    kind, parts = _KINDS[record.fields["of"]], record.parts()
    time = parts.pop("time").fields if "time" in parts else None
    n_panes = check_integer("panes", record.fields["panes"], 1, MAX_PANES)
    newest = check_integer("number", record.fields["number"], -MAX_COUNT * bool(time), MAX_COUNT)
    last = kind._restore(parts.pop("open"))._state
    closed, aside = Panes.empty(n_panes - 1, newest), {}
    for age, part in parts.items():
        check_like(last, state := kind._restore(part)._state)
        number = newest - int(age)
        if age != str(int(age)) or number == newest or (number < 0 and not time):
            raise ValueError("a pane lies outside the window")
        if closed.first <= number < newest:
            closed = closed.with_pane(number, state)
        else:
            aside[number] = state
    ring = Ring.of(kind, last, closed, aside)
    if time is not None:
        ring = _with_time(ring, n_panes, time)
    if len(ring.keeps(aside)) < len(aside):
        raise ValueError("a pane lies outside the window")
    return ring


def _with_time(ring: Ring, n_panes: int, fields: dict[str, Any]) -> Ring:
    clock = Clock(check_integer("step", fields["step"], 1, MAX_COUNT), n_panes, fields["clock"])
    if (clock.newest or 0) != ring.newest or (clock.newest is None and ring.blank.is_bound):
        raise ValueError("the clock is not at the newest pane")
    reopened = [ring.newest - check_integer("age", i, 1, n_panes - 1) for i in fields["reopened"]]
    if any(ring.closed.get(number) is None for number in reopened):
        raise ValueError("a reopened pane has no rows")
    counts = Counts(*(check_integer(name, fields[name], 0, 2**127) for name in Counts._fields))
    ring = ring._replace(clock=clock, zone=_ZONES[fields["is_zoned"]], counts=counts)
    return ring.reopening(reopened)
