import pytest

from support.backends import Backend, import_busybox, prepare_podman, sleeping
from support.docker_engine import docker_engine


@pytest.fixture(scope="session")
def podman_env(tmp_path_factory):
    return prepare_podman(tmp_path_factory.mktemp("podman"))


@pytest.fixture(scope="session")
def docker_env(tmp_path_factory):
    folder = tmp_path_factory.mktemp("docker")
    with docker_engine(folder) as env:
        import_busybox(folder, env)
        yield env


@pytest.fixture(scope="module")
def backend(request):
    """The backend that the test is parametrised with, or its module's `BACKEND`."""
    name = getattr(request, "param", None) or request.module.BACKEND
    env = {"docker": "podman_env", "docker-engine": "docker_env"}.get(name)
    return Backend(name, request.getfixturevalue(env) if env else {})


@pytest.fixture
def sleep():
    with sleeping() as sleep:
        yield sleep
