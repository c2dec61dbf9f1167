"""The step or line that a failed grader rests on: as it says, or else by what it quotes."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from trialrun_core.report import step_numbers
from trialrun_grading.places import in_diff, line_at
from trialrun_report_standard.evidence import data_of, flat
from trialrun_report_standard.trials import Node

_QUOTE = re.compile(r"""(?<![\w/])(?:'(.+?)'|"(.+?)"|`(.+?)`|“(.+?)”|/(.+?)/[a-z]{0,3})(?![\w/])""")
_NOT_LITERAL = re.compile(r"\\[A-Za-z]|\(\?\w*:?|\[.*?\]|\{[\d,]*\}|(?<!\\)[.^$*+?()|]")
_FILE_AND_LINE = re.compile(r'(?<![\w./-])([\w./-]+\.\w+)(?::|", line )(\d{1,9})')
_SHORTEST_QUOTE = 6
"""Of a grader that may have read anything. A shorter one is found by chance."""
_MOST_QUOTES = 12
_LONGEST_SEARCHED = 4000


@dataclass(frozen=True)
class Place:
    step: int | None = None
    file: str | None = None
    line: int | None = None
    removed: bool = False
    is_answer: bool = False
    guessed: bool = False
    quoted: str | None = None
    """What stands there, if it was found by a search."""

    def __str__(self) -> str:
        where = self.file or (f"the answer, step {self.step}" if self.is_answer else None)
        line = f", {'removed ' * self.removed}line {self.line}" if self.line else ""
        return (where or f"step {self.step}") + line


@dataclass
class Work:
    """What the agent said, did and changed, as a trial's page shows it."""

    stored: Sequence[Node]
    said: Node
    changes: Node
    events: list[Node] = field(init=False)
    """With the task and the answer added, where the agent emitted no such message."""

    def __post_init__(self) -> None:
        prompt, output = self.said.get("prompt"), self.said.get("output")
        self._added = int(bool(prompt) and all(e["type"] != "user_message" for e in self.stored))
        self.events = [{"type": "user_message", "data": {"content": prompt}}] * self._added
        self.events += self.stored
        answers = (n for n, text in self._texts("assistant_message") if text == output)
        self._answer = max(answers, default=None)
        if output and self._answer is None:
            self._answer = len(self.events)
            self.events.append({"type": "assistant_message", "data": {"content": output}})

    @cached_property
    def steps(self) -> list[int | None]:
        return step_numbers(self.events)

    @cached_property
    def paths(self) -> list[str]:
        files = self.changes.get("files", ())
        return [one[key] for one in files for key in ("path", "from") if key in one]

    def place_of(self, grader: Node) -> Place | None:
        """Its own pointer comes before those of its unmet checks."""
        parts = list(_unmet_parts(grader))
        if pointers := [one["restsOn"] for one in parts if "restsOn" in one]:
            return self._pointed(pointers[0])
        if grader.get("status") == "error":
            return None
        found = next(filter(None, self._guesses(grader, parts)), None)
        return found and replace(found, guessed=True)

    def answer(self, line: int | None = None) -> Place | None:
        step = None if self._answer is None else self.steps[self._answer]
        return Place(step=step, line=line, is_answer=True) if step else None

    def _pointed(self, pointer: Node) -> Place | None:
        line = pointer.get("line")
        if file := pointer.get("file"):
            return Place(
                file=file.removeprefix("./"), line=line, removed=bool(pointer.get("removed"))
            )
        if "event" not in pointer:
            return self.answer(line)
        if pointer["event"] >= len(self.stored):
            return None
        index = pointer["event"] + self._added
        step = next(filter(None, self.steps[index:]), None)  # The start of a turn is no step.
        is_message = self.events[index]["type"] == "assistant_message"
        return Place(step=step, line=line if is_message else None) if step else None

    def _guesses(self, grader: Node, parts: Sequence[Node]) -> Iterator[Place | None]:
        """The likeliest first. A grader of a known type is looked for only in what it reads."""
        kind = grader.get("graderType") or grader["name"]
        said = "\n".join(one["evidence"] for one in parts)[:_LONGEST_SEARCHED]
        found = "\n".join(one.get("found", "") for one in parts)[:_LONGEST_SEARCHED]
        if kind.startswith("output-"):
            yield from (self._in_answer(one) for one in _quotes(said))
            yield self.answer()
        elif kind.startswith("transcript-"):
            yield from (self._in_steps("assistant_message", one) for one in _quotes(said))
        elif kind.startswith("diff-"):
            yield from (self._in_patch(one, "+- ") for one in _quotes(said))
        elif kind.startswith("file-"):
            for path in self._paths_in(f"{said}\n{found}"):
                yield from (self._in_patch(one, "+ ", path) for one in _quotes(said))
                yield Place(file=path)
        elif kind == "tool-calls":  # A call that is missing has no place.
            broken = "\n".join(line.partition("disallowed")[2] for line in said.split("\n"))
            conditions = re.findall(r"(?<==)/.+?/", broken)
            quotes = _quotes(" ".join(conditions) or broken)
            yield from (self._in_steps("tool_call", one) for one in quotes)
        else:
            for name, line in _FILE_AND_LINE.findall(f"{said}\n{found}"):
                paths = (one for one in self.paths if f"/{name}".endswith(f"/{one}"))
                yield from (Place(file=one, line=int(line) or None) for one in paths)
            is_open = grader.get("kind") == "llm" or kind not in _QUOTING_THEIR_CONFIG
            for one in _quotes(said, _SHORTEST_QUOTE) if is_open else ():
                yield self._in_answer(one) or self._in_patch(one, "+")
                kinds = ("tool_call", "assistant_message", "tool_result")
                yield from (self._in_steps(kind, one) for kind in kinds)

    def _paths_in(self, text: str) -> list[str]:
        words = {word.rstrip(".") for word in re.split(r"""[\s'"`,:()]+""", text)}
        return [path for path in self.paths if path in words or (" " in path and path in text)]

    def _texts(self, kind: str) -> Iterator[tuple[int, Any]]:
        for index, event in enumerate(self.events):
            if event["type"] == kind:
                data = data_of(event)
                if kind == "tool_call":
                    yield index, [data.get("toolName"), data.get("arguments")]
                else:
                    yield index, data.get("result" if kind == "tool_result" else "content")

    def _in_answer(self, quote: re.Pattern[str]) -> Place | None:
        output = self.said.get("output", "")
        if (match := quote.search(output)) and (
            place := self.answer(line_at(output, match.start()))
        ):
            return replace(place, quoted=_line_of(match))
        return None

    def _in_steps(self, kind: str, quote: re.Pattern[str]) -> Place | None:
        for index, value in self._texts(kind):
            if match := quote.search(text := flat(value)):
                line = line_at(text, match.start()) if kind == "assistant_message" else None
                return Place(step=self.steps[index], line=line, quoted=_line_of(match))
        return None

    def _in_patch(
        self, quote: re.Pattern[str], signs: str, path: str | None = None
    ) -> Place | None:
        patch = self.changes.get("patch", "")
        for _, match in zip(range(100), quote.finditer(patch), strict=False):
            at = in_diff(patch, match.start())
            sign = patch[patch.rfind("\n", 0, match.start()) + 1]
            if at and at.line and sign in signs and path in (None, at.file):
                removed = bool(at.removed)
                return Place(file=at.file, line=at.line, removed=removed, quoted=_line_of(match))
        return None


