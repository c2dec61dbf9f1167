"""Reading what git really writes."""

import subprocess

from trialrun.base.patches import parse_patch


def test_a_real_patch(tmp_path):
    def git(*arguments):
        command = ["git", "-C", tmp_path, "-c", "core.quotePath=true", *arguments]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    for name, text in {"gone": "x\n", "old": "a\nb\nc\n", "sql": "1\n-- a/note\n3\n"}.items():
        (tmp_path / name).write_text(text)
    git("init")
    git("add", ".")
    before = git("write-tree").strip()
    (tmp_path / "gone").unlink()
    (tmp_path / "old").rename(tmp_path / "new name")
    (tmp_path / "sql").write_text("1\n++ b/note\n3")
    (tmp_path / "é b.bin").write_bytes(b"\0\1")
    (tmp_path / "empty file").touch()
    git("add", ".")

    files = list(parse_patch(git("diff", "--cached", "--binary", "-M", before)))
    assert {file.path: (file.change, file.added, file.removed) for file in files} == {
        "empty file": ("added", 0, 0),
        "gone": ("deleted", 0, 1),
        "new name": ("renamed", 0, 0),
        "sql": ("modified", 2, 2),
        "é b.bin": ("added", 0, 0),
    }
    assert [line.text for line in files[-1].lines] == ["binary file"]
    assert files[-2].lines[1:] == [
        ("same", 1, 1, "1"),
        ("del", 2, None, "-- a/note"),
        ("del", 3, None, "3"),
        ("add", None, 2, "++ b/note"),
        ("add", None, 3, "3"),
        ("note", None, None, "\\ No newline at end of file"),
    ]
