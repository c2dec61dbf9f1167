"""This machine's variables, of which a stranger's container gets only those that the user names."""

import os
import re
from collections.abc import Iterator, Mapping

from trialrun.backend import Side
from trialrun_backend_docker.config import DockerConfig
from trialrun_backend_docker.stacks.model import Refusal

_WHOLE = re.compile(r"\$\{([^}:]+)(?::-(.*))?\}")
_REFERENCE = re.compile(r"\$(?:\$|([A-Za-z_]\w*)|\{(?:([A-Za-z_]\w*)(\}|:?[-+?]))?)", re.ASCII)
_ENTRY = re.compile(
    r"""\s*(?:\#.*|(?:export[ \t]+)?(?P<name>[\w.\[\]-]+)[ \t]*(?:[=:][ \t]*(?:
    '(?P<literal>(?:\\'|[^'])*+)' | "(?P<quoted>(?:\\[\s\S]|[^"\\])*+)" | (?P<plain>(?!["']).*)
    )[ \t]*(?:\#.*)?)?)(?:\n|\Z)""",
    re.VERBOSE,
)
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "$": "$$", '"': '"', "\\": "\\"}
_STEERS_A_CLIENT = re.compile(r"(DOCKER|BUILD[AKX]|CONTAINER|PODMAN|LD_|DYLD_|XDG_).*|PATH|HOME")
_SHORTEST_SECRET = 6
_MAX_CHARACTERS = 1 << 20


class HostVariables:
    def __init__(self, config: DockerConfig, side: Side) -> None:
        self._flag = "task-env" if side == "task" else "grade-env"
        names = config.task_env if side == "task" else config.grade_env
        self.passed = {name: os.environ[name] for name in names if name in os.environ}

    def resolve(self, env: Mapping[str, str]) -> dict[str, str]:
        """Fill each value that is wholly `${NAME}` or `${NAME:-fallback}`."""

        def fill(value: str) -> str:
            if not (found := _WHOLE.fullmatch(value)):
                return value
            name, fallback = found.groups()
            if fallback is None:
                return self.get(name, self.passed)
            return self.passed.get(name, fallback)

        return {key: fill(value) for key, value in env.items()}

    def get(self, name: str, known: Mapping[str, str]) -> str:
        if name not in known:
            raise self.refusal(name)
        return known[name]

    def refusal(self, *names: str) -> Refusal:
        flags = " ".join(f"--backend-args {self._flag}={name}" for name in names)
        asked = " and ".join(names)
        return Refusal(
            f"it asks for this machine's {asked}; if it may, export that and pass {flags}"
        )

    def expand(self, text: str, known: Mapping[str, str] | None = None) -> str:
        """Interpolate as Compose does, but refuse an unknown variable that has no fallback."""
        known = self.passed if known is None else known
        parts, position = [], 0
        while found := _REFERENCE.search(text, position):
            parts.append(text[position : found.start()])
            name, operator, position = found[1] or found[2], found[3] or "}", found.end()
            if found[0] == "$$":
                parts.append("$")
            elif not name:
                raise Refusal('it has a malformed "${"; write $$ for a dollar sign')
            elif operator == "}":
                parts.append(self.get(name, known))
            else:
                end = _closing_brace(text, position)
                parts.append(self._choose(name, operator, text[position:end], known))
                position = end + 1
        if sum(map(len, parts)) > _MAX_CHARACTERS:
            raise Refusal(f"it expands to over the limit of {_MAX_CHARACTERS:,} characters")
        return "".join([*parts, text[position:]])

    def _choose(self, name: str, operator: str, other: str, known: Mapping[str, str]) -> str:
        is_set = bool(known.get(name)) if ":" in operator else name in known
        if "+" in operator:
            return self.expand(other, known) if is_set else ""
        if "-" in operator and not is_set:
            return self.expand(other, known)
        return self.get(name, known if is_set else {})

    def read_dotenv(self, text: str, known: Mapping[str, str]) -> dict[str, str]:
        env: dict[str, str] = {}
        for entry in _entries(text.rstrip()):
            name, scope = entry["name"], {**env, **known}
            if entry["literal"] is not None:
                env[name] = entry["literal"].replace("\\'", "'")
            elif entry["quoted"] is not None:
                value = re.sub(r"\\(.)", lambda one: _ESCAPES.get(one[1], one[0]), entry["quoted"])
                env[name] = self.expand(value, scope)
            elif entry["plain"] is not None:
                env[name] = self.expand(entry["plain"].partition(" #")[0].rstrip(), scope)
            else:
                env[name] = self.get(name, scope)
        return env

    def hand_over(self, option: str, env: Mapping[str, str]) -> tuple[list[str], dict[str, str]]:
        """Options, and variables for the client that gets them. No option holds a passed value.

        A stranger chooses the names, so the client gets no value that the stranger wrote.
        """
        options, own = [], {}
        for name, value in env.items():
            if not any(
                len(one) >= _SHORTEST_SECRET and one in value for one in self.passed.values()
            ):
                options.append(f"{option}={name}={value}")
            elif self.passed.get(name) == value or (
                value in self.passed.values() and not _STEERS_A_CLIENT.fullmatch(name)
            ):
                options.append(f"{option}={name}")
                own[name] = value
            else:
                raise Refusal(
                    f"{name} holds a value from {self._flag}, which would show on a command line; "
                    "let it be the whole value, under the variable's own name"
                )
        return options, own


def fits_a_line(value: str) -> bool:
    """Whether a file for `--env-file` can hold it."""
    return len(value) < 16_000 and "\n" not in value and "\r" not in value


def _closing_brace(text: str, start: int) -> int:
    depth = 1
    for brace in re.compile("[{}]").finditer(text, start):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return brace.start()
        if depth > 20:
            break
    raise Refusal('it has a "${" that is not closed, or is nested over 20 deep')


def _entries(text: str) -> Iterator[re.Match[str]]:
    position = 0
    while position < len(text):
        if not (entry := _ENTRY.match(text, position)):
            line = text.count("\n", 0, len(text) - len(text[position:].lstrip())) + 1
            raise Refusal(f"line {line} is not NAME=value")
        position = entry.end()
        if entry["name"]:
            yield entry
