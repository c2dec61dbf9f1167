"""What a stranger's container may ask for. Nothing here starts an engine."""

import json
from typing import get_args

import pytest

from trialrun_backend_docker.config import DockerConfig
from trialrun_backend_docker.engine import Engine
from trialrun_backend_docker.stacks import HostVariables, Stacks, Wanted, resources
from trialrun_backend_docker.stacks.keys import ServiceReader
from trialrun_backend_docker.stacks.layout import LayoutReader
from trialrun_core.container import Container

DOCKER = Engine("docker", is_podman=False, is_rootless=False)


class Task:
    def __init__(self, folder):
        self.folder, self.env = folder, folder / "task/env"
        for name in ("task/env/Dockerfile", "task/tests/test.sh", "other/Dockerfile"):
            (folder / name).parent.mkdir(parents=True)
            (folder / name).write_text("")

    def wanted(self, document, keys, side="task"):
        if document is not None:
            text = document if isinstance(document, str) else json.dumps(document)
            (self.env / "compose.yaml").write_bytes(text.encode())
            keys = {"compose": "task/env/compose.yaml", **keys}
        container = Container(**{"build": "task/env", "root": "task", **keys})
        return Wanted(container, self.folder, side, frozenset([self.folder / "task/tests"]))

    def refusals(self, document=None, keys=(), engine=DOCKER, side="task", **arguments):
        stacks = Stacks(DockerConfig(**arguments), engine)
        return "\n".join(stacks.refusals(self.wanted(document, dict(keys), side)))

    def layout(self, document, keys=(), **arguments):
        reader = LayoutReader(self.wanted(document, dict(keys)), DockerConfig(**arguments))
        layout = reader.read()
        assert reader.checker.problems == []
        return layout


@pytest.fixture
def task(tmp_path, monkeypatch):
    monkeypatch.setenv("PRIVATE", "a-private-value")
    return Task(tmp_path)


def main(top=(), **keys):
    return {"services": {"main": keys}, **dict(top)}


def with_volume(**keys):
    return main({"volumes": {"v": keys}}, volumes=["v:/v"])


def with_network(**keys):
    return main({"networks": {"default": keys}}, networks=["default"])


@pytest.mark.parametrize(
    ("document", "key", "permission"),
    [
        (main(privileged="${UNSET:-true}"), "main.privileged", "privileged"),
        *(
            (main(**{key: "host"}), key, key)
            for key in ("network_mode", "pid", "ipc", "uts", "cgroup", "userns_mode")
        ),
        (main(pid="container:other"), "main.pid", "pid"),
        (main(build={"network": "host"}), "main.build", "network_mode"),
        (main(cap_add=["NET_ADMIN"]), "main.cap_add", "cap_add"),
        (main(devices=["/dev/null"]), "main.devices", "devices"),
        (main(runtime="other"), "main.runtime", "runtime"),
        (main(security_opt=["seccomp:unconfined"]), "main.security_opt", "security_opt"),
        (main(ports=[80, {"target": 1, "published": 2}]), "main.ports", "ports"),
        (with_volume(external=True), "volumes.v", "external"),
        (with_volume(driver_opts={"o": "bind", "device": "/x"}), "volumes.v", "driver"),
        (with_network(external=True), "networks.default", "external"),
        (with_network(driver="macvlan"), "networks.default", "driver"),
        (with_network(ipam={"config": [{"subnet": "10.0.0.0/24"}]}), "networks.default", "ipam"),
        ({"services": {"main": {"extends": "a"}, "a": {"image": "i"}}}, "main.extends", "extends"),
        ({"include": ["Dockerfile"]}, "include", "include"),
        (main(volumes=["../../other:/x:ro"]), "main.volumes", "outside-paths"),
        (main(volumes=["~:/x"]), "main.volumes", "outside-paths"),
        (
            main(volumes=[{"type": "bind", "source": "../../other", "target": "/x"}]),
            "main.volumes",
            "outside-paths",
        ),
        (main(env_file="../../other/Dockerfile"), "main.env_file", "outside-paths"),
        (main(build="../../other"), "main.build", "outside-paths"),
        (main(build={"dockerfile": "../../other/Dockerfile"}), "main.build", "outside-paths"),
        (
            main({"configs": {"c": {"file": "../../other/Dockerfile"}}}, configs=["c"]),
            "configs.c",
            "outside-paths",
        ),
    ],
)
def test_a_dangerous_key_needs_its_own_permission(task, document, key, permission):
    [said] = task.refusals(document).splitlines()
    assert said.startswith("task/env/compose.yaml: ")
    assert f"{key}: " in said
    assert said.endswith(f"--backend-args allow={permission}")
    assert task.refusals(document, allow=[permission]) == ""


