import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
from quantile_wire import entries_of, summarize

import ogive
from ogive import InvalidArgumentError, QuantileAccumulator, ops


def total_weight(accumulator):
    return entries_of(accumulator.flush_summary(accumulator.stamp_token, 9))[:, 1].sum()


def test_a_handle_reaches_nothing_before_creation_or_after_destruction():
    handle = ops.quantile_stream_resource_handle_op()
    for _ in range(2):
        assert not ops.quantile_accumulator_is_initialized(handle)
        with pytest.raises(ogive.NotFoundError):
            ops.quantile_accumulator_deserialize(handle, 0, b"", False, [])
        ops.create_quantile_accumulator(handle, 1, 0.1, 4)
        ops.create_quantile_accumulator(handle, 2, 0.2, 5)
        assert ops.quantile_accumulator_serialize(copy.deepcopy(handle)).stamp_token == 1
        handle.destroy()


def test_only_a_named_handle_is_pickled():
    handle = ops.quantile_stream_resource_handle_op("pickling", "a")
    ops.create_quantile_accumulator(pickle.loads(pickle.dumps(handle)), 0, 0.1, 4)
    assert ops.quantile_accumulator_is_initialized(handle)
    handle.destroy()
    with pytest.raises(TypeError, match="private"):
        pickle.dumps(ops.quantile_stream_resource_handle_op())


def test_a_stale_accumulator_drops_only_its_own_summary():
    stale, current = QuantileAccumulator(5, 0.1, 4), QuantileAccumulator(0, 0.1, 4)
    handles = [one.resource_handle for one in (current, stale, current)]
    ops.quantile_accumulator_add_summaries(handles, 0, [summarize([1], [w]) for w in (1, 2, 4)])
    assert (stale.stale_updates, current.stale_updates) == (1, 0)
    assert (total_weight(stale), total_weight(current)) == (0, 5)


@pytest.mark.parametrize(
    ("handles", "summaries", "error"),
    [
        ([], [b""], InvalidArgumentError),
        (None, [b"\x0a\x7f"], InvalidArgumentError),
        (None, ["text"], InvalidArgumentError),
        (None, [summarize([1], [3e38])], InvalidArgumentError),
        (["name"], [b""], InvalidArgumentError),
        ([ops.quantile_stream_resource_handle_op()], [b""], ogive.NotFoundError),
    ],
)
def test_a_refusal_changes_none_of_the_accumulators(handles, summaries, error):
    accumulators = [QuantileAccumulator(stamp, 0.1, 4) for stamp in (0, 5, 0)]
    accumulators[2].add_summary(0, [1], [3e38])
    before = [one.to_bytes() for one in accumulators]
    *first, last = (one.resource_handle for one in accumulators)
    handles = first + ([last] if handles is None else handles)
    with pytest.raises(error):
        ops.quantile_accumulator_add_summaries(handles, 0, [summarize([1])] * 2 + summaries)
    assert [one.to_bytes() for one in accumulators] == before


def test_threads_may_list_the_same_accumulators_in_any_order():
    accumulators = [QuantileAccumulator(0, 0.1, 4) for _ in range(3)]
    handles, summaries = [one.resource_handle for one in accumulators], [summarize([1])] * 3

    def add(index):
        ops.quantile_accumulator_add_summaries(handles[:: (-1) ** index], 0, summaries)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, range(200)))
    assert list(map(total_weight, accumulators)) == [200] * 3
