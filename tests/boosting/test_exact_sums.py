import math
import sys

import numpy as np
import pytest

from ogive._boosting.exact_sums import accumulate, exact_sum, totals


@pytest.mark.parametrize("exponents", [(0, 1), (-40, 40), (-1074, -1010), (-1074, 1000)])
def test_sums_are_rounded_once_however_they_are_parted(exponents):
    random = np.random.default_rng(0)
    values = np.ldexp(random.normal(size=3000), random.integers(*exponents, 3000))
    values = random.permutation(np.append(values, -values[:2900]))
    weights, groups = random.random(len(values)), random.integers(0, 3, len(values), np.int32)
    assert exact_sum(values) == math.fsum(values)
    parts = np.array_split(random.permutation(len(values)), 7)
    found = totals(*(accumulate(values[i], weights[i], groups[i], 4) for i in parts))
    assert found.tolist() == [math.fsum((values * weights)[groups == k]) for k in range(4)]


def test_sums_at_the_ends_of_the_range():
    top = sys.float_info.max
    assert exact_sum(np.array([top, top, 5e-324, -top, -top])) == 5e-324
    assert exact_sum(np.full(3, -top)) == -math.inf
    assert math.isnan(exact_sum(np.array([1, math.inf])))
    assert exact_sum(np.empty(0)) == 0
    with pytest.raises(ValueError, match="out of range"):
        accumulate(np.ones(2), None, np.array([0, 2], np.int32), 2)