_QUOTING_THEIR_CONFIG = ("run-command", "skill-invocation", "system-event", "custom-metrics")


def _unmet_parts(grader: Node) -> Iterator[Node]:
    yield grader
    for part in grader.get("details", ()):
        if not part["passed"]:
            yield from _unmet_parts(part)


def _quotes(text: str, shortest: int = 1) -> list[re.Pattern[str]]:
    """What it quotes, to be sought as it is. A regex is never run: its plain parts stand for it."""
    found: list[str] = []
    for *quoted, regex in _QUOTE.findall(text):
        plain = [re.sub(r"\\(.)", r"\1", one) for one in _NOT_LITERAL.split(regex)]
        found += sorted((one for one in plain if len(one) > 2), key=len, reverse=True)
        found += filter(None, quoted)
    kept = [one for one in dict.fromkeys(found) if len(one) >= shortest][:_MOST_QUOTES]
    return [re.compile(re.escape(one), flags) for one in kept for flags in (0, re.IGNORECASE)]


def _line_of(match: re.Match[str]) -> str:
    text, at = match.string, match.start()
    start = text.rfind("\n", 0, at) + 1
    line = text[start:].partition("\n")[0]
    left, right = max(at - start - 100, 0), at - start + 300
    return "…" * (left > 0) + line[left:right] + "…" * (right < len(line))
