"""Checks of a SKILL.md: its front matter, its length and its links."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from trialrun.commands.lint.findings import finding, read_text
from trialrun.inputs.documents.document import Document, DocumentError
from trialrun.inputs.documents.site import Site, as_diagnostic
from trialrun.inputs.project.skill_links import markdown_links
from trialrun.inputs.project.skills import SKILL_FILE
from trialrun_core import Diagnostic

_MOST_LINES = 500
_LONGEST = {"name": 64, "description": 1024, "compatibility": 500}
_FRONT_MATTER = re.compile(r"(---[ \t]*\n(?:.*?\n)??)---[ \t]*(?:\n|\Z)", re.S)
_ABSOLUTE = re.compile(r"/|[A-Za-z]:/")


@dataclass
class CheckedSkill:
    file: Path
    text: str = ""
    fields: dict[str, Any] = field(default_factory=dict)
    found: list[Diagnostic] = field(default_factory=list)


def check_skill(folder: Path) -> CheckedSkill:
    skill = CheckedSkill(folder / SKILL_FILE)
    try:
        skill.text = read_text(skill.file)
    except ValueError as error:
        skill.found.append(finding(skill.file, None, "FILE-READ-ERROR", str(error)))
        return skill
    if (lines := skill.text.count("\n") + 1) > _MOST_LINES:
        message = f"it has {lines} lines, over the limit of {_MOST_LINES}"
        hint = "move detail into references/"
        skill.found.append(finding(skill.file, _MOST_LINES, "file-length", message, hint))

    head = _FRONT_MATTER.match(skill.text)
    try:
        site = Site(Document(skill.file, head[1].encode() if head else b""), found=skill.found)
        fields = site.document.data() or {}
    except DocumentError as error:
        error.code = "frontmatter-parse"
        skill.found.append(as_diagnostic(error))
    else:
        if isinstance(fields, dict):
            skill.fields = fields
            _check_fields(fields, folder.name, site)
        else:
            site.error("frontmatter-parse", "the front matter must be a map")
    # Blank lines in place of the front matter keep the line numbers.
    body = "\n" * head[0].count("\n") + skill.text[head.end() :] if head else skill.text
    skill.found += _check_links(skill.file, body)
    return skill


def _check_fields(fields: dict[str, Any], folder: str, site: Site) -> None:
    for key in ("name", "description"):
        value = fields.get(key)
        if value is None or (isinstance(value, str) and not value.strip()):
            hint = None if fields else "start the file with front matter, between two --- lines"
            site.at(key).error(f"{key}-missing", "is required", hint)
        elif not isinstance(value, str):
            site.at(key).error(f"{key}-missing", "expected a string", "put it in quotes")
    for key, limit in _LONGEST.items():
        if isinstance(value := fields.get(key), str) and len(value) > limit:
            message = f"has {len(value)} characters, over the limit of {limit}"
            site.at(key).error(f"{key}-length", message)
    if isinstance(name := fields.get("name"), str) and name.strip():
        _check_name(name, folder, site.at("name"))

    for key in ("compatibility", "allowed-tools"):
        if key in fields and not isinstance(fields[key], str):
            site.at(key).error(f"{key}-type", "expected one string")
    if fields.get("compatibility") == "":
        site.at("compatibility").error("compatibility-length", "must not be empty", "remove it")
    metadata = fields.get("metadata", {})
    if not isinstance(metadata, dict):
        site.at("metadata").error("metadata-type", "expected a map of strings")
        return
    for key, value in metadata.items():
        if not isinstance(value, str):
            site.at("metadata", key).error("metadata-type", "expected a string", "put it in quotes")


def _check_name(name: str, folder: str, site: Site) -> None:
    if not re.fullmatch(r"[a-z0-9-]+", name):
        site.error("name-format", "may hold only a-z, 0-9 and hyphens")
    if name.strip("-") != name:
        site.error("name-hyphen-edge", "must not start or end with a hyphen")
    if "--" in name:
        site.error("name-consecutive-hyphens", "must not have two hyphens in a row")
    if name != folder:
        site.error("name-directory-mismatch", f'must be the name of its folder, "{folder}"')


def _check_links(file: Path, body: str) -> Iterator[Diagnostic]:
    for line, target in markdown_links(body):
        path = Path(os.path.normpath(file.parent / target))
        if _ABSOLUTE.match(target):
            code, problem = "valid-ref-absolute-path", "is absolute; make it relative to the skill"
        elif not path.is_relative_to(file.parent):
            code, problem = "valid-ref-outside-skill-dir", "leads outside the skill's folder"
        elif not os.path.exists(path):
            code, problem = "valid-ref-missing", "leads to no file"
        else:
            continue
        yield finding(file, line, code, f'the link "{target}" {problem}')
