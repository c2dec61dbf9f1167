import subprocess

import pytest

from trialrun_grader_prompt import repo
from trialrun_grader_prompt.secret_files import withhold_from_diff


def git_diff(folder, before, after):
    def git(*arguments):
        command = ["git", "-c", "user.name=t", "-c", "user.email=t@example.com", *arguments]
        env = {"PATH": "/usr/local/bin:/usr/bin:/bin", "HOME": str(folder)}
        return subprocess.check_output(command, cwd=folder, env=env).decode()

    git("init", "-qb", "main")
    for name, text in before.items():
        (folder / name).write_bytes(text.encode())
    git("add", "-A")
    git("commit", "-qm", "base", "--allow-empty")
    for name in before:
        (folder / name).unlink()
    for name, text in after.items():
        (folder / name).write_bytes(text.encode())
    git("add", "-A")
    return git("diff", "--cached", "--binary", "-M")


MANY = "".join(f"PRIVATE{n}\n" for n in range(40))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({}, {".env": "PRIVATE"}),
        ({".ENV.prod": "PRIVATE\r\n"}, {}),
        ({}, {'é "q" x.key': "PRIVATE\n"}),
        ({".env": MANY}, {".env": "new\n" + MANY + "new\n"}),
        ({".env": MANY}, {"moved.txt": MANY + "new\n"}),
        ({".env": "-- a/x\nPRIVATE\n"}, {".env": "++ b/x\n@@ -1 +1 @@\nPRIVATE2\n"}),
        ({}, {"id_rsa": "one\x0cdiff --git a/x b/x\nPRIVATE\n"}),
    ],
)
def test_a_secret_files_hunks_go_and_its_neighbours_stay(tmp_path, before, after):
    diff = git_diff(tmp_path, before, {**after, ".aaa": "first\n", "üz": "last\n"})
    assert "PRIVATE" in diff
    shown = withhold_from_diff(diff)
    assert "PRIVATE" not in shown
    assert shown.count("content withheld") == 1
    assert "+first\n" in shown and "+last\n" in shown


def test_a_file_cannot_hide_itself_by_posing_as_a_secret_one(tmp_path):
    diff = git_diff(tmp_path, {"a.py": MANY}, {"a.py": f"++ b/.env\n{MANY}evil\n", "key.py": "x"})
    assert withhold_from_diff(diff) == diff


def test_a_plain_unified_diff():
    plain = "--- a/{0}\t2026\n+++ b/{0}\t2026\n@@ -1 +1 @@\n-old {0}\n+new {0}\n"
    shown = withhold_from_diff(plain.format("a") + plain.format(".netrc") + plain.format("b"))
    assert [line for line in shown.splitlines() if "new" in line] == ["+new a", "+new b"]


def test_binary_data_is_left_out(tmp_path):
    shown = withhold_from_diff(git_diff(tmp_path, {}, {"a.p12": "\0PRIVATE", "b": "text\n"}))
    assert "literal" not in shown
    assert "a binary file" in shown and "+text" in shown


def test_what_is_over_a_limit_is_listed_as_such(tmp_path, monkeypatch):
    for name, limit in {"MAX_FILE_BYTES": 10, "MAX_TOTAL_BYTES": 12, "MAX_ENTRIES": 4}.items():
        monkeypatch.setattr(repo, name, limit)
    (tmp_path / "0").mkdir()
    files = {"a": "\ufeffhello", "b": "x" * 11, "c": "x" * 5, "d": "", "0/deep": "x"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    shown = repo.read_repo(tmp_path)
    assert shown["workspace-files.txt"].splitlines() == [
        "[Incomplete: only the 4 entries nearest the top are here.]",
        "a (8 bytes)",
        "b (content omitted: 11 bytes is too large)",
        "c (content omitted: the workspace is too large)",
        "d (0 bytes)",
    ]
    assert shown["workspace-contents.txt"] == "===== a =====\nhello\n===== d =====\n"
