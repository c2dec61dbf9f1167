"""Run a real agent against the scripted model, cut off from the machine's own settings.

An agent joins the contract suite with `support/profiles/NAME.py`, which sets `PROFILE` to an
instance of a `Profile` subclass.
"""

import ctypes
import fcntl
import importlib
import json
import os
import socket
import struct
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType

import yaml

from support.model_server import ModelServer
from trialrun.inputs.plugins import new_plugins
from trialrun_core.loader import kinds

PROFILES = ("api", "copilot_sdk", "claude", "codex", "acp")
KEY = "made-up-key-for-the-scripted-model"
"""The value of MODEL_KEY in the environment of every run."""


class Profile:
    """How one agent is pointed at the scripted model, and how it spells its tools."""

    executor: str
    model = "scripted-model"
    reasoning_model = "scripted-model"
    """A model for which the agent sends a reasoning effort."""
    partial_usage = False
    """The agent reports only some of its usage: see `reported`."""
    reports_failed_shell = True
    reports_failed_mcp_start = True
    endings = MappingProxyType({})
    """The `endReason` of each misbehaving reply that the agent tells as something else."""

    def config(self, url):
        """The executor's `config`. `url` has no /v1. The key is in the variable MODEL_KEY."""
        provider = {"type": "openai", "baseUrl": f"{url}/v1", "apiKeyEnv": "MODEL_KEY"}
        return {"provider": provider}

    def env(self, url):
        """Variables for `trialrun`, on top of the few that `Bench.cli` sets.

        Keep the agent's own retries few and short here, if it has a switch for that.
        """
        return {}

    def shell(self, command):
        """The `Call` that runs a command."""
        raise NotImplementedError

    def skill(self, name, request):
        """The `Call` that loads a skill. `request` is the one that is being answered."""
        raise NotImplementedError

    def mcp(self, server, tool, arguments):
        """The `Call` of an MCP tool."""
        raise NotImplementedError

    def ask(self, *questions):
        """The `Call`s that put these questions to the user, or None if it has no such tool."""

    def home_files(self, marker):
        """{path in HOME: text} for each kind of personal file that this agent would read.

        Instructions and skills in the well-known places are planted for every agent.
        """
        return {}

    def reported(self, turns):
        """The `Tokens` that the agent accounts for, given a list of those served in each turn."""
        return [tokens for turn in turns for tokens in turn]


def executor_named(name):
    return new_plugins().get(kinds.EXECUTOR, name)


def skill_md(name, description, body):
    return f"---\nname: {name}\ndescription: {description}\n---\n\n{body}\n"


@contextmanager
def loopback_only():
    """Give this thread, and what it starts, a network with only loopback, where that is allowed."""
    libc, new_network = ctypes.CDLL(None), 0x40000000
    if sys.platform != "linux":
        yield
        return
    with open("/proc/thread-self/ns/net") as original:
        if libc.unshare(new_network) != 0:
            yield
            return
        try:
            with socket.socket() as handle:
                set_flags, up = 0x8914, 0x1
                fcntl.ioctl(handle, set_flags, struct.pack("16sH22x", b"lo", up))
            yield
        finally:
            assert libc.setns(original.fileno(), new_network) == 0


@dataclass
class Run:
    """What `trialrun eval` printed and stored. Records are plain JSON, as users read them."""

    exit_code: int
    printed: str
    folder: Path
    trials: list

    @property
    def trial(self):
        assert len(self.trials) == 1, self.printed
        return self.trials[0]

    def events(self, kind=None):
        events = self.trial["trajectory"]["events"]
        return [event for event in events if kind in (None, event["type"])]

    def data(self, kind):
        return [event["data"] for event in self.events(kind)]


@dataclass
class Bench:
    """A project, a HOME and a scripted model for one agent."""

    profile: Profile
    model: ModelServer
    root: Path

    @property
    def home(self):
        return self.root / "home"

    @property
    def project(self):
        return self.root / "project"

    def supports(self, *features):
        return set(features) <= executor_named(self.profile.executor).supports

    def write(self, name, content, *, under=None):
        path = (under or self.project) / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def cli(self, *arguments, env=None):
        """Run `trialrun` in a scrubbed environment. None in `env` removes a variable."""
        variables = {
            "PATH": "/usr/local/bin:/usr/bin:/bin",
            "HOME": str(self.home),
            "TMPDIR": str(self.root / "tmp"),
            "LANG": "C.UTF-8",
            "MODEL_KEY": KEY,
            "HTTPS_PROXY": self.model.url,  # A dead end, for machines that allow no namespace.
            "NO_PROXY": "127.0.0.1",
            **self.profile.env(self.model.url),
            **(env or {}),
        }
        return subprocess.run(
            [Path(sys.executable).with_name("trialrun"), *arguments],
            cwd=self.project,
            env={name: value for name, value in variables.items() if value is not None},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=280,
            check=False,
        )

    def eval(self, *stimuli, flags=(), env=None, config=None, **defaults):
        """Evaluate the stimuli, which get a name and a grader if they lack one."""
        profile = self.profile
        config = profile.config(self.model.url) if config is None else config
        spec = {
            "name": "contract",
            "scoring": {},
            "defaults": {
                "executor": {"name": profile.executor, "config": config},
                "model": profile.model,
                "runs": 1,
                "timeout": "200s",
                **defaults,
            },
            "stimuli": [
                {"name": f"task-{number}", "graders": [{"type": "completed"}], **stimulus}
                for number, stimulus in enumerate(stimuli)
            ],
        }
        spec["defaults"] = {k: v for k, v in spec["defaults"].items() if v is not None}
        self.write("eval.yaml", yaml.safe_dump(json.loads(json.dumps(spec))))
        earlier = set(self.project.glob("trialrun-results/*/results.jsonl"))
        done = self.cli("eval", "-e", "eval.yaml", *flags, env=env)
        stored = set(self.project.glob("trialrun-results/*/results.jsonl")) - earlier
        assert stored, done.stdout
        results = stored.pop()
        records = [json.loads(line) for line in results.read_bytes().splitlines()]
        trials = [record for record in records if record["type"] == "trial-result"]
        return Run(done.returncode, done.stdout, results.parent, trials)


@contextmanager
def open_bench(name, root):
    """The bench of the profile `name`, in the empty folder `root`."""
    profile = importlib.import_module(f"support.profiles.{name}").PROFILE
    for folder in ("home", "project", "tmp"):
        os.makedirs(root / folder)
    with loopback_only(), ModelServer(agents=True) as model:
        yield Bench(profile, model, root)
