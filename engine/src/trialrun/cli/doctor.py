"""`trialrun doctor`."""

import os
from dataclasses import dataclass
from typing import Annotated

import typer

from trialrun.inputs.plugins import first_party_names, install_command, new_plugins
from trialrun_core import Requirement, TrialrunError
from trialrun_core.loader import Kind, PluginNotFound, Plugins, describe_exception, kinds

_TITLES = {kinds.EXECUTOR: "Agents (--executor)", kinds.PROVIDER: "Judges (judge_provider.type)"}
_COLOURS = {"ready": "green", "not ready": "yellow", "broken": "red", "not installed": None}


@dataclass(frozen=True, slots=True)
class _Finding:
    state: str
    lines: tuple[str, ...]


def command(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="NAME", help="Check only these, and exit 1 unless each is ready."),
    ] = None,
) -> None:
    """Say which agents and judge providers are ready, and what each lacks.

    It makes no network call, so it finds a key but cannot tell whether it is valid.

    \b
    Example:
      trialrun doctor claude openai
    """
    plugins = new_plugins()
    known = {kind: sorted({*plugins.names(kind), *first_party_names(kind)}) for kind in _TITLES}
    every = sorted({name for own in known.values() for name in own})
    for name in names or ():
        if name not in every:
            raise TrialrunError(f'no agent or provider "{name}"; there are {", ".join(every)}')

    sections, all_ready = [], True
    for kind, title in _TITLES.items():
        found = {
            name: _examine(plugins, kind, name) for name in known[kind] if name in (names or every)
        }
        all_ready &= all(finding.state == "ready" for finding in found.values())
        if found:
            sections.append(_section(title, found, max(map(len, names or every))))
    typer.echo("\n\n".join(sections), color=False if os.environ.get("NO_COLOR") else None)
    if names and not all_ready:
        raise typer.Exit(1)


def _examine(plugins: Plugins, kind: Kind, name: str) -> _Finding:
    try:
        item = plugins.get(kind, name)
        requirements = kind.method(item, "requirements")
        needs: list[Requirement] = [*requirements()] if requirements else []
        needs.sort(key=lambda need: need.met)
        lines = tuple(
            f"{'has' if need.met else 'lacks'} {need.what}: {need.detail}".removesuffix(": ")
            for need in needs
        )
    except PluginNotFound:
        return _Finding("not installed", (install_command(kind, name) or "",))
    except TrialrunError as error:
        return _Finding("broken", (str(error),))
    except Exception as error:
        return _Finding("broken", (describe_exception(error),))
    return _Finding("ready" if all(need.met for need in needs) else "not ready", lines)


def _section(title: str, found: dict[str, _Finding], name_width: int) -> str:
    state_width = max(map(len, _COLOURS))
    rows = [typer.style(title, bold=True)]
    for name, finding in found.items():
        padding = " " * (state_width - len(finding.state))
        state = typer.style(finding.state, fg=_COLOURS[finding.state])
        lines = [line for text in finding.lines for line in text.splitlines()]
        detail = f"\n{'':{name_width + state_width + 6}}".join(lines)
        rows.append(f"  {name:{name_width}}  {state}" + (f"{padding}  {detail}" if detail else ""))
    return "\n".join(rows)
