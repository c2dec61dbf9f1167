"""Which pages there are, and what each may read."""

from collections import Counter
from functools import partial

from trialrun_core.report import Download, Page, ReportPlan, ReportScope, Route, run_provenance
from trialrun_report_standard import (
    checks,
    downloads,
    overview,
    pages,
    stimulus,
    trial_page,
    variants,
)
from trialrun_report_standard.trials import (
    EVERYTHING,
    REASONS,
    VERDICTS,
    Names,
    experiment_route,
    group,
    stimulus_route,
    trial_route,
)
from trialrun_reporting.text import stimulus_page


def plan(scope: ReportScope) -> ReportPlan:
    names = Names(scope.sample)
    planned = [
        Page(
            id=name.lower(),
            route=Route("/" if name == "Overview" else f"/{name.lower()}"),
            title=name,
            inputs=inputs,
            calculations=calculations,
            slots=names.slots,
            render=partial(render, names),
        )
        for name, inputs, calculations, render in (
            ("Overview", overview.inputs(names), overview.calculations(names), overview.render),
            ("Failures", REASONS, (), pages.failures),
            ("Matrix", VERDICTS, (), pages.matrix),
            ("Trials", EVERYTHING, (), pages.all_trials),
        )
    ]
    planned[1:1] = checks.pages(names)
    for spec, runs in names.specs.items() if len(names.specs) > 1 else ():
        planned.append(
            Page(
                id=f"spec:{spec}" if spec.isprintable() else names.spec_route(spec),
                route=Route(names.spec_route(spec)),
                title=spec,
                inputs=(*EVERYTHING, *variants.inputs(names)),
                slots=[slot for run in runs for slot in run.slots],
                render=partial(pages.spec, names, spec),
            )
        )
    uses = Counter(run.experiment for run in names.runs)
    for run in names.runs:
        plain = uses[run.experiment] == 1 and run.experiment.isprintable()
        planned.append(
            Page(
                id=f"experiment:{run.experiment}" if plain else run.id,
                route=Route(experiment_route(run)),
                title=names.full(run),
                inputs=EVERYTHING,
                slots=run.slots,
                render=partial(pages.experiment, names, run),
            )
        )
    wanted = (slot for slot in names.slots if slot.state != "excluded")
    for name, slots in group(wanted, lambda slot: slot.stimulus).items():
        planned.append(
            Page(
                id=stimulus_page(name),
                route=Route(stimulus_route(name)),
                title=name,
                inputs=stimulus.INPUTS,
                slots=slots,
                render=partial(stimulus.render, names, slots),
            )
        )
    # Copies of a run share their trials, and so their pages.
    for locator, slot in {slot.locator: slot for slot in scope.sample.included}.items():
        planned.append(
            Page(
                id=str(locator),
                route=Route(str(trial_route(slot))),
                title=trial_page.title(slot),
                inputs=(*trial_page.INPUTS, run_provenance),
                slots=[slot],
                render=partial(pages.trial, names, slot),
            )
        )
    files = [
        Download(
            id=f"trials-{kind}",
            path=f"downloads/trials.{kind}",
            media_type=media_type,
            inputs=EVERYTHING,
            slots=names.slots,
            build=partial(build, names),
        )
        for kind, media_type, build in (
            ("csv", "text/csv", downloads.as_csv),
            ("json", "application/json", downloads.as_json),
        )
    ]
    return ReportPlan(calculations=overview.calculations(names), pages=planned, downloads=files)
