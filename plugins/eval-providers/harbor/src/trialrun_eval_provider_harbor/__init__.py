"""An eval from a Harbor task, or from a folder of them."""

from pathlib import Path

from trialrun_core import Registry
from trialrun_core.eval_provider import EvalProvider, EvalProviderContext, ProvidedSpec

__all__ = ["register_eval_providers"]

_SETTINGS = "task.toml"


class HarborTasks:
    name = "harbor"
    file_patterns = (_SETTINGS,)
    folder_patterns = (_SETTINGS, f"*/{_SETTINGS}")

    def provide(self, ctx: EvalProviderContext) -> list[ProvidedSpec] | None:
        path = ctx.path
        if path.name == _SETTINGS and path.is_file():
            tasks = [path.parent]
        elif (path / _SETTINGS).exists():
            path, tasks = path / _SETTINGS, [path]
        else:
            tasks = _tasks_in(path) if path.is_dir() else []
        if not tasks:
            return None
        from trialrun_eval_provider_harbor.spec import spec_of

        return [spec_of(path, tasks, ctx.param("reward_key"))]


def _tasks_in(folder: Path) -> list[Path]:
    """With those that lack their settings, so that they are named. None among a user's specs."""
    marks = _SETTINGS, "instruction.md", "tests/test.sh"
    children = [one for one in sorted(folder.iterdir()) if not one.name.startswith(".")]
    tasks = [one for one in children if any((one / mark).exists() for mark in marks)]
    others = folder, *(one for one in children if not (one / _SETTINGS).exists())
    has_specs = any((one / name).exists() for one in others for name in ("eval.yaml", "eval.yml"))
    return [] if has_specs else tasks


def register_eval_providers(registry: Registry[EvalProvider]) -> None:
    registry.register(HarborTasks())
