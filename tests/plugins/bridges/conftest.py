import os
from pathlib import Path

import pytest

NODE = Path(__file__).parents[3] / ".tools/node/bin"


@pytest.fixture(autouse=True)
def _node_24(monkeypatch):
    monkeypatch.setenv("PATH", f"{NODE}{os.pathsep}{os.environ['PATH']}")
