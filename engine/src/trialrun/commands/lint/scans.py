"""The scans that are asked for by flag: what a skill points to, and what it depends on."""

import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

from markdown_it import MarkdownIt

from trialrun.base.text import shorten
from trialrun.commands.lint.findings import finding, line_of, read_text
from trialrun.commands.lint.skills import CheckedSkill
from trialrun_core import Diagnostic, TrialrunError

_URL = re.compile(r"""https?://(?:\[[0-9a-f:]+\])?[^\s<>()\[\]"'`|]*""", re.I)
_STANDS_FOR_NO_SITE = re.compile(
    r"localhost|127(\.\d+){3}|::1|(.*\.)?(example\.(com|org|net)|contoso\.com)"
    r"|your-.*|.*[{$*+].*"
)
_PIPE_TO_SHELL = re.compile(r"\b(?:curl|wget)\b[^|]{0,2000}\|\s*(?:sudo\s+)?(?:ba)?sh\b")
_INSTALLERS = {"https://dot.net/v1/dotnet-install.sh", "https://aka.ms/dotnet-install.sh"}
_SCRIPT_TAG = re.compile(r"<script\b[^>]{0,2000}>", re.I)
_REMOTE_SOURCE = re.compile(r"""\ssrc\s*=\s*["']?(?:https?:)?//""", re.I)

_SCRIPT_SUFFIXES = (".ps1", ".sh", ".py", ".bat", ".cmd", ".bash")
_INVOKES = re.compile(r"\binvokes\s+[`'\"]?[\w./-]*\w\.\w", re.I)
_TOOL_REFERENCE = re.compile(r"#tool:([\w/]+)[\w/-]*")
_BUILT_IN_TOOLS = {
    *("ask_user", "bash", "create", "edit", "fetch_copilot_cli_documentation", "glob", "grep"),
    *("powershell", "read", "report_intent", "search", "skill", "sql", "store_memory", "task"),
    *("view", "web_fetch", "web_search"),
}


class AllowList:
    """One entry a line, in any case. A line that starts with `#` is a comment."""

    def __init__(self, file: Path, flag: str) -> None:
        self.name = file.name
        try:
            lines = read_text(file).lower().splitlines()
        except ValueError as error:
            raise TrialrunError(f"{flag} {file}: {error}") from None
        entries = (re.sub(r"(^|\s)#(?!tool:).*", "", line).strip() for line in lines)
        self.entries = set(filter(None, entries))

    def has_site(self, host: str, path: str) -> bool:
        for entry in self.entries:
            domain, _, prefix = entry.rstrip("/").partition("/")
            if prefix and host == domain and f"{path.lower()}/".startswith(f"/{prefix}/"):
                return ".." not in path.split("/")
            if not prefix and f".{host}".endswith(f".{domain}"):
                return True
        return False


def scan_references(skill: CheckedSkill, known: AllowList) -> Iterator[Diagnostic]:
    folder = skill.file.parent
    yield from _scan_text(skill.file, skill.text, known)
    for file in sorted([*folder.glob("*.agent.md"), *folder.glob("references/*.md")]):
        try:
            text = read_text(file)
        except ValueError as error:
            yield finding(file, None, "FILE-READ-ERROR", str(error))
        else:
            yield from _scan_text(file, text, known)


def _scan_text(file: Path, text: str, known: AllowList) -> Iterator[Diagnostic]:
    fences = [token.map for token in MarkdownIt().parse(text) if token.type == "fence"]
    fenced = {index for span in fences if span for index in range(*span)}
    for index, line in enumerate(text.split("\n")):
        for url in _urls(line):
            host, path = _split(url)
            if not host or _STANDS_FOR_NO_SITE.fullmatch(host):
                continue
            shown = shorten(url, 120)
            plain = url.lower().startswith("http:") and host != "schemas.microsoft.com"
            if plain and index not in fenced:
                yield finding(file, index + 1, "HTTP-NOT-HTTPS", f"{shown} is plain http")
            if not known.has_site(host, path):
                hint = f"if it is meant, add {host} to {known.name}"
                yield finding(file, index + 1, "EXTERNAL-DOMAIN", f"{shown} is not listed", hint)
        for pipe in _PIPE_TO_SHELL.finditer(line):
            if not (urls := set(_urls(pipe[0]))) or urls - _INSTALLERS:
                message = "a download is piped into a shell"
                yield finding(file, index + 1, "PIPE-TO-SHELL", message, "save it, then check it")
    for tag in _SCRIPT_TAG.finditer(text):
        if _REMOTE_SOURCE.search(tag[0]) and not re.search(r"\sintegrity\s*=", tag[0], re.I):
            message = 'a remote script has no "integrity" attribute'
            yield finding(file, line_of(text, tag.start()), "SCRIPT-NO-SRI", message)


def _urls(text: str) -> list[str]:
    return [url.rstrip(".,;:!?*_") for url in _URL.findall(text)]


def _split(url: str) -> tuple[str, str]:
    try:
        parts = urlsplit(url.replace("\\", "/"))
    except ValueError:
        return url, ""
    return parts.hostname or "", parts.path


def scan_dependencies(skill: CheckedSkill, allowed: AllowList) -> Iterator[Diagnostic]:
    folder, text = skill.file.parent, skill.text
    name = skill.fields.get("name") or folder.name

    def warn(file: Path, line: int | None, code: str, what: str, key: str) -> list[Diagnostic]:
        hint = f'if it is meant, add "{key}" to {allowed.name}'
        listed = key.lower() in allowed.entries
        return [] if listed else [finding(file, line, code, what, hint, "warning")]

    for file in sorted(folder.glob("scripts/**/*")):
        if file.suffix.lower() in _SCRIPT_SUFFIXES and file.is_file():
            key = f"script:{name}:{file.relative_to(folder).as_posix()}"
            yield from warn(file, None, "SCRIPT-FILE", "the skill bundles a script", key)
    if _INVOKES.search(str(skill.fields.get("description"))):
        line, what = line_of(text, text.find("description:")), "the description names a script"
        yield from warn(skill.file, line, "INVOKES-SCRIPT", what, f"invokes:{name}")
    for index, content in enumerate(text.split("\n")):
        for found in _TOOL_REFERENCE.finditer(content):
            # Vally's keys stop at a hyphen in the tool's name.
            short = f"tool-ref:{name}:#tool:{found[1]}".lower()
            if found[1].lower() not in _BUILT_IN_TOOLS and short not in allowed.entries:
                what, key = f"{found[0]} is no built-in tool", f"tool-ref:{name}:{found[0]}"
                yield from warn(skill.file, index + 1, "NON-BUILTIN-TOOL-REF", what, key)
