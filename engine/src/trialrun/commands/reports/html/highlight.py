"""Syntax colours for code and diffs."""

import html
from functools import cache, lru_cache
from pathlib import PurePosixPath
from typing import Any

from markupsafe import Markup, escape

# The text is an agent's and lexers backtrack, so only common ones run, and only on short lines.
_LONGEST_LINE = 400
_LONGEST_TEXT = 20_000
_LEXERS = {
    alias: names[0]
    for names in map(
        str.split,
        (
            *("python py pyi", "javascript js mjs cjs jsx", "typescript ts tsx", "json", "toml"),
            *("yaml yml", "bash sh", "go", "rust rs", "java", "c h", "cpp cc hpp", "csharp cs"),
            *("ruby rb", "css", "html", "xml", "sql", "kotlin kt", "powershell ps1"),
        ),
    )
    for alias in names
}
_CLASSES = {
    "Token.Comment": "c",
    "Token.Keyword": "k",
    "Token.Operator.Word": "k",
    "Token.Literal.String": "s",
    "Token.Literal.Number": "n",
    "Token.Name.Tag": "f",
    "Token.Name.Function": "f",
    "Token.Name.Class": "f",
    "Token.Name.Builtin": "n",
}


@cache
def _lexer(name: str) -> Any:
    from pygments.lexers import get_lexer_by_name

    return get_lexer_by_name(name)


@cache
def _class_of(token: Any) -> str | None:
    return next((css for prefix, css in _CLASSES.items() if str(token).startswith(prefix)), None)


def language_of(path: str) -> str:
    return PurePosixPath(path).suffix[1:].lower()


def highlight(text: str, language: str | None) -> list[Markup]:
    """The text's lines, escaped."""
    lines, name = text.split("\n"), _LEXERS.get(language or "")
    name = None if "\x1b" in text else name  # It brings its own colours.
    if name and len(text) <= _LONGEST_TEXT and max(map(len, lines)) <= _LONGEST_LINE:
        return _coloured(text, name) or [escape(line) for line in lines]
    return [escape(line) for line in lines]


@lru_cache(maxsize=64)  # Trials of one stimulus show the same source.
def _coloured(text: str, name: str) -> list[Markup]:
    tokens = [(token, part) for _, token, part in _lexer(name).get_tokens_unprocessed(text + "\n")]
    if "".join(part for _, part in tokens) != text + "\n":
        return []
    lines: list[list[str]] = [[]]
    for token, part in tokens:
        css = _class_of(token)
        for number, piece in enumerate(part.split("\n")):
            if number:
                lines.append([])
            if piece:
                safe = html.escape(piece)
                lines[-1].append(f'<span class="{css}">{safe}</span>' if css else safe)
    return [Markup("".join(line)) for line in lines[:-1]]
