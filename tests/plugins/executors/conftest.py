import pytest

from support.agents import open_bench


@pytest.fixture
def bench(request, tmp_path):
    """The bench of the profile that the test is parametrised with, or its module's `PROFILE`."""
    with open_bench(getattr(request, "param", None) or request.module.PROFILE, tmp_path) as bench:
        yield bench
