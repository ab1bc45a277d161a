import pytest

from ogive._kernels import simd


@pytest.fixture(params=simd.available_tiers())
def tier(request):
    """Run the test on every kernel tier that this processor has."""
    before = simd.kernel_tier()
    simd.use_tier(request.param)
    yield request.param
    simd.use_tier(before)
