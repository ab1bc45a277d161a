"""What `ogive compare` prints, and whether its gate is passed."""

from typing import Any

import numpy as np

from ogive._base.notes import note, plural
from ogive._cli.report import dump, json_key, json_number
from ogive._cli.terminal import say
from ogive._input.schema import listed
from ogive._sketch.comparing import Drift
from ogive._sketch.display.formats import format_key
from ogive._sketch.distances import Cause
from ogive._sketch.gate.checks import Check, Gate
from ogive._sketch.gate.limits import Limits
from ogive._sketch.gate.pairs import KeyedDrift, Sides

DRIFTED, WITHIN, UNDECIDED = "drifted", "within", "undecided"
_CAUSES = {
    Cause.VALUES: "",
    Cause.NEW_CATEGORIES: ": rows moved to new categories",
    Cause.MISSING: ": the share of missing cells changed",
    Cause.NO_VALUES: ": every cell is missing on one side",
    Cause.NO_ROWS: ": a side has no rows",
    Cause.GONE: ": gone from the new side",
}


def report_gate(sides: Sides, limits: Limits, as_json: bool) -> bool:
    gate = Gate(sides, limits)

    def described(check: Check) -> dict[str, Any]:
        figures = {"limit": check.rule.limit, "low": check.low, "high": check.high}
        figures |= {"least_excess": max(check.excess[0], 0), "most_excess": max(check.excess[1], 0)}
        return (
            ({} if check.label is None else {"key": json_key(check.key, *gate.key_kinds)})
            | {"column": check.column, "rule": check.rule.name, "verdict": check.verdict}
            | {name: json_number(figure) for name, figure in figures.items()}
            | {"cause": check.cause or None}
        )

    if as_json:
        found = {"passed": gate.passed, "checks": [*map(described, gate.checks)]}
        for fate, keys in gate.keys.items() if sides.has_keys else ():
            found[f"{fate}_keys"] = [json_key(key, *gate.key_kinds) for key in keys]
    say(dump(found) if as_json else gate.text())
    return gate.passed


def report_drift(sides: Sides, limit: float | None, as_json: bool) -> bool:
    drift = KeyedDrift(sides) if sides.has_keys else Drift(*sides[:4])
    verdicts = None if limit is None else _judge(drift, limit)
    say(_as_json(drift, verdicts, limit) if as_json else drift._table(verdicts).text())
    if limit is not None and verdicts is not None:
        _note_verdicts(drift, verdicts, limit)
        if (age := sides.age) and age.most and age.seconds > age.most:
            note(f"The new side is stale: its window ended {age.seconds:,} seconds ago")
            return False
    return DRIFTED not in (verdicts or ())


def _judge(drift: Drift, limit: float) -> list[str]:
    cases = [np.ravel(drift.low) > limit, np.ravel(drift.high) > limit]
    return [*map(str, np.select(cases, [DRIFTED, UNDECIDED], WITHIN))]


def _note_verdicts(drift: Drift, verdicts: list[str], limit: float) -> None:
    """A line for each way in which columns failed, or could not be judged."""
    lines: dict[str, list[str]] = {}
    for row, (change, verdict) in enumerate(zip(drift._changes, verdicts, strict=True)):
        if verdict == DRIFTED:
            cause = change.distance.cause
            why = f": {change.kinds}" if cause is Cause.KIND else _CAUSES[cause]
            phrase = f"certainly drifted by more than {limit:g}{why}"
        elif verdict == UNDECIDED and change.is_rough:
            phrase = f"may have drifted by more than {limit:g}, but sampling could explain it"
        elif verdict == UNDECIDED:
            finer = "more --max-categories" if change.before.kind.is_category else "less --epsilon"
            phrase = f"may have drifted by more than {limit:g}; sketches with {finer} would decide"
        else:
            continue
        key = (
            f"{format_key(drift.keys[row], *drift.kinds)}: "
            if isinstance(drift, KeyedDrift)
            else ""
        )
        lines.setdefault(phrase, []).append(key + change.before.name)
    if drift.only_new:
        lines["cannot be judged, being only on the new side"] = drift.only_new
    for phrase, names in lines.items():
        note(f"{plural(len(names), 'column')} ({listed(names)}) {phrase}")


def _as_json(drift: Drift, verdicts: list[str] | None, limit: float | None) -> str:
    table = drift._table(verdicts).to_dict()
    only: dict[str, Any] = {"only_old": drift.only_old, "only_new": drift.only_new}
    if isinstance(drift, KeyedDrift):
        table["key"] = [json_key(key, *drift.kinds) for key in drift.keys]
        only["new_keys"] = [json_key(key, *drift.kinds) for key in drift.new_keys]
    keys = ["name" if key == "column" else key.replace(" ", "_") for key in table]
    rows = (
        [json_number(cell) if isinstance(cell, float) else cell for cell in row]
        for row in zip(*table.values(), strict=True)
    )
    return dump(
        ({} if limit is None else {"max_distance": limit})
        | {"columns": [dict(zip(keys, row, strict=True)) for row in rows]}
        | only
    )
