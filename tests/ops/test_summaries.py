import struct
import sys

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.event_file_writer import EventFileWriter

from ogive import InvalidArgumentError, ops

LARGEST = sys.float_info.max


def bucket_limits():
    positive = [1e-12]
    while positive[-1] * 1.1 < 1e20:
        positive.append(positive[-1] * 1.1)
    positive = np.array([*positive, LARGEST])
    return np.concatenate([-positive[::-1], [0], positive])


def check_histogram(values):
    histogram = Summary.FromString(ops.histogram_summary("h", values)).value[0].histo
    values, limits = np.asarray(values, np.float64).ravel(), bucket_limits()
    counts = np.bincount(np.searchsorted(limits[:-1], values, "right"), minlength=len(limits))
    written = []
    for limit, count in zip(limits, counts, strict=True):
        if written and count == written[-1][1] == 0:
            written.pop()
        written.append((limit, count))
    assert list(zip(histogram.bucket_limit, histogram.bucket, strict=True)) == written
    with np.errstate(over="ignore"):
        sums = np.cumsum(values)[-1], np.cumsum(values**2)[-1]
    assert (histogram.sum, histogram.sum_squares) == sums
    assert (histogram.min, histogram.max) == (values.min(), values.max())
    assert histogram.num == values.size


@pytest.mark.usefixtures("tier")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_histogram_of_values_on_and_beside_every_limit(dtype):
    limits = bucket_limits()[1:-1].astype(dtype)
    beside = [np.nextafter(limits, dtype(side)) for side in (-np.inf, np.inf)]
    extremes = np.array([-0.0, np.finfo(dtype).max, np.finfo(dtype).min], dtype)
    check_histogram(np.concatenate([limits, *beside, extremes]))


@pytest.mark.parametrize("size", [1, 7, 513, 1_200_001])
def test_histogram_sums_in_order_at_any_size(size):
    check_histogram(np.random.default_rng(size).standard_cauchy(size).astype(np.float32))


@pytest.mark.parametrize("dtype", ["i1", "u2", ">i4", "u8", "f2", ">f4", "?"])
def test_histogram_takes_any_dtype_and_layout(dtype):
    values = np.random.default_rng(0).uniform(0, 100, (30, 20)).astype(dtype)
    check_histogram(values.T[::-2])


def test_histogram_of_nothing_is_one_empty_bucket():
    histogram = Summary.FromString(ops.histogram_summary("h", [])).value[0].histo
    assert (histogram.min, histogram.max, histogram.num) == (LARGEST, -LARGEST, 0)
    assert (histogram.bucket_limit, histogram.bucket) == ([LARGEST], [0])


@pytest.mark.parametrize("values", [[1, np.nan], [np.inf], [2, -np.inf], [np.inf, -np.inf]])
def test_histogram_refuses_what_is_not_finite(values):
    with pytest.raises(InvalidArgumentError, match=r"'loss'.*NaN or infinity"):
        ops.histogram_summary("loss", values)


def test_scalars_take_any_shape_and_round_to_float32():
    data = ops.scalar_summary([["a", b"b"], ["é", "d\0"]], [[0, 0.1], [np.nan, 1e300]])
    values = Summary.FromString(data).value
    assert [value.tag for value in values] == ["a", "b", "é", "d\0"]
    assert all(value.HasField("simple_value") for value in values)
    np.testing.assert_equal(
        [value.simple_value for value in values], [0, np.float32(0.1), np.nan, np.inf]
    )


@pytest.mark.parametrize(
    ("tags", "values", "cause"),
    [
        (["a", "b"], [1], "shape"),
        ("a", [1], "shape"),
        ([1], [1], "tags"),
        (b"\xff", 1, "UTF-8"),
        ("\ud800", 1, "UTF-8"),
        ("a", "one", "values"),
        ("a", 1j, "values"),
    ],
)
def test_bad_scalars(tags, values, cause):
    with pytest.raises(InvalidArgumentError, match=cause):
        ops.scalar_summary(tags, values)


def test_merge_keeps_order_and_kinds_it_does_not_know():
    image = Summary(value=[{"tag": "i", "image": {"height": 2, "encoded_image_string": b"\0"}}])
    text = Summary(value=[{"tag": "t", "tensor": {"dtype": 7, "string_val": [b"x"]}}])
    future = b"\x0a\x09" + b"\x0a\x01f" + b"\xa5\x06" + struct.pack("<f", 2)  # field 100
    parts = [image.SerializeToString(), future, text.SerializeToString(), b""]
    whole = b"".join(parts)
    assert ops.merge_summary(parts) == whole
    assert ops.merge_summary(np.array(parts, object).reshape(2, 2)) == whole
    assert ops.merge_summary([[bytearray(parts[0])], parts[1:]]) == whole
    assert ops.merge_summary(whole) == whole
    assert ops.merge_summary([]) == b""


def test_merge_names_a_repeated_tag_and_lets_empty_ones_repeat():
    with pytest.raises(InvalidArgumentError, match="'loss'"):
        ops.merge_summary([ops.scalar_summary("loss", 1), ops.histogram_summary("loss", [1])])
    unnamed = ops.scalar_summary(["", ""], [1, 2])
    assert ops.merge_summary([unnamed, unnamed]) == unnamed * 2


@pytest.mark.parametrize("bad", [b"\xff\xff", b"\x0a\x01\xff", b"\x0a\x03\x22\x01\xff", "a", None])
def test_merge_names_the_malformed_input(bad):
    with pytest.raises(InvalidArgumentError, match=r"inputs\[1\]"):
        ops.merge_summary([b"", bad])


def test_tensorboard_reads_the_output(tmp_path):
    merged = ops.merge_summary(
        [ops.scalar_summary(["loss", "auc"], [0.5, 0.75]), ops.histogram_summary("w", [-1, 0, 3])]
    )
    writer = EventFileWriter(str(tmp_path))
    writer.add_event(Event(step=7, summary=Summary.FromString(merged)))
    writer.close()
    reader = EventAccumulator(str(tmp_path)).Reload()
    assert [(event.step, event.value) for event in reader.Scalars("auc")] == [(7, 0.75)]
    histogram = reader.Histograms("w")[0].histogram_value
    assert (histogram.min, histogram.max, histogram.sum_squares) == (-1, 3, 10)
    assert sum(histogram.bucket) == histogram.num == 3
