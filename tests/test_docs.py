"""The manual's examples run, and its links lead somewhere.

A block marked `file=NAME` is written to a scratch project. In a page that has any, each `$` line
of a `console` block must then exit 0, and print the lines that follow it.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(\w+)(?: file=(\S+))?\n(.*?)^```$", re.MULTILINE | re.DOTALL)
RUNNABLE = [page for page in PAGES if any(name for _, name, _ in BLOCK.findall(page.read_text()))]
ENV = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


def name_of(page):
    return str(page.relative_to(ROOT))


def run_line(command, project):
    # `view` serves until it is stopped.
    command = re.sub(r"^trialrun view$", "trialrun view --out site", command)
    done = subprocess.run(
        command, shell=True, cwd=project.path, env=ENV, capture_output=True, text=True
    )
    assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
    return done.stdout + done.stderr


def follow(page, project):
    commands = 0
    for language, name, text in BLOCK.findall(page.read_text()):
        if name:
            project.write(name, text)
        for step in text.split("$ ")[1:] if language == "console" else ():
            command, *expected = step.strip().splitlines()
            said = run_line(command, project)
            assert all(line in said for line in expected), said
            commands += 1
    return commands


@pytest.mark.parametrize("page", RUNNABLE, ids=name_of)
def test_a_pages_examples_work(page, project):
    assert follow(page, project) > 0


def test_the_readmes_commands_work_in_their_order(project):
    shutil.copytree(ROOT / "examples", project.path / "examples")
    blocks = [text for kind, _, text in BLOCK.findall(PAGES[0].read_text()) if kind == "sh"]
    commands = re.findall(r"^((?:trialrun|echo) .*?)(?: +#.*)?$", "".join(blocks), re.MULTILINE)
    assert len(commands) >= 10
    commit = "git add -A && git -c user.name=t -c user.email=t@example.com commit -qm t"
    needs_a_key = False
    for command in commands:
        if "--against main" in command:
            run_line(f"git init -qb main && {commit}", project)
        run_line(command + " --dry-run" * needs_a_key, project)
        needs_a_key |= "executor: claude" in command


def test_the_example_plugins_work_as_a_built_and_installed_package(project, tmp_path):
    follow(ROOT / "docs/plugins.md", project)
    site = tmp_path / "site"
    install = [
        sys.executable,
        "-m",
        "uv",
        "pip",
        "install",
        "--no-deps",
        "--target",
        site,
        project.path,
    ]
    subprocess.run(
        install, check=True, capture_output=True, env={**ENV, "UV_PYTHON": sys.executable}
    )

    flags = "-e", project.path / "eval.yaml", "--reporter-plugin", "tally"
    done = project.cli("eval", *flags, env={"PYTHONPATH": str(site)}, cwd=site)
    assert (done.exit_code, "completed: 1 of 1 passed" in done.stdout) == (0, True)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_a_pages_links_lead_somewhere(page):
    def anchors(target):
        titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}

    broken = []
    for path, anchor in re.findall(
        r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", BLOCK.sub("", page.read_text())
    ):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{path}#{anchor}")
    assert broken == []