@pytest.mark.parametrize("link", ["Dockerfile", "compose.yaml", ".env", "inner", "."])
def test_a_link_cannot_lead_out_of_the_task(task, link):
    keys = {"compose": "task/env/compose.yaml"}
    (task.env / "compose.yaml").touch()
    assert task.refusals(None, keys) == ""
    if link == ".":
        task.env.rename(task.folder / "moved")
        task.env.symlink_to(task.folder / "moved")
    else:
        (task.env / link).unlink(missing_ok=True)
        (task.env / link).symlink_to(task.folder / "other/Dockerfile")
    assert "outside the task's folder" in task.refusals(None, keys)
    assert task.refusals(None, keys, allow=["outside-paths"]) == ""


@pytest.mark.parametrize("source", ["..", "../tests", "../tests/test.sh", "./link"])
def test_no_mount_shows_the_answers(task, source):
    (task.env / "link").symlink_to("../tests")
    document = main(volumes=[f"{source}:/x:ro"])
    assert "would show the agent task/tests" in task.refusals(document, allow=["outside-paths"])
    assert task.refusals(document, side="grading") == ""


@pytest.mark.parametrize(
    ("document", "keys"),
    [
        (None, {"env": {"A": "${PRIVATE}"}}),
        (main(command="$A"), {"compose_env": {"A": "${PRIVATE}"}}),
        *(
            (main(command=[text]), {})
            for text in (
                "$PRIVATE",
                "a${PRIVATE}",
                "${PRIVATE:?x}",
                "${PRIVATE?}",
                "${NO:-${PRIVATE}}",
            )
        ),
        (main(environment=["PRIVATE"]), {}),
        (main(environment={"PRIVATE": None}), {}),
        (main(build={"args": ["PRIVATE"]}), {}),
        (main(env_file="bare"), {}),
        (main(env_file="filled"), {}),
        (main({"secrets": {"s": {"environment": "PRIVATE"}}}, secrets=["s"]), {}),
    ],
)
def test_a_variable_of_this_machine_must_be_named_for_its_side(task, document, keys):
    (task.env / "bare").write_text("PRIVATE")
    (task.env / "filled").write_text('A="$PRIVATE"')
    [said] = task.refusals(document, keys, grade_env=["PRIVATE"]).splitlines()
    assert said.endswith("--backend-args task-env=PRIVATE")
    assert "grade-env=PRIVATE" in task.refusals(
        document, keys, side="grading", task_env=["PRIVATE"]
    )
    assert "a-private-value" in repr(task.layout(document, keys, task_env=["PRIVATE"]))


def test_variables_are_filled_as_compose_fills_them(task):
    dotenv = "\ufeff# note\r\nexport A=1 # note\r\nEMPTY=\r\nB='$A'\r\nC=\"$A\\n\\$A\r\n\"\r\nD=${PRIVATE:-no}\r\n"
    (task.env / ".env").write_bytes(dotenv.encode())
    texts = {
        "$A ${B} $C $D $E": "1 $A 1\n$A\n no of-the-spec",
        "${EMPTY:-x}|${EMPTY-x}|${EMPTY:+x}|${EMPTY+x}": "x|||x",
        "${PRIVATE:+set}${PRIVATE-{a}${A}}": "{a}1",
        "$$A $${A} $ 5$": "$A ${A} $ 5$",
    }
    layout = task.layout(main(command=list(texts)), {"env": {"E": "of-the-spec"}})
    assert layout.services["main"].command == list(texts.values())


def test_a_passed_value_stays_off_the_command_line(task):
    host = HostVariables(DockerConfig(task_env=["PRIVATE"]), "task")
    assert host.hand_over("--build-arg", {"KEY": "a-private-value", "PATH": "/x"}) == (
        ["--build-arg=KEY", "--build-arg=PATH=/x"],
        {"KEY": "a-private-value"},
    )
    for args in ({"KEY": "Bearer $PRIVATE"}, {"DOCKER_HOST": "$PRIVATE"}):
        assert "on a command line" in task.refusals(
            main(build={"args": args}), task_env=["PRIVATE"]
        )


