"""YAML 1.2 files that remember where each value stands."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml
from yamlcore import CCoreLoader

from trialrun_core import Location, TrialrunError

MAX_BYTES = 32 << 20
MAX_DEPTH = 100
MAX_VALUES = 2_000_000
MAX_EXPANDED_CHARACTERS = 128 << 20

_TOO_DEEP = f"nesting is over the limit of {MAX_DEPTH} levels"
_CORE = "tag:yaml.org,2002:"
_SURROGATE_PAIR = re.compile(rb"\\u(d[89ab][0-9a-f]{2})\\u(d[c-f][0-9a-f]{2})", re.IGNORECASE)
_typer = CCoreLoader("")

Key = str | int


class DocumentError(TrialrunError):
    def __init__(self, message: str, location: Location, code: str = "eval-load-error") -> None:
        super().__init__(f"{location}: {message}")
        self.message, self.location, self.code = message, location, code


class Zipped(list[Any]):
    """A list tagged `!zip`."""


@dataclass(slots=True, eq=False)
class Node:
    line: int
    column: int
    text: str | None = None
    """None for a list or a map."""
    plain: bool = False
    tag: str | None = None
    is_map: bool = False
    children: list["Node"] = field(default_factory=list)
    """A map's keys and values alternate."""
    # What it comes to with its aliases expanded.
    values: int = 1
    characters: int = 0
    depth: int = 0

    def pairs(self) -> list[tuple["Node", "Node"]]:
        """A map's entries, those merged in with `<<` first."""
        own = list(zip(self.children[::2], self.children[1::2], strict=True))
        merged = []
        for key, value in own:
            if _is_merge(key):
                sources = [value] if value.is_map else value.children
                merged += [pair for source in reversed(sources) for pair in source.pairs()]
        return merged + [pair for pair in own if not _is_merge(pair[0])]


def _is_merge(key: Node) -> bool:
    return key.plain and key.text == "<<"


def typed(text: str, tag: str | None = None) -> Any:
    """What an unquoted scalar means. As in JSON, `1e3` and `1000` are the same number."""
    tag = tag or _typer.resolve(yaml.ScalarNode, text, (True, False))
    if tag == f"{_CORE}str":
        return text
    value = _typer.yaml_constructors[tag](_typer, yaml.ScalarNode(tag, text))
    whole = isinstance(value, float) and value.is_integer() and abs(value) < 2**53
    return int(value) if whole else value


