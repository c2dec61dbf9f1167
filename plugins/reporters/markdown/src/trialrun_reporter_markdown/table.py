"""An eval's table of stimuli."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from statistics import median

from trialrun_core import Environment, EvalSummary, Grade, PlannedEval, StimulusSummary
from trialrun_reporting.findings import failed, grader_name
from trialrun_reporting.markup import escape, table_row
from trialrun_reporting.tally import Tally, choose_k, k_rates, left_out_text
from trialrun_reporting.text import duration, errors_text, plural


@dataclass(slots=True)
class StimulusNotes:
    """What the table needs and a summary lacks."""

    environment: str
    planned: int
    graders: dict[tuple[int, str], list[int]] = field(default_factory=dict)
    """Passes and trials, by position and name."""

    def count(self, grade: Grade) -> None:
        for position, one in enumerate(grade.details):
            counts = self.graders.setdefault((position, grader_name(one)[:200]), [0, 0])
            counts[0] += not failed(one)
            counts[1] += 1


def environment_text(environment: Environment | None) -> str:
    if environment is None:
        return ""
    counts = {
        "file": len(environment.files),
        "skill": len(environment.skills or ()),
        "command": len(environment.commands),
        "MCP server": len(environment.mcp_servers),
    }
    parts = [plural(count, noun) for noun, count in counts.items() if count]
    return ", ".join(["git", *parts] if environment.git else parts)


def _verdict(tally: Tally, planned: int) -> str:
    if tally.errors:
        return "⚠️ error"
    if tally.flaky:
        return f"❌ flaky {tally.flakiness}"
    if tally.troubled:
        return "❌ failed"
    if tally.counts.total() < planned:
        return "⏹️ unfinished"
    return "✅ passed" if tally.judged else "not graded"


def _medians(stimulus: StimulusSummary) -> dict[str, str]:
    trials = stimulus.results
    metrics = [trial.metrics for trial in trials if trial.metrics]
    counts = {
        "Tokens": [one.token_usage.total_tokens for one in metrics],
        "Turns": [one.turn_count for one in metrics],
        "Tool calls": [one.tool_call_count for one in metrics],
    }
    cells = {"Duration": duration(median(one.duration_ms for one in trials)) if trials else ""}
    for name, values in counts.items():
        cells[name] = f"{median(values):,.1f}".removesuffix(".0") if any(values) else ""
    return cells


def stimulus_table(
    summary: EvalSummary,
    plan: PlannedEval,
    notes: Mapping[str, StimulusNotes],
    k: int,
    max_rows: int | None,
) -> Iterator[str]:
    """Columns that would be empty are left out. Over `max_rows`, the worst stimuli are kept."""
    stimuli = [
        (one, Tally.of(one.results)) for one in summary.stimuli if one.stimulus_name in notes
    ]
    tallies = [tally for _, tally in stimuli]
    k = choose_k(tallies, k)
    figures = {one.stimulus_name: tally.figures for one, tally in stimuli}
    if summary.trials_unrun:
        unstarted = Tally(Counter(["not run"])).figures
        figures = dict.fromkeys(plan.planned_stimulus_names, unstarted) | figures
    left_out = left_out_text(figures, k)

    def rates(tally: Tally, parts: list[Tally]) -> dict[str, str]:
        any_passes, all_pass = k_rates(parts, k)
        return {
            "Pass rate": f"{tally.fraction} ({tally.rate})" if tally.judged else "",
            "95% interval": tally.interval if tally.counts.total() > 1 else "",
            "Errors": errors_text(tally.errors),
            f"pass@{k}": any_passes,
            f"pass^{k}": all_pass,
        }

    if max_rows is not None and len(stimuli) > max_rows:
        stimuli = sorted(stimuli, key=lambda pair: -pair[1].troubled)[:max_rows]
    rows = []
    for stimulus, tally in stimuli:
        note = notes[stimulus.stimulus_name]
        graders = (
            f"{'✅' if passed == count else '❌'} {escape(name, 80)} {passed}/{count}"
            for (_, name), (passed, count) in sorted(note.graders.items())
        )
        rows.append(
            {
                "Stimulus": escape(stimulus.stimulus_name),
                "Environment": note.environment,
                "Graders": "<br>".join(graders),
                **rates(tally, [tally]),
                **_medians(stimulus),
                "Verdict": _verdict(tally, note.planned),
            }
        )
    if not rows:
        return
    if len(tallies) > 1:
        name = "**All that ran**" if summary.trials_unrun else "**All**"
        rows.append({"Stimulus": name, **rates(Tally.of_evals([summary]), tallies)})
    columns = [name for name in rows[0] if any(row.get(name) for row in rows)]
    yield table_row(columns) + table_row(["---"] * len(columns))
    for row in rows:
        yield table_row([row.get(name, "") for name in columns])
    yield "\n"
    if left_out and k > 1:
        yield f"{escape(left_out, 600)}\n\n"
    if len(tallies) > len(stimuli):
        yield f"Not shown: {plural(len(tallies) - len(stimuli), 'stimulus', 'stimuli')}.\n\n"
