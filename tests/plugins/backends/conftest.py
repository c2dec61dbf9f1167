import pytest

from support.backends import Backend, prepare_podman, sleeping


@pytest.fixture(scope="session")
def podman_env(tmp_path_factory):
    return prepare_podman(tmp_path_factory.mktemp("podman"))


@pytest.fixture(scope="module")
def backend(request):
    """The backend that the test is parametrised with, or its module's `BACKEND`."""
    name = getattr(request, "param", None) or request.module.BACKEND
    return Backend(name, request.getfixturevalue("podman_env") if name == "docker" else {})


@pytest.fixture
def sleep():
    with sleeping() as sleep:
        yield sleep