@pytest.mark.parametrize(
    ("document", "why"),
    [
        (main(volumes_from=["x"]), "main.volumes_from: this key is not supported"),
        (main(build={"ssh": ["default"]}), 'the key "ssh" is not supported'),
        ({"models": {}}, 'the key "models" is not supported'),
        (main(volumes=[{"type": "volume", "target": "/a:/b"}]), "without a colon"),
        (main(volumes=["./a:/b:rshared"]), 'the mode "rshared"'),
        ({"services": {"a": {"image": "--privileged"}}}, "is not an image's name"),
        ({"services": {"a": {"image": "oci-archive:file"}}}, "is not an image's name"),
        ({"services": {"a": {}}}, '"a" needs an `image` or a `build`'),
        (main(depends_on=["a"]), 'depends on "a", which is no service'),
        (main(depends_on=["main"]), "depend on each other"),
        (main(extends="main"), "in a circle"),
        (main(command="${A"), "malformed"),
        (main(command="${A:-" * 999), "not closed"),
        (main(env_file="compose.yaml"), "line 1 is not NAME=value"),
        (main(mem_limit="lots"), "not a size"),
        ("services:\n\tmain:", "compose.yaml:2:1: invalid YAML"),
        ("- a", "must be a map"),
    ],
)
def test_what_is_unknown_or_malformed_is_refused(task, document, why):
    assert why in task.refusals(document, allow=["extends"])


def test_no_value_of_any_key_ends_in_a_traceback(task):
    methods = [one.removeprefix("_key_") for one in dir(ServiceReader) if one.startswith("_key_")]
    allow = list(get_args(get_args(DockerConfig.model_fields["allow"].annotation)[0]))
    odd = [True, 1.5, "", "\0", "x" * 5000, [], {}, [None], [[1]], [{}], {"a": []}, {"a": {"b": 1}}]
    for key in [*methods, *allow, "secrets", "cpus", "dns", "init"]:
        for value in odd:
            top = {"include": value} if key == "include" else {}
            said = task.refusals(main(top, **{key: value}), allow=allow)
            assert said == "" or "compose.yaml" in said or "needs GPUs" in said


def test_extends_and_include_keep_to_their_own_folders_and_are_checked(task):
    (task.env / "more").mkdir()
    base = {
        "image": "i",
        "environment": ["A=1", "B=1"],
        "volumes": ["./data:/data"],
        "cap_add": ["X"],
    }
    (task.env / "more/base.yaml").write_text(json.dumps({"services": {"base": base}}))
    db = {"extends": {"file": "more/base.yaml", "service": "base"}, "environment": {"B": 2}}
    document = {"include": ["more/base.yaml"], "services": {"db": db}}
    assert task.refusals(document, allow=["extends", "include"]).count("allow=cap_add") == 2
    services = task.layout(document, allow=["extends", "include", "cap_add"]).services
    assert sorted(services) == ["base", "db", "main"]
    assert services["db"].env == {"A": "1", "B": "2"}
    assert [one.source for one in services["db"].volumes] == [str(task.env / "more/data")]


def test_no_permission_gives_a_network_to_a_container_that_is_to_have_none(task):
    keys, allow = {"network": "none"}, ["network_mode", "external"]
    for document in (main(network_mode="host"), with_network(external=True)):
        assert "to have none" in task.refusals(document, keys, allow=allow)
        assert "to have none" in task.refusals(document, allow=allow, task_network="none")


def test_gpus_are_chosen_by_type_or_refused(task, monkeypatch):
    monkeypatch.setenv("PATH", str(task.folder))
    monkeypatch.setattr(resources, "_gpu_names", lambda: ["Tesla T4", "NVIDIA H100", "NVIDIA H100"])
    nvidia = Engine("docker", is_podman=False, is_rootless=False, has_nvidia=True)
    assert "needs 1 GPU, and the engine has no NVIDIA" in task.refusals(None, {"gpus": 1})
    assert "2 GPUs of type t4, and this machine has Tesla T4," in task.refusals(
        None, {"gpus": 2, "gpu_types": ["t4"]}, nvidia
    )
    assert resources.gpu_options(2, ["a100", "h100"], nvidia) == ['--gpus="device=1,2"']
