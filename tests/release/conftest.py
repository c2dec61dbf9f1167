import shutil
import subprocess
import sys

import pytest
from uv import find_uv_bin

from support.environments import newest_python
from support.packages import ROOT

SOURCES = "core", "engine", "libs", "plugins", "examples"
FILES = "pyproject.toml", "hatch_build.py", "README.md", "LICENSE", ".gitignore"


@pytest.fixture(scope="session")
def clone(tmp_path_factory):
    """The working tree as it is now, as a git repository of its own."""
    folder = tmp_path_factory.mktemp("clone").resolve()
    for name in SOURCES:
        junk = shutil.ignore_patterns("__pycache__", "trialrun-results", ".venv*")
        shutil.copytree(ROOT / name, folder / name, symlinks=True, ignore=junk)
    for name in FILES:
        shutil.copy(ROOT / name, folder)
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for step in (["init", "-q"], ["add", "."], ["commit", "-q", "--no-gpg-sign", "-m", "All"]):
        subprocess.run([*git, *step], cwd=folder, check=True)
    return folder


@pytest.fixture(scope="session")
def wheels(clone, tmp_path_factory):
    folder = tmp_path_factory.mktemp("built").resolve() / "wheels"
    build = [find_uv_bin(), "build", "-q", "--all-packages", "--wheel", "-p", sys.executable]
    subprocess.run([*build, "-o", folder], cwd=clone, check=True)
    return folder


@pytest.fixture
def python(request):
    return newest_python() if getattr(request, "param", None) == "newest" else sys.executable
