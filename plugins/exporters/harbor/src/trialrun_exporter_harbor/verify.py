"""Grades a Harbor trial as Trialrun's graders would, from checks.json beside this file.

It is copied into each task, and runs there without Trialrun. The reward is 1 or 0. If a grader
cannot reach a verdict there is no reward, which Harbor records as an error.

Usage: verify.py WORKSPACE LOGS BASELINE, or verify.py --baseline WORKSPACE BASELINE
"""

from __future__ import annotations

import contextlib
import json
import math
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
TRACKED = "tracked.json"
MAX_OUTPUT = 1 << 20
GIT_ENV = {"PATH": os.environ.get("PATH", os.defpath), "GIT_CONFIG_NOSYSTEM": "1"}
Check = dict[str, Any]


class NoVerdict(Exception):
    pass


def units(text: str) -> str:
    """JavaScript matches UTF-16 units. Each half of a pair gets a stand-in from a private plane."""
    pairs = (divmod(ord(c) - 0x10000, 0x400) if c > "\uffff" else c for c in text)
    return "".join(
        one if isinstance(one, str) else chr(0xF0000 + one[0]) + chr(0xF0400 + one[1])
        for one in pairs
    )


def has(text: str, needle: Check) -> bool:
    if "text" in needle:
        fold = str.lower if needle["fold"] else str
        wanted = needle["text"] if isinstance(needle["text"], list) else [needle["text"]]
        return any(fold(one) in fold(text) for one in wanted)
    import regress

    source = re.sub(
        r"(?i)\\u(d[89a-f][0-9a-f]{2})|\\.",
        lambda found: chr(0xF0000 - 0xD800 + int(found[1], 16)) if found[1] else found[0],
        units(needle["regex"]),
    )
    return regress.Regex(source, needle["flags"]).find(units(text)) is not None


def glob_matches(pattern: str, path: str) -> bool:
    if pattern.startswith("!") and not pattern.startswith("!("):
        return not glob_matches(pattern[1:], path)
    pattern = re.sub(r"^(\./)+", "", pattern)
    if path == pattern or not re.search(r"[*?\[\]{}()!\\|]", pattern):
        return path == pattern
    from wcmatch import glob

    flags = glob.GLOBSTAR | glob.DOTGLOB | glob.BRACE | glob.EXTGLOB | glob.CASE | glob.FORCEUNIX
    return glob.globmatch(path, pattern, flags=flags)


def files_in(folder: Path, prefix: str = "") -> Iterator[str]:
    """Regular files and links, which are not followed."""
    for entry in os.scandir(folder / prefix):
        if entry.is_dir(follow_symlinks=False):
            yield from files_in(folder, f"{prefix}{entry.name}/")
        elif entry.is_symlink() or entry.is_file():
            yield prefix + entry.name


def overlay(source: Path, target: Path) -> None:
    """Whatever the agent left in the way is replaced, and no link is followed."""
    is_folder = source.is_dir() and not source.is_symlink()
    if target.is_dir() and not target.is_symlink():
        if not is_folder:
            shutil.rmtree(target)
    else:
        target.unlink(missing_ok=True)
    if is_folder:
        target.mkdir(exist_ok=True)
        for entry in source.iterdir():
            overlay(entry, target / entry.name)
    else:
        shutil.copy2(source, target, follow_symlinks=False)


