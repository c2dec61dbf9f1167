"""One line for each trial, for the commands that run no agent and so show no progress."""

import sys
from collections.abc import Iterable

from trialrun.base.text import printable, shorten
from trialrun.plan.model import Plan
from trialrun_core import GraderResult, TrialResult
from trialrun_core.verdicts import result_of

_WORDS = {
    "passed": "PASS",
    "failed": "FAIL",
    "timed out": "FAIL",
    "errored": "ERROR",
    "ungraded": "DONE",
    "skipped": "SKIP",
}


class Console:
    def __init__(self, plan: Plan, *, stdout_taken: bool) -> None:
        self._plan, self._stream = plan, sys.stderr if stdout_taken else sys.stdout

    def say(self, text: str) -> None:
        self._stream.write(printable(self._plan.redactor.text(text)) + "\n")

    def note(self, text: str) -> None:
        """On stderr, in any case."""
        self._stream.flush()
        print(printable(self._plan.redactor.text(text)), file=sys.stderr)

    def trial(
        self, name: str, result: TrialResult, amiss: Iterable[GraderResult] | None = None
    ) -> None:
        """`amiss` are the graders to show, by default those that did not pass."""
        grade, verbose = result.grade, self._plan.options.verbose
        about = result.error or result.skip_reason or "not graded"
        if grade:
            about = f"{grade.evidence}, score {grade.score:.3g}"
        lines = [f"{_WORDS[result_of(result)]:5} {name}: {about}"]
        details = grade.details if grade else ()
        amiss = [one for one in details if not one.passed] if amiss is None else list(amiss)
        for one in details:
            kept = one.metadata and one.metadata.get("kept")
            if verbose or kept or any(one is other for other in amiss):
                outcome = "error" if one.errored else "passed" if one.passed else "failed"
                evidence = one.evidence if verbose else shorten(one.evidence, 400)
                lines.append(f"{outcome}: {one.name}: {evidence}{f' ({kept})' if kept else ''}")
        self.say("\n".join(lines).replace("\n", "\n      "))
