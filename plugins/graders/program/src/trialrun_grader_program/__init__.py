"""The grader that hands the trial to a program in any language."""

from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from pydantic import Field, ValidationError, model_validator
from pydantic_core import from_json, to_json

from trialrun_core import (
    CommandResult,
    Duration,
    Grader,
    GraderContext,
    GraderError,
    GraderInfo,
    GraderResult,
    Registry,
    Timeout,
)
from trialrun_grading.commands import (
    CommandConfig,
    broken_run,
    ending,
    run_command,
    show_command,
    stream_tails,
    workdir_of,
)
from trialrun_grading.files import path_warnings
from trialrun_grading.values import Filled
from trialrun_grading.wording import brief, listing, verdict

__all__ = ["register_graders"]

_RESERVED = (
    "EVALUATE_WORKSPACE",
    "EVALUATE_GRADER_INPUT",
    "EVALUATE_ASSETS",
    "EVALUATE_ARTIFACT_DIR",
    "EVALUATE_ARTIFACT_DIR_STRICT",
)
_REQUIRED_KEYS = "name", "kind", "passed", "score", "evidence"
_OPTIONAL_KEYS = "wanted", "found", "restsOn", "status", "label", "details", "metadata"


class ProgramConfig(CommandConfig):
    program: Filled = Field(
        description="A program on PATH, or a path from the workspace (not from the spec)."
    )
    args: list[str] = Field(default=[], description="Its arguments.")
    shell: bool = Field(
        default=False, description="Join `program` and `args` with spaces and run that in a shell."
    )
    timeout: Timeout = Field(default=Duration("60s"), description="When to end the program.")

    @model_validator(mode="after")
    def _leaves_reserved_names(self) -> Self:
        for name in self.env:
            if name.upper() in _RESERVED:
                raise ValueError(f'env cannot set "{name}", which the grader sets; rename it')
        return self


async def _input_document(ctx: GraderContext) -> dict[str, Any]:
    trajectory = ctx.trajectory
    # The program does not know the run folder that `diffPath` starts from, so give it the text.
    with suppress(GraderError):
        trajectory = trajectory.model_copy(update={"diff": await ctx.diff(), "diff_path": None})
    document = {
        "trajectory": trajectory,
        "stimulus": ctx.stimulus,
        "config": ctx.config.model_dump(exclude_unset=True),
    }
    if ctx.stimulus.golden_patch:
        document["goldenPatch"] = await ctx.golden_patch()
    return document


async def _run(ctx: GraderContext, command: str | list[str]) -> CommandResult:
    import asyncio  # Late, since `lint` loads graders and runs nothing.
    import tempfile

    artifacts, assets = ctx.trajectory.artifact_dir, ctx.assets_dir
    strict = artifacts and ctx.trajectory.artifact_dir_strict
    document = await _input_document(ctx)
    with tempfile.TemporaryDirectory(dir=ctx.scratch, ignore_cleanup_errors=True) as folder:
        path = Path(folder, "grader-input.json")
        await asyncio.to_thread(lambda: path.write_bytes(to_json(document, exclude_none=True)))
        values = workdir_of(ctx), path, assets, artifacts, "1" if strict else None
        env = {name: str(v) if v else None for name, v in zip(_RESERVED, values, strict=True)}
        return await run_command(ctx, command, env, [Path(p) for p in (assets, artifacts) if p])


def _parse_result(stdout: str) -> GraderResult:
    """Raises ValueError, saying what is wrong."""
    try:
        document = from_json(stdout.removeprefix("\ufeff"), allow_inf_nan=False)
    except ValueError as error:
        raise ValueError(f"it is not JSON ({error}); print logs to stderr") from None
    if not isinstance(document, dict):
        raise ValueError("it is not a JSON object")
    if missing := [key for key in _REQUIRED_KEYS if key not in document]:
        raise ValueError(f"it lacks {listing(missing)}")
    try:
        keys = _REQUIRED_KEYS + _OPTIONAL_KEYS
        result = GraderResult.model_validate({k: document[k] for k in keys if k in document})
    except ValidationError as error:
        problem = error.errors()[0]
        raise ValueError(f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}") from None
    # The spec names a grader, so that the name is the same whether or not the program answers.
    return result.model_copy(update={"name": ""})


class Program:
    """Runs a program in the workspace, with stdin closed. A non-zero exit fails. After exit 0, a
    blank stdout passes; anything else must be one JSON result. A timeout, a signal or over 1 MiB
    of output is an error."""

    name = "program"
    Config = ProgramConfig
    supports = frozenset({"sandbox", "container"})

    def describe(self, config: ProgramConfig) -> GraderInfo:
        return GraderInfo(
            default_name=f"{self.name} {brief(config.program)}",
            reads=frozenset({"output", "events", "metrics", "workspace"}),
            warnings=path_warnings("sub_path", config.sub_path),
            command=" ".join([config.program, *(config.args or ())]),
        )

    async def grade(self, ctx: GraderContext) -> GraderResult:
        config: ProgramConfig = ctx.config
        argv = [config.program, *config.args]
        command = " ".join(argv) if config.shell else argv
        result = await _run(ctx, command)
        code, shown = result.exit_code, show_command(command)
        settings = config.model_dump(exclude_unset=True, exclude={"env"})
        metadata = {**settings, "exit_code": code, **stream_tails(result)}
        if broken := broken_run(config, result):
            return GraderResult(
                passed=False,
                status="error",
                evidence=f"{shown} failed. {broken.evidence}",
                wanted=broken.wanted,
                found=ending(result, broken.found or ""),
                metadata=metadata,
            )
        found = ending(result, f"exit code {code}")
        if code or not result.stdout.strip():
            return verdict(
                code == 0,
                f"{shown} exited with {code}.",
                wanted="exit code 0",
                found=found,
                label=None,
                metadata=metadata,
            )
        try:
            return _parse_result(result.stdout)
        except ValueError as error:
            return GraderResult(
                passed=False,
                status="error",
                evidence=f"The stdout of {shown} is not a result: {error}.",
                wanted=f"a blank stdout, or one JSON object with {', '.join(_REQUIRED_KEYS)}",
                found=found,
                metadata=metadata,
            )


def register_graders(registry: Registry[Grader]) -> None:
    registry.register(Program())
