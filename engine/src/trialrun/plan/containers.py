"""Whether the backend and the agent can serve stimuli whose workspace is a container."""

from collections.abc import Sequence
from typing import Any

from trialrun.base.process.sandbox import Side
from trialrun.inputs.spec.container_checks import CODE
from trialrun.inputs.spec.golden import golden_scripts
from trialrun.inputs.spec.loading import LoadedSpec
from trialrun.model.work import WorkItem
from trialrun.plan.backends import LOCAL, failure_of
from trialrun.plan.model import Plan, StimulusPlan
from trialrun_core import DEFAULT_FEATURES
from trialrun_core.loader import kinds


def check_containers(
    plan: Plan, loaded: LoadedSpec, agent: Any, stimuli: Sequence[StimulusPlan]
) -> None:
    """`agent` is None if no executor will run."""
    works = [one.work for one in stimuli if one.work.container and not one.skip_reason]
    if not works or not plan.starts_containers:
        return
    chosen, first = plan.backend, works[0].item.stimulus
    check = (
        chosen and not chosen.info.remote and kinds.BACKEND.method(chosen.item, "check_containers")
    )
    if not (chosen and check):
        name = chosen.item.name if chosen else LOCAL
        message = f'"{first.name}" runs in a container, which backend "{name}" cannot start'
        hint = f"{'pass' if chosen else 'add'} --backend docker"
        loaded.site_of(first).error("backend-unsupported", message, hint)
        return
    if plan.options.workspace:
        message = f'--workspace cannot keep the workspace of "{first.name}", which is a container'
        loaded.site_of(first).error(CODE, message, "drop the flag, and keep files as artifacts")
    calls_from_inside = agent and "offline" not in getattr(agent, "supports", DEFAULT_FEATURES)
    for work in works:
        stimulus = work.item.stimulus
        site = loaded.site_of(stimulus)
        if calls_from_inside and work.container and work.container.network == "none":
            message = (
                f'"{stimulus.name}" has no network, and executor "{agent.name}" must reach its '
                "model from inside the container"
            )
            site.error(CODE, message, "use the api executor, which calls it from outside")
        try:
            references = _references(plan, work, has_agent=agent is not None)
            problems = list(check(chosen.config, stimulus, work.spec_dir, references))
        except Exception as error:
            raise failure_of(chosen.item, error) from error
        for problem in problems:
            site.error(CODE, f'"{stimulus.name}": {problem}')


def _references(plan: Plan, work: WorkItem, *, has_agent: bool) -> dict[Side, list[str]]:
    """Texts outside the container's own keys that may name this machine's variables."""
    environment = work.item.stimulus.environment
    servers = environment.mcp_servers.values() if environment else ()
    task = [text for one in servers for text in one.headers.values()]
    for script in () if has_agent else golden_scripts(work.item.stimulus):
        task += [text for text in script.env.values() if text.startswith("${")]
    return {"task": task, "grading": [] if plan.options.skip_grade else [*work.grader_variables]}
