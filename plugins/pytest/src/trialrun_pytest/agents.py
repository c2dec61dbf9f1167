"""What the `run_agent` fixture gives."""

from collections.abc import Callable, Sequence
from typing import Any

import pytest

from trialrun.testing import AgentRun, run_agent
from trialrun_core import TrialrunError
from trialrun_pytest.failures import explain, where_kept


def agent_runner(
    request: pytest.FixtureRequest, folders: pytest.TempPathFactory, flags: dict[str, Any]
) -> Callable[..., AgentRun]:
    def run(prompt: str | Sequence[str], **given: Any) -> AgentRun:
        __tracebackhide__ = True
        own = {"name": request.node.name[:100], "spec_dir": request.path.parent}
        # As with a spec, a flag wins, and another executor does not get this one's config.
        if given.get("executor") != flags.get("executor", given.get("executor")):
            given.pop("config", None)
        options = {"workspace": folders.mktemp("agent"), **own, **given, **flags}
        if "executor" not in options:
            pytest.fail("name the agent, with executor= or --trialrun-executor")
        try:
            done = run_agent(prompt, **options)
        except TrialrunError as error:
            raise pytest.fail.Exception(str(error)) from None
        result = done.result
        if result.status == "skipped":
            pytest.skip(result.skip_reason or "")
        # Otherwise "it did not delete anything" would hold of an agent that never started.
        if result.status == "error" or result.failure or result.passed is False:
            pytest.fail(f"{explain(done.item, result, places=False)}\n{where_kept(done.run_dir)}")
        return done

    return run