class Trial:
    def __init__(self, workspace: Path, logs: Path, baseline: Path) -> None:
        self.workspace, self.logs, self.baseline = workspace, logs, baseline
        self.patch = ""

    def git(self, *arguments: str, names: Iterable[str] = ()) -> bytes:
        places = f"--git-dir={self.baseline}", f"--work-tree={self.workspace}"
        settings = "-c", "core.fileMode=false", "-c", "core.quotePath=false"
        done = subprocess.run(
            ["git", *places, *settings, *arguments],
            cwd=self.workspace,
            env=GIT_ENV,
            input=b"".join(b"./%b\0" % os.fsencode(name) for name in names),
            stdout=subprocess.PIPE,
            check=False,
        )
        if done.returncode > (arguments[0] == "check-ignore") or done.returncode < 0:
            raise NoVerdict(f"git {arguments[0]} failed")
        return done.stdout

    def listing(self) -> tuple[set[str], set[str]]:
        """All files, and those ignored. Git's own listing would stop at a nested repository."""
        everything = set(files_in(self.workspace))
        names = {one for one in everything if ".git" not in one.split("/")}
        # A .gitignore is ignored only along with its folder, so that it cannot hide itself.
        asked = {one: re.sub(r"(^|/)\.gitignore\Z", "", one) for one in names}
        questions = filter(None, asked.values())
        found = self.git("check-ignore", "--no-index", "-z", "--stdin", names=questions)
        matched = {os.fsdecode(one[2:]) for one in found.split(b"\0") if one}
        ignored = {one for one in names if asked[one] in matched}
        for top in {f"/{one}/".partition("/.git/")[0][1:] for one in everything - names}:
            ignored -= self.tracked(f"{top}/".lstrip("/"), ignored)
        return names, ignored

    def tracked(self, top: str, names: set[str]) -> set[str]:
        """Those that the repository at `top` tracks, or all below it if git cannot tell."""
        done = subprocess.run(
            ["git", "--git-dir=.git", "-c", "core.fsmonitor=false", "ls-files", "-z"],
            cwd=self.workspace / top,
            env=GIT_ENV,
            capture_output=True,
            check=False,
        )
        if done.returncode:
            return {one for one in names if one.startswith(top)}
        return names & {top + one for one in os.fsdecode(done.stdout).split("\0")}

    def take_patch(self) -> None:
        before, hidden = map(set, json.loads((self.baseline / "files.json").read_bytes()))
        now, ignored = self.listing()
        ignored -= before  # A new rule hides no old file.
        self.git("read-tree", "baseline")
        self.git("update-index", "--force-remove", "-z", "--stdin", names=before - now)
        shown = now - ignored - hidden
        self.git("update-index", "--add", "--replace", "-z", "--stdin", names=shown)
        new = (one for one in shown - before if not (self.workspace / one).is_symlink())
        programs = [one for one in new if (self.workspace / one).stat().st_mode & 0o100]
        self.git("update-index", "--chmod=+x", "-z", "--stdin", names=programs)
        patch = self.git("diff", "--cached", "--no-renames", "--binary", "baseline", "--")
        self.patch = patch.decode(errors="replace")

    def messages(self) -> list[str]:
        path = self.logs / "agent" / "trajectory.json"
        if not path.is_file():
            raise NoVerdict(f"there is no {path}; use an agent that writes ATIF")
        steps = json.loads(path.read_bytes())["steps"]
        said = [step.get("message") or "" for step in steps if step["source"] == "agent"]
        texts = [
            one if isinstance(one, str) else "\n".join(part.get("text") or "" for part in one)
            for one in said
        ]
        return [text for text in texts if text.strip()]

    def output(self, check: Check) -> float:
        answer = "".join(self.messages()[-1:])
        return has(answer, check["needle"]) != bool(check["negate"])

    def answered(self, _check: Check) -> float:
        return bool(self.messages())

    def diff(self, check: Check) -> float:
        return has(self.patch, check["needle"]) != bool(check["negate"])

    def unchanged(self, _check: Check) -> float:
        return not self.patch.strip()

    def file(self, check: Check) -> float:
        def holds_needle(path: Path) -> bool:
            text = path.read_bytes().decode(errors="replace")
            return has(text.replace("\r\n", "\n") if "regex" in needle else text, needle)

        needle = check["needle"]
        names = (name for name in files_in(self.workspace) if glob_matches(check["path"], name))
        paths = (self.workspace / name for name in names)
        found = any(not one.is_symlink() and (not needle or holds_needle(one)) for one in paths)
        return found != bool(check["negate"])

    def command(self, check: Check) -> float:
        folder = (self.workspace / check["sub_path"]).resolve()
        if not folder.is_relative_to(self.workspace.resolve()):
            raise NoVerdict("sub_path leads out of the workspace")
        with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
            process = subprocess.Popen(
                check["argv"],
                cwd=folder,
                env={**os.environ, **check["env"]},
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                start_new_session=True,
            )
            try:
                code = process.wait(check["timeout"])
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
            streams = {}
            for name, file in (("stdout", out), ("stderr", err)):
                file.seek(0)
                if len(data := file.read(MAX_OUTPUT + 1)) > MAX_OUTPUT:
                    raise NoVerdict("it passed the limit of 1 MiB of output")
                streams[name] = data.decode(errors="replace").replace("\r\n", "\n")
                print(streams[name][-2000:], end="")
        if code < 0:
            raise NoVerdict(f"it was ended by signal {-code}")
        held = [code == check["exit_code"]]
        held += [has(streams[one["in"]], one["needle"]) != one["negate"] for one in check["texts"]]
        return sum(held) / len(held)


