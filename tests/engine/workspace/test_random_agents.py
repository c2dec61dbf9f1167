"""Whatever an agent does, the next trial cannot tell, and the patch is git's."""

import json
import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from support.specs import records, shell, spec, stimulus

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the agent uses Linux's attributes")

AGENT = Path(__file__).with_name("random_agent.py")
SEEDS = range(int(os.environ.get("WORKSPACE_SEEDS", 30)))
FIXTURE = """
git init -q --template= .; mkdir -p src/deep keep empty
echo '*.log' > .gitignore; ln -s a.txt link
for name in a.txt tracked.log src/a.txt src/deep/c keep/still; do echo $name > $name; done
git add -f .; git -c user.name=A -c user.email=a@example.com commit -qm One
"""


def git(folder, *arguments, **env):
    line = ["git", "-c", "core.fileMode=false", "-c", "safe.directory=*", *arguments]
    done = subprocess.run(line, cwd=folder, env=os.environ | env, capture_output=True, text=True)
    assert done.returncode <= (arguments[0] == "check-ignore"), done.stderr
    return [row for row in done.stdout.split("\0") if row]


def content(folder, **env):
    """Each file's kind, content and name, in the index."""
    return {row[:2] + row[6:] for row in git(folder, "ls-files", "--stage", "-z", **env)}


def as_git_sees(fixture, left, index):
    ours = {"GIT_DIR": f"{fixture}/.git", "GIT_WORK_TREE": str(left), "GIT_INDEX_FILE": index}
    forced = git(left, "ls-files", "-z")
    for path in left.rglob(".gitignore"):
        folder = str(path.parent.relative_to(left))
        if folder == "." or not git(left, "check-ignore", "--no-index", folder, **ours):
            forced.append(str(path.relative_to(left)))
    git(left, "read-tree", "HEAD", **ours)
    git(left, "add", "--all", **ours)
    there = [name for name in forced if (left / name).is_file() or (left / name).is_symlink()]
    there = [name for name in there if (left / name).parent.resolve() == (left / name).parent]
    git(left, "add", "--force", "--", *there, **ours)
    return content(left, **ours)


@pytest.mark.parametrize("in_memory", [False, True])
def test_random_agents(project, tmp_path, in_memory):
    fixture, copies = project.write("fixture/a.txt", "").parent, tmp_path / "copies"
    copies.mkdir()
    subprocess.run(["sh", "-ec", FIXTURE], cwd=fixture, check=True)
    seeds = SEEDS[::3] if in_memory else SEEDS
    document = spec(
        *(stimulus(f"s{seed}", prompt=str(seed)) for seed in seeds),
        executor=shell([sys.executable, "-S", str(AGENT), str(copies)]),
        agent_environment={"files": [{"src": "fixture", "dest": "."}]},
    )
    project.write("eval.yaml", document)
    env = {"TMPDIR": "/dev/shm"} if in_memory else {}
    done = project.cli("eval", "-e", "eval.yaml", "--workers", "2", env=env)
    run_dir = project.latest_run()
    trials = {row["stimulus"]: row for row in records(run_dir)}
    assert [trials[f"s{seed}"]["status"] for seed in seeds] == ["success"] * len(seeds), done.output
    lines = (one.info["cmdline"] or () for one in psutil.process_iter(["cmdline"]))
    assert not [line for line in lines if str(copies) in line]

    fresh = json.loads(trials["s0"]["trajectory"]["output"])
    for seed in seeds:
        trajectory = trials[f"s{seed}"]["trajectory"]
        assert json.loads(trajectory["output"]) == fresh, f"seed {seed}"

        index = {"GIT_INDEX_FILE": str(tmp_path / f"patched-{seed}")}
        git(fixture, "read-tree", "HEAD", **index)
        if (patch := run_dir / trajectory["diffPath"]).stat().st_size:
            git(fixture, "apply", "--cached", patch, **index)
        wanted = as_git_sees(fixture, copies / str(seed), str(tmp_path / f"git-{seed}"))
        assert content(fixture, **index) == wanted, f"seed {seed}"
