"""What planning makes of a task's folder. No container starts."""

import codecs
import json

import pytest

from support.both_tools import write_task
from trialrun_core import GraderError
from trialrun_grader_harbor.rewards import main_key, read_rewards

TESTS = {"tests/test.sh": "echo 1 > /logs/verifier/reward.txt"}


def add(project, name, settings="", **files):
    write_task(project.path / "tasks" / name, {"task.toml": settings, **TESTS, **files})
    return project.path / "tasks" / name


def stimuli(project):
    """As an exporter gets them."""
    project.write(
        "dump.py",
        "class Dump:\n    name = 'dump'\n    def export(self, ctx):\n"
        "        (path := ctx.output_dir / 'spec.json').write_bytes(ctx.spec.to_json())\n"
        "        return [path]\n"
        "def register_exporters(registry):\n    registry.register(Dump())\n",
    )
    done = project.cli("export", "-e", "tasks", "--exporter", "./dump.py")
    assert done.exit_code == 0, done.output
    return json.loads((project.path / "dump/spec.json").read_text())["stimuli"]


def test_a_task_is_a_stimulus_named_after_its_folder_with_its_metadata_as_tags(project):
    settings = """
        task = {name = "org/other", keywords = ["shell"]}
        metadata = {difficulty = "easy", tags = ["a", "b"], author = {verified = true}}
        environment = {memory = "2G", cpus = 0.5, allow_internet = false}
    """
    add(project, "first", settings, **{"instruction.md": "# canary GUID 1\n\n# Title\nDo it."})
    [one] = stimuli(project)
    assert (one["name"], one["prompt"]) == ("first", "# Title\nDo it.\n")
    tags = {"difficulty": "easy", "tags": ["a", "b"], "author.verified": "true"}
    assert one["tags"] == tags | {"keywords": ["shell"], "task": "first"}
    container = one["environment"]["container"]
    assert [container[key] for key in ("memory_mb", "cpus", "network")] == [2048, 0.5, "none"]


def test_settings_and_instructions_may_be_saved_on_windows(project):
    folder = add(project, "first", 'metadata.level = "x"\nagent.timeout_sec = 9')
    clean = stimuli(project)
    for file in (folder / "task.toml", folder / "instruction.md"):
        file.write_bytes(codecs.BOM_UTF8 + file.read_bytes().replace(b"\n", b"\r\n"))
    assert stimuli(project) == clean


@pytest.mark.parametrize(
    ("settings", "files", "why"),
    [
        ("= 1", {}, "it is not TOML"),
        ("agent.timeout_sec = 'long'", {}, "agent.timeout_sec"),
        ("", {"task.toml": None}, "the task needs this file"),
        ("", {"instruction.md": ""}, "it holds no instruction"),
        ("", {"tests/test.sh": None}, "test.sh"),
        ("", {"environment/Dockerfile": None}, "environment.docker_image"),
        ("environment.os = 'windows'", {}, "only Linux containers run"),
        ("agent.network_mode = 'allowlist'", {}, "a list of hosts cannot be enforced"),
        ("environment.allowed_hosts = ['a.example']", {}, "allowed_hosts"),
        ("verifier.network_mode = 'no-network'", {}, "differs from the environment's"),
        ("environment.tpu = {type = 'v5', topology = '2x2'}", {}, "TPU"),
        ("", {"trajectory.json": "{}"}, "an earlier conversation"),
    ],
)
def test_a_task_that_cannot_run_is_named_and_not_skipped(project, settings, files, why):
    add(project, "good")
    add(project, "bad", settings, **files)
    for command in (["lint"], ["eval", "--executor", "mock"]):
        done = project.cli(*command, "-e", "tasks")
        assert done.exit_code == 1 and "tasks/bad" in done.output and why in done.output
        assert "--tag 'task!=bad'" in done.output and "Traceback" not in done.output


def test_a_script_with_windows_line_endings_is_named(project):
    script = add(project, "first") / "tests/test.sh"
    script.write_bytes(script.read_bytes().replace(b"\n", b"\r\n"))
    assert "CRLF" in project.cli("lint", "-e", "tasks").output


@pytest.mark.parametrize("name", ["tests/secret", "environment/secret", "instruction.md"])
def test_a_link_cannot_lead_out_of_a_task(project, name):
    link = add(project, "first") / name
    link.unlink(missing_ok=True)
    link.symlink_to(project.write("private.txt", "private"))
    done = project.cli("lint", "-e", "tasks")
    assert done.exit_code == 1 and "a link leads out of the task's folder" in done.output


def test_without_a_container_backend_planning_says_what_to_add(project):
    add(project, "first")
    for path in ("tasks", "tasks/first", "tasks/first/task.toml"):
        done = project.cli("eval", "-e", path, "--executor", "mock")
        assert done.exit_code == 1 and "add --backend docker" in done.output


def rewards(folder, **files):
    for kind, text in files.items():
        (folder / f"reward.{kind}").write_text(text)
    return read_rewards(folder)


def test_the_json_file_wins_and_a_lone_key_is_the_reward(tmp_path):
    assert rewards(tmp_path, txt=" 0.5\r\n") == {"reward": 0.5}
    found = rewards(tmp_path, json='{"speed": 2}')
    assert (found, main_key(found, None)) == ({"speed": 2}, "speed")
    assert main_key({"a": 1, "b": 0}, "b") == "b"
    with pytest.raises(GraderError, match="--param reward_key=NAME"):
        main_key({"a": 1, "b": 0}, None)


@pytest.mark.parametrize(
    "files",
    [{}, *({"txt": one} for one in ("", "nan", "inf", "yes", "1 1"))]
    + [{"json": one, "txt": "1"} for one in ("", "1", "{}", "[1]", '{"a": "1"}', '{"a": NaN}')],
)
def test_an_unreadable_reward_is_an_error_and_never_zero(tmp_path, files):
    with pytest.raises(GraderError, match="reward"):
        rewards(tmp_path, **files)


def test_a_stimulus_with_a_container_is_not_exported_without_it(project):
    add(project, "first")
    done = project.cli("export", "-e", "tasks", "--exporter", "harbor")
    assert done.exit_code == 1 and "its container would be replaced" in done.output


def test_a_server_that_the_agent_cannot_use_is_refused_at_planning(project):
    add(project, "first", 'environment.mcp_servers = [{name = "a", url = "http://side/sse"}]')
    assert "mcp-sse" in project.cli("eval", "-e", "tasks", "--executor", "codex").output
