"""A script that was written for Vally parses."""

import runpy
from pathlib import Path

import pytest

SCRIPT = runpy.run_path(str(Path(__file__).parents[3] / "scripts/cli_reference.py"))
CONTEXTS = {ctx.command_path: ctx for ctx in SCRIPT["contexts"]()}

JUDGE = "--judge-model --judge-reasoning-effort"
BACKEND = "--backend --backend-args+"
PLUGINS = "--grader-plugin+ --executor-plugin+ --reporter-plugin+ --eval-plugin"
# A flag that ends in + can be repeated.
FLAGS = {
    "": "-V --version",
    "eval": f"""-e+ --eval-spec+ --suite --tag+ --param+ --skill-dir --work-dir --executor --agent
        --model --reasoning-effort --runs --workers --max-retries --timeout --shutdown-timeout
        --threshold --require-pass --skip-grade --skip-validate --output-dir --output --run-id
        --junit --otlp-endpoint --workspace --in-place --verbose {JUDGE} {BACKEND} {PLUGINS}""",
    "grade": f"""-e --stimulus --param+ --workspace --run-dir --artifact-dir --assets-dir --diff-file
        --require-pass --output --run-id --grader-plugin+ --verbose {JUDGE} {BACKEND}""",
    "lint": "-e --strict --known-domains --allowed-external-deps --param+ --grader-plugin+ --verbose",
    "oracle": f"""-e --stimulus --no-golden-input --skip-grade --output --run-id --workspace
        --keep-workspace --diff-output --grader-plugin+ --verbose {JUDGE}""",
    "compare": f"""--baseline --treatment --baseline-variant -e --param+ --output
        --fail-on-regression --verbose {JUDGE}""",
    "experiment run": f"""--variant --eval-filter+ --param+ --dry-run --workers --shard --run-id
        --shard-strategy --output-dir --workspace --require-pass --compare --verbose
        {JUDGE} {BACKEND} {PLUGINS}""",
    "experiment merge": "-o --output-dir --require-pass",
    "export": "-e+ --exporter --output-dir --tag+ --param+ --grader-plugin+ --verbose",
    "simulate record": "-o --output --mcp-server+",
    "serve": "--port --host --cors --allowed-host+ --store",
    "ingest": "--store",
    "init": "--force",
}


@pytest.mark.parametrize("command", FLAGS)
def test_every_flag_of_vallys_is_there(command):
    ctx, known = CONTEXTS[f"trialrun {command}".strip()], set()
    for option in ctx.command.get_params(ctx):
        names = [*option.opts, *option.secondary_opts]
        known |= {*names, *(f"{name}+" for name in names if option.multiple)}
    assert {"-h", *FLAGS[command].split()} - known == set()
