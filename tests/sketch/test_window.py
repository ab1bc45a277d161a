import gc
from types import FunctionType, ModuleType
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from truth import assert_certified, assert_tails

import ogive
from ogive._sketch.groups.keys import Keys
from ogive._sketch.state import State


@pytest.mark.parametrize("panes", [1, 2, 5, 8, 13])
def test_a_window_holds_its_last_panes_and_no_more(panes):
    random, history = np.random.default_rng(panes), [[]]
    window = ogive.Window(ogive.GroupedSketch(), panes)
    for step in range(80):
        key, steps = int(random.integers(4)), int(random.choice([0, 1, 1, 1, 2, panes + 1]))
        window.update(key, step)
        history[-1].append((key, step))
        window.advance(steps)
        history += [[] for _ in range(steps)]
        rows, merged = sum(history[-panes:], []), window.merged()  # noqa: RUF017
        assert merged.keys == list(dict(rows))
        assert merged.max.tolist() == list(dict(rows).values())
        assert merged.count.sum() == len(rows)


def test_a_window_is_certified_and_its_bytes_ignore_queries():
    data = np.random.default_rng(0).normal(np.arange(40)[:, None] / 4, 1, (40, 3000))
    quiet, busy = (ogive.Window(ogive.Sketch(0.01, tails=0.1), panes=11) for _ in range(2))
    for step, pane in enumerate(data):
        quiet.advance().update(pane)
        busy.advance().update(pane).merged().update(99.0)
        if step % 7 == 0:
            busy = ogive.from_bytes(busy.to_bytes())
    assert quiet.to_bytes() == busy.to_bytes()
    assert quiet.merged().to_bytes() == busy.merged().to_bytes()
    assert_certified(busy.merged(), data[-11:].ravel())
    assert_tails(busy.merged(), data[-11:].ravel())


@pytest.mark.parametrize("panes", [30, 300])
def test_a_query_costs_a_few_merges(panes):
    window = ogive.Window(ogive.Sketch(), panes)
    with mock.patch.object(State, "merged", autospec=True, side_effect=State.merged) as merged:
        for _ in range(3 * panes):
            window.advance().update(1.0).merged()
    assert merged.call_count < 7 * 3 * panes
    assert len(window._ring.closed.spans) < 25


@pytest.mark.parametrize("panes", [10, 1000])
def test_a_step_looks_at_one_pane_however_many_have_a_missing_column(panes):
    window = ogive.Window(ogive.Sketch(), panes)
    for _ in range(panes):
        window.update([[1.0, np.nan]]).advance()
    with mock.patch.object(State, "is_vacant", autospec=True, side_effect=State.is_vacant) as looks:
        window.update([[1.0, np.nan]]).advance()
    assert looks.call_count <= 4


@pytest.mark.parametrize("panes", [1, 2, 256, 257, 600])
def test_steps_of_any_length_keep_just_the_last_panes(panes):
    random, window, number, added = (
        np.random.default_rng(0),
        ogive.Window(ogive.Sketch(), panes),
        0,
        [],
    )
    for step, steps in enumerate(random.choice([1] * 20 + [2, 100, 255, 256, 599, 600], 150)):
        window.advance(steps).update(float(number := number + steps))
        added.append(number)
        merged, kept = window.merged(), [each for each in added if each > number - panes]
        assert (merged.count, merged.min) == (len(kept), kept[0])
        if not step % 20:
            window = ogive.from_bytes(window.to_bytes())


@pytest.mark.parametrize("keys", [(), ("key",)])
def test_earlier_panes_fix_the_columns(keys):
    window = ogive.Window(ogive.GroupedSketch() if keys else ogive.Sketch(), panes=3)
    window.update(*keys, pd.DataFrame({"a": [1], "b": ["x"], "c": [None]})).advance()
    window = ogive.from_bytes(window.to_bytes())
    for row in ({"a": 1}, {"a": "x", "b": "x", "c": 1}):
        with pytest.raises((TypeError, ValueError), match=r"'[ab]'"):
            window.update(*keys, row)
    window.update(*keys, {"c": "late", "b": None, "a": 2})
    assert window.merged().kinds == ["number", "category", "category"]
    assert window.merged().count.ravel().tolist() == [2, 1, 1]
    assert window.advance(3).update(*keys, {"z": 1}).merged().columns == ["z"]


def test_the_template_is_left_alone():
    template = ogive.Sketch().update([1, 2])
    assert ogive.Window(template).update(3).merged().count == 3
    assert template.count == 2
    for arguments in [(ogive.Sketch,), (template, 0), (template, 10**9)]:
        with pytest.raises((TypeError, ValueError), match=r"sketch|panes"):
            ogive.Window(*arguments)


@pytest.mark.parametrize("panes", [19, 60, 200])
def test_no_step_makes_many_large_merges(panes):
    window, most = ogive.Window(ogive.Sketch(), panes), 0
    with mock.patch.object(State, "merged", autospec=True, side_effect=State.merged) as merged:
        for _ in range(panes + 140):
            merged.reset_mock()
            window.advance().update(1.0).merged()
            sizes = [call.args[0].n_rows + call.args[1].n_rows for call in merged.call_args_list]
            most = max(most, sum(size > max(panes // 4, 12) for size in sizes))
    assert most <= 4


@pytest.mark.parametrize("is_timed", [False, True])
def test_keys_that_have_left_are_in_no_cache(is_timed):
    minute, seen = np.timedelta64(1, "m"), set()
    window = ogive.Window(ogive.GroupedSketch(), 24, step=minute if is_timed else None)

    def held(thing):
        """The keys of every table that can be reached from it."""
        if isinstance(thing, Keys):
            return {*thing.values()}
        if id(thing) in seen or isinstance(thing, type | FunctionType | ModuleType):
            return set()
        seen.add(id(thing))
        return set().union(*map(held, gc.get_referents(thing)))

    for step in range(80):
        if is_timed:
            times = np.datetime64(step, "m") - minute * np.array([0, 0, 2])
            window.update([step, step, step - 2], [1, 2, 3], times=times)
        else:
            window.advance().update(step, 1)
        if step < 70:  # a step with no query frees them too
            window.merged()
        if step > 62 and not step % 3:
            seen.clear()
            assert held(window._ring) == {*range(step - 23, step + 1)}
