"""Real agents in a stimulus's container, whose image is plain Debian. Only the model is scripted."""

import importlib
import json
import os
import subprocess
from pathlib import Path

import pytest

from support import mcp_server
from support.agents import PROFILES, Bench, loopback_only, skill_md
from support.backends import Backend, client
from support.docker_engine import DEBIAN, docker_engine
from support.model_server import ModelServer, Reply
from support.profiles.copilot_sdk import COPILOT_ENV
from support.specs import grader

pytestmark = pytest.mark.real

DOCKERFILE = """FROM debian
COPY . /opt/task
RUN useradd -m worker && install -d -o worker /app
WORKDIR /app
ENV ORIGIN=image
"""
# The image has nothing but the shell to write a server in.
STDIO_SERVER = r"""
while read -r line; do
  [[ $line =~ \"id\":\ ?([0-9]+|\"[^\"]*\") ]] && id=${BASH_REMATCH[1]} || continue
  case $line in
    *'"initialize"'*) said='"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},
      "serverInfo":{"name":"own","version":"1"}}' ;;
    *tools/list*) said='"result":{"tools":[{"name":"where","inputSchema":{"type":"object"}}]}' ;;
    *tools/call*) said='"result":{"content":[{"type":"text","text":"'"$ORIGIN in $PWD"'"}]}' ;;
    *) said='"error":{"code":-32601,"message":"Method not found"}' ;;
  esac
  echo '{"jsonrpc":"2.0","id":'$id,$said}
done
"""
SIDECAR = {
    "image": "debian",
    "command": ["/usr/bin/python3", "/server.py", "--port", "8000"],
    "volumes": ["/usr:/usr:ro", "./server.py:/server.py:ro"],
    "healthcheck": {
        "test": ["CMD", "bash", "-c", ": <>/dev/tcp/127.0.0.1/8000"],
        "interval": "200ms",
        "retries": 200,
    },
}


@pytest.fixture(scope="module")
def engine(tmp_path_factory):
    """It starts in the network of the scripted models, which is then its containers' `host`."""
    with loopback_only(), docker_engine(tmp_path_factory.mktemp("docker")) as env:
        client(env, "import", DEBIAN, "debian")
        yield Backend("docker-engine", env)


@pytest.fixture(params=PROFILES)
def bench(request, engine, tmp_path):
    profile = importlib.import_module(f"support.profiles.{request.param}").PROFILE
    for folder in ("home", "project", "tmp"):
        os.makedirs(tmp_path / folder)
    with ModelServer(agents=True) as model:
        bench = Bench(profile, model, tmp_path)
        if request.param == "copilot_sdk":  # It must have unpacked itself, as the manual says.
            env = {**COPILOT_ENV, "HOME": str(bench.home)}
            argv = env["COPILOT_CLI_PATH"], "help"
            subprocess.run(argv, env=env, check=True, capture_output=True)
        bench.write("image/Dockerfile", DOCKERFILE)
        bench.write("image/server.sh", STDIO_SERVER)
        bench.write("image/skills/baked/SKILL.md", skill_md("baked", "How to bake.", "Use rye."))
        yield bench


def check(command):
    return grader("run-command", command=command)


def test_an_agent_works_with_skills_and_servers_and_leaves_its_own_up(engine, bench):
    agent, has_sse = bench.profile, bench.supports("mcp-sse")
    bench.write("skills/greeting/SKILL.md", skill_md("greeting", "How to greet.", "Say zephyr."))
    bench.write("server.py", Path(mcp_server.__file__).read_text())
    bench.write("compose.yaml", json.dumps({"services": {"tools": SIDECAR}}))
    line = (
        "echo $(id -un) $HOME $ORIGIN $FLAVOUR $PRIVATE $GH_TOKEN $HTTPS_PROXY > made.txt; "
        "setsid nohup sh -c 'echo $$ > server.pid; exec sleep 600' >/dev/null 2>&1 & sleep 1"
    )
    bench.model.script(
        "Make it",
        Reply(agent.shell(line)),
        lambda request: Reply(agent.skill("greeting", request)),
        lambda request: Reply(agent.skill("baked", request)),
        Reply(agent.mcp("own", "where", {})),
        Reply(agent.mcp("web", "lookup", {"key": "colour"})),
        *[Reply(agent.mcp("old", "lookup", {"key": "size"}))] * has_sse,
        Reply("Made."),
    )
    headers = {"X-Suffix": "-$${SUFFIX}"}
    servers = {
        "own": {"type": "stdio", "command": "bash", "args": ["/opt/task/server.sh"]},
        "web": {"type": "http", "url": "http://tools:8000/mcp", "headers": headers},
    }
    if has_sse:
        servers["old"] = {"type": "sse", "url": "http://tools:8000/sse", "headers": headers}
    container = {
        "build": "image",
        "compose": "compose.yaml",
        "user": "worker",
        "env": {"FLAVOUR": "vanilla"},
        "skills_dir": "/opt/task/skills",
    }
    environment = {"container": container, "skills": ["skills/greeting"], "mcpServers": servers}
    graders = [
        check("cat made.txt; grep -qx 'worker /home/worker image vanilla' made.txt"),
        check("grep -q sleep /proc/$(cat server.pid)/cmdline"),
        check("ls -A; test $(ls -A | wc -l) = 2"),
        grader("skill-invocation", required=["greeting", "baked"]),
    ]
    run = bench.eval(
        {"prompt": "Make it", "agent_environment": environment, "graders": graders},
        flags=engine.flags("allow=outside-paths", "task-env=SUFFIX"),
        env={**engine.env, "SUFFIX": "granted", "PRIVATE": "withheld", "GH_TOKEN": "unused"},
    )
    assert run.exit_code == 0 and "warning" not in run.printed, run.printed
    seen = bench.model.requests_for("Make it")[-1].text
    wanted = ["zephyr", "Use rye", "image in /app", "value of colour-granted"]
    for text in wanted + ["value of size-granted"] * has_sse:
        assert text in seen, bench.model.requests_for("Make it")[-1].tool_results


def test_an_agent_that_is_stopped_as_root_takes_its_command_with_it(engine, bench):
    bench.model.script("Loop", Reply(bench.profile.shell("while :; do date >>log; sleep .1; done")))
    still = check("test -s log && n=$(wc -l <log) && sleep 1 && test $n = $(wc -l <log)")
    run = bench.eval(
        {
            "prompt": "Loop",
            "agent_environment": {"container": {"build": "image"}},
            "constraints": {"max_agent_duration": "20s"},
            "graders": [still],
        },
        flags=engine.flags(),
        env=engine.env,
    )
    assert run.trial["gradeResult"]["details"][0]["passed"], run.printed
