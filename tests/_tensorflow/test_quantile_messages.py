import contextlib

import numpy as np
import pytest
from quantile_wire import MESSAGES, assert_within, entries_of, stream_of, summarize, summary_of

import ogive
from ogive import InvalidArgumentError, QuantileAccumulator
from ogive._tensorflow.messages import messages


def through_accumulator(*summaries, epsilon=0.01):
    accumulator = QuantileAccumulator(0, epsilon, 4)
    for summary in summaries:
        accumulator.add_prebuilt_summary(0, summary)
    return accumulator.flush_summary(0, 1)


def float32_entries(values, weights):
    """What TensorFlow writes before it drops any value: ranks summed in float32."""
    ranks = np.cumsum(weights, dtype=np.float32)
    return np.column_stack([values, weights, np.append(0, ranks[:-1]), ranks])


def test_the_round_trip_keeps_what_float32_cannot():
    summary = summarize(np.arange(1001), [2**24] + [1] * 1000)
    assert through_accumulator(summary, epsilon=1e-3) == summary
    exact = ogive.from_bytes(messages().QuantileSummaryState.FromString(summary).ogive_sketch)
    assert exact.total_weight == 2**24 + 1000


def test_an_empty_stream_is_written_as_tensorflow_writes_it():
    assert QuantileAccumulator(0, 0.1, 4).serialize().stream_state == b"\n\0"
    assert summarize([]) == summarize([np.nan]) == summarize([1], [0]) == b""


@pytest.mark.parametrize("n_levels", range(6))
def test_levels_are_merged_and_the_scratch_summary_is_ignored(n_levels):
    levels = [summary_of([(level, 1, 0, 1)]) for level in range(n_levels)]
    accumulator = QuantileAccumulator(0, 0.1, 4)
    accumulator.deserialize(3, stream_of(b"", *levels, summary_of([(99, 1, 0, 1)])), False, [1])
    assert accumulator.serialize().buckets.size == 0
    assert entries_of(accumulator.flush_summary(3, 4))[:, 0].tolist() == list(range(n_levels))


def test_rounding_in_ranks_is_not_taken_for_dropped_values():
    weights = np.random.default_rng(0).exponential(size=1000).astype(np.float32)
    summary = summary_of(float32_entries(np.arange(1000), weights))
    accumulator = QuantileAccumulator(0, 0.2, 4)
    assert all(accumulator.add_prebuilt_summary(0, summary) for _ in range(2))
    level, _ = MESSAGES.Stream.FromString(accumulator.serialize().stream_state).summaries
    np.testing.assert_array_equal(entries_of(level)[:, 1], 2 * weights)


@pytest.mark.parametrize("weigh", [np.ones_like, np.abs, lambda x: np.exp(4 * x)])
@pytest.mark.parametrize("n_rows", [150, 400, 1000, 1024])
def test_a_short_batchs_message_is_no_larger_than_tensorflows(n_rows, weigh):
    values = np.random.default_rng(2).normal(size=n_rows).astype(np.float32)
    weights, accumulator = weigh(values), QuantileAccumulator(0, 0.01, 4)
    accumulator.add_summary(0, values, weights)
    for summary in (summarize(values, weights, 0.01), accumulator.flush_summary(0, 1)):
        assert len(summary) <= 8700  # TensorFlow's, for 1,000 values
        assert_within(summary, values, weights, 0.01)


def test_the_bound_and_the_count_survive_many_thinned_messages():
    values = np.random.default_rng(3).normal(size=(300, 1000)).astype(np.float32)
    values += np.linspace(0, 9, 300, dtype=np.float32)[:, None]
    merged = through_accumulator(*(summarize(row, epsilon=0.01) for row in values))
    assert_within(merged, values.ravel(), None, 0.01)
    exact = ogive.from_bytes(messages().QuantileSummaryState.FromString(merged).ogive_sketch)
    assert (exact.count, len(entries_of(merged)) < values.size / 100) == (values.size, True)


@pytest.mark.parametrize(("n_values", "repeats"), [(3, 1), (101, 1), (800, 1000)])
def test_a_message_keeps_every_value_where_tensorflows_does(n_values, repeats):
    summary = summarize(np.tile(np.arange(n_values), repeats), epsilon=0.01)
    assert entries_of(summary)[:, 0].tolist() == list(range(n_values))


