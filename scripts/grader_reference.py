"""Write the reference part of docs/graders.md from the installed graders.

Run it after changing a grader's `Config` or docstring: python scripts/grader_reference.py
"""

import inspect
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from trialrun.inputs.plugins import new_plugins
from trialrun_core.loader import kinds

PAGE = Path(__file__).parent.parent / "docs" / "graders.md"
START = "<!-- scripts/grader_reference.py writes what follows. -->"
END = "<!-- End of the generated part. -->"

# Each type's `config`, in the page's order. The tests grade a sample trial with each of them.
EXAMPLES = {
    "output-contains": "substring: all tests pass",
    "output-not-contains": "substring: FIXME\ncase_sensitive: true",
    "output-matches": r"pattern: '(?i)\b\d+ tests?\b'",
    "output-not-matches": "pattern: (?i)sorry|unable to",
    "transcript-contains": "substring: running the tests",
    "transcript-not-contains": "substring: skip the test",
    "transcript-matches": "pattern: (?i)root cause",
    "transcript-not-matches": "pattern: (?i)give up",
    "assistant-contains-tool-output": "tools: [bash]\n" r"pattern: '(\d+) passed'",
    "completed": "",
    "exit-success": "",
    "file-exists": "path: tests/**/test_*.py",
    "file-not-exists": "path: '**/*.{bak,orig}'",
    "file-contains": "path: src/*.py\nvalue: def add(",
    "file-not-contains": "path: src/*.py\nvalue: breakpoint()",
    "file-matches": "path: src/calc.py\n" r"pattern: return a \+ b",
    "file-not-matches": "path: tests/**\n" r"pattern: '@pytest\.mark\.(skip|xfail)'",
    "diff-contains": r"pattern: (?m)^\+.*return a \+ b",
    "diff-not-contains": "value: breakpoint()",
    "diff-empty": "",
    "work-matches": "patterns: [calc\\.py, pytest]\nwhere: actions",
    "files-changed": "only: [src/**]\nrequired: [src/calc.py]\ndisallowed: ['**/conftest.py']",
    "tool-calls": """\
required:
  - {kind: shell, command: pytest, result: passed}
disallowed:
  - web_fetch
  - {name: ., write_only: true, pattern: ^tests/}
sequence: [{kind: read}, {kind: edit}, {kind: shell}]""",
    "skill-invocation": "required: [debugging]\ndisallowed: [deploy]",
    "system-event": "disallowed: [compaction]",
    "token-budget": "max: 50000",
    "tool-call-count": "max: 3\ntools: [^bash$]",
    "turn-count": "max: 5",
    "step-count": "max: 5",
    "error-count": "max: 0",
    "wall-time": "max: 2m",
    "max-repeat": "max: 3\nmax_cycle_period: 2",
    "loop-outcome": "max_acceptable_retries: 2",
    "run-command": "command: python3 tests/test_calc.py\nstdout_not_matches: (?i)warning",
    "program": "program: python3\nargs: [brevity.py]",
    "custom-metrics": """\
assertions:
  - {metric: coverage, min: 0.8}
  - {metric: failures, equals: 0}""",
    "harbor": "task: tasks/hello",
    "prompt": "prompt: Was the cause fixed, and not the test?\nevidence: [trajectory, diff]",
    "panel": "models: [judge-a, judge-b, judge-c]\naggregation: median",
}

_BOUNDS = {"minimum": "≥", "maximum": "≤", "exclusiveMinimum": ">", "exclusiveMaximum": "<"}
Schema = dict[str, Any]


def _type(schema: Schema) -> str:
    if "$ref" in schema:
        return _title(schema["$ref"].rpartition("/")[2])
    if options := schema.get("anyOf") or schema.get("oneOf"):
        return " or ".join(_type(option) for option in options if option.get("type") != "null")
    if values := schema.get("enum") or [schema[key] for key in ("const",) if key in schema]:
        return ", ".join(map(_value, values))
    if schema.get("type") == "array":
        item = _type(schema["items"])
        return f"list of ({item})" if " or " in item else f"list of {item}"
    if schema.get("type") == "object":
        return f"map of {_type(schema['additionalProperties'])}"
    bounds = [f"{sign} {schema[key]:g}" for key, sign in _BOUNDS.items() if key in schema]
    return f"{schema.get('type', 'any')} {', '.join(bounds)}".strip()


def _title(model: str) -> str:
    """`RequiredEntry` as `required entry`."""
    return "".join(f" {letter.lower()}" if letter.isupper() else letter for letter in model).strip()


def _value(value: Any) -> str:
    return f"`{value if isinstance(value, str) else json.dumps(value)}`".replace('"', "")


def _table(schema: Schema, keys: list[str]) -> Iterator[str]:
    yield "| Key | Value | Default | Meaning |\n|---|---|---|---|"
    required = schema.get("required", [])
    for key in sorted(keys, key=lambda key: key not in required):
        field = schema["properties"][key]
        default = "" if field.get("default") in (None, [], {}) else _value(field["default"])
        cells = f"`{key}`", _type(field), "required" if key in required else default
        meaning = field.get("description", "").replace("|", r"\|")
        yield f"| {' | '.join(cells)} | {meaning} |"
    yield ""


def _keys(model: Any) -> Iterator[str]:
    schema = model.model_json_schema()
    if not schema["properties"]:
        yield "It takes no `config`.\n"
        return
    yield from _table(schema, list(schema["properties"]))
    shown: dict[str, Schema] = {}
    for name, part in schema.get("$defs", {}).items():
        fields = part["properties"]
        # A map that extends an earlier one lists only what it adds.
        base = next((t for t in reversed(shown) if shown[t].keys() <= fields.keys()), None)
        also = f", besides those of a {base}" if base else ""
        yield f"Keys of each {_title(name)}{also}:\n"
        yield from _table(part, [key for key in fields if not base or key not in shown[base]])
        shown[_title(name)] = fields


def _example(name: str) -> str:
    config = "".join(f"\n    {line}" for line in EXAMPLES[name].splitlines())
    return f"- type: {name}" + (f"\n  config:{config}" if config else "")


def reference() -> str:
    plugins = new_plugins()
    if lacking := sorted(set(plugins.names(kinds.GRADER)) - EXAMPLES.keys()):
        raise SystemExit(f"error: add an example of {', '.join(lacking)} to EXAMPLES in {__file__}")
    # Spellings that share their code and keys share a section.
    sections: dict[tuple[type, type], list[str]] = {}
    for name in EXAMPLES:
        grader = plugins.get(kinds.GRADER, name)
        sections.setdefault((type(grader), grader.Config), []).append(name)
    lines = []
    for (grader_class, config), names in sections.items():
        lines += [f"### {', '.join(f'`{name}`' for name in names)}\n"]
        lines += [f"{inspect.getdoc(grader_class)}\n", *_keys(config)]
        lines += ["```yaml", *map(_example, names), "```\n"]
    return "\n".join(lines)


def render(page: str) -> str:
    """The page, with its generated part made afresh."""
    return f"{page[: page.index(START)]}{START}\n\n{reference()}\n{page[page.index(END) :]}"


if __name__ == "__main__":
    PAGE.write_text(render(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
