"""A spec's container and its services, started and removed on a real Docker Engine."""

import asyncio
import functools
import gzip
import hashlib
import io
import json
import os
import signal
import socket
import subprocess
import sys
import tarfile
import threading
from contextlib import asynccontextmanager, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psutil
import pytest

from support.backends import IMAGE, client, import_busybox
from support.docker_engine import DOCKER
from support.specs import wait_for
from trialrun_backend_docker.config import DockerConfig
from trialrun_backend_docker.engine import Engine
from trialrun_backend_docker.stacks import Stacks, Wanted
from trialrun_core import SetupError
from trialrun_core.container import Container

pytestmark = pytest.mark.real


def in_a_loop(test):
    return functools.wraps(test)(lambda **fixtures: asyncio.run(test(**fixtures)))


class Bench:
    def __init__(self, env, folder):
        self.env, self.folder = env, folder

    def write(self, files):
        for name, content in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(
                content if isinstance(content, str) else json.dumps(content)
            )

    async def stacks(self, **arguments):
        return Stacks(DockerConfig(**arguments), await Engine.find(str(DOCKER)))

    def wanted(self, **keys):
        return Wanted(Container(**keys), self.folder)

    @asynccontextmanager
    async def started(self, stacks, **keys):
        stack = stacks.new(self.wanted(**keys))
        try:
            stack.main = await stack.start()
            yield stack
        finally:
            await stack.remove()
            assert stack.name_of("main").removesuffix("-main") not in self.everything()

    def sh(self, stack, line, service="main"):
        return client(self.env, "exec", stack.name_of(service), "sh", "-c", line).strip()

    def inspect(self, stack, service="main"):
        return json.loads(client(self.env, "inspect", stack.name_of(service)))[0]

    def everything(self):
        lists = (
            ("ps", "--all", "--format={{.Names}}"),
            ("network", "ls", "--format={{.Name}}"),
            ("volume", "ls", "--quiet"),
        )
        return "\n".join(sorted(name for one in lists for name in client(self.env, *one).split()))


@pytest.fixture
def bench(docker_env, tmp_path, monkeypatch):
    for name, value in docker_env.items():
        monkeypatch.setenv(name, value)
    (tmp_path / "task").mkdir()
    return Bench(docker_env, tmp_path / "task")


@in_a_loop
async def test_an_image_is_built_once_and_runs_as_it_is_described(bench, monkeypatch):
    monkeypatch.setenv("NAMED", "first line\nsecond line")
    monkeypatch.setenv("UNNAMED", "private")
    dockerfile = f"""FROM {IMAGE}
COPY . /app
RUN cat /proc/sys/kernel/random/uuid > /app/build
WORKDIR /app
USER 1234
ENTRYPOINT ["env", "THROUGH=entrypoint"]
CMD ["false"]
"""
    bench.write({"env/Dockerfile": dockerfile, "env/data": "one", "env/.dockerignore": "notes\n"})
    env = {"A": "${NAMED}", "B": "${UNNAMED:-fallback}", "C": "$HOME ${x", "DOCKER_HOST": "a\nb"}
    keys = {"build": "env", "env": env, "cpus": 512, "memory_mb": 64, "storage_mb": 900}
    arguments = {"task_network": "host", "task_env": ["NAMED"], "memory": "1g", "pids_limit": 50}

    async def trial(stacks):
        async with bench.started(stacks, **keys) as stack:
            assert (stack.main.user, stack.main.workdir) == ("1234", "/app")
            said = bench.sh(
                stack, 'echo "$A|$B|$C|$UNNAMED|$DOCKER_HOST"; grep -c THROUGH /proc/1/environ'
            )
            assert said == "first line\nsecond line|fallback|$HOME ${x||a\nb\n1"
            found = bench.inspect(stack)
            limits = found["HostConfig"]
            assert (limits["Memory"], limits["PidsLimit"]) == (64 << 20, 50)
            assert limits["NanoCpus"] > 0
            return bench.sh(stack, "cat build data")

    async def inputs():
        return await (await bench.stacks(**arguments)).reuse_inputs(bench.wanted(**keys))

    before, stacks = await inputs(), await bench.stacks(**arguments)
    first, second = await asyncio.gather(trial(stacks), trial(stacks))
    assert first == second
    bench.write({"env/notes": "left out of the build"})
    assert await inputs() == before
    bench.write({"env/data": "two"})
    assert await inputs() != before
    assert (await trial(await bench.stacks(**arguments))).endswith("two")


