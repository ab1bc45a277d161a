"""Each rule against the certified bounds on what it limits."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ogive._base.notes import note, plural, printable, shorten
from ogive._input import Kind
from ogive._input.schema import listed
from ogive._sketch.comparing import match_columns
from ogive._sketch.curves import Curve
from ogive._sketch.display.formats import format_key, format_values
from ogive._sketch.display.shapes import Column, columns_of
from ogive._sketch.display.tables import aligned
from ogive._sketch.distances import Cause, distance, largest_shift, missing_bounds, unseen_bounds
from ogive._sketch.gate.limits import Limits, Rule, Rules
from ogive._sketch.gate.pairs import KeyPairs, Pair, Sides
from ogive._sketch.state import State

PASSED, FAILED, UNDECIDED = "passed", "failed", "undecided"
# These hold unless the file says otherwise, so that data which dies does not pass.
_HAS_ROWS, _HAS_VALUES = Rule("min_rows", 1), Rule("min_count", 1)
_KEEPS_KEYS, _KEEPS_KIND = Rule("max_gone_keys", 0), Rule("max_kind_changes", 0)


class Check(NamedTuple):
    """What the rule limits is certainly from `low` to `high`."""

    rule: Rule
    low: float
    high: float
    cause: str = ""
    column: str | None = None
    key: Any = None
    label: str | None = None

    @property
    def excess(self) -> tuple[float, float]:
        """The least and the most by which it lies beyond the limit."""
        if self.rule.is_max:
            return self.low - self.rule.limit, self.high - self.rule.limit
        return self.rule.limit - self.high, self.rule.limit - self.low

    @property
    def verdict(self) -> str:
        least, most = self.excess
        return PASSED if most <= 0 else FAILED if least > 0 else UNDECIDED


class Gate:
    """`checks` has every rule that applied, for each key and column."""

    def __init__(self, sides: Sides, limits: Limits) -> None:
        self._sides, self._limits = sides, limits
        self.checks: list[Check] = []
        self.keys: dict[str, list[Any]] = {"new": [], "gone": [], "ignored": []}
        pairs = KeyPairs(sides.old, sides.new) if sides.has_keys else None
        self.key_kinds = pairs.kinds if pairs else []
        matched, only_new = match_columns(sides.old, sides.new, sides.wanted)
        added = [(None, each) for each in columns_of(sides.new._schema) if each.name in only_new]
        columns: dict[str, tuple[Column | None, Column | None]] = {
            each.name: both for both in (*matched, *added) if (each := both[0] or both[1])
        }
        had, has = (
            np.reshape(side.count, (-1, side._schema.n_columns)).sum(0) for side in sides[:2]
        )
        kinds = {}
        for name, (before, after) in columns.items():  # an empty column may be of any kind
            column = before if before and (had[before.index] or not after) else after
            kinds[name] = column.kind if column else Kind.NUMBER
        limits.check_names(None if pairs is None else {*pairs.labels}, kinds)
        for name in limits.ignored_columns:
            columns.pop(name, None)
        self._columns = columns
        # A column may be empty in a key where it was so before. These must have values somewhere.
        filled = {
            each.name for _, each in columns.values() if each and has.any() and has[each.index]
        }
        empty = columns.keys() - filled
        self._awaited = empty & {*limits.named(1)} if filled else empty
        self._judge_age()
        if pairs is None:
            self._judge(Pair(None, None, sides.old, sides.new), sides.n_rows)
        else:
            self._judge_keys(pairs)

    @property
    def passed(self) -> bool:
        return all(check.verdict == PASSED for check in self.checks)

    def text(self) -> str:
        """The checks that did not pass, and a line of summary."""
        faults = [check for check in self.checks if check.verdict != PASSED]
        total = plural(len(self.checks), "check")
        if not faults:
            return f"Passed: {total}"
        rows = [["key", "column", "rule", "limit", "found", "off by", "verdict", "cause"]]
        rows += map(_spelled, faults)
        first = 0 if self._sides.has_keys else 1
        table = aligned([row[first:] for row in rows], {at - first for at in (0, 1, 2, 6, 7)})
        return f"{table}\nFailed: {len(faults):,} of {total}"

    def _judge_age(self) -> None:
        age = self._sides.age
        default = Rule("max_age", age.most) if age and age.most else None
        if rule := self._limits.tables[None, None].get("max_age", default):
            if age is None:
                raise self._limits.error("max_age needs a new side that is a window with times")
            self.checks.append(
                Check(rule, age.seconds, age.seconds, "seconds since the window ended")
            )

    def _judge_keys(self, pairs: KeyPairs) -> None:
        limits, n_judged = self._limits, 0
        ignored, named = {*limits.ignored_keys}, {*limits.named(0)}
        for pair in pairs:
            n_rows = n_old, n_new = pair.old._state.n_rows, pair.new._state.n_rows
            is_small = max(n_rows) < limits.least_rows and pair.label not in named
            if is_small or pair.label in ignored:
                self.keys["ignored"].append(pair.key)
                continue
            if not (n_old and n_new):
                self.keys["new" if n_new else "gone"].append(pair.key)
            n_judged += bool(n_new)
            if n_new or pair.label in named:
                self._judge(pair, n_rows)
        rules = {"max_gone_keys": _KEEPS_KEYS} | limits.tables[None, None]
        for fate, found in self.keys.items():
            labels = listed([format_key(key, *pairs.kinds) for key in found])
            if rule := rules.get(f"max_{fate}_keys"):
                self.checks.append(Check(rule, len(found), len(found), labels))
            if found:
                note(f"{fate.capitalize()}: {plural(len(found), 'key')} ({labels})")
        if not n_judged:
            self.checks.append(Check(_HAS_ROWS, 0, 0, "no key that is judged has rows"))

    def _judge(self, pair: Pair, n_rows: tuple[int, int]) -> None:
        (n_old, n_new), found = n_rows, []
        is_new = pair.label is not None and not n_old  # a key, which has no past to differ from
        rules = {"min_rows": _HAS_ROWS} | self._limits.rules(pair.label, None)
        for rule in filter(None, rules.values()):
            if rule.measure == "rows":
                found.append(Check(rule, n_new, n_new, "" if n_new else Cause.NO_ROWS))
            elif not is_new:
                ratio = n_new / n_old if n_old else math.inf if n_new else 0
                found.append(Check(rule, ratio, ratio, f"{n_old:,} rows, then {n_new:,}"))
        if not n_new and pair.label is None:
            note("The new side has no rows")
        for name, (before, after) in self._columns.items() if n_new else ():
            old = pair.old[before.index]._state if before and not is_new else None
            new = pair.new[after.index]._state if after else None
            rules = self._limits.rules(pair.label, name)
            is_named = any(self._limits.tables.get((pair.label, name), {}).values())
            if _count(old) or name in self._awaited or is_named:
                rules = {"min_count": _HAS_VALUES} | rules
            own = self._limits.own(pair.label, name)
            is_rough = name in self._sides.rough and "max_distance" not in own
            found += (each._replace(column=name) for each in _checks(rules, old, new, is_rough))
            if not before and (moot := own.get("max_distance") or own.get("max_new_categories")):
                found.append(Check(moot, 0, 1, "only the new side has the column", name))
        self.checks += (each._replace(key=pair.key, label=pair.label) for each in found)


def _count(state: State | None) -> int:
    return (state.tables or state.summaries)[0].count if state else 0


def _checks(rules: Rules, old: State | None, new: State | None, is_rough: bool) -> Iterator[Check]:
    """Of one column. None is a side that lacks it."""
    count = _count(new)
    lack = "" if count else Cause.NO_VALUES if new else Cause.GONE
    if old and new and count and _count(old):
        before, after = old.schema.kind(0), new.schema.kind(0)
        if before is not after:
            yield Check(_KEEPS_KIND, 1, 1, f"{before.phrase} in old, but {after.phrase} in new")
            return
    for rule in filter(None, rules.values()):
        if rule.measure == "count":
            yield Check(rule, count, count, lack)
        elif rule.measure == "missing":
            least, most = missing_bounds(new) if new else (1.0, 1.0)
            yield Check(rule, least, most, lack)
        elif rule.measure == "distance":
            if old and is_rough:  # only what sampling cannot explain is held against it
                found = largest_shift(old, new)
                yield Check(rule, found.low, found.low, f"{found.cause}, by share")
            elif old:
                found = distance(old, new)
                yield Check(rule, found.low, found.high, found.cause)
        elif not (new and count and rule.suits(new.schema.kind(0))):
            continue
        elif rule.share is not None:
            low, high = Curve.of(new.summaries[0]).quantile_bounds(np.array([rule.share]))
            yield Check(rule, float(low[0]), float(high[0]))
        elif old:
            least, most, values = unseen_bounds(old, new)
            yield Check(rule, least, most, listed(values))


def _spelled(check: Check) -> list[str]:
    def span(low: float, high: float, kind: Kind) -> str:
        if kind.is_time:
            texts = format_values(np.array([low, high]), kind)
        else:  # with the digits that tell a value from the limit
            digits = 6 if f"{rule.limit:.6g}" not in (f"{low:.6g}", f"{high:.6g}") else 17
            texts = [f"{x:,}" if isinstance(x, int) else f"{x:.{digits}g}" for x in (low, high)]
        return " to ".join(dict.fromkeys(texts))

    rule, (least, most) = check.rule, check.excess
    return [
        check.label or "",
        printable(check.column or ""),
        rule.name,
        span(rule.limit, rule.limit, rule.kind) if rule.kind.is_time else f"{rule.limit:,}",
        span(check.low, check.high, rule.kind),
        span(max(least, 0), most, Kind.DURATION if rule.kind.is_time else rule.kind),
        check.verdict,
        printable(shorten(check.cause, 80)),
    ]
