import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest
from compute.gpu import host_arrays
from compute.gpu.cases import awkward
from numpy.testing import assert_array_equal

import ogive
from ogive import ops


class Foreign:
    """Another library's array, known only through DLPack."""

    def __init__(self, array):
        self.array = array

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, **options):
        export = getattr(self.array, "__dlpack__", None)
        return export(**options) if export else self.array


def run_everything(values, weights):
    bins = ogive.Sketch().update(values, weights).bins(4)
    codes = bins.transform(values)
    return codes, ogive.Histogram(bins).update(codes, weights, weights).gradient


@pytest.mark.parametrize("wrap", [Foreign, lambda array: array])
@pytest.mark.parametrize("elsewhere", [False, True])
def test_work_follows_the_array(cupy, request, wrap, elsewhere):
    values, weights = np.arange(40.0).reshape(20, 2), np.arange(20, dtype=np.float32)
    device = request.getfixturevalue("second_device") if elsewhere else cupy.cuda.Device()
    with device:
        arrays = wrap(cupy.asarray(values)), wrap(cupy.asarray(weights))
    codes, gradient = run_everything(*arrays)
    assert codes.device.id == device.id and cupy.cuda.Device().id == 0
    for result, expected in zip(
        (codes.get(), gradient), run_everything(values, weights), strict=True
    ):
        assert_array_equal(result, expected)


BINS = ogive.Bins([0.5, 2.5])
PAIRS = np.array([[0, 0], [1, 1], [2, 0], [3, 1]])
CALLS = {
    "transform": lambda x, new: BINS.transform(x),
    "update": lambda x, new: ogive.Sketch().update(x, x),
    "histogram": lambda x, new: ogive.Histogram(BINS).update(new([0, 1, 2, 0]), x, x),
    "add_summary": lambda x, new: ogive.QuantileAccumulator(0, 0.1, 2).add_summary(0, x),
    "stale add_summary": lambda x, new: ogive.QuantileAccumulator(0, 0.1, 2).add_summary(1, x),
    "quantiles": lambda x, new: ops.quantiles([x], [x], [[1, 2]], [[1, 2]], [new(PAIRS)]),
    "bucketize": lambda x, new: ops.bucketize_with_input_boundaries(x, new([1.0, 2.0])),
    "ragged": lambda x, new: ops.ragged_count_sparse_output(new([0, 4]), new([1] * 4), x, False),
    "histogram_summary": lambda x, new: ops.histogram_summary("tag", x),
}


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int16])
@pytest.mark.parametrize("device", [0, 1])
def test_an_import_is_held_until_its_work_has_ended(cupy, releases, call, dtype, device):
    def new(values):
        with cupy.cuda.Device(device):
            return Foreign(cupy.asarray(values))

    CALLS[call](new(np.arange(4, dtype=dtype)), new)
    assert releases and not any(releases)


def test_an_import_is_held_when_a_later_argument_is_refused(cupy, releases):
    with pytest.raises(ogive.InvalidArgumentError):
        ops.quantiles([Foreign(cupy.zeros(4))] * 2, [], [[1], []], [], [])
    assert releases == [False]


def test_transform_of_a_cupy_array_does_not_wait(cupy, releases):
    BINS.transform(cupy.zeros(4))
    assert 0 in host_arrays.busy


def test_two_devices_in_one_call_are_refused(cupy, second_device):
    with second_device:
        weights = cupy.zeros(3)
    with pytest.raises(ValueError, match="weights is on GPU 1, but its rows on GPU 0"):
        ogive.Sketch().update(cupy.zeros(3), weights)


def test_device_vectors_beside_a_host_table_are_refused(cupy):
    with pytest.raises(TypeError, match="weights is on a GPU"):
        ogive.Sketch().update(np.zeros(3), cupy.zeros(3))
    with pytest.raises(TypeError, match="hessians is on a GPU"):
        ogive.Histogram(ogive.Bins([0.5])).update([0, 1], [1, 1], cupy.zeros(2))


def test_booster_refuses_device_arrays(cupy):
    X, y = np.arange(20.0).reshape(10, 2), np.arange(10.0)
    model = ogive.Booster(n_trees=1).fit(X, y)
    before = model.to_bytes()
    for name, call in [
        ("X", lambda: model.fit(cupy.asarray(X), y)),
        ("y", lambda: model.fit(X, cupy.asarray(y), warm_start=True)),
        ("weights", lambda: model.fit(X, y, cupy.asarray(y))),
        ("X", lambda: model.predict(cupy.asarray(X))),
    ]:
        with pytest.raises(TypeError, match=f"{name} is on a GPU, but this call runs on the CPU"):
            call()
    assert model.to_bytes() == before


def test_arrow_arrays_that_refuse_dlpack_are_host_arrays():
    assert ogive.Sketch().update(pa.array([1.0, None, 3.0])).missing == 1


def test_conversions_equal_numpy(cupy):
    from ogive._compute.gpu.arrays import as_floats

    bits = np.random.default_rng(0).integers(0, 2**32, 20_000, np.uint32)
    narrow = np.concatenate([bits.view(np.float32), awkward(np.float32)])
    with np.errstate(all="ignore"):
        wide = narrow.astype(np.float64)
        ties = (wide + np.nextafter(narrow, np.float32(0))) / 2
        near = [ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), awkward(np.float64)]
        doubles = np.concatenate([wide, wide * (1 + 2.0**-24), *near])
        expected = doubles.astype(np.float32)
    assert_array_equal(as_floats(cupy.asarray(narrow), np.float64).get(), wide, strict=True)
    assert_array_equal(as_floats(cupy.asarray(doubles), np.float32).get(), expected, strict=True)


def test_without_cupy_only_device_arrays_fail():
    script = """
import sys
sys.modules["cupy"] = None
import ogive
class Tensor:
    def __dlpack_device__(self):
        return 2, 0
print(ogive.Sketch().update([1, 2, 3]).quantile(0.5))
ogive.Sketch().update(Tensor())
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout == "2.0\n"
    assert "X is on a GPU, which needs CuPy: install ogive[cuda12]" in result.stderr
