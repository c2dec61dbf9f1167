"""A spec's container and its services, started and removed on real engines."""

import asyncio
import functools
import json
from contextlib import asynccontextmanager

import pytest

from support.backends import IMAGE, client, import_busybox
from support.docker_engine import DOCKER
from trialrun_backend_docker.config import DockerConfig
from trialrun_backend_docker.engine import Engine
from trialrun_backend_docker.stacks import Stacks, Wanted
from trialrun_core.container import Container

pytestmark = pytest.mark.real
both_engines = pytest.mark.parametrize("bench", ["docker_env", "own_podman"], indirect=True)


def in_a_loop(test):
    return functools.wraps(test)(lambda **fixtures: asyncio.run(test(**fixtures)))


@pytest.fixture(scope="module")
def own_podman(podman_env, tmp_path_factory):
    """With a store of its own, since built images stay."""
    folder = tmp_path_factory.mktemp("store")
    settings = f'[storage]\ndriver = "vfs"\ngraphroot = "{folder}/g"\nrunroot = "{folder}/r"\n'
    (folder / "storage.conf").write_text(settings)
    env = {**podman_env, "CONTAINERS_STORAGE_CONF": str(folder / "storage.conf")}
    import_busybox(folder, env)
    return env


class Bench:
    def __init__(self, env, folder):
        self.env, self.folder = env, folder
        self.program = str(DOCKER) if "DOCKER_HOST" in env else "podman"

    def write(self, files):
        for name, content in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(
                content if isinstance(content, str) else json.dumps(content)
            )

    async def stacks(self, **arguments):
        return Stacks(DockerConfig(**arguments), await Engine.find(self.program))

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
def bench(request, tmp_path, monkeypatch):
    env = request.getfixturevalue(getattr(request, "param", "docker_env"))
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    (tmp_path / "task").mkdir()
    return Bench(env, tmp_path / "task")


@both_engines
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
