"""The ops that summarize one batch of features."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from ogive._accumulating.arguments import as_integer
from ogive._base.errors import InvalidArgumentError
from ogive._base.limits import MAX_COUNT
from ogive._kernels.tensorflow.buckets import boundary_rule
from ogive._sketch.state import NO_DATA
from ogive._tensorflow.features import (
    Features,
    Values,
    as_column,
    as_example_weights,
    as_lists,
    as_sparse_shape,
    sparse_feature,
)
from ogive._tensorflow.messages import encode_summary, messages
from ogive._tensorflow.protos import parse
from ogive._tensorflow.stamps import as_epsilon


class MakeQuantileSummaries(NamedTuple):
    dense_summaries: list[bytes]
    sparse_summaries: list[bytes]


class QuantileBuckets(NamedTuple):
    dense_buckets: list[Values]
    sparse_buckets: list[Values]


class _Config(NamedTuple):
    epsilon: float
    num_quantiles: int


def make_quantile_summaries(
    dense_float_features: Iterable[Any],
    sparse_float_feature_indices: Iterable[Any],
    sparse_float_feature_values: Iterable[Any],
    sparse_float_feature_shapes: Iterable[Any],
    example_weights: Any,
    epsilon: float,
    name: str | None = None,
) -> MakeQuantileSummaries:
    """Summarize each feature of a batch, for an accumulator.

    Parameters
    ----------
    dense_float_features : list of array_like, each [n] or [n, 1]
        Rounded to float32. NaN is skipped.
    sparse_float_feature_indices : list of array_like, each [k, 2]
        The row and the dimension of each stored value.
    sparse_float_feature_values : list of array_like, each [k]
        Only these count, each with its row's weight.
    sparse_float_feature_shapes : list of array_like, each [2]
        The rows, n, and the dimensions.
    example_weights : array_like of [n], or None
        Finite and at least 0. None weighs every row 1.
    epsilon : float
        No gap holds more than this share of a feature's weight. At least 0 and below 1.
    name : str, optional
        Ignored.

    Returns
    -------
    dense_summaries, sparse_summaries : list of bytes
        A named tuple, with one serialized summary for each feature.

    Raises
    ------
    InvalidArgumentError
        If there is no feature, their rows differ, or a shape, index, weight or `epsilon` is bad.

    Examples
    --------
    >>> from ogive import ops
    >>> sparse = [[[0, 0], [2, 0]]], [[5.0, 7.0]], [[3, 1]]
    >>> made = ops.make_quantile_summaries([[3, 1, 2]], *sparse, None, epsilon=0.01)
    >>> len(made.dense_summaries), len(made.sparse_summaries)
    (1, 1)
    """
    epsilon = as_epsilon(epsilon)
    dense, sparse = _read_batch(
        dense_float_features,
        sparse_float_feature_indices,
        sparse_float_feature_values,
        sparse_float_feature_shapes,
        example_weights,
    )

    def summarize(features: Features) -> list[bytes]:
        summaries = features.fold([NO_DATA] * len(features.columns), epsilon)
        return [encode_summary(summary, epsilon) for summary in summaries]

    return MakeQuantileSummaries(summarize(dense), [summarize(one)[0] for one in sparse])


def quantile_buckets(
    dense_float_features: Iterable[Any],
    sparse_float_feature_indices: Iterable[Any],
    sparse_float_feature_values: Iterable[Any],
    sparse_float_feature_shapes: Iterable[Any],
    example_weights: Any,
    dense_config: Iterable[bytes | tuple[float, int]],
    sparse_config: Iterable[bytes | tuple[float, int]],
    name: str | None = None,
) -> QuantileBuckets:
    """Choose boundaries for each feature of a batch.

    Parameters
    ----------
    dense_float_features : list of array_like, each [n] or [n, 1]
        Rounded to float32. NaN is skipped.
    sparse_float_feature_indices : list of array_like, each [k, 2]
        The row and the dimension of each stored value.
    sparse_float_feature_values : list of array_like, each [k]
        Only these count, each with its row's weight.
    sparse_float_feature_shapes : list of array_like, each [2]
        The rows, n, and the dimensions.
    example_weights : array_like of [n], or None
        Finite and at least 0. None weighs every row 1.
    dense_config, sparse_config : list
        For each feature, a serialized `QuantileConfig` or (eps, num_quantiles).
    name : str, optional
        Ignored.

    Returns
    -------
    dense_buckets, sparse_buckets : list of ndarray of float32, each [buckets]
        A named tuple, with each feature's distinct boundaries, its extremes among them.

    Raises
    ------
    InvalidArgumentError
        If there is no feature, their rows differ, or a shape, index, weight or config is bad.

    Examples
    --------
    >>> from ogive import ops
    >>> fares = [7.5, 3.0, 12.0, 3.0, 40.0, 9.0]
    >>> [buckets], _ = ops.quantile_buckets([fares], [], [], [], None, [(0.01, 3)], [])
    >>> buckets.tolist()
    [3.0, 9.0, 40.0]
    """
    dense, sparse = _read_batch(
        dense_float_features,
        sparse_float_feature_indices,
        sparse_float_feature_values,
        sparse_float_feature_shapes,
        example_weights,
    )
    dense_configs = _read_configs(dense_config, len(dense.columns), "dense_config")
    sparse_configs = _read_configs(sparse_config, len(sparse), "sparse_config")
    return QuantileBuckets(
        _buckets(dense, dense_configs),
        [_buckets(one, [config])[0] for one, config in zip(sparse, sparse_configs, strict=True)],
    )


def _buckets(features: Features, configs: list[_Config]) -> list[Values]:
    """Columns with one epsilon are summarized together, which keeps every thread busy."""
    groups: dict[float, list[int]] = {}
    for place, config in enumerate(configs):
        groups.setdefault(config.epsilon, []).append(place)
    buckets = {}
    for epsilon, places in groups.items():
        group = Features([features.columns[place] for place in places], features.weights)
        for place, summary in zip(
            places, group.fold([NO_DATA] * len(places), epsilon), strict=True
        ):
            buckets[place] = boundary_rule(summary, configs[place].num_quantiles)
    return [buckets[place] for place in range(len(configs))]


def _read_batch(
    dense: Any, indices: Any, values: Any, shapes: Any, example_weights: Any
) -> tuple[Features, list[Features]]:
    [dense] = as_lists(dense_float_features=dense)
    indices, values, shapes = as_lists(
        sparse_float_feature_indices=indices,
        sparse_float_feature_values=values,
        sparse_float_feature_shapes=shapes,
    )
    columns = [as_column(data, f"dense feature {i}") for i, data in enumerate(dense)]
    shapes = [as_sparse_shape(s, f"the shape of sparse feature {i}") for i, s in enumerate(shapes)]
    heights = {len(column) for column in columns} | {shape[0] for shape in shapes}
    if not heights:
        raise InvalidArgumentError("there must be at least one dense or sparse feature")
    if len(heights) > 1:
        raise InvalidArgumentError(
            f"the features differ in their rows, from {min(heights):,} to {max(heights):,}"
        )
    weights = as_example_weights(example_weights, heights.pop())
    sparse = [
        sparse_feature(indices[i], values[i], shape, weights, f"sparse feature {i}")
        for i, shape in enumerate(shapes)
    ]
    return Features(columns, weights), sparse


def _read_configs(configs: Any, n_features: int, name: str) -> list[_Config]:
    [configs] = as_lists(**{name: configs})
    if len(configs) != n_features:
        raise InvalidArgumentError(f"{name} has {len(configs)} configs for {n_features} features")
    return [_read_config(config, f"{name}[{i}]") for i, config in enumerate(configs)]


def _read_config(config: Any, name: str) -> _Config:
    if not isinstance(config, tuple | list):
        message = parse(messages().QuantileConfig, config, name)
        config = message.eps, message.num_quantiles
    if len(config) != 2:
        raise InvalidArgumentError(f"{name} must be (eps, num_quantiles), not {config!r:.60}")
    count = as_integer(config[1], f"num_quantiles of {name}", 0, MAX_COUNT)
    return _Config(as_epsilon(config[0]), count)
