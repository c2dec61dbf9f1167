"""Run Harbor tasks through Harbor and through Trialrun, on an engine of the tests' own."""

import json
import subprocess
import sys
from pathlib import Path

from support.backends import client
from support.docker_engine import DEBIAN, DOCKER, TOOLS
from support.specs import records

BASE = "localhost/trialrun-test-debian"
_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def import_base(engine):
    client(engine, "import", f"--change=ENV PATH={_PATH}", DEBIAN, BASE)


def write_task(folder, files):
    """A Dockerfile's text goes on from `FROM`, and a script gets its first line."""
    usual = {"task.toml": "", "instruction.md": "Do the task.", "environment/Dockerfile": ""}
    for name, text in (usual | files).items():
        if text is None:
            continue
        start = f"FROM {BASE}\nWORKDIR /app\n" * name.endswith("Dockerfile")
        start += "#!/bin/bash\n" * name.endswith(".sh")
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"{start}{text}\n")


def leftovers(engine):
    kinds = ("container", "--all"), ("network",), ("volume",)
    return {id for kind, *more in kinds for id in client(engine, kind, "ls", "-q", *more).split()}


def rewards_in(run, trial_index=0):
    """By task: all its rewards, or None."""
    found = {}
    for one in (one for one in records(run) if one.get("trialIndex", 0) == trial_index):
        file = run / one["trialDir"] / "facts.json"
        facts = json.loads(file.read_bytes()) if file.exists() else {}
        found[one["stimulus"]] = facts.get("com.harborframework.rewards", {}).get("value")
    return found


def _run(engine, home, *argv):
    home.mkdir(parents=True)
    env = {"PATH": f"{DOCKER.parent}:{_PATH}", "HOME": str(home), "HARBOR_TELEMETRY": "0"}
    done = subprocess.run(
        [*map(str, argv)],
        cwd=home,
        env=env | engine,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    return done.stdout + done.stderr


def run_harbor(engine, home, tasks, agent, *flags):
    """Each trial's task, and its rewards or None."""
    command = TOOLS / "harbor/bin/harbor", "run", "--yes", "--quiet", "--no-delete"
    said = _run(engine, home, *command, "--path", tasks, "--agent", agent, *flags)
    results = [json.loads(file.read_bytes()) for file in home.glob("jobs/*/*/result.json")]
    assert results, said
    return [
        (Path(one["config"]["task"]["path"]).name, (one["verifier_result"] or {}).get("rewards"))
        for one in results
    ]


def run_trialrun(engine, home, tasks, command, *flags):
    """The run's folder."""
    trialrun = Path(sys.executable).with_name("trialrun")
    said = _run(engine, home, trialrun, command, "-e", tasks, "--backend", "docker", *flags)
    results = list(home.glob("*/*/results.jsonl"))
    assert len(results) == 1, said
    return results[0].parent
