"""Shell commands that install into this environment, from where Trialrun itself came.

Our packages are on no index, so a command gives the source of each one that is missing.
"""

import json
import os
import shlex
import shutil
import sys
from collections.abc import Sequence
from importlib.metadata import Distribution, distributions
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from trialrun.base.version import VERSION

# `--find-links` leaves no trace of its folder. The shell stops with these words if it is not set.
_WHEELS = '"${WHEELS:?set it to the folder of wheels}"'


def python_command() -> str:
    return "python" if _is_on_path("python") else shlex.quote(sys.executable)


def pip_install() -> str:
    if find_spec("pip") is None:  # An environment that uv made.
        return f"uv pip install --no-sources --python {shlex.quote(sys.executable)}"
    return "pip install" if _is_on_path("pip") else f"{python_command()} -m pip install"


def _is_on_path(program: str) -> bool:
    """Whether that name means this environment's."""
    found = shutil.which(program)
    return found is not None and os.path.dirname(found) == os.path.dirname(sys.executable)


def package_in(folder: str) -> str:
    """`plugins/graders/file` holds `trialrun-grader-file`, and `libs/stats` `trialrun-stats`."""
    *kinds, name = folder.split("/")[1:]
    return "-".join(["trialrun", *(kind.removesuffix("s") for kind in kinds), name])


def command_for(folders: Sequence[str]) -> str:
    """Installs the package in the first of these folders, and those of the rest that are absent."""
    folders = [folders[0], *(one for one in folders[1:] if not _installed(package_in(one)))]
    # pip builds a git URL's packages in a temporary clone, so only `trialrun` has the real URL.
    top, engine = _origin("trialrun"), _origin("trialrun-engine")
    origin = top if "vcs_info" in top else engine
    beside = Path(unquote(urlsplit(origin.get("url", "")).path)).parent
    if "vcs_info" in origin:
        url = f"git+{origin['url']}@{origin['vcs_info']['commit_id']}"
        # With no `NAME @`, which older pips refuse before a `file:///` URL.
        sources = [f"{url}#subdirectory={one}" for one in folders]
    elif "dir_info" in origin:
        editable = ["-e"] if origin["dir_info"].get("editable") else []
        sources = [word for one in folders for word in (*editable, str(beside / one))]
    else:
        wheels = [
            f"{package_in(one).replace('-', '_')}-{VERSION}-py3-none-any.whl" for one in folders
        ]
        if origin.get("url", "").startswith("file:") and (beside / wheels[0]).is_file():
            sources = [str(beside / wheel) for wheel in wheels]
        else:
            return " ".join([pip_install(), *(f"{_WHEELS}/{wheel}" for wheel in wheels)])
    return f"{pip_install()} {shlex.join(sources)}"


def _installed(package: str) -> Distribution | None:
    return next(iter(distributions(name=package)), None)


def _origin(package: str) -> dict[str, Any]:
    found = _installed(package)
    return dict(json.loads((found and found.read_text("direct_url.json")) or "{}"))
