import io

import numpy as np
import pandas as pd
import pytest
from matplotlib import dates

import ogive

NOON, MINUTE = np.datetime64("2024-05-01T12:00"), np.timedelta64(1, "m")


def drawn(figure):
    """A formula that does not parse would raise here."""
    figure.savefig(io.BytesIO(), format="svg")
    return figure.axes


def test_a_window_draws_each_pane_at_its_time():
    window = ogive.Window(ogive.Sketch(), 4, step=MINUTE)
    rows = pd.DataFrame({"$\\frac{$": [1, 3, 8, 2, 9], "tag": "a"})
    window.update(rows, times=NOON + MINUTE * np.array([0, 0, 3, 2, 3]))
    [axes] = drawn(window.plot([1, 0]))
    lowest, highest = axes.lines
    np.testing.assert_array_equal(lowest.get_ydata()[::2], [1, np.nan, 2, 8])
    np.testing.assert_array_equal(highest.get_ydata()[::2], [3, np.nan, 2, 9])
    starts = dates.date2num(NOON + MINUTE * np.arange(4))
    np.testing.assert_allclose(lowest.get_xdata()[::2], starts, rtol=0, atol=1e-9)
    assert axes.get_title("left") == "$\\frac{$"


def test_a_window_of_groups_draws_its_worst_keys():
    window = ogive.Window(ogive.GroupedSketch(), 3)
    window.update(["a", "$^$", None], pd.Series([1, 7, 5], name="$_$")).advance().update("a", 6)
    panels = drawn(window.plot(1, top=2))
    assert [axes.get_title("left") for axes in panels] == ["$^$", "a"]
    np.testing.assert_array_equal(panels[0].lines[0].get_ydata()[::2], [np.nan, 7, np.nan])
    np.testing.assert_array_equal(panels[1].lines[0].get_ydata()[::2], [np.nan, 1, 6])


def test_groups_draw_their_worst_keys_first():
    groups = ogive.GroupedSketch().update(["a", "$^$", "a", "c", None], [1, 7, 9, np.nan, 5])
    for share, labels, ends in [(1, ["a", "$^$"], [9, 7]), (0, ["a", "(missing)"], [1, 5])]:
        [axes] = drawn(groups.plot(share, top=2))
        assert [label.get_text() for label in axes.get_yticklabels()] == labels
        assert [bar.get_width() for bar in axes.patches] == ends


def test_odd_windows_are_drawn_and_categories_are_refused():
    odd = pd.DataFrame({"x": [np.inf, -1e308], "at": [NOON, None], "for": [MINUTE, -MINUTE]})
    far = ogive.Window(ogive.GroupedSketch(), step=MINUTE)
    assert len(drawn(far.plot())) == len(drawn(far.merged().plot())) == 1
    far.update([7, 8], odd, times=np.datetime64("20000-01-01"))
    assert len(drawn(far.plot(top=1))) == len(drawn(far.merged().plot())) == 3
    with pytest.raises(ValueError, match="no column of numbers"):
        ogive.Window(ogive.Sketch()).update(["a"]).plot()
