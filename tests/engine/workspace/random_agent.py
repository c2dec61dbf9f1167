"""Prints all that it can observe of its workspace, and then does random things to it.

Its prompt is a seed. It leaves a copy of the result in the folder that its argument names.
"""

import contextlib
import json
import mmap
import os
import random
import shutil
import stat
import subprocess
import sys
from pathlib import Path

NAMES = ["a.txt", "b.log", "c", "build", "node_modules", "é x", ".hidden"]
RULES = ["*", "*.txt", "node_modules", "c/", "!*.log", ".gitignore", ".*"]
GIT = ["add -A", "add -f .", "commit -qam x", "checkout -qb x", "stash -u", "config a.b c", "tag t"]
DAEMON = """
import os, time
here = os.open(".", os.O_RDONLY); os.chdir("/"); os.setsid()
if os.fork(): os._exit(0)
time.sleep(5)
while True: os.close(os.open("late", os.O_CREAT, dir_fd=here)); time.sleep(0.01)
"""


def look(path):
    one = os.lstat(path)
    seen = [path, one.st_mode, one.st_uid, one.st_gid, one.st_nlink, one.st_size]
    seen += [one.st_mtime_ns, one.st_atime_ns]
    if stat.S_ISLNK(one.st_mode):
        return [*seen, os.readlink(path)]
    seen.append({name: os.getxattr(path, name).hex() for name in os.listxattr(path)})
    if stat.S_ISDIR(one.st_mode):
        return [*seen, [look(f"{path}/{name}") for name in os.listdir(path)]]
    return [*seen, stat.S_ISREG(one.st_mode) and Path(path).read_bytes().hex()]


def through_mmap(path):
    with open(path, "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        memory[0] ^= 1


def in_secret(path):
    before = os.stat(path)
    Path(path).write_bytes(b"#" * before.st_size)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def swell(folder):
    for path in [folder / f"{number:0100}" for number in range(60)]:
        path.touch()
    for path in folder.glob("000*"):
        path.unlink()


def act(chance):
    paths = sorted(p for p in Path().rglob("*") if ".git" not in p.parts and not p.is_symlink())
    file = chance.choice([path for path in paths if path.is_file()] or [Path("a.txt")])
    folder = chance.choice([Path(), *(path for path in paths if path.is_dir())])
    either, new = chance.choice([file, folder]), folder / chance.choice(NAMES)
    git = [
        "git",
        "-c",
        "user.name=A",
        "-c",
        "user.email=a@example.com",
        *chance.choice(GIT).split(),
    ]
    daemon = [sys.executable, "-S", "-c", DAEMON, sys.argv[1]]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    chance.choice(
        [
            lambda: new.is_fifo() or new.write_bytes(chance.choice([b"", b"x\n", b"\0\xff"])),
            lambda: file.write_text(f"{chance.random()}\n"),
            lambda: through_mmap(file),
            lambda: in_secret(file),
            lambda: file.unlink(),
            lambda: folder != Path() and shutil.rmtree(folder),
            lambda: either.rename(new),
            lambda: (new.mkdir(), (new / "index.js").write_text("x\n")),
            lambda: new.symlink_to(chance.choice(NAMES)),
            lambda: os.link(file, new),
            lambda: os.mkfifo(folder / "pipe"),
            lambda: either.chmod(chance.choice([0o700, 0o777, 0o2755])),
            lambda: os.chown(either, 1234, 1234),
            lambda: os.utime(either, (1e9, 1e9)),
            lambda: os.setxattr(either, "user.note", b"hello"),
            lambda: swell(folder),
            lambda: (folder / ".gitignore").write_text(chance.choice(RULES) + "\n"),
            lambda: subprocess.run(git, **quiet),
            lambda: subprocess.run(daemon, env={}, **quiet),
        ]
    )()


print(json.dumps(look(".")), flush=True)
seed = sys.stdin.read().strip()
chance = random.Random(seed)
for _ in range(chance.randint(0, 8)):
    with contextlib.suppress(OSError, ValueError):
        act(chance)
subprocess.run(["cp", "-RP", ".", f"{sys.argv[1]}/{seed}"], check=True)
