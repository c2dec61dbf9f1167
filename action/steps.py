"""The steps of action.yml: `fetch`, `run` and `report`. Its inputs arrive as GATE_* variables."""

import hashlib
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from collections.abc import Sequence
from http.client import HTTPException
from pathlib import Path

from github_api import GitHub

_ARCHIVE = "run.tar.gz"  # An artifact's own zip loses hidden files, modes and empty folders.
_LONGEST_COMMENT = 60_000  # GitHub refuses over 65,536 characters.
_CUT = "\n\n**Cut short.** The run's artifact has the rest.\n"
_NO_VERDICT = "## The gate gave no verdict\n\nThe job's log says why.\n"
_NOTHING_RAN = "## Gate passed: there was nothing to run\n"


class Problem(Exception):
    pass


def _input(name: str) -> str:
    return os.environ.get(f"GATE_{name}", "").strip()


def _key() -> str:
    """The `name` input, fit for a path and for markup."""
    return hashlib.sha256(_input("NAME").encode()).hexdigest()[:16]


def _home() -> Path:
    return Path(os.environ["RUNNER_TEMP"], f"trialrun-{_key()}")


def _say(level: str, message: str) -> None:
    escaped = message.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")
    print(f"::{level}::{escaped}", flush=True)


def _append(variable: str, text: str) -> None:
    with open(os.environ[variable], "a", encoding="utf-8") as file:
        file.write(text)


def _pull_request() -> int | None:
    event = json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes())
    return int(event["pull_request"]["number"]) if event.get("pull_request") else None


def _branch() -> str:
    # The event of a scheduled run, which is always of the default branch, may not name that.
    return _input("BRANCH") or os.environ["GITHUB_REF_NAME"]


def fetch() -> int:
    shutil.rmtree(_home(), ignore_errors=True)
    _home().mkdir()
    github, name = GitHub(_input("TOKEN")), f"{_input('NAME')}-baseline"
    try:
        if (artifact := github.newest_artifact(name, _branch())) is None:
            _say("notice", f"{_branch()} has saved no baseline yet, so every trial runs.")
            return 0
        with tempfile.TemporaryFile() as file:
            github.download(artifact, file)
            with (
                zipfile.ZipFile(file) as zipped,
                zipped.open(_ARCHIVE) as packed,
                tarfile.open(fileobj=packed, mode="r|gz") as archive,
            ):
                archive.extractall(_home() / "baseline", filter="data")
    # Going on would pay for every trial, and fail for what fails on the baseline too.
    except (OSError, HTTPException) as error:
        raise Problem(
            f"cannot fetch the baseline: {error}. Does the job have the permission `actions: read`?"
        ) from None
    except (KeyError, zipfile.BadZipFile, tarfile.TarError) as error:
        raise Problem(f"the artifact {name} is no baseline: {error}. Delete it.") from None
    return 0


def _install() -> str:
    extras, folder = _input("EXTRAS").replace(" ", ""), _home() / "venv"
    if not re.fullmatch(r"[\w,-]*", extras):
        raise Problem("extras: give names with commas between, such as claude,otel")
    source = os.environ["GITHUB_ACTION_PATH"].rstrip("/") + f"[{extras}]" * bool(extras)
    python = [folder / "bin/python", "-I", "-m"]
    # pip would take minutes, since it builds our packages one after another.
    for command in (
        [sys.executable, "-I", "-m", "venv", folder],
        [*python, "pip", "install", "--quiet", "uv"],
        [*python, "uv", "pip", "install", "--quiet", "--python", python[0], source],
    ):
        if subprocess.run(command, cwd=_home(), check=False).returncode:
            raise Problem("cannot install Trialrun; the lines above say why")
    return str(folder / "bin/trialrun")


def _call(command: Sequence[str | Path]) -> int:
    """A cancelled job signals only us, and Trialrun must hear of it to stop paying."""
    try:
        process = subprocess.Popen(command)
    except OSError as error:
        raise Problem(f"program: cannot start {command[0]}: {error.strerror}") from None
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _frame: process.send_signal(number))
    return process.wait()


def run() -> int:
    try:
        flags = shlex.split(_input("ARGS"))
    except ValueError as error:
        raise Problem(f"args: {error}") from None
    program, baseline, results = (
        _input("PROGRAM") or _install(),
        _home() / "baseline",
        _home() / "runs",
    )
    saves = _pull_request() is None and os.environ["GITHUB_REF"] == f"refs/heads/{_branch()}"
    if saves:  # What fails here is what a pull request must not be blamed for.
        own = ["eval", "--no-require-pass", *["--reuse", str(baseline)] * baseline.exists()]
    else:
        own = ["gate", "--baseline", str(baseline), "--confirm-runs", _input("CONFIRM_RUNS")]
    code = _call([program, *own, *flags, "--output-dir", results])

    manifest = max(results.glob("*/run.json"), default=None)
    if manifest:
        _keep(manifest.parent, saves and json.loads(manifest.read_bytes())["status"] == "completed")
    elif code == 0:
        (_home() / "nothing-ran").touch()
    return code


def _keep(folder: Path, as_baseline: bool) -> None:
    def without_links(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
        return None if member.issym() else member

    with tarfile.open(_home() / _ARCHIVE, "w:gz") as archive:
        archive.add(folder, folder.name, filter=without_links)
    outputs = {
        "archive": _home() / _ARCHIVE,
        "role": "baseline" if as_baseline else "run",
        "run-dir": folder,
    }
    if (folder / "gate.json").exists():
        outputs["verdict"] = json.loads((folder / "gate.json").read_bytes())["verdict"]
    _append("GITHUB_OUTPUT", "".join(f"{name}={value}\n" for name, value in outputs.items()))


def report() -> int:
    pull_request = _pull_request()
    names = ("gate.md",) if pull_request else ("gate.md", "eval-results.md")
    file = next((file for name in names for file in _home().glob(f"runs/*/{name}")), None)
    # Even without a verdict there is a summary, or an earlier push's would stand.
    fallback = _NOTHING_RAN if (_home() / "nothing-ran").exists() else _NO_VERDICT
    text = file.read_text("utf-8") if file else fallback
    if len(text) > _LONGEST_COMMENT:
        text = text[:_LONGEST_COMMENT].rpartition("\n#")[0] + _CUT
    _append("GITHUB_STEP_SUMMARY", text)
    if pull_request and _input("COMMENT").lower() == "true":
        env = os.environ
        job = f"{env['GITHUB_SERVER_URL']}/{env['GITHUB_REPOSITORY']}/actions/runs/"
        text += f"\n[The job and its run folder]({job}{env['GITHUB_RUN_ID']})\n"
        try:
            GitHub(_input("TOKEN")).put_comment(pull_request, f"<!-- trialrun {_key()} -->", text)
        except (OSError, HTTPException) as error:
            hint = "That takes `pull-requests: write`, which a fork's pull request never has."
            _say("notice", f"The summary is on the job, but not in a comment: {error}. {hint}")
    return 0


if __name__ == "__main__":
    try:
        sys.exit({"fetch": fetch, "run": run, "report": report}[sys.argv[1]]())
    except Problem as problem:
        _say("error", str(problem))
        sys.exit(1)
