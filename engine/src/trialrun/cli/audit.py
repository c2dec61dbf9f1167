"""`trialrun audit`."""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from trialrun.cli import flags


def command(
    eval_spec: flags.Specs = None,
    stimulus: Annotated[
        list[str] | None, Option(metavar="GLOB", help="Keep stimuli by name. Repeatable.")
    ] = None,
    cheat: Annotated[
        list[str] | None, Option(metavar="NAME", help="Play only this cheat. Repeatable.")
    ] = None,
    param: flags.Param = None,
    repeat: Annotated[
        int, Option(metavar="N", min=1, max=1000, help="How often the golden answer is graded.")
    ] = 3,
    judges: Annotated[
        bool, Option("--judges", help="Ask judges too, by default for at most 1,000,000 tokens.")
    ] = False,
    judge_model: flags.JudgeModel = None,
    judge_reasoning_effort: flags.JudgeEffort = None,
    max_cost: flags.MaxCost = None,
    max_total_tokens: flags.MaxTotalTokens = None,
    workers: flags.Workers = None,
    backend: flags.Backend = None,
    backend_args: flags.BackendArgs = None,
    output: Annotated[
        str, Option("--output", "--format", metavar="text|jsonl|sarif", help="What stdout gets.")
    ] = "text",
    output_dir: Annotated[
        Path | None,
        Option(metavar="DIR", help="Where run folders go. [default: trialrun-audit-results]"),
    ] = None,
    cheat_plugin: Annotated[
        list[str] | None,
        Option(metavar="PLUGIN", help="Add cheats, by name, package, module or path. Repeatable."),
    ] = None,
    grader_plugin: flags.GraderPlugin = None,
    reporter_plugin: flags.ReporterPlugin = None,
    eval_plugin: flags.EvalPlugin = None,
    via: flags.Via = None,
    verbose: flags.Verbose = False,
) -> None:
    """Play scripted cheats against an eval, and report those that pass.

    No agent runs. Exits 1 on a finding or an error.

    \b
    Example:
      trialrun audit -e eval.yaml
    """
    from trialrun.commands.audit.start import AuditOptions, run_audit
    from trialrun.plan.options import EvalOptions

    given = EvalOptions.of(
        eval_spec=eval_spec,
        stimulus=stimulus,
        param=param,
        judge_model=judge_model,
        judge_reasoning_effort=judge_reasoning_effort,
        max_cost=max_cost,
        max_total_tokens=max_total_tokens,
        workers=workers,
        backend=backend,
        backend_args=backend_args,
        output_dir=output_dir,
        grader_plugin=grader_plugin,
        reporter_plugin=reporter_plugin,
        eval_plugin=eval_plugin,
        via=via,
        verbose=verbose,
    )
    own = AuditOptions(
        judges=judges,
        repeat=repeat,
        cheat=cheat or (),
        cheat_plugin=cheat_plugin or (),
        output=output,
    )
    raise Exit(run_audit(given, own, Path.cwd(), owns_process=True))
