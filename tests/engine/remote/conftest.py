import pytest

# The smallest backend with a channel. Its worker has none of the client's variables.
PIPE = """
import asyncio, os, sys
from trialrun.backend import SERVER_MODULE, BackendInfo

class Channel:
    def __init__(self, process):
        self.process = process

    async def send(self, data):
        self.process.stdin.write(data)
        await self.process.stdin.drain()

    async def receive(self):
        return await self.process.stdout.read(1 << 20)

    async def close(self):
        self.process.stdin.close()
        await self.process.communicate()

class Listener:
    def __init__(self, session):
        self.session, self.close = session, session.close

    async def run(self, work, folder, watcher):
        watcher.rate_limited = lambda s: print(f"heard of a rate limit of {s:g} s", file=sys.stderr)
        return await self.session.run(work, folder, watcher)

class Pipe:
    name = "pipe"

    def describe(self, config):
        return BackendInfo(needs=frozenset(), remote=True)

    async def open(self, ctx):
        process = await asyncio.create_subprocess_exec(
            sys.executable, "-P", "-m", SERVER_MODULE, stdin=-1, stdout=-1, cwd="/",
            env={"PATH": os.environ["PATH"], **ctx.config}, start_new_session=True,
        )
        return Listener(await ctx.connect(Channel(process), "far"))

def register_backends(registry):
    registry.register(Pipe())
"""


@pytest.fixture
def remote(project, tmp_path):
    """Gives the flags for a worker with these variables. Its files are in `tmp_path/far`."""
    (tmp_path / "far").mkdir()
    (tmp_path / "pipe.py").write_text(PIPE)

    def flags(**variables):
        variables["TMPDIR"] = tmp_path / "far"
        arguments = (f"--backend-args={name}={value}" for name, value in variables.items())
        return ["--backend", str(tmp_path / "pipe.py"), *arguments]

    return flags
