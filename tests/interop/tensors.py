"""Real PyTorch tensors give what NumPy arrays of the same values give. Run by `make test-torch`."""

import sys
from collections import deque

import ml_dtypes
import numpy as np
import pytest
import torch
from compute.gpu import host_arrays
from compute.gpu.conftest import ON_HARDWARE, cupy  # noqa: F401
from numpy.testing import assert_array_equal
from torch.utils.data import DataLoader, TensorDataset

import ogive
from ogive import ops
from ogive.sklearn import BoostedClassifier, BoostedRegressor, QuantileBinner

DTYPES = [torch.bfloat16, torch.float16, torch.float32, torch.float8_e4m3fn]
BINS = ogive.Bins([[0.5, 1.5]] * 3)
MODEL = ogive.Booster(n_trees=2).fit(np.arange(90.0).reshape(30, 3) / 30, np.arange(30))


def make_tensor(dtype, n_rows=200):
    """The output of a layer, so it has a gradient; and its exact values."""
    leaf = torch.rand(n_rows, 3, generator=torch.Generator().manual_seed(0), requires_grad=True)
    tensor = (0.25 + 2 * leaf).to(dtype)
    return tensor, np.array(tensor.detach().double().tolist(), np.float32)


def state(thing):
    return thing.to_bytes()


def describe(sketch):
    return [sketch.quantile([0, 0.3, 1]), sketch.mean, sketch.total_weight]


def accumulate(x):
    total = ogive.QuantileAccumulator(0, 0.01, 4)
    total.add_summary(0, x[:, 0], x[:, 1])
    total.flush(0, 1)
    return total.get_buckets(1)[1]


def histogram(x):
    return state(ogive.Histogram(BINS).update(BINS.transform(x), x[:, 0], x[:, 1]))


def by_keys(x):
    groups, pairs = ogive.GroupedSketch(), ogive.GroupedSketch()
    for key, value in zip(x[:20, 0], x[:20, 1], strict=True):
        groups.update(key, value)
        pairs.update(("loss", key), value)
    groups.update([*x[:9, 0]], x[:9, 2])
    return groups.keys, pairs.keys, describe(groups[x[0, 0]]), describe(pairs["loss", x[0, 0]])


ANYWHERE = {
    "table": lambda x: state(ogive.Sketch().update(x, x[:, 0])),
    "strides": lambda x: state(ogive.Sketch().update(x.T[::2].T[::3])),
    "one value": lambda x: describe(ogive.Sketch().update(x[0, 0]).update(x[1, 0], x[1, 1])),
    "list": lambda x: describe(ogive.Sketch().update([x[0, 0], x[1, 0]])),
    "list with gaps": lambda x: describe(ogive.Sketch().update([None, 1.0, x[0, 0], x[1, 0]])),
    "list of rows": lambda x: describe(ogive.Sketch().update([(*x[0],), [*x[1]]])),
    "list with text": lambda x: state(ogive.Sketch().update([["a", x[0, 0]], ["b", x[1, 0]]])),
    "deque": lambda x: describe(ogive.Sketch().update(deque(x[:9, 0]))),
    "dict": lambda x: describe(ogive.Sketch().update({"loss": x[0, 0], "norm": x[0, 1]})),
    "source": lambda x: state(ogive.sketch(x)),
    "batches": lambda x: state(ogive.sketch(iter([x[:50], x[50:]]))),
    "histogram": histogram,
    "accumulator": accumulate,
    "scalar_summary": lambda x: ops.scalar_summary(["a", "b", "c"], x[0]),
}
ON_THE_HOST = {
    "transform": BINS.transform,
    "transform_one": lambda x: BINS.transform_one(x[0]),
    "chosen columns": lambda x: state(ogive.sketch(x, columns=[0], weights=1)),
    "rank": lambda x: ogive.Sketch().update([1, 2]).rank(x[:, 0]),
    "groups": lambda x: describe(ogive.GroupedSketch().update(x[:, 0], x[:, 1], x[:, 2])),
    "one event": lambda x: describe(ogive.GroupedSketch().update("loss", x[0, 0])),
    "keys": by_keys,
    "window": lambda x: state(ogive.Window(ogive.Sketch()).update(x)),
    "fit": lambda x: state(ogive.Booster(n_trees=2).fit(x, x[:, 0], x[:, 1]).update(x, x[:, 2])),
    "predict": MODEL.predict,
    "predict_one": lambda x: MODEL.predict_one(x[0]),
    "cells of a row": lambda x: MODEL.predict_one([*x[0]]),
    "binner": lambda x: QuantileBinner().fit(x, sample_weight=x[:, 0]).transform(x),
    "regressor": lambda x: BoostedRegressor(n_trees=2).fit(x, x[:, 0]).predict(x),
    "classifier": lambda x: (
        BoostedClassifier(n_trees=2).fit(x, x[:, 0].tolist() > np.float64(1)).predict(x)
    ),
    "histogram_summary": lambda x: ops.histogram_summary("tag", x),
}


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", ANYWHERE | ON_THE_HOST)
def test_on_the_host(name, dtype):
    call, (tensor, values) = (ANYWHERE | ON_THE_HOST)[name], make_tensor(dtype)
    np.testing.assert_equal(call(tensor), call(values))
    assert tensor.requires_grad


