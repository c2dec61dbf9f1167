"""Checks of a spec: those that a run makes too, and those of its golden inputs."""

from trialrun.inputs.documents.site import Site
from trialrun.inputs.plugins import Configurer
from trialrun.inputs.spec.checks import check_executor, check_spec, check_support, executor_of
from trialrun.inputs.spec.loading import LoadedSpec
from trialrun_core import Diagnostic, Stimulus, TrialrunError


def lint_spec(loaded: LoadedSpec, configurer: Configurer) -> list[Diagnostic]:
    stimuli = [one.stimulus for one in check_spec(loaded, configurer)]
    for stimulus in stimuli:
        if stimulus.golden_patch or stimulus.golden_trajectory or stimulus.golden_custom_metrics:
            _check_golden(stimulus, loaded.site_of(stimulus))

    executor, site = executor_of(loaded.spec), loaded.site_of_default("executor")
    if executor and (agent := check_executor(executor, site, configurer, will_run=False)):
        effort = bool(loaded.spec.defaults.reasoning_effort)
        for one in stimuli:
            if executor.name in (one.supported_executors or [executor.name]):
                skills, here = bool(one.environment and one.environment.skills), loaded.site_of(one)
                check_support(one, executor.name, agent.item, here, skills=skills, effort=effort)
    # A run may well choose another executor with --executor.
    return [
        one.model_copy(update={"severity": "warning"})
        if one.code == "executor-unsupported"
        else one
        for one in (*loaded.diagnostics, *loaded.problems_of(stimuli))
    ]


def _check_golden(stimulus: Stimulus, site: Site) -> None:
    """Only warnings, since `eval` runs without these."""
    from trialrun.inputs.golden import READERS

    for key, read in READERS.items():
        try:
            read(stimulus, site.document.path.parent)
        except (TrialrunError, OSError) as error:
            site.at(key).warn("invalid-golden-input", str(error))
