"""The options of a re-grade, with what the first run was given as defaults."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from trialrun.base.redaction import placeholders
from trialrun.commands.grade.replays import GivenPaths
from trialrun.plan.designs import DesignedOptions
from trialrun.plan.options import EvalOptions
from trialrun.record.manifest import Manifest
from trialrun.record.reader import is_run_folder
from trialrun.record.run import open_run
from trialrun_core import TrialrunError

# These bear on the verdict, or on the workspaces.
_INHERITED = ("threshold", "skill_dir", "judge_model", "judge_reasoning_effort")


def experiment_of(first: Manifest | None) -> Path | None:
    """The file that gave each variant its environment, if it is still there."""
    file = first and first.invocation.options.get("file")
    return Path(file) if isinstance(file, str) and Path(file).is_file() else None


def with_defaults(
    flags: Mapping[str, Any], first: Manifest | None, places: GivenPaths
) -> EvalOptions:
    earlier = first.invocation.options if first else {}
    values = {name: earlier[name] for name in _INHERITED if name in earlier}
    if not (flags.get("backend") or flags.get("skip_grade")):
        # Graders run what the agent wrote, so they stay in its sandbox.
        values |= {name: earlier.get(name) for name in ("backend", "backend_args")}
    values |= {name: value for name, value in flags.items() if value not in (None, (), [])}
    values["ignore_limits"] = bool(earlier.get("ignore_limits") or flags.get("ignore_limits"))
    values["stage_skill_evals"] = not (first and first.hides_skill_evals)
    params = [one for one in _strings(earlier.get("param")) if not placeholders(one)]
    values["param"] = [*params, *(flags.get("param") or ())]
    if places.workspace:
        values["workers"] = 1  # Commands that share a folder would disturb each other.
    if "eval_spec" not in values:
        values["eval_spec"] = list(dict.fromkeys(_specs_of(first, places.run_dir)))
        for name in ("grader_plugin", "eval_plugin"):
            values.setdefault(name, earlier.get(name))
    if not values["eval_spec"]:
        raise TrialrunError("the run does not say where its spec is; name it with -e")
    if "request" in earlier and not flags.get("eval_spec"):  # The design gave each side its part.
        asked = {name: earlier.get(name) for name in ("request", "via", "eval_spec")}
        return DesignedOptions.of(**values | asked)
    return EvalOptions.of(**values)


def _specs_of(first: Manifest | None, run_dir: Path | None) -> Iterator[str]:
    earlier = first.invocation.options if first else {}
    # An eval that was provided, or graded again, may have a path that is not its spec's.
    provided = first and any(" (provided as " in name for name in first.inputs)
    if first and (first.kind == "grade" or provided) and "eval_spec" in earlier:
        yield from _strings(earlier["eval_spec"])
    elif first:
        yield from (one.eval_file_path for one in first.evals)
    elif run_dir and is_run_folder(run_dir):
        yield from filter(None, (slot.eval_file_path for slot in open_run(run_dir).recorded))


def _strings(value: Any) -> list[str]:
    return [one for one in value if isinstance(one, str)] if isinstance(value, list) else []
