import os

import pytest

from support.model_server import ModelServer


@pytest.fixture(autouse=True)
def no_judge_variables(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("EVAL_JUDGE_", "COPILOT_PROVIDER_", "VALLY_JUDGE_")):
            monkeypatch.delenv(name)


@pytest.fixture
def server():
    with ModelServer() as server:
        yield server
