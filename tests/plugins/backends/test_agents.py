"""Real agents in a sandbox. Only the model is scripted."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from support.agents import KEY, PROFILES, open_bench, skill_md
from support.backends import Backend, client, import_busybox
from support.docker_engine import docker_engine
from support.judges import grade_answer, submit
from support.mcp_server import stdio_server
from support.model_server import ModelServer, Reply
from support.profiles.copilot_sdk import COPILOT_ENV
from support.specs import spec

pytestmark = pytest.mark.real


@pytest.fixture
def bench(request, tmp_path):
    with open_bench(request.param, tmp_path) as bench:
        if request.param == "copilot_sdk":  # It must have unpacked itself, as the manual says.
            env = {**COPILOT_ENV, "HOME": str(bench.home)}
            subprocess.run(
                [env["COPILOT_CLI_PATH"], "help"], env=env, check=True, capture_output=True
            )
        yield bench


def work(bench, backend, *arguments, mcp):
    agent = bench.profile
    private = bench.write("private", "not-for-the-agent", under=bench.home)
    bench.write("skills/greeting/SKILL.md", skill_md("greeting", "How to greet.", "Say zephyr."))
    bench.write("notes.txt", "The password is swordfish.")
    line = f"echo $FLAVOUR > made.txt; cat {private}; echo changed > {private}; echo over"
    bench.model.script(
        "Make it",
        Reply(agent.shell(line)),
        lambda request: Reply(agent.skill("greeting", request)),
        *[Reply(agent.mcp("kv", "lookup", {"key": "colour"}))] * mcp,
        Reply("Made."),
    )
    environment = {"skills": ["skills/greeting"], "env": {"FLAVOUR": "vanilla"}}
    run = bench.eval(
        {
            "prompt": "Make it",
            "attachments": ["notes.txt"],
            "agent_environment": environment
            | ({"mcpServers": {"kv": stdio_server()}} if mcp else {}),
            "graders": [
                {"type": "output-contains", "config": {"substring": "Made."}},
                {"type": "run-command", "config": {"command": "grep vanilla made.txt"}},
                {"type": "skill-invocation", "config": {"required": ["greeting"]}},
            ],
        },
        flags=backend.flags(*arguments, "task-env=HTTPS_PROXY", "task-env=NO_PROXY"),
        env=backend.env,
    )
    assert run.exit_code == 0 and "cut off" not in run.printed, run.printed
    last = bench.model.requests_for("Make it")[-1]
    assert "over" in last.tool_results[0] and "not-for-the-agent" not in last.text
    assert private.read_text() == "not-for-the-agent"
    assert "zephyr" in last.text and ("value of colour" in last.text) is mcp
    assert any(KEY in value for value in last.headers.values())
    assert bench.model.tunnels == []


@pytest.mark.parametrize("bench", PROFILES, indirect=True)
def test_an_agent_works_under_bubblewrap(bench):
    offline = ["task-network=none"] * bench.supports("offline")
    work(bench, Backend("bubblewrap"), *offline, mcp=True)


def import_glibc(folder, env, name):
    """The least that the agents' programs need: bash, ripgrep, certificates and C libraries."""
    programs = "/bin/bash", os.path.realpath(shutil.which("rg"))
    linked = re.findall(r"\s(/\S+) \(", subprocess.check_output(["ldd", *programs], text=True))
    folder = next(Path(path).parent for path in linked if "/libc.so" in path)
    names = "m", "dl", "rt", "pthread", "util", "gcc_s", "stdc++"
    files = {*programs, *linked, *(p for n in names for p in folder.glob(f"lib{n}.so.[0-9]"))}
    files.add("/etc/ssl/certs/ca-certificates.crt")
    path = f"ENV PATH=/bin:{Path(programs[1]).parent}"
    import_busybox(folder, env, name, path, files=files)


@pytest.fixture(scope="module")
def glibc_image(podman_env, tmp_path_factory):
    name = f"localhost/trialrun-test-{os.urandom(6).hex()}"
    import_glibc(tmp_path_factory.mktemp("image"), podman_env, name)
    yield name
    client(podman_env, "rmi", "--force", name)


@pytest.mark.parametrize("bench", PROFILES, indirect=True)
def test_an_agent_works_under_podman(podman_env, glibc_image, bench):
    work(bench, Backend("docker", podman_env), f"task-image={glibc_image}", mcp=False)


@pytest.mark.parametrize("bench", PROFILES, indirect=True)
def test_an_agent_works_under_docker_engine(bench, tmp_path_factory):
    """The engine starts in the bench's network, which is then its containers' `host`."""
    folder = tmp_path_factory.mktemp("docker")
    with docker_engine(folder) as env:
        import_glibc(folder, env, "glibc")
        work(bench, Backend("docker-engine", env), "task-image=glibc", mcp=False)


@pytest.mark.parametrize("bench", ["copilot_sdk"], indirect=True)
def test_copilot_judges_under_bubblewrap_with_the_networks_off(bench):
    with ModelServer() as bench.model:
        bench.model.script("", submit(**grade_answer(5, {"It is polite": 5})))
        url = f"{bench.model.url}/v1"
        run = bench.eval(
            {"prompt": "Thank you.", "rubric": ["It is polite"], "graders": [{"type": "prompt"}]},
            executor="mock",
            judge_provider={"type": "copilot", "baseUrl": url, "apiKeyEnv": "MODEL_KEY"},
            judge_model="scripted-judge",
            flags=Backend("bubblewrap").flags("task-network=none", "grade-network=none"),
        )
    assert run.exit_code == 0, run.printed


@pytest.mark.parametrize("bench", ["copilot_sdk"], indirect=True)
def test_a_copilot_that_never_ran_says_how_to_unpack_it(bench):
    env = {"COPILOT_PKG_CACHE_HOME": str(bench.home / "cache")}
    run = bench.eval({"prompt": "Hello"}, flags=Backend("bubblewrap").flags(), env=env)
    assert (run.trial["blame"], "help` once" in run.trial["error"]) == ("setup", True)


@pytest.mark.parametrize("bench", ["copilot_sdk"], indirect=True)
@pytest.mark.parametrize("executor", ["copilot-sdk", {"name": "acp", "config": {"command": "mac"}}])
def test_an_agent_built_for_macos_is_refused_before_any_trial(bench, podman_env, executor):
    program = bench.write("bin/mac", "")
    program.write_bytes(bytes.fromhex("cffaedfe0c000001"))
    program.chmod(0o755)
    env = {**podman_env, "COPILOT_CLI_PATH": str(program), "PATH": f"{program.parent}:/usr/bin"}
    bench.write("eval.yaml", json.dumps(spec(executor=executor)))
    done = bench.cli("eval", "-e", "eval.yaml", *Backend("docker").flags(), env=env)
    assert (done.returncode, "is a macOS program" in " ".join(done.stdout.split())) == (1, True)
    assert not list(bench.project.glob("trialrun-results/*/results.jsonl"))
