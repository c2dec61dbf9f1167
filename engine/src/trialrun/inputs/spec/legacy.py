"""Spellings from older Vally versions, rewritten to today's."""

import re
from typing import Any

from trialrun.inputs.documents.site import Site
from trialrun_core import GraderSpec

_DEPRECATED = "deprecated-key"
OLD_CONSTRAINTS = {
    "expect_tools": ("tool-calls", "required"),
    "reject_tools": ("tool-calls", "disallowed"),
    "expect_skills": ("skill-invocation", "required"),
    "reject_skills": ("skill-invocation", "disallowed"),
}


def take_environment(raw: dict[str, Any], site: Site) -> Any:
    """Remove and return the environment, under either of its names."""
    if "environment" in raw and "agent_environment" in raw:
        message = '"environment" and "agent_environment" are the same key'
        site.at("environment").error("environment-alias-conflict", message, "keep one")
    elif "environment" in raw:
        site.at("environment").warn(_DEPRECATED, "is an old spelling", 'write "agent_environment"')
    old = raw.pop("environment", None)
    return raw.pop("agent_environment", old)


def upgrade_root(raw: dict[str, Any], site: Site) -> None:
    for key in ("description", "version", "type"):
        if not isinstance(raw.get(key), str):
            raw.pop(key, None)
    if "config" in raw:
        old = raw.pop("config")
        if "defaults" in raw:
            message = '"config" and "defaults" are the same key'
            site.at("config").error("eval-load-error", message, 'keep "defaults"')
        else:
            site.at("config").warn(_DEPRECATED, "is an old spelling", 'write "defaults"')
            raw["defaults"] = old


def upgrade_stimulus(raw: dict[str, Any], site: Site) -> list[tuple[GraderSpec, Site]]:
    """Return the graders that its old constraints stand for."""
    if "runs" in raw:
        hint = 'it still applies to this stimulus; the current key is "defaults.runs"'
        site.at("runs").warn(_DEPRECATED, "is from an older format", hint)
    if isinstance(raw.get("config"), dict):
        config = raw.pop("config")
        hint = 'the current keys are "defaults.runs" and "constraints.max_duration"'
        site.at("config").warn(_DEPRECATED, "is from an older format", hint)
        if "runs" in config:
            raw.setdefault("runs", config["runs"])
        if "timeout" in config and isinstance(raw.get("constraints") or {}, dict):
            raw["constraints"] = {
                "max_duration": config["timeout"],
                **(raw.get("constraints") or {}),
            }
        for key in config.keys() - {"runs", "timeout"}:
            site.at("config", key).warn("unknown-key", f'unknown key "{key}" is ignored')

    graders = []
    constraints = raw.get("constraints")
    for key, (kind, list_name) in OLD_CONSTRAINTS.items():
        if not (isinstance(constraints, dict) and key in constraints):
            continue
        names, here = constraints.pop(key), site.at("constraints", key)
        if not (isinstance(names, list) and all(isinstance(name, str) for name in names)):
            here.error("invalid-constraint-value", "expected a list of names")
        elif names:
            hint = f'write a "{kind}" grader with "{list_name}", and "required: true"'
            here.warn(_DEPRECATED, "is from an older format", hint)
            if kind == "tool-calls":  # Its entries are regexes, and these are whole names.
                names = [f"^{re.escape(name)}$" for name in names]
            config = {list_name: list(dict.fromkeys(names))}
            graders.append((GraderSpec(type=kind, name=key, required=True, config=config), here))
    return graders
