"""Which pages there are, and what each may read."""

from collections import defaultdict
from functools import partial

from trialrun_core.report import (
    Page,
    ReportPlan,
    ReportScope,
    Route,
    Slot,
    run_provenance,
)
from trialrun_report_compare import trials
from trialrun_report_compare.links import stimulus_route
from trialrun_report_history import pages
from trialrun_report_history.labels import breaks_route, run_route
from trialrun_report_history.timeline import FACTS, MEASURES
from trialrun_report_history.views import views_of
from trialrun_reporting.text import one_line, stimulus_page


def plan(scope: ReportScope) -> ReportPlan:
    runs, slots = [], []
    by_spec, by_stimulus, by_folder = (defaultdict[str, list[Slot]](list) for _ in range(3))
    for run in scope.sample.runs:
        own = [slot for slot in run.slots if slot.state != "excluded"]
        if own:
            runs.append(run)
            slots += own
            by_spec[run.spec] += own
            by_folder[run.folder] += own
        for slot in own:
            by_stimulus[slot.stimulus].append(slot)

    views = views_of(runs)
    planned = [
        Page(
            id=view.id,
            route=Route(view.route),
            title=", ".join(filter(None, ("History", view.spec, view.period and view.period_name))),
            inputs=(*FACTS, *MEASURES),
            slots=None if view.spec is None else by_spec[view.spec],
            render=partial(pages.history, views, view, by_spec.get(view.spec or "", slots)),
        )
        for view in views
    ]
    for name, own in sorted(by_stimulus.items()):
        planned += [
            Page(
                id=stimulus_page(name),
                route=Route(stimulus_route(name)),
                title=name,
                inputs=(*FACTS, *MEASURES),
                slots=own,
                render=partial(pages.stimulus, name, own),
            ),
            Page(
                id=stimulus_page(name).replace("stimulus", "breaks", 1),
                route=Route(breaks_route(name)),
                title=f"Where {name} broke",
                inputs=(*trials.FACTS, *pages.EVIDENCE, run_provenance),
                slots=own,
                render=partial(pages.breaks, name, own),
            ),
        ]
    planned += [
        Page(
            id=f"run:{folder if folder.isprintable() else ascii(folder)}",
            route=Route(run_route(folder)),
            title=one_line(folder),
            inputs=FACTS,
            slots=own,
            render=partial(pages.run, folder, own),
        )
        for folder, own in by_folder.items()
    ]
    return ReportPlan(pages=planned)
