"""A case's expectations and assertions, as rubric lines and graders. None is ever executed."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from trialrun_core import Pattern
from trialrun_eval_provider_skill.entries import first_text

CHECK_KEYS = ("expectations", "assertions", "must_have", "forbidden_behaviors")
_OPERANDS = ("value", "pattern", "patterns", "path", "command", "script", "expected", "schema")
# For each type: where it looks, whether it must not match, and whether `value` is a regex.
_TYPED = {
    "content_contains": ("result", False, False),
    "content_not_contains": ("result", True, False),
    "content_regex": ("result", False, True),
    "ordered_content": ("result", False, True),
    "behavior_contains": ("actions", False, False),
    "behavior_not_contains": ("actions", True, False),
}
_CODE = re.compile(r"[=!<>]=|\w\s[<>]\s\d|\$\(|&&|\|\s*\w|^(grep|test|ls|cat|jq|find|python3?|\[) ")


@dataclass
class Checks:
    warn: Callable[[str], None]
    rubric: dict[str, bool] = field(default_factory=dict)
    """Each line, and whether it must pass."""
    graders: list[dict[str, Any]] = field(default_factory=list)

    def read(self, case: Mapping[str, Any]) -> None:
        for key in CHECK_KEYS:
            for check in _listed(case.get(key)):
                if isinstance(check, Mapping):
                    self._add(check)
                elif not isinstance(check, str):
                    self.warn(f"{_shown(check)} is no sentence, so it is not checked")
                elif check.strip():
                    lead = "The agent does not do this: " * (key == "forbidden_behaviors")
                    self.rubric[lead + check.strip()] = True

    def _add(self, check: Mapping[str, Any]) -> None:
        words = first_text(check, ("text", "description", "assertion"))
        label, code = first_text(check, ("name", "id")), first_text(check, ("check",))
        why = None
        if any(key in check for key in _OPERANDS):
            try:
                self.graders.append(_grader(check, self._free_name(words or label)))
                return
            except ValueError as error:
                why = str(error)
        elif code and (words or _CODE.search(code)):
            why = "its check is not run as code"
        line = words or (f"{label}: {code}" if label and code else code)
        if words and code:
            line = f"{words} ({code})"
        if line:
            line = line.strip()
            self.rubric[line] = self.rubric.get(line, False) or not check.get("advisory")
        if why or not line:
            fate = "the judge decides it from its words" if line else "it is not checked"
            self.warn(f"{_shown(line or check)}: {why or 'it has no text'}, so {fate}")

    def _free_name(self, name: str | None) -> str | None:
        taken = {one["name"] for one in self.graders}
        return f"{name} ({len(self.graders) + 1})" if name and name in taken else name


def _listed(value: Any) -> Iterator[Any]:
    yield from value if isinstance(value, list) else [] if value is None else [value]


def _shown(check: Any) -> str:
    return json.dumps(check, ensure_ascii=False)[:200]


def _grader(check: Mapping[str, Any], name: str | None) -> dict[str, Any]:
    """Raises ValueError, which says why there can be none."""
    kind = str(check.get("type"))
    if kind not in _TYPED:
        raise ValueError(
            f'a check of type "{kind}" cannot be run' if "type" in check else "it has no type"
        )
    if check.get("advisory"):
        raise ValueError("an advisory check cannot be a grader, which would fail the trial")
    where, negate, value_is_regex = _TYPED[kind]
    key = next((key for key in ("patterns", "pattern", "value") if key in check), "pattern")
    texts = list(_listed(check.get(key)))
    if not texts or not all(isinstance(one, str) and one for one in texts):
        raise ValueError(f'its "{key}" is not text')
    if len(texts) > 1 and kind != "ordered_content":
        raise ValueError('only "ordered_content" takes several patterns')
    if kind == "ordered_content":
        patterns = list(map(_regex_or_literal, texts))
    elif key == "value" and not value_is_regex:
        patterns = [_literal(texts[0])]
    else:
        patterns = [_by_line(Pattern(texts[0]))]
    config = {"patterns": patterns, "where": where, "negate": negate}
    return {"type": "work-matches", "name": name, "config": config}


def _literal(text: str) -> str:
    return "(?i)" + re.sub(r"[\\^$.*+?()\[\]{}|]", r"\\\g<0>", text)


def _regex_or_literal(text: str) -> str:
    """Authors put plain Markdown, such as `> **Note**`, among the patterns of a sequence."""
    try:
        return _by_line(Pattern(text))
    except ValueError:
        return _literal(text)


def _by_line(pattern: Pattern) -> str:
    """Authors write `^` for the start of a line."""
    return f"(?{''.join(sorted({*pattern.flags, 'm'}))}){pattern.source}"
