"""The tool `bash`."""

from pydantic import BaseModel, Field

from trialrun_core import ExecutorContext
from trialrun_core.context import EnvChanges
from trialrun_executor_api.tool import LONGEST_OUTPUT, Output, Tool, built_in

# A small container image may have no bash.
_SCRIPT = 'exec 2>&1; command -v bash >/dev/null && exec bash -c "$1"; exec sh -c "$1"'


class Bash(BaseModel):
    """Run a shell command, and get its output. Each call is a new shell in the working folder,
    with no input. The middle of a long output is left out."""

    command: str
    timeout: float = Field(default=300, gt=0, le=86_400, description="In seconds.")


def shell_tool(ctx: ExecutorContext, env: EnvChanges) -> Tool:
    async def bash(call: Bash) -> Output:
        argv = ["/bin/sh", "-c", _SCRIPT, "sh", call.command]
        done = await ctx.run(argv, env=env, timeout=call.timeout, max_output=LONGEST_OUTPUT)
        text = done.stdout + done.stderr
        if not done.timed_out and done.exit_code == 0:
            return Output(text)
        why = (
            f"stopped after {call.timeout:g} s" if done.timed_out else f"exit code {done.exit_code}"
        )
        return Output(f"{text.rstrip()}\n[{why}]".lstrip("\n"), True)

    return built_in("bash", "shell", Bash, bash)
