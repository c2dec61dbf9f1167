"""A real Dask scheduler and its workers, each a process, on the loopback interface."""

import json
import os
import subprocess
import sys
from contextlib import suppress

import psutil

from support.specs import wait_for

_LOCAL = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"


class Cluster:
    def __init__(self, folder, hidden, flags=()):
        """No worker can see the folder `hidden`. Scheduler and workers all get `flags`."""
        self.temp = folder / "temp"
        self.temp.mkdir(parents=True)
        self._folder, self._hidden, self._flags = folder, hidden, flags
        self._processes = []
        about = folder / "scheduler.json"
        self.scheduler = self._start(
            "scheduler", (), "--port", "0", "--scheduler-file", about, env={}
        )
        wait_for(lambda: about.exists() and about.read_text().endswith("}"), 120)
        self.address = json.loads(about.read_text())["address"]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in reversed(self._processes):
            process.kill()
            process.wait()

    def add_worker(self, name, threads=4, **env):
        """Its agents find its name in $WORKER."""
        hide = "bwrap", "--dev-bind", "/", "/", "--tmpfs", self._hidden, "--die-with-parent"
        own = self.address, "--no-nanny", "--nthreads", str(threads), "--memory-limit", "0"
        env |= {"WORKER": name, "TMPDIR": str(self.temp)}
        return self._start("worker", hide, *own, env=env, log=name)

    def wait_for_workers(self, *names):
        for name in names:
            wait_for(lambda name=name: "Registered to" in self.log(name), 120)

    def log(self, name):
        return (self._folder / f"{name}.log").read_text()

    def leftovers(self):
        """What Trialrun has on the workers: folders and processes."""
        found = list(self.temp.glob("trialrun-*"))
        for process in self._processes:
            with suppress(psutil.Error):
                children = psutil.Process(process.pid).children(recursive=True)
                found += [one for one in children if "trialrun.remote" in one.cmdline()]
        return found

    def flags(self, *arguments):
        arguments = f"address={self.address}", *arguments
        return ["--backend", "dask", *(f"--backend-args={one}" for one in arguments)]

    def _start(self, role, prefix, *arguments, env, log="scheduler"):
        program = sys.executable, "-m", f"distributed.cli.dask_{role}"
        with (self._folder / f"{log}.log").open("w") as output:
            process = subprocess.Popen(
                [*prefix, *program, *arguments, *_LOCAL, *self._flags],
                cwd=self._folder,
                env={"PATH": os.environ["PATH"], "HOME": str(self._folder), **env},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        self._processes.append(process)
        return process
