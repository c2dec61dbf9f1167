"""Completion, by pressing Tab in an interactive bash."""

import os
import pty
import subprocess
import sys
from pathlib import Path

TYPED = {
    "trialrun exper\tme\t": "trialrun experiment merge",
    "trialrun --vers\t": "trialrun --version",
    "trialrun eval --eval-pl\t": "trialrun eval --eval-plugin",
    "trialrun experiment run x --shard-s\t": "trialrun experiment run x --shard-strategy",
    "trialrun comp\t--fail-on\t": "trialrun compare --fail-on-regression",
    "trialrun eval -e my-sp\t": "trialrun eval -e my-spec.yaml",
    "trialrun gre\t--lou\t": "trialrun greet --loudly",
    "trialrun gri\t--x\t": "trialrun grim --x",
}
GREET = """
class Greet:
    name = "greet"

    def build(self):
        import typer

        def greet(loudly: bool = typer.Option(False, "--loudly")): ...

        return greet

def register_commands(registry):
    registry.register(Greet())
"""


def test_tab_completes_commands_flags_and_paths(project):
    project.write("my-spec.yaml", "")
    project.write("site/greet.py", GREET)
    project.write("site/greet-1.dist-info/METADATA", "Name: greet\nVersion: 1\n")
    points = "[trialrun.commands]\ngreet = greet\ngrim = not_there\n"
    project.write("site/greet-1.dist-info/entry_points.txt", points)
    env = {
        "HOME": str(project.path),
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}",
        "PYTHONPATH": str(project.path / "site"),
        "TERM": "dumb",
    }
    # Ctrl+A goes to the start of the line, so that it is printed instead of run.
    keys = "trialrun --install-completion\n. ~/.bashrc\n"
    keys += "".join(f"{line}\x01echo >> lines \n" for line in TYPED) + "exit\n"
    ours, theirs = pty.openpty()
    with open(ours, "wb", 0) as keyboard, open(theirs, "rb") as terminal:
        keyboard.write(keys.encode())
        done = subprocess.run(
            ["bash", "--norc", "-i"],
            cwd=project.path,
            env=env,
            stdin=terminal,
            capture_output=True,
            start_new_session=True,
        )
    assert (project.path / "lines").read_text().splitlines() == list(TYPED.values()), done
    assert b"not_there" not in done.stderr
    assert "None." not in project.cli("--help", env=env).stdout
