"""A Docker Engine of the tests' own, from what .ci/install/docker.sh unpacks. It needs root."""

import json
import os
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

from support.specs import wait_for

TOOLS = Path(__file__).parents[2] / ".tools"
DOCKER = TOOLS / "docker/usr/bin/docker"
DEBIAN = TOOLS / "debian.tar"
"""A base image to `docker import`, since none can be pulled."""

# It shares our network, so `--network host` reaches the tests' servers and the package indexes.
# Its bridge is its own, because `--bridge=none` would delete the machine's docker0. The mounts
# hide any other engine's sockets. When stdin closes, the namespaces end all that it started.
_SERVE = """
ip link add "$NAME" type bridge || exit
unshare --mount --pid --fork --mount-proc sh -c '
  for folder in /run/docker /run/containerd; do
    mkdir -p $folder && mount -t tmpfs tmpfs $folder || exit
  done
  dockerd --config-file daemon.json &
  read -r line'
ip link delete "$NAME"
"""


@contextmanager
def docker_engine(folder):
    """Yields the variables that its client is to be run with."""
    name, plugins = f"trialrun{os.urandom(3).hex()}", folder / "config/cli-plugins"
    plugins.mkdir(parents=True)
    (plugins / "docker-compose").symlink_to(TOOLS / "compose/bin/docker-compose")
    env = {
        "DOCKER_HOST": f"unix://{folder}/socket",
        "DOCKER_CONFIG": str(plugins.parent),
        "DOCKER_CONTEXT": "",
        "DOCKER_BUILDKIT": "0",
    }
    settings = {
        "hosts": [env["DOCKER_HOST"]],
        "data-root": str(folder / "data"),
        "pidfile": str(folder / "pid"),
        "deprecated-key-path": str(folder / "key"),
        "bridge": name,
        "cgroup-parent": f"/{name}",
        "exec-opts": ["native.cgroupdriver=cgroupfs"],
        "default-ulimits": {"nofile": {"Name": "nofile", "Soft": 4096, "Hard": 4096}},
        **dict.fromkeys(("iptables", "ip-masq", "ip-forward"), False),
    }
    (folder / "daemon.json").write_text(json.dumps(settings))
    path = f"{DOCKER.parent}:{TOOLS}/docker/usr/sbin:/usr/sbin:/usr/bin:/sbin:/bin"

    def answers():
        assert not (log := (folder / "log").read_text()).count("failed to start daemon"), log
        assert server.poll() is None, log
        asked = subprocess.run([DOCKER, "ps"], env=env, capture_output=True)
        return asked.returncode == 0

    with (
        (folder / "log").open("w") as output,
        subprocess.Popen(
            ["sh", "-c", _SERVE],
            cwd=folder,
            env={"PATH": path, "NAME": name},
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            start_new_session=True,
        ) as server,
    ):
        wait_for(answers)
        yield env
    for pattern in (f"{name}/*/", name, f"*/{name}/*/", f"*/{name}"):
        for group in Path("/sys/fs/cgroup").glob(pattern):
            with suppress(OSError):
                group.rmdir()
