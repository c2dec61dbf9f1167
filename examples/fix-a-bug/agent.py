"""A scripted stand-in for a coding agent. It has no model, and knows just one fix.

It works as a real one would: it reads its task on stdin, runs tools in the current folder,
reports them as events, and prints its answer.
"""

import itertools
import json
import os
import subprocess
import sys
from pathlib import Path

BUG = "    return ordered[middle]\n"
FIX = """\
    if len(ordered) % 2:
        return ordered[middle]
    return (ordered[middle - 1] + ordered[middle]) / 2
"""
WRONG_FIX = "    return ordered[middle] - 0.5 * (len(ordered) % 2 == 0)\n"

call_ids = itertools.count(1)


def emit(event_type, **data):
    with open(os.environ["TRIALRUN_EVENTS"], "a") as events:
        print(json.dumps({"type": event_type, "data": data}), file=events)


def use_tool(name, kind, arguments, action):
    call = {"toolName": name, "toolCallId": f"call-{next(call_ids)}"}
    emit("tool_call", **call, kind=kind, arguments=arguments)
    success, result = action()
    emit("tool_result", **call, success=success, result=result)
    return success


def run_tests():
    command = "python3 -m unittest"

    def run():
        done = subprocess.run(command, shell=True, capture_output=True, text=True)
        return done.returncode == 0, done.stdout + done.stderr

    return use_tool("bash", "shell", {"command": command}, run)


def edit(path, old, new):
    def replace():
        path.write_text(path.read_text().replace(old, new))
        return True, f"Edited {path}"

    use_tool("edit", "edit", {"path": str(path), "old": old, "new": new}, replace)


def main():
    sys.stdin.read()  # A real agent would care what the task is.
    source = Path("stats.py")
    run_tests()
    use_tool("view", "read", {"path": str(source)}, lambda: (True, source.read_text()))
    emit("assistant_message", content="With an even count, median() takes the upper middle value.")
    edit(source, BUG, WRONG_FIX if os.environ.get("BROKEN_AGENT") else FIX)
    print(
        "I fixed median() in stats.py.", "The tests pass." if run_tests() else "Tests still fail."
    )


main()
