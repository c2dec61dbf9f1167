"""What can be known of a spec without running it. `lint` and planning share these checks."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from trialrun.inputs.documents.site import Site
from trialrun.inputs.plugins import Configured, Configurer
from trialrun.inputs.spec import file_checks
from trialrun.inputs.spec.container_checks import check_container
from trialrun.inputs.spec.dependencies import check_dependencies
from trialrun.inputs.spec.loading import LoadedSpec
from trialrun.inputs.spec.simulation_checks import check_simulation, is_mcp_tool
from trialrun.inputs.spec.step_checks import check_steps
from trialrun_core import (
    DEFAULT_FEATURES,
    Environment,
    EvalSpec,
    Feature,
    GraderSpec,
    PluginError,
    Stimulus,
)
from trialrun_core.loader import PluginNotFound, kinds
from trialrun_core.spec import ExecutorSpec

_BAD_CONFIG = "invalid-grader-config"
_OTHER_EXECUTOR = 'use another, or set "supported_executors"'


class CheckedStimulus(NamedTuple):
    stimulus: Stimulus
    """Resolved."""
    graders: Sequence[Configured]
    """Those that are usable."""


def check_spec(
    loaded: LoadedSpec,
    configurer: Configurer,
    *,
    will_run: bool = False,
    threshold_given: bool = False,
) -> list[CheckedStimulus]:
    """Add problems to the spec's diagnostics, and return its stimuli resolved."""
    spec, folder = loaded.spec, loaded.path.parent
    for owner in loaded.levels:
        site = loaded.site_of(owner)
        if owner.environment:
            here = loaded.site_of(owner.environment)
            # As in Vally, lint passes a spec whose named environment lacks a file.
            strict = will_run or here.document is site.document
            file_checks.check_environment(owner.environment, here, folder, strict=strict)
        if owner.grading_environment:
            here = site.at("grading_environment")
            file_checks.check_grading_sources(owner.grading_environment, here, folder)

    check_dependencies(loaded)
    checked = [_check_stimulus(loaded.resolve(one), loaded, configurer) for one in spec.stimuli]
    _check_scoring(loaded, [one.stimulus for one in checked], threshold_given)
    if spec.type == "regression" and spec.defaults.baseline is None:
        message = 'a regression eval has no "defaults.baseline"'
        loaded.site.at("type").warn("regression-without-baseline", message)
    return checked


def executor_of(spec: EvalSpec) -> ExecutorSpec | None:
    executor = spec.defaults.executor
    return ExecutorSpec(name=executor) if isinstance(executor, str) else executor


def check_executor(
    executor: ExecutorSpec, site: Site, configurer: Configurer, *, will_run: bool
) -> Configured | None:
    """One that is merely not installed is an error only for a run."""
    try:
        item = configurer.plugins.get(kinds.EXECUTOR, executor.name)
    except PluginError as error:
        if will_run or not isinstance(error, PluginNotFound):
            site.error("executor-resolution-failed", str(error))
        else:
            site.warn("executor-not-installed", str(error))
        return None
    if executor.config and not hasattr(item, "Config"):
        message = f'executor "{executor.name}" declares no Config, so nothing checks this'
        site.at("config").warn("executor-config-unsupported", message)
    return configurer.configure(
        kinds.EXECUTOR, item, executor.config, site.at("config"), "executor-config-invalid"
    )


def check_support(
    stimulus: Stimulus, executor: str, agent: Any, site: Site, *, skills: bool, effort: bool
) -> None:
    environment, simulation = stimulus.environment or Environment(), stimulus.simulation
    servers, overrides = (
        environment.mcp_servers,
        simulation.tool_overrides if simulation else {},
    )
    needs: dict[Feature, tuple[object, str]] = {
        "turns": (len(stimulus.turns or ()) > 1, "turns"),
        "attachments": (stimulus.attachments, "attachments"),
        "env": (environment.env, "environment"),
        "skills": (skills, "environment"),
        "reasoning-effort": (effort, "name"),
        "mcp-stdio": (any(one.type == "stdio" for one in servers.values()), "environment"),
        "mcp-http": (any(one.type == "http" for one in servers.values()), "environment"),
        "mcp-sse": (any(one.type == "sse" for one in servers.values()), "environment"),
        "container": (environment.container, "environment"),
        "simulation": (overrides, "simulation"),
        "mcp-simulation": (
            any(is_mcp_tool(tool, stimulus) for tool in overrides),
            "simulation",
        ),
    }
    waits = stimulus.stop_when and stimulus.stop_when.skill
    if waits and not getattr(agent, "reports_skill_loads", True):
        message = (
            f'executor "{executor}" cannot tell when a skill loads, so it cannot test triggers'
        )
        site.at("stop_when").error("executor-unsupported", message, "use another executor")
    supported = getattr(agent, "supports", DEFAULT_FEATURES)
    for feature, (needed, key) in needs.items():
        if needed and feature not in supported:
            code = "invalid-simulation" if key == "simulation" else "executor-unsupported"
            message = f'executor "{executor}" does not support {feature}'
            site.at(key).error(code, message, _OTHER_EXECUTOR)
    if stimulus.user and ("turns" not in supported or getattr(agent, "fixed_turns", False)):
        message = f'executor "{executor}" does not support a simulated user'
        site.at("user").error("executor-unsupported", message, _OTHER_EXECUTOR)