@pytest.mark.parametrize("step", [1, 50])
def test_drifting_ranks_are_reconciled(step):
    values, weights = np.arange(50_001, dtype=np.float32), np.full(50_001, 0.1, np.float32)
    summary = summary_of(float32_entries(values, weights)[::step])
    assert_within(through_accumulator(summary), values, weights, 0.01, rounding=1e-3)


def test_doubt_survives_tensorflows_form():
    values = np.random.default_rng(1).normal(size=40_000).astype(np.float32)
    parts = [summarize(part, epsilon=0.02) for part in np.split(values, 8)]
    merged = entries_of(through_accumulator(*parts, epsilon=0.02))
    assert (merged[:, 3] - merged[:, 2] > merged[:, 1]).any()
    np.testing.assert_array_equal(entries_of(through_accumulator(summary_of(merged))), merged)


def test_infinite_values_are_ordinary():
    rows = [[-np.inf, 1, 0, 1], [0, 2, 1, 3], [np.inf, 1, 3, 4]]
    for summary in (summary_of(rows), summarize([np.inf, -0.0, 0.0, -np.inf])):
        assert entries_of(through_accumulator(summary)).tolist() == rows


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([(2, 1, 0, 1), (1, 1, 1, 2)], "not sorted"),
        ([(1, 1, 0, 1), (1, 1, 1, 2)], "not sorted"),
        ([(np.nan, 1, 0, 1)], "NaN"),
        ([(1, np.inf, 0, 1)], "not finite"),
        ([(1, 1, np.nan, 1)], "not finite"),
        ([(1, 1, 0, np.inf)], "not finite"),
        ([(np.inf, 1, 0, 1), (1, 1, 1, 2)], "not sorted"),
        ([(np.inf, 1, 0, 1), (np.inf, 1, 1, 2)], "not sorted"),
        ([(np.inf, np.inf, 0, np.inf)], "not finite"),
        ([(1, 1, 0, 1), (np.inf, 5, 1, 2)], "contradict"),
        ([(1, -1, 0, 1)], "negative"),
        ([(1, 1, 5, 6)], "first entry"),
        ([(1, 5, 0, 1)], "contradict"),
        ([(1, 1, 0, 1), (2, 1, 5, 2)], "contradict"),
        ([(1, 1, 0, 1), (2, 1, 5, 6), (3, 1, 2, 9)], "contradict"),
        ([(1, 0, 0, 0)], "positive total"),
    ],
)
def test_impossible_entries_are_refused(rows, cause):
    with pytest.raises(InvalidArgumentError, match=cause):
        through_accumulator(summary_of(rows))
    with pytest.raises(InvalidArgumentError, match=f"level 0.*{cause}"):
        QuantileAccumulator(0, 0.1, 4).deserialize(0, stream_of(summary_of(rows), b""), False, [])


@pytest.mark.parametrize(
    ("exact", "cause"),
    [
        (b"garbage", "checkpoint"),
        (ogive.Bins([[1.0]]).to_bytes(), "one column"),
        (ogive.Sketch().update([[1, 2]]).to_bytes(), "one column"),
        (ogive.Sketch().update([1, 2 + 1e-12]).to_bytes(), "float32"),
        (ogive.Sketch().update([1, 2], [1e300, 1]).to_bytes(), "overflows"),
        (ogive.Sketch().update([1, 3]).to_bytes(), "differ"),
        (ogive.Sketch().to_bytes(), "differ"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_exact_state_is_checked_too(exact, cause):
    message = messages().QuantileSummaryState.FromString(summarize([1, 2]))
    message.ogive_sketch = exact
    with pytest.raises(InvalidArgumentError, match=cause):
        through_accumulator(message.SerializeToString())


def test_edited_entries_are_read_only_without_the_exact_state():
    message = MESSAGES.Summary.FromString(summarize([1, 2]))
    message.entries[1].value = 3
    with pytest.raises(InvalidArgumentError, match="differ"):
        through_accumulator(message.SerializeToString())
    message.DiscardUnknownFields()
    assert entries_of(through_accumulator(message.SerializeToString()))[:, 0].tolist() == [1, 3]


def test_a_damaged_message_is_refused_or_means_the_same():
    summary = summarize([1, 2, 5], [1, 2, 3])
    expected = entries_of(summary).tolist()
    for place in range(len(summary)):
        damaged = bytearray(summary)
        damaged[place] ^= 0x14
        with contextlib.suppress(InvalidArgumentError):
            assert entries_of(through_accumulator(damaged)).tolist() == expected
