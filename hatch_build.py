"""Gives the `trialrun` package its dependencies, which are its siblings in this repository.

They are on no index. uv finds them through the workspace, and built wheels name them by version.
pip knows nothing of workspaces, so while it builds, each is named by its folder.
"""

import os
import re
import subprocess
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from hatchling.metadata.plugin.interface import MetadataHookInterface


class Siblings(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        root, under_pip = Path(self.root), "PIP_BUILD_TRACKER" in os.environ
        folders, needs = _read_workspace(root)

        def requirements(names: Iterable[str]) -> list[str]:
            # Indirect ones too, or the installer would ask an index for them.
            found = list(dict.fromkeys(names))
            for name in found:
                found += [one for one in needs[name] if one in folders and one not in found]
            if under_pip:
                return [f"{name} @ {folders[name].as_uri()}" for name in found]
            return [f"{name}=={metadata['version']}" for name in found]

        extras = dict(self.config["extras"])
        extras["all"] = [name for names in extras.values() for name in names]
        metadata["dependencies"] = requirements(self.config["default"])
        metadata["optional-dependencies"] = {
            extra: requirements(names) for extra, names in extras.items()
        }
        if under_pip:
            _keep_out_of_pips_cache(root)


def _read_workspace(root: Path) -> tuple[dict[str, Path], dict[str, list[str]]]:
    """Each package's folder, and the names of its dependencies."""
    folders, needs = {}, {}
    for member in _read(root / "pyproject.toml")["tool"]["uv"]["workspace"]["members"]:
        for file in root.glob(f"{member}/pyproject.toml"):
            project = _read(file)["project"]
            folders[project["name"]] = file.parent
            listed = project.get("dependencies", ())
            needs[project["name"]] = [re.split(r"[^\w.-]", one)[0] for one in listed]
    return folders, needs


def _read(file: Path) -> dict[str, Any]:
    return tomllib.loads(file.read_text(encoding="utf-8"))


def _keep_out_of_pips_cache(root: Path) -> None:
    """pip caches a wheel built from `git+URL@COMMIT`, but this one names folders in a clone that
    pip is about to delete, so the next install would fail. It caches nothing built from a tag,
    so the commit's id is made a tag too, in that temporary clone only.
    """
    temp = Path(os.environ["PIP_BUILD_TRACKER"]).resolve().parent
    clones = [*temp.glob("pip-req-build-*"), *temp.glob("pip-install-*/*")]
    if root.resolve() in clones and (root / ".git").is_dir():
        git = ["git", f"--git-dir={root / '.git'}"]
        commit = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
        subprocess.run([*git, "update-ref", f"refs/tags/{commit}", "HEAD"], check=True)
