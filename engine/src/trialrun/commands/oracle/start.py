"""Running the oracle."""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from trialrun.commands.oracle.planning import OracleOptions, plan_oracle
from trialrun.commands.oracle.printer import Printer
from trialrun.plan.options import EvalOptions
from trialrun.plan.reporters import ChosenReporter, choose_reporters
from trialrun.plan.without_agent import plan_without_agent
from trialrun.record.errors import writing
from trialrun.run.result import RunResult
from trialrun.run.start import start_run
from trialrun_core import TrialrunError


def run_oracle(given: EvalOptions, options: OracleOptions, cwd: Path) -> int:
    """Returns the exit code."""
    specs, base = plan_without_agent(given, cwd)
    plan = plan_oracle(specs, options)
    printer = Printer(plan, options, several_evals=len(specs.evals) > 1)
    reporters = [ChosenReporter("oracle", printer, {})]
    with tempfile.TemporaryDirectory(prefix="trialrun-oracle-run-") as scratch:
        # Never among the agents' runs, where a golden answer would count as one's pass.
        root = Path(scratch)
        if keep := given.output_dir or given.reporter_plugin:
            root = given.output_dir or cwd / "trialrun-oracle-results"
            reporters += choose_reporters(plan.configurer.plugins, plan.project, given, base, ())
        plan = replace(plan, output_root=root, reporters=tuple(reporters))
        result = start_run(plan, cwd, owns_process=True)
        if keep:
            print(f"Results: {result.run_dir}", file=sys.stderr)
        if options.diff_output:
            _write_diff(result, options.diff_output)
    return result.exit_code


def _write_diff(result: RunResult, file: Path) -> None:
    for trial in result.trials():
        if trial.status != "success" or trial.trajectory is None:
            return
        if trial.trajectory.diff_error:
            raise TrialrunError(f"could not take the diff for {file}")
        patch = trial.trajectory.diff_path
        with writing(file):
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes((result.run_dir / patch).read_bytes() if patch else b"")
