"""Checking every spec first, and then calling the exporter for each."""

import asyncio
import json
import os
import sys
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from trialrun.base.calling import call_plugin
from trialrun.base.text import plural, printable
from trialrun.commands.export.context import Context
from trialrun.inputs.documents.site import InvalidInput
from trialrun.plan.model import EvalPlan, Plan
from trialrun.plan.options import EvalOptions
from trialrun.plan.planner import add_eval, new_plan
from trialrun.plan.selection import select
from trialrun.plan.sources import load_specs, new_loader
from trialrun.record.names import sanitise
from trialrun_core import PluginError, TrialrunError
from trialrun_core.loader import Plugins, describe_exception, kinds
from trialrun_core.models import freeze


def export(options: EvalOptions, specifier: str, arguments: Sequence[str], cwd: Path) -> None:
    """Raises `TrialrunError`. Warnings go to stderr."""
    for path in options.eval_spec:
        if options.eval_spec.count(path) > 1:
            raise TrialrunError(f"-e {path} is given twice; give it once")
    selection = select(options, cwd)
    plan = new_plan(options, selection.project, selection.plugin_base, cwd)
    exporter = _choose(plan.configurer.plugins, specifier, cwd)
    config = _configure(exporter, arguments)
    root = options.output_dir or cwd / sanitise(exporter.name)
    plan = replace(plan, tags=selection.tags, output_root=root, starts_containers=False)
    for loaded in load_specs(plan, new_loader(plan, selection.plugin_base), selection.paths, cwd):
        plan = add_eval(plan, loaded, runs_agent=False)
    if errors := [one for one in plan.diagnostics if one.severity == "error"]:
        raise InvalidInput([plan.redactor.model(one) for one in errors])
    folders = _folders(plan, nested=len(plan.evals) > 1)

    def say(text: object, *, aside: bool = False) -> None:
        print(printable(plan.redactor.text(str(text))), file=sys.stderr if aside else sys.stdout)

    for notice in [*plan.project.warnings, *plan.configurer.plugins.notices, *plan.diagnostics]:
        say(notice, aside=True)
    empty = []
    for one, folder in folders.items():
        ctx, name = Context(one, folder, config, plan.redactor), one.loaded.spec.name
        if options.verbose:
            say(f"{exporter.name} ({type(exporter).__module__}) gets:", aside=True)
            say(json.dumps(ctx.spec.to_dict(), indent=2, ensure_ascii=False), aside=True)
        folder.mkdir(parents=True, exist_ok=True)
        try:
            written = _call(exporter, ctx)
        finally:
            for warning in ctx.warnings:
                say(warning, aside=True)
        if not written:
            empty.append(name)
            continue
        warned = f", with {plural(len(ctx.warnings), 'warning')}" if ctx.warnings else ""
        say(f"Exported {name}: {plural(len(written), 'item')} in {_near(folder, cwd)}{warned}")
        for path in written if options.verbose else ():
            say(f"  {_near(folder / path, cwd)}")
    if empty:
        raise TrialrunError(f'exporter "{exporter.name}" wrote nothing for {", ".join(empty)}')


def _near(path: Path, cwd: Path) -> Path:
    return path.relative_to(cwd) if path.is_relative_to(cwd) else path


def _choose(plugins: Plugins, specifier: str, cwd: Path) -> Any:
    items = [item for one in plugins.load(kinds.EXPORTER, specifier, cwd) for item in one.items]
    items = [item for item in items if item.name == specifier] or items
    if len(items) != 1:
        names = ", ".join(item.name for item in items)
        raise PluginError(f'--exporter "{specifier}" must register one exporter, but has {names}')
    return items[0]


def _configure(exporter: Any, arguments: Sequence[str]) -> Any:
    values = {}
    for argument in arguments:
        key, equals, values[key] = argument.partition("=")
        if not (key and equals):
            raise TrialrunError(f'"{argument}": write an exporter\'s option as KEY=VALUE')
    model = getattr(exporter, "Config", None)
    if model is None:
        return freeze(values)
    try:  # Arguments are text, so "true" and "3" have to be converted.
        return model.model_validate(values, strict=False)
    except ValidationError as error:
        problem = error.errors()[0]
        why = problem["msg"].removeprefix("Value error, ").replace("Input should", "must")
        if problem["type"] == "extra_forbidden":
            why = f"no such option; there are: {', '.join(model.model_fields)}"
        where = "".join(f"{key}: " for key in problem["loc"][:1])
        raise TrialrunError(f'exporter "{exporter.name}": {where}{why}') from None


def _folders(plan: Plan, *, nested: bool) -> dict[EvalPlan, Path]:
    """An eval's folder does not depend on which others `--tag` keeps."""
    owners: dict[str, EvalPlan] = {}
    folders = {}
    for one in plan.evals:
        name = sanitise(one.loaded.spec.name)
        other = owners.setdefault(unicodedata.normalize("NFC", name).casefold(), one)
        if other is not one:
            raise TrialrunError(
                f'{other.loaded.path} and {one.loaded.path} would share the folder "{name}"; '
                "rename one eval"
            )
        if one.stimuli:
            folders[one] = plan.output_root / name if nested else plan.output_root
    if not folders:
        raise TrialrunError("no stimulus matches the filter; check --tag")
    return folders


def _call(exporter: Any, ctx: Context) -> list[Path]:
    who = f'exporter "{exporter.name}"'
    try:
        written = asyncio.run(call_plugin(exporter.export, ctx))
        if isinstance(written, str | bytes | dict) or not isinstance(written, Iterable):
            raise PluginError(f"{who} returned {type(written).__name__}; return a list of paths")
        paths = [ctx.output_dir / path for path in written]
    except (TrialrunError, OSError):
        raise
    except Exception as error:
        raise PluginError(f"{who} failed: {describe_exception(error)}") from error
    for path in paths:
        if not os.path.lexists(path):
            raise PluginError(f"{who} says that it wrote {path}, which is not there")
    return paths