SERVICES = f"""
x-base: &base {{ image: {IMAGE} }}
services:
  main:
    depends_on: {{ web: {{ condition: service_healthy }} }}
    working_dir: /work
    env_file: main.env
    volumes: [./data:/data, ./one.txt:/one.txt, ./fixed:/fixed:ro, /anonymous]
    secrets: [token]
  seed:
    <<: *base
    command: sh -c 'sleep 0.3; echo "$$WORD" > /site/index.html; echo hello > /logs/seed'
    environment: ["WORD=${{WORD:-seeded}}"]
    volumes: [site:/site, "${{LOGS}}:/logs"]
  web:
    image: a-name-of-the-users
    container_name: fixed-name
    build: {{ context: web, args: {{ KEY: "${{TOKEN}}" }} }}
    entrypoint: [httpd, -f]
    command: [-h, /site]
    mem_limit: 1g
    volumes: [site:/site:ro, ./data:/data]
    depends_on: {{ seed: {{ condition: service_completed_successfully }} }}
    healthcheck: {{ test: [CMD, wget, -qO-, "http://127.0.0.1"], interval: 100ms, retries: 50 }}
volumes: {{ site: {{ name: also-fixed }} }}
secrets: {{ token: {{ environment: TOKEN }} }}
"""


@in_a_loop
async def test_each_trial_has_services_and_files_of_its_own(bench, monkeypatch):
    monkeypatch.setenv("TOKEN", "a-passed-value")
    monkeypatch.setenv("WORD", "private")
    bench.write(
        {
            "compose.yaml": SERVICES,
            "web/Dockerfile": f"FROM {IMAGE}\nARG KEY\nRUN echo $KEY > /key\nVOLUME /state\n",
            "main.env": "FROM_FILE=${WORD-default}\n",
            **dict.fromkeys(["data/file", "one.txt", "fixed/file"], "original\n"),
        }
    )
    keys = {
        "image": IMAGE,
        "compose": "compose.yaml",
        "folders": ["/logs"],
        "compose_env": {"LOGS": "/logs"},
    }
    before = bench.everything()

    async def trial(mark, **arguments):
        stacks = await bench.stacks(
            task_env=["TOKEN"], memory="64m", build_network="none", **arguments
        )
        async with bench.started(stacks, **keys) as stack:
            assert stack.main.workdir == "/work"
            read = "wget -qO- web; wget -qO- fixed-name; cat /logs/seed /run/secrets/token; echo"
            write = f"echo {mark} | tee -a /data/file /one.txt /fixed/file >/dev/null"
            said = bench.sh(stack, f"{read}; {write}; echo $FROM_FILE; cat /one.txt /fixed/file")
            assert said.split() == [
                *("seeded", "seeded", "hello", "a-passed-value", "default"),
                *("original", mark, "original"),
            ]
            await stack.stop_main()
            assert "exited" in await stack.why_stopped()
            assert bench.sh(stack, "cat /key /data/file", "web").split() == [
                "a-passed-value",
                "original",
                mark,
            ]
            await stack.start_main()
            assert await stack.why_stopped() is None
            assert bench.inspect(stack, "web")["HostConfig"]["Memory"] == 64 << 20

    await asyncio.gather(trial("first"), trial("second", task_network="host"))
    assert {(bench.folder / one).read_text() for one in ("data/file", "one.txt")} == {"original\n"}
    assert bench.everything() == before
    assert "a-name-of-the-users" not in client(bench.env, "images")


