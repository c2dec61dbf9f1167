"""The grader of a JSON file of measurements."""

import os
from pathlib import Path
from typing import Any

from pydantic import Field
from pydantic_core import from_json

from trialrun_core import (
    Grader,
    GraderContext,
    GraderError,
    GraderInfo,
    GraderResult,
    PluginConfig,
    Registry,
)
from trialrun_grader_custom_metrics.assertion import Assertion
from trialrun_grading.files import path_warnings, read_text
from trialrun_grading.values import Filled
from trialrun_grading.wording import brief, count, verdict

__all__ = ["register_graders"]


class MetricsConfig(PluginConfig):
    assertions: list[Assertion] = Field(min_length=1, description="All of them must hold.")
    path: Filled = Field(default="custom_metrics.json", description="The file's relative path.")


async def _load(ctx: GraderContext, path: str) -> dict[str, Any]:
    artifacts, strict = ctx.trajectory.artifact_dir, ctx.trajectory.artifact_dir_strict
    if artifacts and (strict or os.path.lexists(Path(artifacts, path))):
        root, place = Path(artifacts), "the artifact folder"
    else:
        await ctx.glob(path)  # This tells a re-grade that no other file matters.
        root, place = ctx.workspace, "the workspace"
    try:
        text = await read_text(root, path)
    except GraderError as error:
        raise GraderError(f"{error} (looked in {place})") from None
    try:
        document = from_json(text.removeprefix("\ufeff"), allow_inf_nan=False)
    except ValueError as error:
        raise GraderError(f"{path} in {place} is not UTF-8 JSON: {error}") from None
    if not isinstance(document, dict):
        raise GraderError(f'{path} in {place} must be a JSON object, such as {{"tests": 12}}')
    values = document.get("values")
    return values if isinstance(values, dict) else document


class CustomMetrics:
    """Checks a JSON object of measurements; if it has an object under `values`, that one. The
    file comes from the executor's artifact folder if it is there, else from the workspace. The
    score is the share of assertions that hold. A missing or malformed file is an error."""

    name = "custom-metrics"
    Config = MetricsConfig
    supports = frozenset({"sandbox", "container"})

    def describe(self, config: MetricsConfig) -> GraderInfo:
        named = "path" in config.model_fields_set
        return GraderInfo(
            default_name=f"{self.name} {brief(config.path)}" if named else self.name,
            reads=frozenset({"workspace"}),
            asserts_absence=all(assertion.absent for assertion in config.assertions),
            warnings=path_warnings("path", config.path),
        )

    async def grade(self, ctx: GraderContext) -> GraderResult:
        config: MetricsConfig = ctx.config
        metrics = await _load(ctx, config.path)
        checks = [await assertion.check(ctx, metrics) for assertion in config.assertions]
        failed = [check for check in checks if not check.passed]
        held, total = len(checks) - len(failed), len(checks)
        summary = f"{held} of {count(total, 'assertion')} held in {config.path}."
        return verdict(
            not failed,
            " ".join([summary, *(check.evidence for check in failed)]),
            wanted="\n".join(check.wanted or "" for check in failed),
            found="\n".join(check.found or "" for check in failed),
            score=held / total,
            details=checks,
            metadata={"path": config.path, "passedCount": held, "total": total},
        )


def register_graders(registry: Registry[Grader]) -> None:
    registry.register(CustomMetrics())
