import os

import pytest

from trialrun.testing import grade


@pytest.fixture
def workspace(tmp_path):
    root = tmp_path / "workspace"
    files = {
        "README.md": b"# Demo\n",
        ".env": b"MODE=test\n",
        "src/app.py": b"import os\nport = 8080\n",
        "src/util.py": b"# TODO\n",
        "dos.txt": b"first\r\nsecond\r\n",
        "latin1.txt": b"caf\xe9 au lait",
    }
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    return root


@pytest.mark.parametrize(
    ("grader", "config", "passed"),
    [
        ("file-exists", {"path": "./src/*.py"}, True),
        ("file-exists", {"path": "*.py"}, False),
        ("file-exists", {"path": "src"}, False),
        ("file-exists", {"path": "*.env", "negate": True}, False),
        ("file-not-exists", {"path": "**/*.bak"}, True),
        ("file-not-exists", {"path": ".env", "negate": False}, True),
        ("file-contains", {"path": "src/*.py", "value": "TODO"}, True),
        ("file-contains", {"path": "README.md", "value": "demo"}, False),
        ("file-contains", {"path": "dos.txt", "value": "first\nsecond"}, False),
        ("file-contains", {"path": "dos.txt", "value": "first\r\nsecond"}, True),
        ("file-contains", {"path": "latin1.txt", "value": "au lait"}, True),
        ("file-contains", {"path": "none.txt", "value": "a"}, False),
        ("file-not-contains", {"path": "none.txt", "value": "a"}, True),
        ("file-not-contains", {"path": "src/*.py", "value": "TODO"}, False),
        ("file-matches", {"path": "dos.txt", "pattern": r"first\nsecond"}, True),
        ("file-matches", {"path": "none.txt", "pattern": ".*"}, False),
        ("file-not-matches", {"path": "**/*", "pattern": "^MODE="}, False),
        ("file-not-matches", {"path": "none.txt", "pattern": "a"}, True),
    ],
)
def test_verdict(workspace, grader, config, passed):
    result = grade(grader, config=config, workspace=workspace)
    assert (result.passed, result.errored) == (passed, False)


@pytest.mark.parametrize(
    ("path", "found"),
    [
        ("readme.md", "no such file; nearest: README.md,"),
        ("util.py", "no such file; nearest: src/util.py, src/app.py,"),
        ("src", "src is a folder, and only files match: src/app.py, src/util.py"),
    ],
)
def test_a_missing_file_names_the_nearest(workspace, path, found):
    assert grade("file-exists", config={"path": path}, workspace=workspace).found.startswith(found)


def test_content_failures_point_at_the_line(workspace):
    hit = grade(
        "file-not-matches", config={"path": "**/*.py", "pattern": r"\d{4}"}, workspace=workspace
    )
    assert hit.found == "src/app.py:2: port = 8080"
    miss = grade(
        "file-contains", config={"path": "src/*", "value": "# TODO: x"}, workspace=workspace
    )
    assert miss.found == "src/util.py: # TODO"


def test_links_and_fifos_are_not_read(workspace, tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/answer.txt").write_text("gold")
    (workspace / "answer.txt").symlink_to(tmp_path / "outside/answer.txt")
    (workspace / "linked").symlink_to(tmp_path / "outside")
    os.mkfifo(workspace / "pipe.txt")
    for path in "**/*", "answer.txt", "linked/answer.txt", "pipe.txt", "../outside/answer.txt":
        result = grade("file-contains", config={"path": path, "value": "gold"}, workspace=workspace)
        assert (result.passed, result.errored) == (False, False)
    assert (
        "is a link"
        in grade("file-exists", config={"path": "answer.txt"}, workspace=workspace).found
    )


def test_a_huge_file_is_an_error_unless_another_file_settles_it(workspace):
    with open(workspace / "big.txt", "wb") as file:
        file.truncate(65 << 20)
    result = grade(
        "file-not-contains", config={"path": "*.txt", "value": "secret"}, workspace=workspace
    )
    assert result.errored and "big.txt: it is over 64 MiB" in result.evidence
    assert grade(
        "file-contains", config={"path": "*.txt", "value": "first"}, workspace=workspace
    ).passed


def test_a_large_file_is_read_to_its_end(workspace):
    (workspace / "log").write_text("line\n" * 200_000 + "the end")
    result = grade("file-not-contains", config={"path": "log", "value": "end"}, workspace=workspace)
    assert result.found == "log:200001: the end"