def read_input(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            source = file.read(MAX_BYTES + 1)
    except OSError as error:
        message = f"cannot read it: {error.strerror}"
        raise DocumentError(message, Location(file=str(path))) from None
    if len(source) > MAX_BYTES:
        message = f"it is over the limit of {MAX_BYTES >> 20} MiB; split it"
        raise DocumentError(message, Location(file=str(path)))
    return source


class Document:
    def __init__(self, path: Path, source: bytes = b"") -> None:
        """Raises `DocumentError`. With no source, it is a file whose lines are unknown."""
        self.path, self.source = path, source
        self.root: Node | None = None
        try:
            self.root = self._parse(source)
        except yaml.MarkedYAMLError as error:
            raise self._syntax_error(error) from None
        except yaml.reader.ReaderError as error:
            line = source.count(b"\n", 0, error.position) + 1
            message = f"{error.reason}; save the file as UTF-8 text"
            raise DocumentError(message, Location(file=str(path), line=line)) from None

    @classmethod
    def read(cls, path: Path) -> "Document":
        return cls(path, read_input(path))

    def location(self, node: Node) -> Location:
        return Location(file=str(self.path), line=node.line, column=node.column)

    def data(self, substitute: Callable[[Node], Any] | None = None) -> Any:
        """Plain dicts and lists. `substitute` gives the value of each scalar that holds `${`."""

        def scalar(node: Node, text: str) -> Any:
            if substitute and "${" in text:
                return substitute(node)
            try:
                return typed(text, node.tag) if node.plain or node.tag else text
            except (ValueError, LookupError, yaml.YAMLError):
                problem = (
                    f'"{text[:40]}" is no {node.tag}' if node.tag else "the number is too long"
                )
                raise DocumentError(f"{problem}; put it in quotes", self.location(node)) from None

        def build(node: Node) -> Any:
            if node.text is not None:
                return scalar(node, node.text)
            if not node.is_map:
                items = [build(child) for child in node.children]
                return Zipped(items) if node.tag == "!zip" else items
            return {key_text(key): build(value) for key, value in node.pairs()}

        def key_text(node: Node) -> str:
            text = node.text or ""
            return str(substitute(node)) if substitute and "${" in text else text

        return build(self.root) if self.root else None

    def find(self, path: Sequence[Key], spellings: dict[str, str]) -> tuple[list[Key], Location]:
        """The path as the file spells it, and the place of as much of it as exists."""
        node, place, spelled = self.root, self.root, list(path)
        for index, step in enumerate(path):
            if node is None:
                break
            if node.is_map:
                entries = {key.text: (key, value) for key, value in node.pairs()}
                if step not in entries and spellings.get(str(step), "") in entries:
                    spelled[index] = spellings[str(step)]
                key, node = entries.get(str(spelled[index]), (None, None))
                place = key or place
            elif isinstance(step, int) and step < len(node.children):
                node = place = node.children[step]
            else:
                break
        return spelled, self.location(place) if place else Location(file=str(self.path))

    def _parse(self, source: bytes) -> Node | None:
        try:
            return self._compose(source)
        except yaml.MarkedYAMLError as error:
            if "invalid Unicode character escape" not in (error.problem or ""):
                raise
        # JSON is YAML, and writes an emoji as two escapes, which libyaml takes only as one.
        return self._compose(_SURROGATE_PAIR.sub(_join_surrogates, source))

    def _compose(self, source: bytes) -> Node | None:
        # PyYAML's composer recurses in C, so deep nesting would crash it before any check.
        top = Node(0, 0)
        open_nodes: list[tuple[Node, str | None]] = [(top, None)]
        anchors: dict[str | None, Node] = {}
        for event in yaml.parse(source, CCoreLoader):
            assert event.start_mark
            line, column = event.start_mark.line + 1, event.start_mark.column + 1
            if isinstance(event, yaml.ScalarEvent):
                text, anchor = event.value, event.anchor
                node = Node(line, column, text, not event.style, event.tag, characters=len(text))
            elif isinstance(event, yaml.CollectionStartEvent):
                is_map = isinstance(event, yaml.MappingStartEvent)
                open_nodes.append((Node(line, column, tag=event.tag, is_map=is_map), event.anchor))
                if len(open_nodes) <= MAX_DEPTH:
                    continue
                node, anchor = Node(line, column, depth=MAX_DEPTH), None
            elif isinstance(event, yaml.CollectionEndEvent):
                node, anchor = open_nodes.pop()
                if node.is_map:
                    self._check_keys(node)
            elif isinstance(event, yaml.AliasEvent):
                if event.anchor not in anchors:
                    message = f"*{event.anchor} names no anchor above it; quote it if it is text"
                    raise DocumentError(message, self.location(Node(line, column)))
                node, anchor = anchors[event.anchor], None
            else:
                continue
            if anchor:
                anchors[anchor] = node
            self._attach(node, open_nodes[-1][0], line, column)
        documents = [node for node in top.children if node.text != ""]
        if len(documents) > 1:
            message = "a second document starts here; keep one to a file"
            raise DocumentError(message, self.location(documents[1]))
        return documents[0] if documents else None

    def _attach(self, node: Node, parent: Node, line: int, column: int) -> None:
        parent.children.append(node)
        parent.values += node.values
        parent.characters += node.characters
        parent.depth = max(parent.depth, node.depth + 1)
        if parent.depth > MAX_DEPTH:
            problem = _TOO_DEEP
        elif parent.values > MAX_VALUES or parent.characters > MAX_EXPANDED_CHARACTERS:
            problem = (
                f"with aliases expanded, the file is over the limit of {MAX_VALUES:,} values "
                f"or {MAX_EXPANDED_CHARACTERS >> 20} MiB"
            )
        elif node.tag and node.tag != "!zip" and not node.tag.startswith(_CORE):
            problem = f"unknown tag {node.tag}; put the value in quotes if it is text"
        else:
            return
        raise DocumentError(problem, self.location(Node(line, column)))

    def _check_keys(self, node: Node) -> None:
        seen: dict[str, Node] = {}
        for key, value in zip(node.children[::2], node.children[1::2], strict=True):
            if key.text is None:
                problem = "a key must be text; put {{...}} and [...] in quotes"
            elif key.text in seen:
                problem = f'"{key.text}" is given twice (first on line {seen[key.text].line})'
            elif _is_merge(key) and not value.is_map and not _is_list_of_maps(value):
                problem = "<< merges a map or a list of maps"
            else:
                seen[key.text] = key
                continue
            raise DocumentError(problem, self.location(key))

    def _syntax_error(self, error: yaml.MarkedYAMLError) -> DocumentError:
        message = f"invalid YAML: {error.problem}"
        line, column = 1, 1
        if error.problem_mark:
            line, column = error.problem_mark.line + 1, error.problem_mark.column + 1
        if error.context and error.context_mark:
            message += f" {error.context} that starts on line {error.context_mark.line + 1}"
        lines = self.source.splitlines()
        text = b"".join(lines[line - 1 : line])
        if "nesting depth" in message:  # libyaml looks ahead, and may get there first.
            message = _TOO_DEEP
        elif b"\t" in text[:column]:
            message += "; indent with spaces, not tabs"
        elif "\N{NO-BREAK SPACE}".encode() in b"".join(lines[max(line - 2, 0) : line]):
            message += "; replace the no-break space with a plain one"
        elif "escape" in message:
            message += "; use single quotes around text with backslashes"
        elif b"${" in text or "mapping values" in message:
            message += '; check the indentation, and quote text that holds ": " or "{"'
        return DocumentError(message, self.location(Node(line, column)))


def read_yaml(path: Path) -> Any:
    """A YAML file's data, read with a spec's limits. Raises `TrialrunError`, with the line."""
    return Document.read(path).data()


def _is_list_of_maps(node: Node) -> bool:
    return node.text is None and all(child.is_map for child in node.children)


def _join_surrogates(pair: re.Match[bytes]) -> bytes:
    character = bytes.fromhex((pair[1] + pair[2]).decode()).decode("utf-16-be")
    return b"\\U%08x" % ord(character)
