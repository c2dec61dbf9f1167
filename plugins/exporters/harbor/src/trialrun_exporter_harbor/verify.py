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
from collections.abc import Iterator
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
MAX_OUTPUT = 1 << 20
IGNORED = "ls-files", "-z", "--others", "--ignored", "--exclude-standard"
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
        return needle["text"].lower() in text.lower() if needle["fold"] else needle["text"] in text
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


def regular_files(folder: Path) -> Iterator[Path]:
    for entry in folder.iterdir():
        if not entry.is_symlink():
            yield from regular_files(entry) if entry.is_dir() else [entry] * entry.is_file()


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

    def git(self, *arguments: str) -> str:
        places = f"--git-dir={self.baseline}", f"--work-tree={self.workspace}"
        settings = "-c", "core.fileMode=false", "-c", "core.quotePath=false"
        command = ["git", *places, *settings, *arguments]
        env = {**os.environ, "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
        output = subprocess.check_output(command, cwd=self.workspace, env=env)
        return output.decode(errors="replace")

    def take_patch(self) -> None:
        self.git("add", "--all")
        # A .gitignore cannot hide itself.
        before = set((self.baseline / "ignored").read_text(encoding="utf-8").split("\0"))
        for name in set(self.git(*IGNORED).split("\0")) - before:
            rule = Path(name).name == ".gitignore" and self.git("check-ignore", "-v", "--", name)
            if rule and rule.startswith(f"{name}:"):
                self.git("add", "--force", "--", f":(literal){name}")
        self.patch = self.git("diff", "--cached", "--no-renames", "--binary", "baseline", "--")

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
        return has(answer, check["needle"]) != check["negate"]

    def answered(self, _check: Check) -> float:
        return bool(self.messages())

    def diff(self, check: Check) -> float:
        return has(self.patch, check["needle"]) != check["negate"]

    def unchanged(self, _check: Check) -> float:
        return not self.patch.strip()

    def file(self, check: Check) -> float:
        def holds_needle(path: Path) -> bool:
            text = path.read_bytes().decode(errors="replace")
            return has(text.replace("\r\n", "\n") if "regex" in needle else text, needle)

        needle = check["needle"]
        found = any(
            glob_matches(check["path"], str(path.relative_to(self.workspace)))
            and (needle is None or holds_needle(path))
            for path in regular_files(self.workspace)
        )
        return found != check["negate"]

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


def main(workspace: Path, logs: Path, baseline: Path) -> int:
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
        results.append(result)

    score, threshold = weighted_score(results, plan["weights"]), plan["threshold"]
    passed = all(one["score"] == 1 for one in results if one["required"] or threshold is None)
    passed = passed and bool(results) and score >= (threshold or 0) - 1e-9
    report = json.dumps({"score": score, "graders": results}, indent=2)
    (logs / "verifier" / "graders.json").write_text(report)
    # A graded command may have run the agent's code, and Harbor prefers reward.json.
    for name in ("reward.json", "reward.txt"):
        (logs / "verifier" / name).unlink(missing_ok=True)
    if any("error" in one for one in results):
        return 1
    (logs / "verifier" / "reward.txt").write_text("1\n" if passed else "0\n")
    return 0


def record_baseline(workspace: Path, baseline: Path) -> None:
    """Run at the end of the image's build, so that the diff is taken against the finished setup."""
    trial = Trial(workspace, Path(), baseline)
    baseline.mkdir(parents=True)
    trial.git("init", "--quiet")
    trial.git("add", "--all")
    trial.git("tag", "baseline", trial.git("write-tree").strip())
    (baseline / "ignored").write_text(trial.git(*IGNORED), encoding="utf-8")


if __name__ == "__main__":
    if sys.argv[1] == "--baseline":
        record_baseline(*map(Path, sys.argv[2:]))
    else:
        sys.exit(main(*map(Path, sys.argv[1:])))
