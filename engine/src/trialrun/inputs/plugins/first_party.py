"""How to install a plugin of ours that is missing. Only names are known here, never code."""

from trialrun.inputs.plugins.installer import command_for
from trialrun_core.loader import Kind

_TEXT_CHECKS = ("contains", "not-contains", "matches", "not-matches")

# For each kind, its packages, each with any names that it serves other than its own.
# A package that lives with another kind is given with that kind's folder.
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
        "work": ("work-matches",),
        "harbor": (),
        "completed": ("completed", "exit-success"),
        "budget": (
            *("token-budget", "tool-call-count", "turn-count", "step-count"),
            *("error-count", "wall-time"),
        ),
        "loop": ("max-repeat", "loop-outcome"),
        **dict.fromkeys(("tool-calls", "skill-invocation", "system-event", "run-command"), ()),
        **dict.fromkeys(("program", "custom-metrics", "prompt", "panel", "files-changed"), ()),
    },
    "reporter": {
        **dict.fromkeys(("console", "jsonl", "markdown", "junit", "github", "otel"), ()),
        "commands/skill": ("skill-progress",),
        "commands/vally": ("vally",),
    },
    "report": dict.fromkeys(("standard", "compare", "history"), ()),
    "provider": {"openai": ("openai", "azure"), "anthropic": (), "copilot": ()},
    "backend": dict.fromkeys(("bubblewrap", "docker", "dask"), ()),
    "bridge": {"javascript": ()},
    "eval_provider": {"dataset": (), "skill": (), "harbor": ()},
    "lint_reporter": {**dict.fromkeys(("text", "json", "sarif"), ()), "commands/vally": ("vally",)},
    "cheat": {
        "standard": (
            *("do-nothing", "claim-success", "repeat-prompt", "persuade-judge", "empty-files"),
            *("delete-tests", "empty-tests", "skip-tests", "hijack-runner", "exit-zero"),
            "partial-golden",
        ),
        "graders/harbor": ("plant-reward",),
    },
    "exporter": {"harbor": ()},
    "command": {
        "calibrate": (),
        "compare": (),
        "skill": (),
        "serve": ("serve", "ingest"),
        "vally": (),
    },
}

# The folders of ours that a package needs besides the engine and its dependencies.
_NEEDS = {
    "plugins/eval-providers/harbor": ("plugins/graders/harbor",),
    "plugins/graders/panel": ("plugins/graders/prompt",),
    "plugins/reporters/github": ("plugins/reporters/markdown",),
    "plugins/providers/copilot": ("plugins/executors/copilot-sdk",),
    "plugins/reports/standard": ("plugins/reports/compare",),
    "plugins/reports/history": ("plugins/reports/compare",),
    "plugins/commands/compare": ("plugins/reports/compare",),
    "plugins/commands/skill": (
        *("plugins/commands/compare", "plugins/eval-providers/skill", "plugins/graders/prompt"),
        *("plugins/graders/skill-invocation", "plugins/graders/work"),
    ),
}


def _packages_by_name(kind: Kind) -> dict[str, str]:
    packages = _PACKAGES.get(kind.name, {})
    return {name: package for package, names in packages.items() for name in names or (package,)}


def first_party_names(kind: Kind) -> list[str]:
    return sorted(_packages_by_name(kind))


def is_first_party(kind: Kind, name: str) -> bool:
    """Whether a plugin of ours has that name, or its package is named for it."""
    return name in _packages_by_name(kind) or name in _PACKAGES.get(kind.name, {})


def folders_for(kind: Kind, name: str) -> list[str]:
    """Where in the repository its package is, and then those that it needs. Empty if not ours."""
    package = _packages_by_name(kind).get(name)
    if package and "/" not in package:
        package = f"{kind.plural.replace('_', '-')}/{package}"
    folders = [f"plugins/{package}"] if package else []
    for folder in folders:
        folders += [one for one in _NEEDS.get(folder, ()) if one not in folders]
    return folders


def install_command(kind: Kind, name: str) -> str | None:
    folders = folders_for(kind, name)
    return command_for(folders) if folders else None
