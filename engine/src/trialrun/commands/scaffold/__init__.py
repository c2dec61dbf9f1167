"""Writing a new plugin package from templates."""

import re
from importlib.resources import files
from pathlib import Path
from string import Template

from trialrun.inputs.plugins import new_plugins
from trialrun.inputs.plugins.first_party import is_first_party
from trialrun.inputs.plugins.installer import pip_install, python_command
from trialrun_core import CONTRACT_VERSION, TrialrunError
from trialrun_core.loader import kinds

_KINDS = {one.name: one for one in (kinds.EXECUTOR, kinds.GRADER, kinds.REPORTER, kinds.REPORT)}
_NAME = re.compile(r"[a-z][a-z0-9]*(-[a-z0-9]+)*")
_LONGEST_NAME = 50


def write_package(kind: str, name: str, parent: Path) -> Path:
    _check(kind, name)
    package = _package(kind, name)
    module = package.replace("-", "_")
    values = {
        "kind": kind,
        "name": name,
        "package": package,
        "module": module,
        "group": _KINDS[kind].group,
        "Class": f"{name}-{kind}".title().replace("-", ""),
        "contract": CONTRACT_VERSION,
        "try_it": "\n".join(_try_it(kind, name)),
    }
    templates = {
        "pyproject.toml": "pyproject.toml",
        "README.md": "README.md",
        ".gitignore": "gitignore",
        "example/eval.yaml": f"{kind}/eval.yaml" if kind in ("executor", "grader") else "eval.yaml",
        f"src/{module}/__init__.py": f"{kind}/plugin.py",
        f"tests/test_{module}.py": f"{kind}/test.py",
    }
    texts = {f"src/{module}/py.typed": ""}
    for path, template in templates.items():
        source = files(__name__) / "templates" / f"{template}.tmpl"
        texts[path] = Template(source.read_text(encoding="utf-8")).substitute(values)

    folder = parent / package
    try:
        folder.mkdir()
    except FileExistsError:
        raise TrialrunError(f"{folder} exists; move it, or choose another name") from None
    for path, text in texts.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text, encoding="utf-8")
    return folder


def next_steps(kind: str, name: str) -> list[str]:
    """Shell commands for this environment."""
    return [
        f"cd {_package(kind, name)}",
        f'{pip_install()} -e ".[test]"',
        f"{python_command()} -m pytest",
        *_try_it(kind, name),
    ]


def _package(kind: str, name: str) -> str:
    return f"trialrun-{kind}-{name}"


def _try_it(kind: str, name: str) -> list[str]:
    run = "trialrun eval -e example"
    if kind == "reporter":
        return [f"{run} --reporter-plugin {name}"]
    return [run, f"trialrun show --report {name}"] if kind == "report" else [run]


def _check(kind: str, name: str) -> None:
    if kind not in _KINDS:
        raise TrialrunError(
            f'there is no template for "{kind}"; choose from {", ".join(_KINDS)}. '
            "docs/plugins.md links an example of each other kind"
        )
    if not _NAME.fullmatch(name) or len(name) > _LONGEST_NAME:
        raise TrialrunError(
            f'"{name}" cannot name a plugin; use up to {_LONGEST_NAME} lower-case letters, digits '
            'and inner hyphens, starting with a letter, as in "house-style"'
        )
    if is_first_party(_KINDS[kind], name):
        raise TrialrunError(f'"{name}" names one of Trialrun\'s own {kind}s; choose another name')
    if entries := new_plugins().installed.named(_KINDS[kind], name):
        raise TrialrunError(
            f'{entries[0].package} has a {kind} "{name}"; choose another name, or uninstall that'
        )
