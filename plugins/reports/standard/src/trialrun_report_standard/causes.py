"""Why a trial failed: a box for each reason, with a link to the place that it rests on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from trialrun_grading.places import failing_lines, tells_of_failure
from trialrun_report_standard import evidence
from trialrun_report_standard.nodes import grid, node, note, one_line, present
from trialrun_report_standard.places import Place, Work
from trialrun_report_standard.trials import TONES, Node, Trial, errored
from trialrun_reporting.text import cut_middle

_LONGEST_QUOTE = 10_000
"""More than a trial stores of a crash."""
_COMMANDS = ("run-command", "program", "harbor")
_OF_FILES = ("file", "diff-", *_COMMANDS)


def unmet(graders: Sequence[Node]) -> list[Node]:
    return [one for one in graders if errored(one) or not one["passed"]]


def _quote(text: str) -> str:
    return cut_middle(text, _LONGEST_QUOTE)


def _sides(grader: Node) -> dict[str, str]:
    """What it wanted and found; or, if it does not say, what its first unmet check did."""
    sides = [side for side in ("wanted", "found") if side in grader]
    own = {side.capitalize(): _quote(grader[side]) or "(empty)" for side in sides}
    return own or next(filter(None, map(_sides, unmet(grader.get("details", ())))), {})


def _printed(grader: Node) -> str | None:
    """Vally keeps a command's output in the metadata, and has no `found`."""
    about = grader.get("metadata", {})
    streams = [(name, about.get(name)) for name in ("stdout", "stderr")]
    texts = {name: text.rstrip() for name, text in streams if isinstance(text, str) and text}
    lines = [line for name, text in texts.items() for line in failing_lines(name, text)]
    lines += [f"{name}:\n{cut_middle(text, 2000)}" for name, text in texts.items()]
    return "\n".join(lines) or None


def _output_box(title: str, text: str, tone: str, anchor: str | None = None) -> Node:
    """With the lines marked that tell of a failure. The first has the anchor."""
    lines = enumerate(text.split("\n"), 1)
    notes: list[Node] = [{"line": n, "tone": tone} for n, line in lines if tells_of_failure(line)]
    if notes and anchor:
        notes[0]["anchor"] = anchor
    return node("code", title=title, text=text, notes=notes or None)


@dataclass
class Finding:
    """A grader that failed or errored."""

    grader: Node
    work: Work
    number: int

    @property
    def anchor(self) -> str:
        return f"finding-{self.number}"

    @property
    def kind(self) -> str:
        return str(self.grader.get("graderType") or self.grader["name"])

    @cached_property
    def place(self) -> Place | None:
        return self.work.place_of(self.grader)

    @cached_property
    def sides(self) -> dict[str, str]:
        sides = _sides(self.grader)
        found = "Found" not in sides and (
            _printed(self.grader) or (self.place and self.place.quoted)
        )
        return sides | ({"Found": found} if found else {})

    @property
    def rests_on(self) -> str | None:
        place = self.place
        return f"{'Probably rests' if place.guessed else 'Rests'} on {place}" if place else None

    def remark(self) -> Node:
        """For the conversation or the diff to show at its place."""
        assert self.place
        word, tone = evidence.grader_state(self.grader)
        text = f"{self.grader['name']} {word}: {one_line(self.grader['evidence'])}"
        where: Node = {"step": self.place.step}
        if self.place.file:
            where = {"file": self.place.file, "removed": self.place.removed}
        return {"text": text, "tone": tone, "anchor": self.anchor, "line": self.place.line, **where}

    def _links(self, has_failing_line: bool) -> Iterator[Node]:
        place, work = self.place, self.work
        if place and (place.step or place.file in work.paths):
            yield node("link", text=self.rests_on, anchor=self.anchor)
            return
        if has_failing_line:
            yield node("link", text="Rests on the failing line", anchor=f"{self.anchor}-output")
        if place:
            why = "which the diff does not show" if work.changes else "but there is no diff"
            yield note(f"{self.rests_on}, {why}")
        # It rests on something that is missing, or on the whole. So these lead to what it read.
        is_judge, of_files = self.grader.get("kind") == "llm", self.kind.startswith(_OF_FILES)
        if is_judge and (answer := work.answer()):
            yield node("link", text=f"See {answer}", anchor=f"step-{answer.step}")
        if work.paths and (is_judge or of_files):
            yield node("link", text="See the changes", anchor="section-changes")
        elif work.events and not is_judge:
            yield node("link", text="See the conversation", anchor="section-conversation")

    def box(self) -> Node:
        grader = self.grader
        word, tone = evidence.grader_state(grader)
        is_output = self.kind.startswith(_COMMANDS) or errored(grader)
        sides = [
            _output_box(name, text, tone, f"{self.anchor}-output")
            if name == "Found" and is_output
            else node("code", title=name, text=text)
            for name, text in self.sides.items()
        ]
        long = any(len(side["text"]) > 400 for side in sides)
        parts = grader.get("details", ())
        # The only check of a grader says nothing that the grader has not.
        repeats = len(parts) == 1 and parts[0]["evidence"] in grader["evidence"]
        children = present(
            grid(*self._links(any("notes" in side for side in sides))),
            *(sides if long else [grid(*sides)]),
            evidence.graders_table(parts) if parts and not repeats else None,
        )
        title = f"{word.capitalize()}: {grader['name']}"
        text = _quote(grader["evidence"])
        return node("callout", tone=tone, title=title, text=text, children=children)

    def lines(self) -> Iterator[str]:
        yield f"- {self.grader['name']}: {_quote(self.grader['evidence'])}"
        yield from (f"  {name + ':':8}{text}" for name, text in self.sides.items())
        if self.rests_on:
            yield f"  {self.rests_on}"
        for one in unmet(self.grader.get("details", ())):
            yield f"  {one['name']}: {_quote(one['evidence'])}"


class Causes:
    def __init__(self, trial: Trial, work: Work) -> None:
        graders, self._tone = trial.grade.get("details", ()), TONES[trial.result]
        self._findings = [Finding(one, work, n) for n, one in enumerate(unmet(graders), 1)]
        named = {(one["name"], one["evidence"]) for one in graders}
        suffix = " error" if trial.result == "errored" else ""
        self._own = [
            (f"{name}{suffix}".replace("_", " ").capitalize(), _quote(text))
            for name, text in trial.reasons
            if (name, text) not in named and not (name == "grader" and any(map(errored, graders)))
        ]
        """The reasons that no grader gives: an error, a limit, a skip or the threshold."""

    def boxes(self) -> list[Node]:
        tone = self._tone
        own = [
            node("callout", tone=tone, title=name, children=[_output_box("Message", text, tone)])
            if "\n" in text
            else node("callout", tone=tone, title=name, text=text)
            for name, text in self._own
        ]
        return own + [one.box() for one in self._findings]

    def remarks(self, key: str) -> list[Node]:
        """The notes at a `step`, or in a `file`."""
        return [one.remark() for one in self._findings if one.place and getattr(one.place, key)]

    def text(self) -> str:
        lines = [f"- {name}: {text}" for name, text in self._own]
        lines += [line for one in self._findings for line in one.lines()]
        # Quoted text is indented, so that none of it can pass for a line of ours.
        return "\n".join(line.replace("\n", "\n" + " " * 10) for line in lines)
