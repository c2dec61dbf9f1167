"""Fresh virtual environments, outside the checkout, used through a shell as a user would."""

import json
import os
import re
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

from uv import find_uv_bin

# Installers keep their settings, such as the index. Nothing else leads back to this environment.
_DROPPED = ("PYTHON", "PYTEST_", "VIRTUAL_ENV", "UV_PYTHON", "WHEELS")


@cache
def newest_python():
    """On PATH, or known to uv or pyenv."""
    folders = [str(Path(sys.executable).resolve().parent), *os.get_exec_path()]
    if shutil.which("pyenv"):
        root = subprocess.check_output(["pyenv", "root"], text=True).strip()
        folders += map(str, Path(root).glob("versions/*/bin"))
    listed = subprocess.check_output(
        [find_uv_bin(), "python", "list", "cpython", "--only-installed", "--output-format=json"],
        env={**os.environ, "PATH": os.pathsep.join(folders)},
    )
    released = [one for one in json.loads(listed) if re.fullmatch(r"[\d.]+", one["version"])]
    return max(released, key=lambda one: tuple(map(int, one["version"].split("."))))["path"]


class Environment:
    def __init__(self, folder, python, installer="pip"):
        """As with the real ones, an environment that uv makes has no pip."""
        self.venv, self.work, tools = folder / "venv", folder / "work", folder / "tools"
        self.work.mkdir(parents=True)
        tools.mkdir()
        (tools / "uv").symlink_to(find_uv_bin())
        others = [one for one in os.get_exec_path() if Path(one) != Path(sys.executable).parent]
        self.variables = {
            **{name: value for name, value in os.environ.items() if not name.startswith(_DROPPED)},
            "PATH": os.pathsep.join(map(str, [self.venv / "bin", tools, *others])),
            "VIRTUAL_ENV": str(self.venv),
        }
        make = {"pip": [python, "-m", "venv"], "uv": [tools / "uv", "venv", "-q", "-p", python]}
        subprocess.run([*make[installer], self.venv], check=True, cwd=folder)
        self.install = {"pip": "pip install", "uv": "uv pip install"}[installer]

    def sh(self, line, *, cwd=None, exit_code=0, **variables):
        done = subprocess.run(
            line,
            shell=True,
            cwd=cwd or self.work,
            env=self.variables | variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert done.returncode == exit_code, f"$ {line}\n{done.stdout}"
        return done.stdout

    def packages(self):
        return {one["name"] for one in json.loads(self.sh("uv -q pip list --format json"))}

    def megabytes(self):
        files = (one for one in self.venv.rglob("*") if one.is_file() and not one.is_symlink())
        return sum(one.stat().st_size for one in files) / 1e6
