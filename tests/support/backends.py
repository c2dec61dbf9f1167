"""How each backend is chosen, and what its tests share."""

import os
import subprocess
import tarfile
from contextlib import contextmanager
from dataclasses import dataclass, field

import psutil

from support.docker_engine import DOCKER

IMAGE = "localhost/trialrun-test-busybox"
ARGUMENTS = {
    "local": (),
    "bubblewrap": (),
    # A bridge takes a second to make, so only the tests of networks have one.
    "docker": ("engine=podman", f"task-image={IMAGE}", "task-network=host", "grade-network=host"),
    "docker-engine": (
        f"engine={DOCKER}",
        f"task-image={IMAGE}",
        "task-network=host",
        "grade-network=host",
    ),
    "dask": (),
}
CONTAINERS = ("docker", "docker-engine")
"""The `docker` backend on Podman, and on Docker Engine."""
SANDBOXES = ("bubblewrap", *CONTAINERS)

# Podman's defaults need systemd, and higher limits than a CI machine may grant.
_PODMAN_SETTINGS = """
[containers]
default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "none"
[network]
network_backend = "netavark"
"""


@dataclass(frozen=True)
class Backend:
    name: str
    env: dict = field(default_factory=dict)
    """What `trialrun` needs in its environment to use it."""

    @property
    def plugin(self):
        return "docker" if self.name in CONTAINERS else self.name

    def flags(self, *arguments):
        """Each of `arguments` replaces the table's of the same key."""
        keys = {one.partition("=")[0] for one in arguments}
        kept = [one for one in ARGUMENTS[self.name] if one.partition("=")[0] not in keys]
        return ["--backend", self.plugin, *(f"--backend-args={one}" for one in (*kept, *arguments))]

    def eval(self, project, document, *flags, arguments=(), env=None):
        project.write("eval.yaml", document)
        line = "eval", "-e", "eval.yaml", *self.flags(*arguments), *flags
        return project.cli(*line, env={**self.env, **(env or {})})


def client(env, *arguments, stdin=None):
    """Runs the client of the engine that `env` is for."""
    argv = [DOCKER if "DOCKER_HOST" in env else "podman", *map(str, arguments)]
    done = subprocess.run(
        argv, env={**os.environ, **env}, stdin=stdin, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def import_busybox(folder, env, image=IMAGE, *changes, files=()):
    """An image with a shell and the usual commands, made with no registry."""
    with tarfile.open(folder / "image.tar", "w", dereference=True) as tar:
        for path in {"/bin/busybox", *map(str, files)}:
            tar.add(path)
        for name in set(subprocess.check_output(["/bin/busybox", "--list"], text=True).split()):
            link = tarfile.TarInfo(f"bin/{name}")
            link.type, link.linkname = tarfile.SYMTYPE, "busybox"
            if name != "busybox":
                tar.addfile(link)
        temp = tarfile.TarInfo("tmp")
        temp.type, temp.mode = tarfile.DIRTYPE, 0o1777
        tar.addfile(temp)
    options = [f"--change={one}" for one in ("ENV PATH=/bin", *changes)]
    client(env, "import", *options, folder / "image.tar", image)


def prepare_podman(folder):
    """Returns the variables that Podman is to be run with."""
    (folder / "containers.conf").write_text(_PODMAN_SETTINGS)
    env = {"CONTAINERS_CONF": str(folder / "containers.conf")}
    if not client(env, "images", "--quiet", IMAGE):
        import_busybox(folder, env)
    return env


class Sleep:
    """A `sleep` that can be found from outside any sandbox, by a length that no other has."""

    def __init__(self):
        self._seconds = f"600.{int.from_bytes(os.urandom(6)):015}"

    def __str__(self):
        return f"sleep {self._seconds}"

    def running(self):
        wanted = ["sleep", self._seconds]
        return [one for one in psutil.process_iter(["cmdline"]) if one.info["cmdline"] == wanted]


@contextmanager
def sleeping():
    sleep = Sleep()
    try:
        yield sleep
    finally:
        for process in sleep.running():
            process.kill()