@in_a_loop
async def test_with_no_network_the_services_reach_only_each_other(bench):
    web = {"image": IMAGE, "command": "httpd -f -h /etc"}
    bench.write({"compose.yaml": {"services": {"web": web, "main": {"command": web["command"]}}}})
    stacks = await bench.stacks(task_network="host")
    async with bench.started(stacks, image=IMAGE, network="none") as stack:
        assert stack.offline
        assert bench.sh(stack, "ls /sys/class/net") == "lo"
    async with bench.started(stacks, image=IMAGE, network="none", compose="compose.yaml") as stack:
        [network] = bench.inspect(stack)["NetworkSettings"]["Networks"].values()
        assert json.loads(client(bench.env, "inspect", network["NetworkID"]))[0]["Internal"]
        bridge = f"br-{network['NetworkID'][:12]}"
        assert socket.AF_INET not in [one.family for one in psutil.net_if_addrs()[bridge]]
        for service, other in (("main", "web"), ("web", "main")):
            assert bench.sh(stack, f"until wget -qO- {other}/hostname; do sleep 0.1; done", service)


@in_a_loop
async def test_a_failure_to_start_says_why_and_leaves_nothing(bench):
    before, stacks = bench.everything(), await bench.stacks(task_network="host")

    async def failure(**keys):
        with pytest.raises(SetupError) as error:
            async with bench.started(stacks, **keys):
                pass
        return str(error.value)

    bench.write({"bad/Dockerfile": f"FROM {IMAGE}\nRUN cat /proc/sys/kernel/random/uuid; exit 7"})
    first = await failure(build="bad")
    assert "cannot build" in first
    assert "code: 7" in first
    assert await failure(build="bad") == first  # Another build would print another number.
    bench.write({"slow/Dockerfile": f"FROM {IMAGE}\nRUN sleep 600"})
    assert "in the 1s that it has to start" in await failure(build="slow", start_timeout="1s")

    check = {"test": "echo not yet; false", "interval": "10ms", "retries": 2}
    for number, (service, why) in enumerate(
        [
            ({"command": "sh -c 'echo no disk; exit 3'"}, '"db" exited with code 3: no disk'),
            (
                {"command": "sleep 600", "healthcheck": check},
                "unhealthy (its check failed: not yet)",
            ),
            ({"command": "absent"}, 'cannot start the container "db"'),
        ]
    ):
        db = {
            "image": IMAGE,
            "network_mode": "none",
            "healthcheck": {**check, "retries": 500},
            **service,
        }
        bench.write({f"{number}.yaml": {"services": {"db": db}}})
        assert why in await failure(image=IMAGE, compose=f"{number}.yaml")
    bench.write({"late.yaml": {"services": {"main": {"healthcheck": {"test": "true"}}}}})
    late = await failure(image=IMAGE, compose="late.yaml", start_timeout="1s")
    assert late == 'after the 1s to start, "main" was not ready'
    wait_for(lambda: bench.everything() == before)


@contextmanager
def registry(program):
    """Serves one image, which has that program as its shell. Yields its name, and the requests."""
    layer, asked = io.BytesIO(), []
    with tarfile.open(fileobj=layer, mode="w") as tar:
        for name in ("sh", "sleep"):
            tar.add(program, f"bin/{name}")
    blobs = {}

    def blob(kind, data):
        blobs[digest := f"sha256:{hashlib.sha256(data).hexdigest()}"] = data
        return {"mediaType": f"application/vnd.docker.{kind}", "size": len(data), "digest": digest}

    root = {"type": "layers", "diff_ids": [blob("", layer.getvalue())["digest"]]}
    config = {"os": "linux", "rootfs": root, "config": {"WorkingDir": "/pulled"}}
    manifest = {
        "schemaVersion": 2,
        "mediaType": "application/vnd.docker.distribution.manifest.v2+json",
        "config": blob("container.image.v1+json", json.dumps(config).encode()),
        "layers": [blob("image.rootfs.diff.tar.gzip", gzip.compress(layer.getvalue(), 1))],
    }
    blobs["latest"] = json.dumps(manifest).encode()
    blob("", blobs["latest"])

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            data = {**blobs, "": b"{}"}.get(self.path.rpartition("/")[2])
            self.send_response(200 if data else 404)
            self.send_header("Content-Type", manifest["mediaType"])
            self.send_header("Content-Length", str(len(data or b"")))
            self.end_headers()
            self.wfile.write(data or b"")

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}/served", asked
        finally:
            server.shutdown()


