"""The version bounds are true: each floor installs and works, and what is private has a ceiling."""

import tomllib

import pytest
from packaging.version import Version

from support.environments import Environment
from support.packages import PACKAGES, ROOT, SETTINGS

PRIVATE = {
    "_add_completion": "typer",
    "_bundled": "claude-agent-sdk",
    "_coerce_notification": "openai-codex",
    "_send_control_request": "claude-agent-sdk",
}
"""The private names that we lean on, and whose they are."""
AT_THE_FLOORS = (
    "core/test_values.py",
    "engine/cli/test_help.py",
    "engine/cli/test_schema.py",
    "engine/judging/test_asking.py",
    "engine/lint/test_skills.py",
    "engine/reports/test_pages.py",
    "engine/run/test_processes.py",
    "engine/run/test_spending.py",
    "engine/spec/test_loading.py",
    "plugins/backends/test_contract.py -m real -k dask",
    "plugins/commands/test_serve.py",
    "plugins/executors/test_api.py -m ''",
    "plugins/exporters/test_harbor.py",
    "plugins/graders/test_file.py",
    "plugins/graders/test_text.py",
    "plugins/providers/test_endpoints.py -m ''",
    "plugins/pytest/test_pytest.py -k only_a_stimulus_that_was_graded",
    "plugins/reporters/test_console.py",
    # That one reads the names from the newest conventions' package.
    "plugins/reporters/test_otel.py -k 'not follow_the_conventions'",
)
"""Between them, they use each dependency but the agents' SDKs, whose floors we develop on."""


def floors():
    found = {}
    for package in PACKAGES.values():
        for name, bounds in package.bounds.items():
            assert ">=" in bounds, f"{package.folder} gives {name} no floor"
            floor = Version(bounds[">="])
            assert found.setdefault(name, floor) == floor, (
                f"{package.folder}: {name} has two floors"
            )
    return found


def test_each_dependency_has_one_floor_so_one_install_tries_them_all():
    pins = (line.split(" ;")[0] for line in (ROOT / "constraints.txt").read_text().splitlines())
    pinned, lowest = dict(pin.split("==") for pin in pins), floors()
    for sdk in ("agent-client-protocol", "claude-agent-sdk", "github-copilot-sdk", "openai-codex"):
        assert lowest[sdk] == Version(pinned[sdk]), f"only {sdk} {pinned[sdk]} is tested"


@pytest.mark.parametrize(("name", "owner"), PRIVATE.items())
def test_what_is_private_has_a_ceiling(name, owner):
    for package in PACKAGES.values():
        if owner in package.bounds and any(
            name.encode() in file.read_bytes() for file in package.source.rglob("*.py")
        ):
            assert "<" in package.bounds[owner], package.folder


@pytest.mark.release
def test_the_oldest_build_backend_builds(clone, python, tmp_path):
    files = (ROOT / package.folder / "pyproject.toml" for package in PACKAGES.values())
    [wanted] = SETTINGS["build-system"]["requires"]
    assert {tomllib.loads(one.read_text())["build-system"]["requires"][0] for one in files} == {
        wanted
    }
    env = Environment(tmp_path, python, "uv")
    (env.work / "oldest.txt").write_text(wanted.replace(">=", "=="))
    env.sh(f"uv build -q --all-packages --wheel -b {env.work}/oldest.txt -o {env.work}", cwd=clone)
    assert len(list(env.work.glob("*.whl"))) == len(PACKAGES) + 1


@pytest.mark.release
@pytest.mark.timeout(1800)
def test_the_floors_install_and_work(python, wheels, tmp_path):
    env = Environment(tmp_path, python, "uv")
    pins = " ".join(f"{name}=={floor}" for name, floor in floors().items())
    tools = "hypothesis pytest-timeout pytest-xdist"
    env.sh(f"uv pip install --compile-bytecode {wheels}/trialrun_*.whl {pins} {tools}")
    assert ", 0 broken" in env.sh("trialrun plugins")
    assert "PASSED" in env.sh("trialrun init && trialrun eval -e evals/hello")
    run = f"pytest -q -p no:cacheprovider --basetemp {tmp_path}/t"
    env.sh(
        "".join(f"{run} tests/{one} || bad=1; " for one in AT_THE_FLOORS) + "exit $bad", cwd=ROOT
    )
