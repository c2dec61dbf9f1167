"""The Containerfile, built by Docker Engine. Plain Debian stands in for its base."""

import re
import zipfile
from importlib.resources import files

import pytest

from support.backends import client
from support.docker_engine import DEBIAN
from trialrun_backend_docker.account import Account

CONTAINERFILE = files("trialrun_backend_docker") / "Containerfile"
WHEEL = {
    "greet.py": "def main(): print('installed')",
    "greet-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: greet\nVersion: 1\n",
    "greet-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    "greet-1.dist-info/entry_points.txt": "[console_scripts]\ngreet = greet:main\n",
    "greet-1.dist-info/RECORD": "",
}


@pytest.mark.real
@pytest.mark.timeout(1200)
def test_any_user_has_a_name_and_can_pip_install(docker_env, tmp_path):
    base = re.search(r"^FROM (\S+)", CONTAINERFILE.read_text(), re.M)[1]
    client(docker_env, "import", DEBIAN, base)
    with CONTAINERFILE.open() as text:
        image = client(docker_env, "build", "--quiet", "--network=host", "-", stdin=text).strip()
    wheel = tmp_path / "greet-1-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, content in WHEEL.items():
            archive.writestr(name, content)

    run = "run", "--rm", "--network=none", "--cap-drop=ALL", f"--volume={wheel}:/{wheel.name}"
    lists = [client(docker_env, *run, image, "cat", f"/etc/{one}") for one in ("passwd", "group")]
    mounts = Account(1234, 1234, *lists).mounts("/tmp", tmp_path)
    named = "--user=1234:1234", *(f"--volume={one.source}:{one.path}" for one in mounts)
    line = f"whoami; id -gn; echo ~; pip install -q --no-index /{wheel.name} && greet"
    for shell in ("-c", "-lc"):
        said = client(docker_env, *run, *named, image, "bash", shell, line)
        assert said.split() == ["trialrun", "trialrun", "/tmp", "installed"]


def test_a_user_that_the_image_has_keeps_its_name_and_gets_the_trials_home(tmp_path):
    passwd = "root:x:0:0::/root:/bin/sh\nnode:x:1000:1000::/home/node:/bin/bash\n"
    [mount] = Account(1000, 1000, passwd, "node:x:1000:\n").mounts(tmp_path, tmp_path)
    assert mount.source.read_text().splitlines() == [
        "root:x:0:0::/root:/bin/sh",
        f"node:x:1000:1000::{tmp_path}:/bin/sh",
    ]
    assert Account(0, 0, passwd).mounts(tmp_path, tmp_path) == []