def weighted_score(results: list[Check], weights: dict[str, float]) -> float:
    groups: dict[str, list[float]] = {}
    for result in results:
        groups.setdefault(result["type"] if weights else "", []).append(result["score"])
    shares = {name: weights.get(name, 0) if weights else 1 for name in groups}
    earned = sum(shares[name] * math.fsum(own) / len(own) for name, own in groups.items())
    return earned / sum(shares.values()) if any(shares.values()) else 0.0


def remove_rewards(logs: Path) -> None:
    """The agent, or code of its that a grader runs, may have written one."""
    for name in ("reward.json", "reward.txt"):
        (logs / "verifier" / name).unlink(missing_ok=True)


def main(workspace: Path, logs: Path, baseline: Path) -> int:
    remove_rewards(logs)
    plan = json.loads((HERE / "checks.json").read_bytes())
    trial, results = Trial(workspace, logs, baseline), []
    if any(check["kind"] in ("diff", "unchanged") for check in plan["checks"]):
        trial.take_patch()
    if (HERE / "files").is_dir():
        overlay(HERE / "files", workspace)
    for check in plan["checks"]:
        result = {key: check[key] for key in ("name", "type", "required")}
        try:
            result["score"] = float(getattr(trial, check["kind"])(check))
            print("PASS" if result["score"] == 1 else "FAIL", check["name"])
        except Exception as error:
            result |= {"score": 0.0, "error": f"{type(error).__name__}: {error}"}
            print("ERROR", f"{check['name']}: {error}")
        remove_rewards(logs)
        results.append(result)

    score, threshold = weighted_score(results, plan["weights"]), plan["threshold"]
    passed = all(one["score"] == 1 for one in results if one["required"] or threshold is None)
    passed = passed and bool(results) and score >= (threshold or 0) - 1e-9
    report = json.dumps({"score": score, "graders": results}, indent=2)
    (logs / "verifier" / "graders.json").write_text(report)
    if any("error" in one for one in results):
        return 1
    (logs / "verifier" / "reward.txt").write_text("1\n" if passed else "0\n")
    return 0


def record_baseline(workspace: Path, baseline: Path) -> None:
    """Run at the end of the image's build, so that the diff is taken against the finished setup."""
    trial = Trial(workspace, Path(), baseline)
    baseline.mkdir(parents=True)
    trial.git("init", "--quiet")
    # So that no .gitattributes can make a change look binary.
    (baseline / "info").mkdir(exist_ok=True)
    (baseline / "info/attributes").write_text("* !diff -text -filter -ident -working-tree-encoding")
    names, ignored = trial.listing()
    if (HERE / TRACKED).exists():
        ignored -= set(json.loads((HERE / TRACKED).read_bytes()))
    trial.git("update-index", "--add", "-z", "--stdin", names=names - ignored)
    trial.git("tag", "baseline", trial.git("write-tree").decode().strip())
    (baseline / "files.json").write_text(json.dumps([sorted(names), sorted(ignored)]))


if __name__ == "__main__":
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    if sys.argv[1] == "--baseline":
        record_baseline(*map(Path, sys.argv[2:]))
    else:
        sys.exit(main(*map(Path, sys.argv[1:])))
