"""Finding the stimulus that a trajectory answers."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from trialrun.base.text import shorten
from trialrun.commands.grade.subjects import Subject
from trialrun.plan.model import EvalPlan, StimulusPlan
from trialrun.plan.without_agent import no_such_stimulus
from trialrun_core import Stimulus, TrialrunError


@dataclass(frozen=True, slots=True, eq=False)
class Target:
    eval: EvalPlan
    planned: StimulusPlan
    number: int
    """Its place in `Targets.all`."""

    @property
    def stimulus(self) -> Stimulus:
        return self.planned.work.item.stimulus


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _squeezed(prompt: str) -> str:
    return " ".join(_composed(prompt).split())


class Targets:
    def __init__(self, evals: Iterable[EvalPlan], chosen: str | None) -> None:
        """`chosen` is the value of `--stimulus`."""
        self._chosen = chosen
        self._by_name: dict[str, list[Target]] = defaultdict(list)
        self._by_prompt: dict[str, list[Target]] = defaultdict(list)
        pairs = ((one, planned) for one in evals for planned in one.stimuli)
        self.all = [Target(*pair, number) for number, pair in enumerate(pairs)]
        for target in self.all:
            self._by_name[_composed(target.stimulus.name)].append(target)
            self._by_prompt[_squeezed(target.stimulus.prompts[0])].append(target)
        if chosen is not None and not self._named(chosen):
            raise TrialrunError(f"--stimulus: {no_such_stimulus(chosen, self._by_name)}")

    def find(self, subject: Subject) -> Target | None:
        """If there is not just one, a subject that was to be graded is refused."""
        trial = subject.trial
        name = trial.stimulus
        if subject.kind == "record":
            if self._chosen is not None:
                raise TrialrunError(
                    f"{subject.where}: a record names its own stimulus; "
                    "--stimulus is for ATIF and session logs"
                )
            name = trial.trajectory.stimulus.name if trial.trajectory else name or ""
        elif self._chosen is not None or not self._named(name):
            name = self._chosen

        prompt = trial.trajectory.stimulus.prompt if trial.trajectory else None
        if name is not None:
            found = self._named(name) or self._named(trial.stimulus)
        else:
            found = [] if prompt is None else self._by_prompt.get(_squeezed(prompt), [])
        for key in ("variant", "eval_file_path", "eval_name") if len(found) > 1 else ():
            same = [one for one in found if getattr(one.eval.planned, key) == getattr(trial, key)]
            found = same or found
        if len(found) > 1 and subject.kind == "session log":
            found = [one for one in found if one.stimulus.prompts[0] == prompt] or found
        if len(found) == 1:
            return found[0]
        if trial.status == "success":
            subject.refuse(self._why_not(name, prompt or "", len(found)))
            if subject.kind != "record":  # Its trajectory has only a stand-in for a stimulus.
                subject.trial = subject.trial.model_copy(update={"trajectory": None})
        return None

    def _named(self, name: str | None) -> list[Target]:
        return self._by_name.get(_composed(name or ""), [])

    def _why_not(self, name: str | None, prompt: str, count: int) -> str:
        if name is None:
            who = f"{count} stimuli have" if count else "no stimulus has"
            return f'{who} the prompt "{shorten(prompt, 80)}"; choose one with --stimulus'
        if count:
            return f'{count} specs have a stimulus "{name}"; give -e only one of them'
        return no_such_stimulus(name, self._by_name)
