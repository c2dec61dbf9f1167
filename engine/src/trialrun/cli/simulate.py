"""`trialrun simulate record`."""

import codecs
import io
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Annotated, Any

import typer
from pydantic import ValidationError

from trialrun.atif import from_atif, is_atif
from trialrun.base.text import parse_json, plural
from trialrun.record import RunReader, read_lines
from trialrun.record.reader import first_problem
from trialrun.record.stored import is_trial, parse_trial
from trialrun.stages.simulation.recording import Recording
from trialrun_core import Trajectory, TrialrunError

app = typer.Typer(no_args_is_help=True)

Warn = Callable[[str], None]


@app.callback()
def simulate() -> None:
    """Script the results of an agent's tools.

    \b
    Example:
      trialrun simulate record trialrun-results/RUN
    """


@app.command()
def record(
    source: Annotated[
        str,
        typer.Argument(
            metavar="INPUT",
            help="A run folder; a file of results, trajectories or ATIF; or - for stdin.",
        ),
    ],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Write to this file, not stdout."),
    ] = None,
    mcp_server: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="An MCP server that the input does not list. Can be repeated."
        ),
    ] = None,
) -> None:
    """Write a simulation that replays earlier tool calls.

    \b
    Example:
      trialrun simulate record trialrun-results/RUN -o simulation.yaml
    """
    warned: set[str] = set()

    def warn(message: str) -> None:
        if message not in warned:
            warned.add(message)
            typer.echo(f"warning: {message}", err=True)

    if output and output.exists() and Path(source).is_file() and output.samefile(source):
        raise TrialrunError(f"{output} is the input; give --output another file")
    recording, trajectories = Recording(warn), 0
    for where, document in _documents(source, warn):
        if trajectory := _trajectory(where, document):
            environment = trajectory.stimulus.environment
            servers = [*(environment.mcp_servers if environment else ()), *(mcp_server or ())]
            recording.add(trajectory.events, servers)
            trajectories += 1
    if not trajectories:
        name = "stdin" if source == "-" else source
        raise TrialrunError(f"{name} holds no trajectory; give a run folder, results or ATIF")
    text = recording.to_yaml().encode()
    if output is None:
        typer.echo(text, nl=False)
        return
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_bytes(text)
    except OSError as error:
        raise TrialrunError(f"cannot write {output}: {error.strerror}") from None
    typer.echo(f"Wrote {plural(recording.size, 'pattern')} to {output}", err=True)


def _documents(source: str, warn: Warn) -> Iterator[tuple[str, Any]]:
    if source == "-":
        yield from _parse(io.BytesIO(sys.stdin.buffer.read()), "stdin", warn)
        return
    path = Path(source)
    files = [path / name for name in RunReader(path).result_files] if path.is_dir() else [path]
    for file in files:
        try:
            with file.open("rb") as stream:
                seekable = stream if stream.seekable() else io.BytesIO(stream.read())
                yield from _parse(seekable, str(file), warn)
        except OSError as error:
            raise TrialrunError(f"cannot read {file}: {error.strerror}") from None


def _parse(stream: IO[bytes], name: str, warn: Warn) -> Iterator[tuple[str, Any]]:
    """JSONL, which is streamed, if the first line is an object; else one JSON document."""
    for count, line in enumerate(read_lines(stream, name)):
        if line.document is not None:
            yield line.where, line.document
        elif count:  # A run that was killed can end in half a line.
            warn(f"{line.where}: skipped: {line.problem}")
        else:
            stream.seek(0)
            try:
                whole = parse_json(stream.read().removeprefix(codecs.BOM_UTF8))
            except ValueError as error:
                raise TrialrunError(f"{name}: not JSON or JSONL: {error}") from None
            items = whole if isinstance(whole, list) else [whole]
            yield from ((f"{name}: item {n}", item) for n, item in enumerate(items, 1))
            return


def _trajectory(where: str, document: Any) -> Trajectory | None:
    if not isinstance(document, dict):
        raise TrialrunError(f"{where}: not a JSON object")
    try:
        if is_atif(document):
            return from_atif(document)
        if "events" in document:
            document = {"status": "success", "trajectory": document}
        return parse_trial(document).trajectory if is_trial(document) else None
    except ValidationError as error:
        raise TrialrunError(f"{where}: {first_problem(error)}") from None
    except TrialrunError as error:
        raise TrialrunError(f"{where}: {error}") from None
