"""Which runs a command line means. The first source of each result is the baseline."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from trialrun.project import find_project
from trialrun.record import find_runs, is_shard
from trialrun.reports import select_runs
from trialrun_command_compare.reading import Source, read_arms
from trialrun_core import TrialrunError
from trialrun_report_compare.arms import UNKNOWN, Arm, recorded_baseline


def _find(text: str) -> list[Path]:
    path = Path(text).expanduser()
    if path.exists():
        found = [path] if path.is_file() else find_runs(path)
        if not found:
            raise TrialrunError(
                f"{text} holds no results.jsonl; name a run's folder, or a JSONL file of results"
            )
        return found
    usual = find_project(Path.cwd()).results_dirs(Path.cwd())
    try:
        return select_runs(usual, [text])
    except TrialrunError as error:
        raise TrialrunError(str(error).removeprefix("--run: ")) from None


def _refuse_a_shard(path: Path) -> None:
    for folder in (path, *path.absolute().parents[: 1 + path.is_file()]):
        if is_shard(folder):
            raise TrialrunError(
                f'{folder} is one shard of an experiment; run "trialrun experiment merge" first'
            )


def _read(path: Path, only: Collection[str], *, by_model: bool = False) -> list[Source]:
    _refuse_a_shard(path)
    if not (sources := read_arms(path, only, by_model=by_model)):
        raise TrialrunError(f"{path} holds no trials")
    return sources


def _named(source: Source, name: str) -> Source:
    return replace(source, arm=replace(source.arm, name=name))


def _names(sources: Sequence[Source]) -> str:
    return ", ".join(source.arm.name for source in sources)


def _one_of_many(text: str, paths: Sequence[Path]) -> TrialrunError:
    return TrialrunError(f"{text} holds {len(paths)} runs; name one, such as {paths[-1]}")


def from_runs(texts: Sequence[str], only: Collection[str]) -> list[Source]:
    sources = []
    for text in texts:
        if len(paths := _find(text)) > 1:
            raise _one_of_many(text, paths)
        if len(found := _read(paths[0], only)) > 1:
            raise TrialrunError(
                f"{text} has the variants {_names(found)}; name the folder of one, "
                f'or compare them with "trialrun compare {text}"'
            )
        sources += found
    if len({source.arm.name for source in sources}) < len(sources):
        return [_named(source, text) for source, text in zip(sources, texts, strict=True)]
    return sources


def from_experiment(text: str, baseline: str | None, only: Collection[str]) -> list[Source]:
    if len(paths := _find(text)) == 1:
        sources = _read(paths[0], only, by_model=True)
    else:  # Variants' folders with nothing on top, as in a CI artifact.
        sources = [source for path in paths for source in _read(path, only)]
        if len(sources) > len(paths) or not (baseline or sources[0].arm.says("baseline")):
            raise _one_of_many(text, paths)
    if len({id for source in sources for id in source.arm.says("experimentRunId")}) > 1:
        raise TrialrunError(
            f"{text} mixes variants from different runs of an experiment; "
            "compare them with --baseline and --treatment"
        )
    if len(sources) < 2:
        raise TrialrunError(
            f"{text} has one variant and one model, so there is nothing to compare; "
            "to compare two runs, use --baseline and --treatment"
        )

    if baseline is None:
        found = (recorded_baseline([source.arm]) for source in sources)
        recorded = {name for source in sources for name in source.arm.says("baseline")}
        baseline = next((arm.name for arm in found if arm), min(recorded, default=None))
    if baseline not in [source.arm.name for source in sources]:
        what = f'has no variant "{baseline}"' if baseline else "does not say which is the baseline"
        raise TrialrunError(f"{text} {what}; pass --baseline-variant with one of {_names(sources)}")
    return sorted(sources, key=lambda source: source.arm.name != baseline)


def _stimuli_by_eval(arm: Arm) -> dict[str, set[str]]:
    found = defaultdict[str, set[str]](set)
    for run in arm.runs:
        found[run.spec].update(slot.stimulus for slot in run.slots)
    return found


def named_like(arm: Arm, baseline: Arm) -> Arm:
    """Give the baseline's name to each eval that shares stimuli with just one, and no name."""
    ours, theirs = _stimuli_by_eval(arm), _stimuli_by_eval(baseline)
    links = [
        (own, other)
        for own in ours.keys() - {*theirs, UNKNOWN}
        for other in theirs.keys() - {*ours, UNKNOWN}
        if ours[own] & theirs[other]
    ]
    names = {
        own: other for own, other in links if sum(own == a or other == b for a, b in links) == 1
    }
    return replace(arm, runs=[replace(run, spec=names.get(run.spec, run.spec)) for run in arm.runs])