def _check_stimulus(
    stimulus: Stimulus, loaded: LoadedSpec, configurer: Configurer
) -> CheckedStimulus:
    site, folder = loaded.site_of(stimulus), loaded.path.parent
    file_checks.check_attachments(stimulus, site, folder)
    check_simulation(stimulus, site)
    check_steps(stimulus, site, folder)
    _check_replies(stimulus, site)
    if stimulus.grading_environment:
        file_checks.check_grading_files(stimulus, site, folder)

    graders, names = [], set()
    for entry in stimulus.graders:
        here = loaded.site_of(entry)
        if entry.name and entry.name in names:
            message = f'another grader of "{stimulus.name}" is named "{entry.name}"'
            here.at("name").error("duplicate-grader-name", message, "rename one")
        names.add(entry.name)
        if grader := _check_grader(entry, here, stimulus, configurer):
            graders.append(grader)

    check_container(stimulus, graders, site, folder)
    infos = [grader.info for grader in graders]
    if len(graders) == len(stimulus.graders) and all(info.reads is not None for info in infos):
        if stimulus.rubric and not any(info.judge_calls for info in infos):
            message = 'no grader reads it; add one of type "prompt" or "panel"'
            site.at("rubric").warn("rubric-without-llm-judge", message)
        sees_patch = any(
            info.uses_golden_patch or (info.reads or frozenset()) & {"workspace", "diff"}
            for info in infos
        )
        if stimulus.golden_patch and not sees_patch:
            message = "no grader looks at the workspace, the diff or the patch"
            site.at("golden_patch").warn("unreferenced-golden-patch", message)

    limits = stimulus.constraints
    hard = (limits and limits.max_duration) or loaded.spec.defaults.timeout
    if limits and limits.max_agent_duration and hard and limits.max_agent_duration.ms >= hard.ms:
        message = f"has no effect, since the trial times out after {hard}"
        site.at("constraints", "max_agent_duration").warn("ineffective-constraint", message)
    return CheckedStimulus(stimulus, graders)


def _check_replies(stimulus: Stimulus, site: Site) -> None:
    first: dict[str, int] = {}
    for number, rule in enumerate(stimulus.user.replies or () if stimulus.user else ()):
        if first.setdefault(rule.when, number) < number:
            message = f"is never said, since replies[{first[rule.when]}] has the same pattern"
            hint = 'the first rule that matches answers every time; for a sequence, use "turns"'
            site.at("user", "replies", number).warn("unreachable-reply", message, hint)


def _check_grader(
    entry: GraderSpec, site: Site, stimulus: Stimulus, configurer: Configurer
) -> Configured | None:
    turns = len(stimulus.prompts) + (stimulus.user.max_turns if stimulus.user else 0)
    if entry.turn is not None and entry.turn >= turns:
        message = f'"{stimulus.name}" has turns 0 to {turns - 1}'
        site.at("turn").error("eval-load-error", message)
    try:
        item = configurer.plugins.get(kinds.GRADER, entry.type)
    except PluginError as error:
        site.at("type").error("unknown-grader-type", str(error))
        return None
    grader = configurer.configure(kinds.GRADER, item, entry.config, site.at("config"), _BAD_CONFIG)
    if grader is None:
        return None

    info, reads = grader.info, grader.info.reads or frozenset()
    for code, message in info.warnings:
        site.at("config").warn(code, message)
    if entry.scope is not None and reads & {"workspace", "diff"}:
        site.at("scope").error(_BAD_CONFIG, "files cannot be told apart by agent", "remove it")
    if entry.turn is not None and ("workspace" in reads or reads >= {"diff", "judge"}):
        site.at("turn").error(_BAD_CONFIG, "this grader sees only the end state", "remove it")
    if info.uses_golden_patch and not stimulus.golden_patch:
        site.at("config").error(_BAD_CONFIG, f'"{stimulus.name}" has no golden_patch to show')
    if info.wants_rubric and not stimulus.rubric:
        message = "with no rubric, the judge scores two generic criteria"
        site.warn("llm-judge-prompt-without-rubric", message, 'add a "rubric" to the stimulus')
    cap = stimulus.simulation and stimulus.simulation.max_iterations
    if cap and info.iterations_needed and info.iterations_needed > cap:
        message = f"has no effect, since simulation.max_iterations stops the agent at {cap:g}"
        site.at("config").warn("ineffective-constraint", message)
    return grader


def _check_scoring(loaded: LoadedSpec, stimuli: Sequence[Stimulus], threshold_given: bool) -> None:
    scoring, site = loaded.spec.scoring, loaded.site.at("scoring")
    if scoring is None:
        if threshold_given:
            site.warn("scoring-defaults-applied", "there are no weights, so graders count equally")
        elif any(len(stimulus.graders) > 1 for stimulus in stimuli):
            message = "there is no scoring, so every grader must pass"
            site.warn("scoring-defaults-applied", message, 'write "scoring: {}" to say so')
        return
    if not scoring.weights:
        return
    site = site.at("weights")
    entries = [entry for stimulus in stimuli for entry in stimulus.graders]
    for name in scoring.weights.keys() - {entry.type for entry in entries}:
        hint = "weights go by grader type; remove it"
        site.at(name).warn("invalid-scoring-weight-key", "no grader here has this type", hint)
    unweighted = {entry.type for entry in entries if not entry.required} - scoring.weights.keys()
    if unweighted:
        message = f"{', '.join(sorted(unweighted))} has no weight, so it counts for nothing"
        site.warn("scoring-weight-coverage", message)
    total = sum(scoring.weights.values())
    if total == 0:
        site.error("scoring-weight-sum", "every weight is 0, so no trial could score")
    elif not 0.99 <= round(total, 2) <= 1.01:
        message = f"they sum to {total:g}, and are taken as relative"
        site.warn("scoring-weight-sum", message, "make them sum to 1")
    if scoring.threshold is None and not threshold_given:
        message = "without a threshold every grader must pass, whatever its weight"
        site.warn("scoring-weights-without-threshold", message, 'add "scoring.threshold"')
