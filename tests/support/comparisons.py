"""Runs to compare and to index, and the commands that do so."""

import contextlib
import io
import json
import re
from unittest import mock

from support.cli import read_until, started
from support.report_runs import trial, write_run
from trialrun.cli import app
from trialrun.testing.project import CliResult

_NOT_VALLYS = ("passed", "blame", "trialDir", "timings", "commands")


def cli(project, *arguments):
    """As `project.cli`, but in this process, which saves a second of imports a call."""
    out, err = io.StringIO(), io.StringIO()
    with (
        contextlib.chdir(project.path),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
        mock.patch("sys.argv", ["trialrun", *map(str, arguments)]),
    ):
        try:
            app.run()
        except SystemExit as end:
            return CliResult(end.code or 0, out.getvalue(), err.getvalue())
    raise AssertionError("the command did not exit")


def compare(project, baseline, *treatments, flags=(), run=cli):
    """What it printed, then each record that `--output` wrote."""
    sides = ["--baseline", baseline, *(word for one in treatments for word in ("--treatment", one))]
    done = run(project, "compare", *sides, "--output", "out.jsonl", *flags)
    file = project.path / "out.jsonl"
    assert file.exists(), done.output
    return done, *map(json.loads, file.read_text().splitlines())


def trials(passes, runs, **more):
    """`passes` maps each stimulus to how many of its trials pass."""
    return [
        trial(name, n, n < count, **more) for name, count in passes.items() for n in range(runs)
    ]


def folder(project, name, lines, **more):
    return write_run(project.path, lines, name=name, **more)


def as_vallys(line, score=None):
    line = {key: value for key, value in line.items() if key not in _NOT_VALLYS}
    if line["trajectory"]:
        del line["trajectory"]["diffPath"]
    if score is not None:
        line["gradeResult"] |= {"score": score, "passed": score == 1}
    return line


def vally_folder(project, name, lines, *, summary=True, **about):
    one = {"name": "demo", "evalFilePath": "/specs/demo.yaml", "variant": "main", **about}
    last = [{"type": "run-summary", "passed": True, "evals": [one]}] * summary
    text = "".join(json.dumps(line) + "\n" for line in (*lines, *last))
    return project.write(f"{name}/results.jsonl", text).parent


@contextlib.contextmanager
def serving(project, *arguments):
    """The address of a `trialrun serve` on a free port. It must stop cleanly."""
    with started(project, "serve", "--port", "0", *arguments) as process:
        printed = read_until(process, "openapi.json")
        yield re.search(r"at (http://\S+)/ ", printed)[1]
        process.terminate()
        rest = process.stdout.read()
        assert (process.wait(), "Traceback" in rest) == (0, False), rest
