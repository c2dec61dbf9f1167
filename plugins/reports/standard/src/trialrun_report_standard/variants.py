"""An experiment's variants against its baseline. The verdicts are the compare report's own."""

from collections.abc import Sequence
from dataclasses import replace

from trialrun_core.report import FactRequirement, ReportInput, Sample, origin
from trialrun_report_standard.nodes import node
from trialrun_report_standard.trials import Names, Node, Trial, group


def inputs(names: Names) -> tuple[FactRequirement, ...]:
    return (origin,) if names.has_variants else ()


def verdicts(
    names: Names, input: ReportInput, trials: Sequence[Trial], about: dict[str, Node]
) -> list[Node]:
    """A callout for each variant but the baseline. A skill test has verdicts of its own."""
    if not names.has_variants:
        return []
    folders = group((t for t in trials if t.run.check is None), lambda trial: trial.run.folder)
    return [one for own in folders.values() for one in _of_folder(names, input, own, about)]


def _of_folder(
    names: Names, input: ReportInput, trials: Sequence[Trial], about: dict[str, Node]
) -> list[Node]:
    from trialrun_report_compare import arms, comparison, front
    from trialrun_report_compare import trials as compared

    def counterpart(trial: Trial) -> compared.Trial:
        source = input.read_attempt(trial.slot, origin).value if trial.input else {}
        work, reused = source.get("workId"), source.get("reused", False)
        return compared.Trial(trial.slot, trial.counts_as, work_id=work, reused=reused)

    folder, by_run = trials[0].run.folder, group(trials, lambda trial: trial.run.id)
    runs = tuple(run for run in names.folders[folder] if run.id in about)
    if len({run.variant for run in runs}) < 2:
        return []
    sides = [
        replace(
            arm,
            trials=[counterpart(trial) for run in arm.runs for trial in by_run[run.id]],
            about={run.id: about[run.id] for run in arm.runs},
        )
        for arm in arms.split(Sample(runs=runs, folders=(folder,)))
    ]
    baseline = arms.recorded_baseline(sides) or sides[0]
    others = [arm for arm in sides if arm is not baseline]
    found = [
        front.verdict(comparison.Comparison(baseline, arm, treatments=len(others)))
        for arm in others
    ]
    if len(names.folders) > 1:
        found = [one | {"title": f"{folder}: {one['title']}"} for one in found]
    link = node("link", text="The whole comparison", to={"runs": [folder], "report": "compare"})
    return [*found[:-1], found[-1] | {"children": [link]}]
