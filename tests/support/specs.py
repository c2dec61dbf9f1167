"""Short ways to write specs, and to read what a run recorded."""

import json
import time

import psutil


def spec(*stimuli, name="demo", executor="mock", defaults=None, **root):
    return {
        "name": name,
        "defaults": {"executor": executor, **(defaults or {})},
        "scoring": {},
        **root,
        "stimuli": list(stimuli) or [stimulus()],
    }


def stimulus(name="s", *graders, prompt="hello", **more):
    own = {} if "turns" in more else {"prompt": prompt}
    return {"name": name, **own, "graders": list(graders), **more}


def grader(kind, /, **config):
    return {"type": kind, "config": config}


def says(text):
    return grader("output-contains", substring=text)


def shell(command, **config):
    """The `command` executor, running a shell line."""
    return {"name": "command", "config": {"command": command, **config}}


def emit(kind, /, **data):
    """A shell line that appends an event."""
    return f"echo '{json.dumps({'type': kind, 'data': data})}' >> \"$TRIALRUN_EVENTS\"\n"


def run(project, document, **options):
    project.write("eval.yaml", document)
    return project.evaluate("eval.yaml", **{"quiet": True, **options})


def only_trial(result):
    [trial] = result.trials()
    return trial


def patch_of(result, trial=None):
    trial = trial or only_trial(result)
    return (result.run_dir / trial.trial_dir / "workspace.patch").read_text(errors="replace")


def records(run_dir, kind="trial-result"):
    lines = (run_dir / "results.jsonl").read_bytes().splitlines()
    return [record for record in map(json.loads, lines) if record["type"] == kind]


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return found


def is_running(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
