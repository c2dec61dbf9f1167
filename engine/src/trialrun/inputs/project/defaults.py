"""The project file's `defaults`, which a spec inherits where it has none of its own."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from trialrun.inputs.project.config import Project
from trialrun_core.spec import Defaults, ExecutorSpec


def inherited_defaults(project: Project, own: Defaults, spec_dir: Path) -> dict[str, Any]:
    shared = project.config.defaults
    found = {
        key: value
        for key in Defaults.model_fields
        if getattr(own, key) is None and (value := getattr(shared, key, None)) is not None
    }
    executor = found.get("executor")
    if isinstance(executor, ExecutorSpec) and executor.config:
        config = {
            key: [_rebased(word, project.root, spec_dir) for word in value]
            if isinstance(value, list | tuple)
            else value
            for key, value in executor.config.items()
        }
        found["executor"] = ExecutorSpec(name=executor.name, config=config)
    return found


def _rebased(word: Any, root: Path, spec_dir: Path) -> Any:
    """An executor resolves `./` in an argument list from the spec's folder."""
    if not (isinstance(word, str) and word.startswith(("./", "../"))):
        return word
    path = os.path.relpath(root / word, spec_dir)
    return path if path.startswith("../") else f"./{path}"


def how_to_name_an_agent(installed: Iterable[str]) -> str:
    return (
        'add "defaults: {executor: NAME}" to .trialrun.yaml or the spec, or pass --executor; '
        f"installed: {', '.join(installed) or 'none'}"
    )
