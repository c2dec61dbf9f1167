"""Finding skills, and reading their front matter."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from trialrun.inputs.documents.document import Document, DocumentError
from trialrun.inputs.project.config import Project
from trialrun_core import Skill, TrialrunError

SKILL_FILE = "SKILL.md"
_DEPTH = 5
_AGENTS_FOLDERS = (".claude/skills", ".agents/skills")
_FRONT_MATTER = re.compile(
    rb"(?:\xef\xbb\xbf)?(---[ \t]*\r?\n(?:.*?\n)??)---[ \t]*\r?(?:\n|\Z)", re.S
)


def front_matter(skill_file: Path) -> Any:
    """The YAML at the top of a SKILL.md, or None. Raises `DocumentError` or OSError."""
    found = _FRONT_MATTER.match(skill_file.read_bytes())
    return Document(skill_file, found[1]).data() if found else None


def read_skill(folder: Path) -> Skill:
    """Its folder names it, if its front matter does not or cannot be read."""
    try:
        matter = front_matter(folder / SKILL_FILE)
    except TrialrunError:
        matter = None
    known = matter if isinstance(matter, dict) else {}
    name, description = known.get("name") or folder.name, known.get("description") or ""
    return Skill(name=str(name), description=str(description), path=folder)


def front_matter_problem(skill_file: Path) -> str | None:
    """Why front matter that it seems to have cannot be read."""
    try:
        matter = front_matter(skill_file)
        start = skill_file.read_bytes().lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n")
    except DocumentError as error:
        line = error.location and error.location.line
        where = f"line {line}: " if line else ""
        return f'{where}{error.message}; a value that holds ": " needs quotes'
    except OSError as error:
        return error.strerror
    if isinstance(matter, dict):
        odd = [key for key in ("name", "description") if isinstance(matter.get(key), dict | list)]
        return f"its {odd[0]} is not text; put it in quotes" if odd else None
    if matter is not None:
        return "it is not a map; write lines such as name: notes"
    if start.startswith(b"-\0-\0-"):
        return "the file is UTF-16; save it as UTF-8"
    if start.startswith(b"---"):
        return "it must start on the first line, hold a name, and end with a --- line"
    return None


def discover_skills(start: Path, folders: Iterable[str] = ("skills",)) -> list[Path]:
    """The skill at or above `start`, else those in its usual folders, else any below it."""
    for folder in [start, *start.parents][:11]:
        if (folder / SKILL_FILE).is_file():
            return [folder]
    usual = [skill for name in (*folders, ".github/skills") for skill in _scan(start / name)]
    return list(dict.fromkeys(usual)) or _scan(start)


def find_skills(folder: Path, project: Project) -> list[Skill]:
    """Those that `--skill-dir` finds for a folder, else those in its agents' own folders.

    Each `path` is the skill's own folder.
    """
    found = discover_skills(folder, project.config.paths.skills)
    return list(map(read_skill, found or discover_skills(folder, _AGENTS_FOLDERS)))


def _scan(folder: Path, depth: int = _DEPTH) -> list[Path]:
    if (folder / SKILL_FILE).is_file():
        return [folder]
    if depth == 0 or not folder.is_dir():
        return []
    skipped = ("node_modules", "vendor")
    inner = [
        one for one in sorted(folder.iterdir()) if one.name[0] != "." and one.name not in skipped
    ]
    return [skill for one in inner if one.is_dir() for skill in _scan(one, depth - 1)]
