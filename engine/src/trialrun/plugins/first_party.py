"""How to install a plugin of ours that is missing. Only names are known here, never code."""

import json
import shlex
from importlib.metadata import PackageNotFoundError, distribution
from urllib.parse import unquote, urlsplit

from trialrun_core.loader import Kind

_TEXT_CHECKS = ("contains", "not-contains", "matches", "not-matches")

# For each kind, its packages, each with any names that it serves other than its own.
_PACKAGES: dict[str, dict[str, tuple[str, ...]]] = {
    "executor": {
        **dict.fromkeys(("mock", "command", "api", "claude", "codex", "acp"), ()),
        "copilot-sdk": ("copilot-sdk", "copilot-cli"),
    },
    "grader": {
        "output": tuple(f"output-{check}" for check in _TEXT_CHECKS),
        "transcript": tuple(f"transcript-{check}" for check in _TEXT_CHECKS),
        "file": tuple(f"file-{check}" for check in (*_TEXT_CHECKS, "exists", "not-exists")),
        "diff": ("diff-contains", "diff-not-contains", "diff-empty"),
        "tool-output": ("assistant-contains-tool-output",),
        "completed": ("completed", "exit-success"),
        "budget": (
            *("token-budget", "tool-call-count", "turn-count", "step-count"),
            *("error-count", "wall-time"),
        ),
        "loop": ("max-repeat", "loop-outcome"),
        **dict.fromkeys(("tool-calls", "skill-invocation", "system-event", "run-command"), ()),
        **dict.fromkeys(("program", "custom-metrics", "prompt", "panel"), ()),
    },
    "reporter": dict.fromkeys(("console", "jsonl", "markdown", "junit", "github", "otel"), ()),
    "report": dict.fromkeys(("standard", "compare", "history"), ()),
    "provider": {"openai": ("openai", "azure"), "anthropic": (), "copilot": ()},
    "backend": dict.fromkeys(("bubblewrap", "docker", "dask"), ()),
    "eval_provider": {"dataset": ()},
    "lint_reporter": dict.fromkeys(("text", "json", "sarif"), ()),
    "exporter": {"harbor": ()},
    "command": {"compare": (), "serve": ("serve", "ingest")},
}


def _packages_by_name(kind: Kind) -> dict[str, str]:
    packages = _PACKAGES.get(kind.name, {})
    return {name: package for package, names in packages.items() for name in names or (package,)}


def first_party_names(kind: Kind) -> list[str]:
    return sorted(_packages_by_name(kind))


def install_command(kind: Kind, name: str) -> str | None:
    """Install from wherever the engine came from: the packages are on no index."""
    package = _packages_by_name(kind).get(name)
    if package is None:
        return None
    folder = f"plugins/{kind.plural.replace('_', '-')}/{package}"
    try:
        origin = json.loads(distribution("trialrun-engine").read_text("direct_url.json") or "{}")
    except PackageNotFoundError:
        origin = {}
    if "vcs_info" in origin:
        commit = origin["vcs_info"]["commit_id"]
        return f'pip install "git+{origin["url"]}@{commit}#subdirectory={folder}"'
    if "dir_info" in origin:
        checkout = unquote(urlsplit(origin["url"]).path).removesuffix("/engine")
        return f"pip install {shlex.quote(f'{checkout}/{folder}')}"
    wheel = f"trialrun-{kind.name.replace('_', '-')}-{package}"
    return f"pip install --find-links WHEELS {wheel} (or, in a checkout: pip install ./{folder})"
