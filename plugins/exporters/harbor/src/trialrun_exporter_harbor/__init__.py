"""Writes each stimulus as a task for Harbor."""

import hashlib
import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from pydantic import Field

from trialrun_core import PluginConfig, Registry, Stimulus, TrialrunError
from trialrun_core.export import ExportContext, Exporter
from trialrun_exporter_harbor.checks import NotExportable
from trialrun_exporter_harbor.task import MARK, write_task

__all__ = ["register_exporters"]


class Harbor:
    """One task folder for each stimulus, graded by a script that needs no Trialrun."""

    name = "harbor"

    class Config(PluginConfig):
        image: str = Field(
            default="python:3.12",
            pattern=r"^[\w][\w.:/@-]*$",
            description="The base image. It needs Python 3.10 or later with pip, bash and git.",
        )

    def export(self, ctx: ExportContext) -> list[Path]:
        folders = [ctx.output_dir / name for name in _names(ctx.spec.stimuli)]
        for folder in folders:
            if (folder.exists() or folder.is_symlink()) and not _is_ours(folder):
                raise TrialrunError(f"{folder} is in the way; move it, or pass --output-dir")
        pairs = zip(ctx.spec.stimuli, folders, strict=True)
        written = [folder for stimulus, folder in pairs if _replace(ctx, stimulus, folder)]

        defaults = ctx.spec.defaults
        chosen = {
            "executor": (defaults.executor, "--agent"),
            "model": (defaults.model, "--model"),
            "reasoning_effort": (defaults.reasoning_effort, "--agent-kwarg"),
            "runs": (defaults.runs, "--n-attempts"),
        }
        if lost := [f"{key} ({flag})" for key, (value, flag) in chosen.items() if value]:
            ctx.warn("setting-dropped", f"give these to `harbor run`: {', '.join(lost)}")
        if stale := sorted(filter(_is_ours, set(ctx.output_dir.iterdir()) - set(written))):
            names = ", ".join(folder.name for folder in stale[:10])
            ctx.warn("stale-task", f"{len(stale)} from an earlier export remain: {names}")
        return written


def _replace(ctx: ExportContext, stimulus: Stimulus, folder: Path) -> bool:
    """A task appears whole or not at all. An older one goes either way: its checks are outdated."""
    with tempfile.TemporaryDirectory(dir=ctx.output_dir, prefix=".draft-") as scratch:
        try:
            draft = write_task(ctx, stimulus, Path(scratch, "task"))
        except NotExportable as reason:
            ctx.warn("stimulus-skipped", f"no task is written, since {reason}", stimulus)
            draft = None
        if folder.exists():
            shutil.move(folder, Path(scratch, "old"))
        if draft:
            draft.rename(folder)
    return draft is not None


def _is_ours(folder: Path) -> bool:
    settings = folder / "task.toml"
    return settings.is_file() and settings.read_bytes().startswith(MARK.strip().encode())


def _names(stimuli: Sequence[Stimulus]) -> list[str]:
    """Harbor makes image names from them, which allow little."""
    slugs = [re.sub(r"[^a-z0-9]+", "-", one.name.lower())[:60].strip("-") for one in stimuli]
    counts = Counter(slugs)
    return [
        slug
        if slug and (counts[slug] == 1 or slug == one.name)
        else f"{slug or 'task'}-{hashlib.sha256(one.name.encode()).hexdigest()[:8]}"
        for slug, one in zip(slugs, stimuli, strict=True)
    ]


def register_exporters(registry: Registry[Exporter]) -> None:
    registry.register(Harbor())
