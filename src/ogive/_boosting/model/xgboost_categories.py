"""Categories in XGBoost's format: each split's set, and the values that the codes stand for."""

from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ogive._base.errors import warn
from ogive._boosting.model.forest import codes_in
from ogive._boosting.model.state import Model

_INT64 = 15  # XGBoost's number for an array of that type


def describe_categories(model: Model, numbers: dict[int, NDArray[np.int64]]) -> dict[str, Any]:
    """What lets XGBoost match a frame's categories by value, in whatever order it lists them."""
    schema, lists, order, sizes = model.schema, [], [], []
    for column, values in enumerate(model.bins.categories):
        keys: list[Any] = values or []
        if column in numbers:
            keys = list(range(numbers[column].max(initial=-1) + 1))
            lists.append({"type": _INT64, "values": np.array(keys, np.int64)})
        else:
            keys = [key.encode(errors="surrogateescape") for key in keys]
            offsets = np.array([0, *accumulate(map(len, keys))] if keys else [], np.int32)
            lists.append({"offsets": offsets, "values": np.frombuffer(b"".join(keys), np.int8)})
            keys = [np.frombuffer(key, np.int8).tolist() for key in keys]  # it sorts signed bytes
        order += sorted(range(len(keys)), key=keys.__getitem__)
        sizes.append(len(keys))
    categories = enumerate(model.bins.categories)
    if beyond := [i for i, keys in categories if not "".join(map(str, keys or ())).isascii()]:
        warn(
            f"{', '.join(map(schema.label, beyond[:10]))} has categories beyond ASCII, which "
            "XGBoost 3.2 misreads in a pandas frame: serve with 3.4 or later, or give it each "
            "value's place in bins.categories"
        )
    return {
        "enc": lists,
        "feature_segments": np.array([0, *accumulate(sizes)], np.int32),
        "sorted_idx": np.array(order, np.int32),
    }


def describe_sets(
    members: NDArray[np.object_], columns: NDArray[np.int32], numbers: dict[int, NDArray[np.int64]]
) -> dict[str, list[int]]:
    """For one tree. In XGBoost too, the categories in a set go right and all others left."""
    nodes = members.nonzero()[0].tolist()
    sets = []
    for node in nodes:
        codes, own = codes_in(members[node]), numbers.get(columns[node])
        sets.append((codes if own is None else np.sort(own[codes])).tolist())
    return {
        "categories": [code for codes in sets for code in codes],
        "categories_nodes": nodes,
        "categories_segments": [0, *accumulate(map(len, sets))][:-1],
        "categories_sizes": [*map(len, sets)],
    }
