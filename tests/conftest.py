import os
from functools import partial
from pathlib import Path

import pytest
from hypothesis import settings

from support.viewer_runs import runs_of
from trialrun.testing import Project

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=200
)
settings.load_profile("seeded")


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path.resolve() / "project")


@pytest.fixture(scope="session")
def viewer_runs(tmp_path_factory, request):
    """A function from one of `support.viewer_runs.SOURCES` to its `Runs`."""
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if hasattr(request.config, "workerinput") else base
    return partial(runs_of, cache=Path(os.environ.get("TRIALRUN_TEST_RUNS") or shared / "runs"))


@pytest.fixture(scope="module")
def browser():
    from support.browser import chromium

    with chromium() as found:
        yield found
