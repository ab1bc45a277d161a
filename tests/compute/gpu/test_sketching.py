from unittest import mock

import numpy as np
import pytest
from compute.gpu.cases import LAYOUTS, assert_same_refusal, awkward, make_table
from numpy.testing import assert_allclose, assert_array_equal
from truth import assert_certified, assert_tails, exact_moments

import ogive

GRID = np.linspace(0, 1, 501)


@pytest.fixture(autouse=True)
def short_batches_stay_on_the_device(request, monkeypatch):
    if "short" not in request.node.name:
        monkeypatch.setattr("ogive._compute.dispatch.SHORT_ROWS", 0)


def assert_same(sketch, expected):
    for name in ("count", "missing", "total_weight", "min", "max", "error_bound"):
        assert_array_equal(getattr(sketch, name), getattr(expected, name), strict=True)
    assert_array_equal(sketch.quantile(GRID), expected.quantile(GRID))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(0, 2), (2, 1), (65, 3), (1000, 5), (9, 300)])
def test_small_tables_equal_the_cpu(cupy, layout, shape):
    table = make_table(*shape)
    view, on_device = LAYOUTS[layout](table, np), LAYOUTS[layout](cupy.asarray(table), cupy)
    weights = np.arange(2 * len(view), dtype=np.float32) % 5 + (len(view) == 1)
    sketch, expected = ogive.Sketch(), ogive.Sketch()
    for _ in range(2):
        sketch.update(on_device, cupy.asarray(weights)[::2])
        expected.update(view, weights[::2])
    assert_same(sketch, expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("epsilon", [0.05, 1e-3, 1e-4])
def test_the_bound_holds_for_any_order(cupy, dtype, epsilon):
    random, n_rows = np.random.default_rng(1), 150_000
    table = make_table(n_rows, 6, dtype)
    table[:, 2] = np.sort(table[:, 2])
    table[:, 3] = random.normal(np.linspace(20, 0, n_rows))
    table[:, 4] = (-1) ** np.arange(n_rows) / np.arange(1, n_rows + 1)
    table[random.random(n_rows) < 0.99, 5] = 0
    weights = random.lognormal(0, 2, n_rows) * (random.random(n_rows) < 0.9)
    sketch = ogive.Sketch(epsilon).update(cupy.asarray(table), cupy.asarray(weights))
    assert_certified(sketch, table, weights)
    assert_tails(sketch, table, weights)
    assert_allclose(sketch.total_weight, weights @ ~np.isnan(table), rtol=1e-12)
    assert len(sketch.to_bytes()) < 3 * len(ogive.Sketch(epsilon).update(table, weights).to_bytes())


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_exact_beyond_shared_memory(cupy, dtype):
    values = make_table(250_000, 1, dtype)[:, 0]
    assert_same(ogive.Sketch(0).update(cupy.asarray(values)), ogive.Sketch(0).update(values))


@pytest.mark.parametrize("epsilon", [0, 1e-4])
def test_poor_samples_cost_few_passes(cupy, monkeypatch, epsilon):
    from ogive._compute.gpu import sketching

    monkeypatch.setattr(sketching, "_MOST_CANDIDATES", 1)
    monkeypatch.setattr(sketching, "tally", tally := mock.Mock(wraps=sketching.tally))
    table = np.random.default_rng(4).normal(size=(65_000, 2))
    table[:, 1] = table[:, 1].round()  # is done long before the other
    weights = np.arange(len(table)) % 4
    assert_certified(ogive.Sketch(epsilon).update(cupy.asarray(table), weights), table, weights)
    assert tally.call_count == 1 + sketching._SAMPLED_ROUNDS


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_subnormal_values_and_weights_are_kept(cupy, dtype):
    values = np.tile(awkward(dtype), 3)
    weights = np.full(len(values), 1e-44, np.float32)
    sketch = ogive.Sketch().update(cupy.asarray(values), cupy.asarray(weights))
    assert_same(sketch, ogive.Sketch().update(values, weights))
    assert sketch.count == 48


def test_host_and_device_batches_mix_and_checkpoint(cupy):
    wide, narrow = make_table(30_000, 2, np.float64), make_table(40_000, 2)
    weights = np.random.default_rng(2).exponential(size=70_100)
    sketch = ogive.Sketch().update(wide, weights[:30_000]).update(narrow[:100], weights[-100:])
    sketch.update(cupy.asarray(narrow), weights[30_000:-100].tolist())
    restored = ogive.from_bytes(sketch.to_bytes())
    assert_certified(restored, np.concatenate([wide, narrow, narrow[:100]]), weights)


def test_a_column_missing_except_on_rows_of_no_weight(cupy):
    table, weights = np.array([[1, 5], [np.nan, 6], [np.nan, 7]]), np.array([0, 1, 2], np.uint16)
    sketch = ogive.Sketch().update(cupy.asarray(table), cupy.asarray(weights))
    assert_same(sketch, ogive.Sketch().update(table, weights))


def test_rounded_integers_warn(cupy):
    table = np.stack([np.arange(4), 2**60 + np.arange(4)], axis=1)
    with pytest.warns(UserWarning, match="value of column 1:"):
        ogive.Sketch().update(cupy.asarray(table))


@pytest.mark.parametrize(
    "weights", [[1, -1.0, 1], [1, 1, np.nan], [np.inf, 1, 1], [1e308] * 3, [1, 1], [1j] * 3]
)
def test_bad_weights_change_nothing(cupy, weights):
    sketch = ogive.Sketch().update([1.0, 2.0])
    before = sketch.to_bytes()
    assert_same_refusal(cupy, sketch.update, np.ones(3), np.array(weights))
    assert sketch.to_bytes() == before


def test_a_negative_subnormal_weight_is_refused(cupy):
    assert_same_refusal(cupy, ogive.Sketch().update, np.ones(2), np.float32([1, -1e-44]))


@pytest.mark.parametrize("epsilon", [0, 1e-2])
def test_few_rows_go_to_the_host(cupy, downloaded, epsilon):
    table = np.random.default_rng(3).normal(size=(1_200_000, 1)).astype(np.float32)
    table = table if epsilon else table.round(1)
    sketch = ogive.Sketch(epsilon).update(cupy.asarray(table))
    assert sketch.count == len(table)
    assert sum(downloaded) < table.nbytes / 25


@pytest.mark.parametrize("n_rows", [100, 8192, 8193, 20_000])
def test_neither_short_nor_longer_batches_copy_back_more_than_came_in(cupy, downloaded, n_rows):
    table, sketch = make_table(3 * n_rows, 12), ogive.Sketch()
    for batch in np.split(table, 3):
        downloaded.clear()
        sketch.update(cupy.asarray(batch))
        assert sum(downloaded) <= batch.nbytes
    assert_certified(sketch, table)


@pytest.mark.parametrize("dtype", [np.float32, np.int16])
def test_short_batches_give_the_bytes_of_the_cpu(cupy, dtype):
    table = np.random.default_rng(5).normal(0, 1000, (30_000, 3)).astype(dtype)
    weights = np.arange(len(table)) % 3
    sketch, expected = ogive.Sketch(), ogive.Sketch()
    for rows in np.split(np.arange(len(table)), 30):
        sketch.update(cupy.asarray(table[rows]), cupy.asarray(weights[rows]))
        expected.update(table[rows], weights[rows])
    assert sketch.to_bytes() == expected.to_bytes()


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("layout", ["rows", "columns"])
def test_blocks_of_sorted_and_drifting_rows(cupy, monkeypatch, layout, weighted):
    monkeypatch.setattr("ogive._compute.gpu.sketching.BLOCK_VALUES", 200_000)
    table = make_table(90_000, 11)
    table[:, 2], table[:, 3] = np.sort(table[:, 2]), table[:, 3] + np.linspace(9, 0, len(table))
    table[:40_000, 5] = np.nan
    weights = np.exp(np.sin(np.arange(len(table))) * 9).round() if weighted else None
    sketch = ogive.Sketch(0.004).update(LAYOUTS[layout](cupy.asarray(table), cupy), weights)
    assert_certified(sketch, table, weights)


@pytest.mark.parametrize("is_weighted", [False, True])
def test_tails_and_decay(cupy, is_weighted):
    random, table = np.random.default_rng(5), make_table(120_000, 3)
    table[:, 2] = np.sort(table[:, 2])
    weights = random.lognormal(0, 2 * is_weighted, len(table))
    sketch = ogive.Sketch(0.01, tails=0.05)
    for rows in (slice(60_000), slice(60_000, None)):
        own = cupy.asarray(weights[rows]) if is_weighted else None
        sketch.decay(0.3).update(cupy.asarray(table[rows]), own)
    weights[:60_000] *= 0.3
    assert_certified(sketch, table, weights)
    assert_tails(sketch, table, weights)


@pytest.mark.parametrize(("offset", "scale"), [(1e9, 1e-3), (0, 1e306), (0, 1e-300), (0.1, 0)])
@pytest.mark.parametrize("weight", [1e-290, 1, 1e290])
def test_moments_equal_exact_sums(cupy, offset, scale, weight):
    random = np.random.default_rng(6)
    values, weights = offset + scale * random.normal(size=3000), weight * random.random(3000)
    values[::50], values[1], weights[1] = np.nan, 1e308, 0
    mean, std = exact_moments(values, weights)
    sketch = ogive.Sketch().update(cupy.asarray(values), cupy.asarray(weights))
    assert abs(sketch.mean - mean) <= 1e-12 * std + abs(np.spacing(mean))
    assert_allclose(sketch.std, std, rtol=1e-10)


def test_groups_refuse_a_gpu_by_name(cupy):
    for arguments in ((cupy.asarray(np.ones(2)), [1, 2]), ([1, 2], cupy.asarray(np.ones(2)))):
        with pytest.raises(TypeError, match="GPU"):
            ogive.GroupedSketch().update(*arguments)


def test_a_batch_is_split_among_a_windows_panes(cupy):
    table, weights = make_table(300, 2), np.arange(300.0) % 4
    times = (np.arange(300) * 7 % 3).astype("M8[m]")
    window, expected = (ogive.Window(ogive.Sketch(), 3, step=np.timedelta64(1, "m")) for _ in "ab")
    window.update(cupy.asarray(table), cupy.asarray(weights), times=times)
    expected.update(table, weights, times=times)
    assert_same(window.advance().merged(), expected.advance().merged())
