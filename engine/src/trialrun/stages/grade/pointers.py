"""Making a grader's `rests_on` true of the stored trial, which is not quite what it was shown."""

from collections.abc import Callable
from dataclasses import dataclass

from trialrun.base.patches import PatchLine, parse_patch
from trialrun.stages.grade.evidence import TrialEvidence
from trialrun_core import AssistantMessage, GraderResult, Pointer, Trajectory


@dataclass(slots=True)
class Pointers:
    evidence: TrialEvidence
    shown: Trajectory
    """Narrowed to the grader's turn and scope."""
    turn: int | None
    redact: Callable[[str], str]

    def settled(self, result: GraderResult) -> GraderResult:
        if details := result.details:
            settled = tuple(map(self.settled, details))
            if any(new is not old for new, old in zip(settled, details, strict=True)):
                result = result.model_copy(update={"details": settled})
        if (pointer := result.rests_on) is None:
            return result
        pointer = self._in_file(pointer) if pointer.file else self._in_conversation(pointer)
        return result.model_copy(update={"rests_on": pointer})

    def _in_conversation(self, pointer: Pointer) -> Pointer | None:
        whole, events, index = self.evidence.trajectory, self.shown.events, pointer.event
        if index is None and self.shown is whole:
            return Pointer(line=self._line(pointer.line, whole.output))
        said = {n: e.data.content for n, e in enumerate(events) if type(e.data) is AssistantMessage}
        if index is None:  # The output of a turn or a scope is one of its messages.
            index = max((n for n, text in said.items() if text == self.shown.output), default=None)
        if index is None or index >= len(events):
            return None
        line = self._line(pointer.line, said[index]) if index in said else None
        if self.shown is not whole:
            index = next(n for n, event in enumerate(whole.events) if event is events[index])
        return Pointer(event=index, line=line)

    def _in_file(self, pointer: Pointer) -> Pointer:
        line, diff = pointer.line, self.evidence.diff or ""
        if line and self.turn is not None:
            # Other turns may have moved the line, or undone it.
            own = self.evidence.turn_diffs.get(self.turn)
            before = _numbered((own and own.diff) or "", pointer)
            if before != (after := _numbered(diff, pointer)):
                text = before[line].text if line in before else None
                twins = [n for n, one in after.items() if one.text == text]
                line = twins[0] if len(twins) == 1 else None
        return pointer.model_copy(update={"line": self._line(line, diff)})

    def _line(self, line: int | None, text: str) -> int | None:
        """None if a secret of several lines will be stored as one."""
        return line if line and self.redact(text).count("\n") == text.count("\n") else None


def _numbered(diff: str, pointer: Pointer) -> dict[int, PatchLine]:
    lines = (one for file in parse_patch(diff) if file.path == pointer.file for one in file.lines)
    return {number: one for one in lines if (number := one.old if pointer.removed else one.new)}