@in_a_loop
async def test_a_missing_image_is_pulled_once(bench):
    with registry("/bin/busybox") as (name, asked):
        stacks = await bench.stacks(task_network="none")
        async with bench.started(stacks, image=name) as stack:
            assert stack.main.workdir == "/pulled"
        with pytest.raises(SetupError, match=f"there is no image {name}:absent here"):
            await stacks.new(bench.wanted(image=f"{name}:absent")).start()
        asked.clear()
        assert await stacks.reuse_inputs(bench.wanted(image=f"{name}:absent"))
        await (await bench.stacks()).reuse_inputs(bench.wanted(image=name))
        assert asked == []


@in_a_loop
async def test_the_clients_proxies_reach_no_build_and_a_new_base_is_built_on(
    bench, monkeypatch, tmp_path
):
    proxies = {"proxies": {"default": {"ftpProxy": "http://me:password@proxy.invalid"}}}
    (tmp_path / "config.json").write_text(json.dumps(proxies))
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    monkeypatch.setenv("NO_PROXY", "named.invalid")
    dockerfile = "ARG BASE=localhost/base\nFROM $${BASE}\nRUN env > /built\n"
    bench.write(
        {"compose.yaml": {"services": {"main": {"build": {"dockerfile_inline": dockerfile}}}}}
    )
    for version in ("1", "2"):
        import_busybox(tmp_path, bench.env, "localhost/base", f"ENV VERSION={version}")
        stacks = await bench.stacks(task_network="host", task_env=["NO_PROXY"])
        async with bench.started(stacks, compose="compose.yaml") as stack:
            said = bench.sh(stack, "cat /built; env")
        assert "password" not in said
        assert {"NO_PROXY=named.invalid", f"VERSION={version}"} <= set(said.split())


RUN = """
import asyncio, pathlib, sys
from trialrun_backend_docker.config import DockerConfig
from trialrun_backend_docker.engine import Engine
from trialrun_backend_docker.stacks import Stacks, Wanted
from trialrun_core.container import Container

async def main():
    stacks = Stacks(DockerConfig(build_network="none"), await Engine.find(sys.argv[1]))
    stack = stacks.new(Wanted(Container(compose="compose.yaml"), pathlib.Path.cwd()))
    try:
        await stack.start()
        await asyncio.sleep(600)
    finally:
        await stack.remove()

asyncio.run(main())
"""
# The engine's client, but slow to create a container.
SLOW = """#!/bin/sh
[ "$1 $2" = "container create" ] || exec {program} "$@"
touch {folder}/creating
until [ -e {folder}/killed ]; do sleep 0.1; done
sleep 0.5
{program} "$@"
touch {folder}/created
"""


@pytest.mark.parametrize(
    ("moment", "number"),
    [
        ("building", signal.SIGKILL),
        ("creating", signal.SIGKILL),
        ("running", signal.SIGKILL),
        ("creating", signal.SIGINT),
    ],
)
def test_nothing_outlives_a_killed_run(bench, sleep, tmp_path, monkeypatch, moment, number):
    db = {
        "image": IMAGE,
        "command": str(sleep),
        "volumes": ["named:/named", "/anonymous"],
        "restart": "always",
    }
    main = {"build": "."} if moment == "building" else {"image": IMAGE}
    slow = SLOW.format(program=DOCKER, folder=tmp_path)
    bench.write(
        {
            "compose.yaml": {"services": {"main": main, "db": db}},
            "Dockerfile": f"FROM {IMAGE}\nRUN {sleep}",
            "slow": slow,
        }
    )
    (bench.folder / "slow").chmod(0o755)
    (temp := tmp_path / "temp").mkdir()
    before = bench.everything()
    argv = sys.executable, "-c", RUN, "./slow" if moment == "creating" else str(DOCKER)
    env = {**os.environ, "TMPDIR": str(temp)}
    with subprocess.Popen(argv, cwd=bench.folder, env=env, start_new_session=True) as run:
        try:
            wait_for((tmp_path / "creating").exists if moment == "creating" else sleep.running)
            assert bench.everything() != before
        finally:
            os.killpg(run.pid, number)
            (tmp_path / "killed").touch()
    if moment == "creating":
        wait_for((tmp_path / "created").exists)
    wait_for(lambda: not sleep.running() and not list(temp.glob("trialrun-*")))
    wait_for(lambda: bench.everything() == before)
