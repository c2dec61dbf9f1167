"""The command's own arguments. The engine adds the flags of `eval`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from trialrun import experiment_command

if TYPE_CHECKING:
    from trialrun.designs import Request

app = typer.Typer(no_args_is_help=True)


@app.callback()
def _group() -> None:
    """Test whether a skill helps, when it triggers, and what it costs.

    \b
    Example:
      trialrun skill test my-skill --executor claude
    """


def _ask(
    path: Annotated[
        Path, Argument(metavar="PATH", help="A skill's folder, or a repository of skills.")
    ] = Path(),
    against: Annotated[
        str | None, Option(metavar="REF", help="Compare with the skill at this commit.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print the result as JSON.")] = False,
    eval_spec: Annotated[
        list[Path] | None,
        Option("--eval-spec", "-e", metavar="PATH", help="Use only this file. Repeatable."),
    ] = None,
    skill_dir: Annotated[
        Path | None, Option(metavar="DIR", help="Other skills to install, on both sides.")
    ] = None,
) -> "Request":
    """Run a skill's cases with and without it, and its trigger queries with it.

    It reads evals/evals.json, trigger files and specs in evals/. Exits 1 if the skill makes things
    worse, on an error, or if a query is wrong in most of its trials.

    \b
    Example:
      trialrun skill test my-skill --executor claude --against main
    """
    from trialrun.designs import Request
    from trialrun_command_skill.earlier import commit_of
    from trialrun_command_skill.settings import Settings
    from trialrun_core import TrialrunError

    for given in filter(None, (path, skill_dir, *(eval_spec or ()))):
        if not given.exists():
            raise TrialrunError(f"there is no {given}")
    if path.is_file() and path.name != "SKILL.md":
        raise TrialrunError(f"{path} is a file; name the skill's folder, and a file with -e")
    path = path.parent if path.is_file() else path
    settings = Settings(
        against=against,
        commit=commit_of(against, path) if against is not None else None,
        as_json=as_json,
        files=tuple(eval_spec or ()),
        skill_dir=skill_dir,
    )
    return Request(path=path, settings=settings.to_dict())


app.command("test")(experiment_command("skill", _ask))
