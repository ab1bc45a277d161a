import signal

import pytest

from ogive._kernels.base import simd

# A shell starts background jobs with Ctrl-C ignored, which the tests that press it would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(params=simd.available_tiers())
def tier(request):
    """Run the test on every kernel tier that this processor has."""
    before = simd.kernel_tier()
    simd.use_tier(request.param)
    yield request.param
    simd.use_tier(before)
