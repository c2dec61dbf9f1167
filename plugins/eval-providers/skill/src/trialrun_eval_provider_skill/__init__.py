"""Evals from the files that a skill's author has: `evals/evals.json` and trigger files."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from trialrun_core import Location, Registry, TrialrunError
from trialrun_core.eval_provider import EvalProvider, EvalProviderContext, Keys, ProvidedSpec
from trialrun_eval_provider_skill.cases import case_stimulus
from trialrun_eval_provider_skill.entries import EXPECTED, Entry, entries_of, name_each, unread_keys
from trialrun_eval_provider_skill.places import CASES_FILE, is_known_name, root_of, skill_of
from trialrun_eval_provider_skill.triggers import STEPS, is_query, query_stimulus

__all__ = ["STEPS", "is_known_name", "register_eval_providers"]


class SkillEvals:
    name = "skill"
    file_patterns = ("*.json",)

    def provide(self, ctx: EvalProviderContext) -> list[ProvidedSpec] | None:
        path, known = ctx.path, is_known_name(ctx.path.name)
        if path.suffix != ".json" or path.is_dir():
            return None
        try:
            data = json.loads(ctx.read(path))
        except (ValueError, RecursionError) as error:
            if not known:
                return None
            raise TrialrunError(f"{path}: it is not JSON: {error}") from None
        root = data if isinstance(data, Mapping) else {}
        entries = [] if "stimuli" in root else entries_of(data)
        if "stimuli" in root or not (entries or known):
            return None
        if not entries:
            raise TrialrunError(f"{path}: it holds no cases and no queries; {EXPECTED}")
        return [_spec(ctx, root, entries)]


def _spec(ctx: EvalProviderContext, root: Mapping[str, Any], entries: list[Entry]) -> ProvidedSpec:
    path = ctx.path
    for entry in entries:
        if entry.prompt is None:
            keys = ", ".join(entry.fields) or "nothing"
            raise TrialrunError(f"{path}: {entry.path} has no prompt (it has {keys}); {EXPECTED}")
    skill = skill_of(ctx, root.get("skill_name") or root.get("skill"))
    only_queries = is_known_name(path.name) and path.name != CASES_FILE
    queries = [only_queries or is_query(entry) for entry in entries]
    stimuli = [
        query_stimulus(ctx, entry, skill)
        if query
        else case_stimulus(ctx, entry, skill, root_of(path))
        for entry, query in zip(entries, queries, strict=True)
    ]
    for stimulus, name in zip(stimuli, name_each(entries, queries), strict=True):
        stimulus["name"] = name
    if keys := unread_keys(root):
        ctx.warn("check-not-run", f"{keys} is not read, so nothing in it is checked")
    data = {
        "name": skill.name if path.name == CASES_FILE else f"{skill.name}-{path.stem}",
        "scoring": {},
        "agent_environment": {"skills": [os.path.relpath(skill.path, path.parent)]},
        "depends_on": root.get("depends_on"),
        "stimuli": stimuli,
    }
    return ProvidedSpec(data, lambda keys: _origin(keys, entries, path))


def _origin(keys: Keys, entries: list[Entry], path: Path) -> tuple[Keys, Location]:
    own: Keys = ()
    if keys[:1] == ("stimuli",) and len(keys) > 1:
        own = entries[int(keys[1])].keys + (("files",) if "files" in keys else ())
    return own or keys[:1] * (keys[:1] == ("depends_on",)), Location(file=str(path))


def register_eval_providers(registry: Registry[EvalProvider]) -> None:
    registry.register(SkillEvals())