class Disguised(torch.Tensor):
    """It claims to be on a GPU, so it reaches the stand-in through PyTorch's own DLPack export."""

    is_cuda = True

    def __dlpack_device__(self):
        return 2, 0

    def numpy(self):
        assert not self.ndim, "a table left its device"
        return super().numpy()


@pytest.fixture
def to_device(cupy, monkeypatch):  # noqa: F811
    if ON_HARDWARE:
        return torch.Tensor.cuda

    def from_dlpack(tensor):
        return host_arrays.ndarray(np.from_dlpack(tensor.as_subclass(torch.Tensor)))

    monkeypatch.setattr(cupy, "from_dlpack", from_dlpack)
    return lambda tensor: tensor.as_subclass(Disguised)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", ANYWHERE)
def test_through_dlpack(to_device, name, dtype):
    tensor, values = make_tensor(dtype, 9000 if name == "table" else 200)
    on_device = sys.modules["cupy"].asarray(values)
    are_numbers = name.startswith(("one value", "list", "deque", "dict"))
    expected = ANYWHERE[name](values if are_numbers else on_device)
    np.testing.assert_equal(ANYWHERE[name](to_device(tensor)), expected)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_every_value_of_sixteen_bits_is_kept(to_device, dtype):
    tensor = torch.arange(-(2**15), 2**15, dtype=torch.int16).view(dtype)
    values = np.array(tensor.tolist())
    distinct = np.unique(values[~np.isnan(values)])
    for each in (tensor, to_device(tensor)):
        sketch = ogive.Sketch(0).update(each)
        assert sketch.missing == np.isnan(values).sum()
        assert_array_equal(np.unique(sketch.quantile(np.linspace(0, 1, 200_000))), distinct)


def test_the_graph_is_left_as_it_was():
    leaf = torch.ones(3, dtype=torch.bfloat16, requires_grad=True)
    doubled = 2 * leaf
    ogive.Sketch().update(doubled, torch.nn.Parameter(torch.ones(3)))
    doubled.sum().backward()
    assert leaf.grad.tolist() == [2, 2, 2]


def test_a_loaders_features_and_labels_do_not_pass_for_two_rows():
    loader = DataLoader(TensorDataset(torch.arange(8.0), torch.zeros(8)), batch_size=4)
    with pytest.raises(TypeError, match="for a DataLoader, choose one"):
        ogive.sketch(loader)
    assert ogive.sketch(x for x, _ in loader).max == 7


def test_a_loader_trains_the_model_of_its_rows():
    tensor, values = make_tensor(torch.float32)
    loader = DataLoader(TensorDataset(tensor, tensor[:, 0]), batch_size=64)
    streamed = ogive.Booster(n_trees=2).fit_stream(lambda: loader)
    whole = ogive.Booster(n_trees=2).fit(values, values[:, 0])
    assert_array_equal(streamed.predict(values), whole.predict(values))


def test_an_array_that_has_only_dlpack():
    class Foreign:
        __dlpack__ = staticmethod(torch.arange(5.0).__dlpack__)
        __dlpack_device__ = staticmethod(torch.arange(5.0).__dlpack_device__)

    assert ogive.Sketch().update(Foreign()).quantile(0.5) == 2
    assert ogive.sketch(Foreign()).count == 5


def test_the_bfloat16_of_jax_and_tensorflow():
    assert ogive.Sketch().update(np.array([1, 2.5, 3], ml_dtypes.bfloat16)).quantile(0.5) == 2.5


@pytest.mark.parametrize(
    ("tensor", "cause"),
    [
        (torch.eye(2).to_sparse(), "dense"),
        (torch.ones(2, dtype=torch.complex64), "complex"),
        (torch.ones(2, device="meta"), "meta"),
    ],
)
def test_other_tensors_are_refused_with_the_cause(tensor, cause):
    with pytest.raises(TypeError, match=cause):
        ogive.Sketch().update(tensor)
