"""Which pages there are, and the front one, which has the verdicts."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from trialrun_core.report import (
    Page,
    PageContent,
    ReportInput,
    ReportPlan,
    ReportScope,
    Route,
    Sample,
    Slot,
    run_provenance,
)
from trialrun_report_compare import front, pair_pages, side_by_side, wording
from trialrun_report_compare.arms import Arm, keyed, matches, possible_matches, split
from trialrun_report_compare.comparison import Comparison
from trialrun_report_compare.links import stimulus_route
from trialrun_report_compare.trials import FACTS, Trial, read_trial
from trialrun_reporting.text import one_line, stimulus_page

_LIGHT = (*FACTS, run_provenance)
_WITH_EVIDENCE = (*_LIGHT, *side_by_side.FACTS)
_TOO_FEW = (
    "There is nothing to compare. Select an experiment, a run with several models, or two runs: "
    "--run BASELINE --run TREATMENT."
)


def plan(scope: ReportScope) -> ReportPlan:
    arms = split(scope.sample)
    slots = [slot for slot in scope.sample.slots if slot.state != "excluded"]
    by_stimulus = defaultdict(list)
    for slot in slots if len(arms) > 1 else ():
        by_stimulus[slot.stimulus].append(slot)
    chosen = _chosen_trials(scope.sample, slots)
    first = Page(
        id="comparison",
        route=Route("/"),
        title="Comparison",
        inputs=_WITH_EVIDENCE if len(slots) == 2 else _LIGHT,
        slots=slots,
        render=partial(_two_trials, slots) if chosen else partial(_overview, arms, slots),
    )
    stimuli = () if chosen else sorted(by_stimulus.items())
    others = [page for name, own in stimuli for page in _stimulus_pages(arms, name, own)]
    return ReportPlan(pages=[first, *others])


def _chosen_trials(sample: Sample, slots: Sequence[Slot]) -> bool:
    """Whether two trials were picked out, and are not just all there is of a stimulus."""
    if len(slots) != 2 or len(sample.slots) == 2:
        return False
    one, other = slots
    siblings = (slot for own in slots for slot in sample.run(own.run_id).slots)
    return (
        one.stimulus != other.stimulus
        or one.run_id == other.run_id
        or any(slot.state == "excluded" and slot.stimulus == one.stimulus for slot in siblings)
    )


def _stimulus_pages(arms: Sequence[Arm], name: str, slots: Sequence[Slot]) -> Iterator[Page]:
    loaded: list[Comparison] = []

    def load(input: ReportInput) -> list[Comparison]:
        """Once, since each pair's page needs the order of all the pairs."""
        loaded[:] = loaded or _comparisons(arms, slots, input)
        return loaded

    page = partial(Page, inputs=_WITH_EVIDENCE, slots=tuple(slots))
    yield page(
        id=stimulus_page(name),
        route=Route(stimulus_route(name)),
        title=name,
        render=partial(pair_pages.stimulus, load, name),
    )
    for number in range(1, _most_pairs(arms, slots) + 1):
        yield page(
            id=f"pair:{number}:{stimulus_page(name).partition(':')[2]}",
            route=Route(pair_pages.pair_route(name, number)),
            title=f"{name}, pair {number}",
            render=partial(pair_pages.pair, load, name, number),
        )
    # Copies of a run share their trials, and so their pages.
    for locator, slot in {one.locator: one for one in slots if one.state == "included"}.items():
        yield page(
            id=str(locator),
            route=Route(pair_pages.trial_route(slot)),
            title=f"{name} #{slot.trial_index + 1}",
            slots=[slot],
            render=partial(pair_pages.trial, slot),
        )


def _most_pairs(arms: Sequence[Arm], slots: Sequence[Slot]) -> int:
    """A plan sees no facts, and so not which variant is the baseline."""

    def narrowed(arm: Arm) -> Arm:
        ids = {run.id for run in arm.runs}
        return replace(arm, trials=[Trial(slot, "not run") for slot in slots if slot.run_id in ids])

    def count(baseline: Arm, treatment: Arm) -> int:
        ours, theirs = keyed(baseline, treatment), keyed(treatment, baseline)
        return sum(max(len(ours.get(k, ())), len(theirs.get(k, ()))) for k in {*ours, *theirs})

    ways = possible_matches([narrowed(arm) for arm in arms])
    return max(sum(count(*both) for both in way) for way in ways)


def _comparisons(
    arms: Sequence[Arm], slots: Sequence[Slot], input: ReportInput
) -> list[Comparison]:
    loaded = []
    for arm in arms:
        ids, folder = {run.id for run in arm.runs}, arm.runs[0].folder
        own = [slot for slot in slots if slot.run_id in ids]
        about = {id: input.read_run(id, run_provenance).value for id in {s.run_id for s in own}}
        issues = [one for one in input.report.sample.issues if one.startswith(f"{folder}: ")]
        trials = [read_trial(input, slot) for slot in own]
        loaded.append(replace(arm, trials=trials, about=about, issues=issues))
    found = matches(loaded)
    return [Comparison(*both, treatments=len(found)) for both in found]


def _two_trials(slots: Sequence[Slot], input: ReportInput) -> PageContent:
    names = " and ".join(dict.fromkeys(slot.stimulus for slot in slots))
    return PageContent(f"Two trials of {names}", *pair_pages.two_trials(slots, input))


def _overview(arms: Sequence[Arm], slots: Sequence[Slot], input: ReportInput) -> PageContent:
    if len(arms) < 2:
        held = {run.folder for arm in arms for run in arm.runs}
        folders = input.report.sample.folders
        empty = [f"{one} holds no trials." for one in folders if one not in held]
        why = " ".join([*empty, _TOO_FEW])
        return PageContent("Comparison", [{"type": "callout", "text": why}], why)
    comparisons = _comparisons(arms, slots, input)
    body = front.body(comparisons)
    if len(slots) == 2:  # These two trials are the whole story.
        body = [*pair_pages.two_trials(slots, input)[0], *body]
    baselines = {one.baseline.name for one in comparisons}
    name = baselines.pop() if len(baselines) == 1 else comparisons[0].baseline.runs[0].folder
    text = "\n\n".join(map(wording.text, comparisons))
    return PageContent(f"Compared with {one_line(name)}", body, text)
