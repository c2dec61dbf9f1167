import pytest

from support.agents import loopback_only
from support.both_tools import import_base
from support.docker_engine import docker_engine


@pytest.fixture(scope="module")
def engine(tmp_path_factory):
    """It starts in the network of the scripted models, which is then its containers' `host`."""
    with loopback_only(), docker_engine(tmp_path_factory.mktemp("docker")) as env:
        import_base(env)
        yield env
