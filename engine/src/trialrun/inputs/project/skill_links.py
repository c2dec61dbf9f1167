"""What a skill refers to outside its folder: by symbolic link, or by a link in its SKILL.md."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from trialrun.inputs.project.skills import SKILL_FILE

_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+:|//")


class Link(NamedTuple):
    name: str
    """From the skill's folder."""
    target: Path
    """A real path, which need not exist."""
    is_loop: bool


def outward_links(skill: Path) -> Iterator[Link]:
    """The symbolic links that would break in a copy, and those in the folders that they lead to."""

    def within(top: Path, prefix: str, around: tuple[Path, ...]) -> Iterator[Link]:
        for folder, folders, names in os.walk(top):
            if "pyvenv.cfg" in names:  # A virtual environment must link to its Python.
                folders.clear()
            for path in filter(Path.is_symlink, (Path(folder, one) for one in folders + names)):
                text, target = os.readlink(path), Path(os.path.realpath(path))
                name = os.path.relpath(path, top)
                way = os.path.normpath(os.path.join(os.path.dirname(name), text))
                if os.path.isabs(way) or way.split("/")[0] == "..":
                    is_loop = any(one.is_relative_to(target) for one in (*around, Path(folder)))
                    yield Link(prefix + name, target, is_loop)
                    if not is_loop and target.is_dir():
                        yield from within(target, f"{prefix}{name}/", (*around, Path(folder)))

    return within(skill.resolve(), "", ())


def unusable_link(skill: Path, spec_dir: Path) -> str | None:
    """Why one cannot be brought along. A skill must not reach all that its user can read."""
    real = skill.resolve()
    bounds = [Path(os.path.commonpath([real, spec_dir.resolve()]))]
    bounds = [one for one in bounds if not Path.home().is_relative_to(one)]
    bounds += [real, *[one for one in real.parents if os.path.lexists(one / ".git")][:1]]
    for link in outward_links(skill):
        if not link.target.exists():
            problem = "which is not there"
        elif link.is_loop:
            problem = "which holds the link itself"
        elif not any(link.target.is_relative_to(one) for one in bounds):
            problem = "which is outside the skill's repository"
        else:
            continue
        return f"{skill / link.name} links to {link.target}, {problem}"
    return None


def markdown_links(body: str) -> Iterator[tuple[int, str]]:
    """The line and path of each link and image that is no URL."""
    from markdown_it import MarkdownIt

    for block in MarkdownIt().parse(body):
        line = block.map[0] + 1 if block.map else 1
        for token in block.children or ():
            line += token.type in ("softbreak", "hardbreak")
            if token.type in ("link_open", "image"):
                link = str(token.attrs.get("href") or token.attrs.get("src") or "")
                target = unquote(link.partition("#")[0]).replace("\\", "/")
                if target and not _URL.match(target):
                    yield line, target


def unstaged_references(skill: Path, staged: Iterable[tuple[Path, str]]) -> Iterator[str]:
    """Links in its SKILL.md that lead nowhere in a workspace of these sources and their places."""
    try:
        text = (skill / SKILL_FILE).read_text("utf-8", errors="replace")
    except OSError:  # The check of its front matter reports that.
        return
    if "](" not in text and "]:" not in text:
        return
    places = [(source, Path(os.path.normpath(dest))) for source, dest in staged]
    for target in dict.fromkeys(target for _, target in markdown_links(text)):
        path = Path(os.path.normpath(os.path.join(skill.name, target)))
        sources = (src / path.relative_to(at) for src, at in places if path.is_relative_to(at))
        if path.parts[:1] == ("..",) or not any(map(os.path.exists, sources)):
            yield target
