"""One stimulus as a Harbor task."""

import json
import re
import shlex
import shutil
from pathlib import Path
from typing import Any

import tomli_w

from trialrun_core import Stimulus
from trialrun_core.export import ExportContext
from trialrun_core.spec import Constraints
from trialrun_exporter_harbor.checks import NotExportable, plan_checks
from trialrun_exporter_harbor.environment import (
    BASELINE,
    VERIFIER,
    WORKSPACE,
    settings_of,
    write_image,
)

__all__ = ["MARK", "write_task"]

MARK = "# Written by `trialrun export`, which replaces this folder while this line is here.\n"
_TEST = f"""\
#!/bin/sh
# -I keeps the agent's files from standing in for Python's modules.
exec python3 -I /tests/verify.py {WORKSPACE} /logs {BASELINE}
"""


def write_task(ctx: ExportContext, stimulus: Stimulus, folder: Path) -> Path:
    """Returns the folder. Raises `NotExportable`."""
    if stimulus.containers:
        raise NotExportable("its container would be replaced by another")
    if len(stimulus.prompts) > 1:
        raise NotExportable("it has several turns")
    if stimulus.user:
        raise NotExportable("nobody would play its simulated user")
    if stimulus.simulation and stimulus.simulation.tool_overrides:
        raise NotExportable("its simulated tools would run for real")
    if stimulus.attachments:
        raise NotExportable("a Harbor instruction has no attachments")
    plan = plan_checks(ctx, stimulus)
    kinds = {check["kind"] for check in plan["checks"]}
    with_diff = bool(kinds & {"diff", "unchanged"})
    write_image(ctx, stimulus, folder / "environment", with_diff=with_diff)

    # Harbor takes a first line such as "# Fix the canary test" for a marker, and cuts it.
    guard = "<!-- -->\n" if re.match(r"(?i)[^\S\n]*(#|<!--).*canary", stimulus.prompt) else ""
    _write(folder / "instruction.md", guard + stimulus.prompt)
    _write(folder / "task.toml", MARK + tomli_w.dumps(_settings(ctx, stimulus, plan["checks"])))
    _write(folder / "tests/test.sh", _TEST)
    _write(folder / "tests/checks.json", json.dumps(plan, indent=2, ensure_ascii=False) + "\n")
    shutil.copyfile(VERIFIER, folder / "tests" / VERIFIER.name)
    if stimulus.grading_environment and stimulus.grading_environment.files:
        ctx.stage(stimulus, "grading", folder / "tests/files")
    _write_solution(ctx, stimulus, folder / "solution")

    made = "instruction.md", "task.toml", "environment/Dockerfile", "tests/checks.json"
    for path in [*map(folder.joinpath, made), *folder.glob("solution/*")]:
        if ctx.holds_secret(path.read_text(encoding="utf-8")):
            raise NotExportable(f"its {path.name} would hold a secret; pass that through env")
    _warn_of_losses(ctx, stimulus)
    return folder


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    if path.suffix == ".sh":
        path.chmod(0o755)


def _settings(ctx: ExportContext, stimulus: Stimulus, checks: list[Any]) -> dict[str, Any]:
    limits = stimulus.constraints or Constraints()
    hard = limits.max_duration or ctx.spec.defaults.timeout
    given = [one.seconds for one in (hard, limits.max_agent_duration) if one]
    grading = ctx.spec.scoring and ctx.spec.scoring.timeout
    needed = 600.0 + sum(check.get("timeout", 0) for check in checks)
    about = {"eval": ctx.spec.name, "stimulus": stimulus.name, "tags": dict(stimulus.tags or {})}
    return {
        "schema_version": "1.4",
        "metadata": {"trialrun": about},
        "agent": {"timeout_sec": min(given, default=120.0)},
        "verifier": {"timeout_sec": grading.seconds if grading else needed},
        "environment": settings_of(ctx, stimulus),
    }


def _write_solution(ctx: ExportContext, stimulus: Stimulus, folder: Path) -> None:
    """What Harbor's `oracle` agent runs."""
    steps = []
    if patch := ctx.golden_patch(stimulus):
        _write(folder / "golden.patch", patch if patch.endswith("\n") else f"{patch}\n")
        steps.append("git apply --whitespace=nowarn /solution/golden.patch")
    if stimulus.golden_command:
        steps.append(shlex.join(["/bin/sh", "-c", stimulus.golden_command]))
    if trajectory := ctx.golden_trajectory(stimulus):
        _write(folder / "trajectory.json", trajectory)
        steps.append("cp /solution/trajectory.json /logs/agent/trajectory.json")
    if steps:
        _write(
            folder / "solve.sh", "\n".join(["#!/bin/sh", "set -e", f"cd {WORKSPACE}", *steps, ""])
        )


def _warn_of_losses(ctx: ExportContext, stimulus: Stimulus) -> None:
    limits = stimulus.constraints or Constraints()
    lost = {
        "constraints.max_turns": limits.max_turns,
        "constraints.max_tokens": limits.max_tokens,
        "simulation.max_iterations": stimulus.simulation and stimulus.simulation.max_iterations,
        "stop_when": stimulus.stop_when,
        "artifacts": stimulus.artifacts,
        "supported_executors": stimulus.supported_executors,
        "golden_custom_metrics": stimulus.golden_custom_metrics,
        "runs": stimulus.runs,
    }
    for key, value in lost.items():
        if value:
            ctx.warn("setting-dropped", f"{key} is not carried over", stimulus)
